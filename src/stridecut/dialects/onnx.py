"""ONNX's Slice, from opset 1 on, as onnxruntime runs it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from stridecut.core.index import WHOLE, Entry, Index, Range, Reach
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.dialects.common.attributes import Axes, Bounds
from stridecut.dialects.common.op import Hazard, Op, axes_reach, items
from stridecut.symbolic import INT32_MAX, INT64_MAX, INT64_MIN, Int, choose, greatest

_MAXIMAL = (INT32_MAX, INT64_MAX)


class Slice(Op, name="onnx.Slice"):
    """The Python rule, except that a backward start is clamped into the axis."""

    starts: Bounds
    ends: Bounds
    axes: Axes | None = None
    steps: Bounds | None = None

    def validate(self) -> None:
        self.common_length("starts", "ends", "axes", "steps")
        if 0 in items(self.steps, 0):
            raise self.invalid(
                f"steps {list(items(self.steps, 0))} has a 0; a step must not be zero"
            )

    def _axes(self) -> Sequence[int] | None:
        length = self.common_length("starts", "ends", "axes", "steps")
        return self.axes if self.axes is not None or length is None else range(length)

    def reach(self) -> Reach:
        front, back, _ = axes_reach(self._axes() or ())
        return Reach(front or int(not back), back)

    def _entries(self, shape: Shape, scope: Scope) -> Iterator[tuple[int, Int, Int, Int]]:
        if not shape:
            raise self.invalid("the input is a scalar; it must have at least one axis")
        listed = self._axes()
        if listed is None:
            raise Indeterminate(len(shape), f"{self.name}: its lists are known only at run time")
        axes = self.distinct_axes(listed, len(shape))
        lists = [items(values, len(axes)) for values in (self.starts, self.ends, self.steps)]
        for axis, start, end, step in zip(axes, *lists, strict=True):
            size = shape[axis]
            yield axis, scope.bound(start, size), scope.bound(end, size), scope.bound(step, size)

    def read(self, shape: Shape, scope: Scope) -> Index:
        index: list[Entry] = [WHOLE] * len(shape)
        for axis, start, end, step in self._entries(shape, scope):
            size = shape[axis]
            if end in _MAXIMAL:
                scope.require_defined(
                    (step >= 0) | (size <= 0),
                    "axis {} has end {} with a negative step: the specification gives nothing, "
                    "but onnxruntime runs through element 0; write end {} for that, or -1 for nothing",
                    axis, end, INT64_MIN,
                )  # fmt: skip
            if start != -1 and not scope.facts.proves(
                (step >= 0) | (start >= -size) | (end >= -size)
            ):
                start = choose(scope.facts, step >= 0, start, greatest(scope.facts, start, -size))
            index[axis] = Range(start, None if end in _MAXIMAL else end, step)
        return tuple(index)

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        for axis, start, end, step in self._entries(shape, scope):
            size = shape[axis]
            yield Hazard(
                (step < 0) & (start < -size) & (end < -size) & (size > 0),
                f"axis {axis}: start {start} and end {end} are both before the axis, with a negative "
                "step; onnxruntime takes element 0, while NumPy and onnx.reference take nothing",
            )
