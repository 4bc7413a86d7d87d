"""The slice pass of a converter: TensorFlow ops in, ONNX ops out, right at every size."""

import stridecut as sc

# What the importer found in the graph: x[:, 1:][:, ::-1, 0] on an input of dynamic length.
input_shape = ("batch", "length", 8)
nodes = [
    {"begin": [0, 1], "end": [0, 0], "strides": [1, 1], "begin_mask": 1, "end_mask": 3},
    {
        "begin": [0, 0, 0],
        "end": [0, 0, 1],
        "strides": [1, -1, 1],
        "begin_mask": 3,
        "end_mask": 3,
        "shrink_axis_mask": 4,
    },
]

source = sc.chain(*[sc.op("tf.StridedSlice", **attributes) for attributes in nodes])
print("read   ", sc.explain(source, input_shape).python)
print("shape  ", sc.infer_shape(source, input_shape))

fused = sc.simplify(source, input_shape)
print("fused  ", sc.explain(fused, input_shape).python)

written = sc.convert(fused, "onnx", input_shape)
for op in written:
    print("write  ", op.name, op.attrs)

assert sc.equivalent(source, written, input_shape).holds
print("proved equal for every batch and length")
