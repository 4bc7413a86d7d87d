"""Small models for the tests, and running them."""

from pathlib import Path

import flatbuffers
import numpy as np
import onnx
import onnxruntime
import tflite
from onnx.parser import parse_model

from stridecut.models.formats.graphdef_schema import message_class
from stridecut.models.onnx.io import bodies

DATA = Path(__file__).parent.parent / "data"
MAX, MIN = 2**63 - 1, -(2**63)


def onnx_model(text, opset=18, ir=9):
    header = f'<ir_version: {ir}, opset_import: ["": {opset}, "local": 1]>'
    return parse_model(header + text)


def cut(output, source, starts, ends, axes, steps=None):
    """Return the text of a Slice and of its constant bounds."""
    lists = {"s": starts, "e": ends, "a": axes, "p": steps or [1] * len(axes)}
    lines = [
        f"{output}_{key} = Constant<value = int64[{len(v)}] {{{', '.join(map(str, v))}}}>()"
        for key, v in lists.items()
    ]
    names = ", ".join(f"{output}_{key}" for key in lists)
    return "\n".join([*lines, f"{output} = Slice({source}, {names})\n"])


def ops(model):
    return [node.op_type for body in bodies(model) for node in body.node]


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.enable_mem_reuse = False
    content = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(content, options)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def assert_same_outputs(original, changed, all_feeds):
    """Compare bit for bit wherever the original runs, which must be somewhere."""
    before, after = session(original), session(changed)
    for role in ("get_inputs", "get_outputs"):
        assert [v.name for v in getattr(before, role)()] == [v.name for v in getattr(after, role)()]
    compared = 0
    for feeds in all_feeds:
        try:
            expected = before.run(None, feeds)
        except Exception:  # onnxruntime's errors share no other base
            continue
        for want, got in zip(expected, after.run(None, feeds), strict=True):
            assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())
        compared += 1
    assert compared


class Flatbuffer:
    """Builds a TFLite file of one operator."""

    def __init__(self):
        self.builder = flatbuffers.Builder()

    def table(self, kind, **fields):
        getattr(tflite, f"{kind}Start")(self.builder)
        for key, value in fields.items():
            getattr(tflite, f"{kind}Add{key}")(self.builder, value)
        return getattr(tflite, f"{kind}End")(self.builder)

    def ints(self, values, dtype=np.int32):
        return self.builder.CreateNumpyVector(np.array(values, dtype))

    def tables(self, offsets):
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()

    def tensor(self, label, sizes, kind=tflite.TensorType.FLOAT32, buffer=0):
        """A size of -1 is dynamic, and gets the default 1."""
        signature = {"ShapeSignature": self.ints(sizes)} if -1 in sizes else {}
        defaults, text = self.ints(np.abs(sizes)), self.builder.CreateString(label)
        return self.table(
            "Tensor", Name=text, Shape=defaults, Type=kind, Buffer=buffer, **signature
        )

    def write(self, path, shape, result, bounds, code, name="x", **fields):
        table, ints, tables = self.table, self.ints, self.tables
        data = [self.builder.CreateByteVector(np.int32(v).tobytes()) for v in bounds]
        buffers = [table("Buffer"), *[table("Buffer", Data=each) for each in data]]
        kind, last = tflite.TensorType.INT32, len(bounds) + 1
        constants = [self.tensor("", [len(v)], kind, i) for i, v in enumerate(bounds, 1)]
        tensors = tables([self.tensor(name, shape), *constants, self.tensor("y", result)])
        operator = table("Operator", Inputs=ints(range(last)), Outputs=ints([last]), **fields)
        ends = {"Inputs": ints([0]), "Outputs": ints([last])}
        graph = table("SubGraph", Tensors=tensors, Operators=tables([operator]), **ends)
        codes = [table("OperatorCode", **code)]
        lists = {"OperatorCodes": codes, "Subgraphs": [graph], "Buffers": buffers}
        root = table("Model", Version=3, **{key: tables(value) for key, value in lists.items()})
        self.builder.Finish(root, file_identifier=b"TFL3")
        path.write_bytes(self.builder.Output())
        return path


def tflite_model(path, shape, result, begin, end, strides, name="x", **masks):
    """Write one STRIDED_SLICE."""
    file, code = Flatbuffer(), {"DeprecatedBuiltinCode": tflite.BuiltinOperator.STRIDED_SLICE}
    options = {
        "BuiltinOptionsType": tflite.BuiltinOptions.StridedSliceOptions,
        "BuiltinOptions": file.table("StridedSliceOptions", **masks),
    }
    return file.write(path, shape, result, (begin, end, strides), code, name, **options)


def graphdef_model(path, text):
    from google.protobuf import text_format

    path.write_bytes(text_format.Parse(text, message_class("Graph")()).SerializeToString())
    return path
