"""ONNX's Slice, from opset 1 on, as onnxruntime runs it."""

from __future__ import annotations

from collections.abc import Iterator

from stridecut.core.index import WHOLE, Entry, Index, Range
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.common.attributes import Axes, Bounds
from stridecut.dialects.common.listed import RankedSlice
from stridecut.dialects.common.op import Hazard
from stridecut.dialects.common.rules import start_inside, starts_before_axis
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
