"""ONNX's Slice, from opset 1 on, as onnxruntime runs it."""

from collections.abc import Iterator
from functools import partial

from stridecut.core.index import WHOLE, Entry, Index, Range
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.base.attributes import Axes, Bounds
from stridecut.dialects.base.listed import RankedSlice
from stridecut.dialects.base.op import Hazard, Op
from stridecut.dialects.base.rules import start_inside, starts_before_axis
from stridecut.dialects.base.writing import BY_RESHAPING, RESHAPING, Plan, Source, Target, Writer
from stridecut.errors import SliceError, quoted
from stridecut.symbolic import INT32_MAX, INT64_MAX, INT64_MIN

_MAXIMAL = (INT32_MAX, INT64_MAX)


class Slice(RankedSlice, name="onnx.Slice"):
    """The Python rule, except that a backward start is clamped into the axis."""

    starts: Bounds
    ends: Bounds
    axes: Axes | None = None
    steps: Bounds | None = None

    keys = ("starts", "ends", "steps")

    def read(self, shape: Shape, scope: Scope) -> Index:
        index: list[Entry] = [WHOLE] * len(shape)
        for axis, start, end, step in self.entries(shape, scope):
            size = shape[axis]
            if end in _MAXIMAL:
                scope.require_defined(
                    (step >= 0) | (size <= 0),
                    "axis {} has end {} with a negative step: the specification gives nothing, but "
                    "onnxruntime runs through element 0; write end {} for that, or -1 for nothing",
                    axis, end, INT64_MIN,
                )  # fmt: skip
            start = start_inside(scope.facts, size, start, end, step)
            index[axis] = Range(start, None if end in _MAXIMAL else end, step)
        return tuple(index)

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        for axis, start, end, step in self.entries(shape, scope):
            yield Hazard(
                starts_before_axis(shape[axis], start, end, step),
                f"axis {axis}: start {start} and end {end} are both before the axis, with a "
                "negative step; onnxruntime takes element 0, while NumPy and onnx.reference "
                "take nothing",
            )


def _write(plan: Plan) -> list[Op]:
    axes, starts, ends, steps = plan.columns(INT64_MAX)
    return [Slice.trusted(starts, ends, axes, steps)]


def _write_without_steps(plan: Plan) -> list[Op]:
    axes, starts, ends, _ = plan.columns(INT64_MAX)
    return [Slice.trusted(starts, ends, axes)]


_HEADER = '''\
import numpy as np
import onnxruntime
from onnx import helper, numpy_helper


def run(name, x, *constants, **attributes):
    """Run one node on a NumPy array, as a model of its own."""
    arrays = [c if isinstance(c, np.ndarray) else np.int64(c) for c in constants]
    inputs = [numpy_helper.from_array(array, f"c{i}") for i, array in enumerate(arrays)]
    node = helper.make_node(name, ["x", *[c.name for c in inputs]], ["y"], **attributes)
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    ends = [[helper.make_tensor_value_info(end, kind, None)] for end in "xy"]
    graph = helper.make_graph([node], name, *ends, inputs)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    model.ir_version = max(model.ir_version, 4)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]'''

_SHAPE_AS_INPUT_SINCE = 5
_STEPS_SINCE, _NEGATIVE_AXES_SINCE, _AXES_AS_INPUTS_SINCE = 10, 11, 13


def target_at(version: str) -> Target:
    """Return the target for an opset."""
    if not (version.isascii() and version.isdigit() and len(version) < 4 and int(version)):
        raise SliceError(f"an opset is a number from 1 up, as in 'onnx:13', not {quoted(version)}")
    opset = int(version)
    if opset < _STEPS_SINCE:
        writer = Writer(
            Slice,
            _write_without_steps,
            steps="unit",
            flips=True,
            subsamples=True,
            open_rank="front",
            expressions=False,
        )
        arguments = "starts={starts}, ends={ends}, axes={axes}"
    else:
        writer = Writer(
            Slice, _write, open_rank="front" if opset < _NEGATIVE_AXES_SINCE else "both ends"
        )
        arguments = "{starts}, {ends}, {axes}, {steps}"
    axes = "axes={axes}" if opset < _AXES_AS_INPUTS_SINCE else "{axes}"
    statements = {
        "onnx.Slice": f'x = run("Slice", x, {arguments})',
        "squeeze": f'x = run("Squeeze", x, {axes})',
        "unsqueeze": f'x = run("Unsqueeze", x, {axes})',
        "flip": "for axis in {axes}:\n"
        '    x = run("Gather", x, range(x.shape[axis])[::-1], axis=axis)',
    }
    header = _HEADER.replace("OPSET", str(opset))
    if opset < _STEPS_SINCE:
        header = f"import math\n\n{header}"
        statements["subsample"] = BY_RESHAPING["subsample"]
    shape = "shape=shape" if opset < _SHAPE_AS_INPUT_SINCE else "shape"
    definitions = (
        f'def reshape(x, shape):\n    return run("Reshape", x, {shape})',
        "def head(x, axis, count):\n"
        '    return run("Slice", x, starts=[0], ends=[count], axes=[axis])',
        'def concat(x, y, axis):\n    return run("Concat", x, y, axis=axis)',
        *RESHAPING,
    )
    return Target((writer,), Source(header, statements, definitions=definitions))


TARGET = target_at(str(_AXES_AS_INPUTS_SINCE))

# onnxruntime's providers resolve bounds as its CPU does, once, when the model is compiled.
_compiled = partial(
    Writer, Slice, _write, expressions=False, dynamic=False, empty=False, max_rank=5
)
PROFILES = {
    "coreml": Target((_compiled(max_size=16_384),), TARGET.source),
    "qnn": Target((_compiled(),), TARGET.source),
    "webnn": Target((_compiled(max_size=INT32_MAX),), TARGET.source),
}
