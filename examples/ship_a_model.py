"""An optimiser folds a size that is only usually true, and `check` catches it.

The model is the mean of the last four values: `w = x[:, -4:]; w.sum(1) / w.shape[1]`.
Needs the `onnx` extra.
"""

import numpy as np
import onnxruntime
from onnx.parser import parse_model

from stridecut import models

START = """
    <ir_version: 8, opset_import: ["": 17]>
    window_mean (float[1, T] x) => (float[1] y)
    <int64[1] start = {-4}, int64[1] end = {9223372036854775807}, int64[1] axis = {1}
"""

# As PyTorch exports it: the window's length is read from its shape.
exported = parse_model(f"""{START}> {{
    window = Slice(x, start, end, axis)
    total = ReduceSum<keepdims = 0>(window, axis)
    shape = Shape<start = 1>(window)
    length = Cast<to = 1>(shape)
    y = Div(total, length)
}}""")

# As onnxslim leaves it: the window is declared to have 4 values, and the 4 is folded in.
optimised = parse_model(f"""{START}, float length = {{4}}, float[1, 4] window> {{
    window = Slice(x, start, end, axis)
    total = ReduceSum<keepdims = 0>(window, axis)
    y = Div(total, length)
}}""")


def mean_of_ones(model, length):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {"x": np.ones((1, length), np.float32)})[0].item()


for length in (9, 2):
    before, after = mean_of_ones(exported, length), mean_of_ones(optimised, length)
    print(f"The mean of {length} ones is {before} as exported, and {after} once optimised.")

print("\nWhat the slice really gives:")
print(models.explain(exported))

print("\nThe optimised model, checked against the exported one:")
report = models.check(optimised, against=exported)
print(report)

promise = report.errors[0].assume
print(f"\nIf every input has {promise}, it is safe to ship:")
print(models.check(optimised, promise, against=exported))
