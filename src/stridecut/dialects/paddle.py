"""Paddle's `slice` and `strided_slice`, where its view and copy kernels agree."""

from collections.abc import Iterator, Sequence
from math import prod

from stridecut.core.clamp import range_count, range_first
from stridecut.core.index import Entry, Index, Reach
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.dialects.base.attributes import Axes, Bounds, Ints
from stridecut.dialects.base.listed import ListedSlice
from stridecut.dialects.base.op import Hazard, Op, axes_reach, is_opaque
from stridecut.dialects.base.rules import Bounded, as_range, length_excess
from stridecut.dialects.base.writing import (
    Plan,
    Source,
    Target,
    Writer,
    checked_squeeze,
    one_axis_at_a_time,
)
from stridecut.symbolic import INT64_MAX, INT64_MIN, Int, eq

MAX_RANK = 6


class _PaddleSlice(ListedSlice):
    axes: Axes
    starts: Bounds
    ends: Bounds

    def input_axes(self, rank: int) -> Sequence[int]:
        self.check_rank(rank, MAX_RANK)
        if is_opaque(self.axes):
            raise Indeterminate(
                self._output_rank(rank), f"{self.name}: axes is known only at run time"
            )
        for axis in self.axes:
            if axis >= rank or not rank:
                raise self.invalid(f"axes has {axis}, but rank {rank} allows [0, {rank})")
        return [axis if axis >= 0 else max(axis + rank, 0) for axis in self.axes]

    def _output_rank(self, rank: int) -> int:
        return rank

    def _ranges(self, shape: Shape, scope: Scope) -> list[Bounded]:
        ranges: list[Bounded] = [(None, None, 1)] * len(shape)
        for axis, start, end, step in self.entries(shape, scope):
            ranges[axis] = start, end, step
        return ranges

    def _check_kernels_agree(self, rank: int, scope: Scope) -> None:
        scope.require_defined(
            rank > 0, "the view kernel returns a scalar input and the copy refuses it; drop the op"
        )
        scope.require_defined(
            len(self.axes) < 2 or len(set(self.input_axes(rank))) == len(self.axes),
            "axes {} names an axis twice: the view adds the starts, and may leave the buffer, "
            "while the copy uses the last; use one op for each",
            list(self.axes),
        )  # fmt: skip


class Slice(_PaddleSlice, name="paddle.slice"):
    """NumPy's `start:end` on each listed axis. Then `decrease_axis` removes axes of length 1."""

    decrease_axis: Ints = ()
    infer_flags: Ints | None = None

    keys = ("starts", "ends")

    def reach(self) -> Reach:
        front, back, _ = super().reach()
        if back:
            raise Indeterminate(None, f"{self.name}: a negative axis stops at 0 on a small rank")
        return Reach(max(front, 1, axes_reach(self.decrease_axis).front))

    def _output_rank(self, rank: int) -> int:
        return max(rank - len(set(self.decrease_axis)), 0)

    def read(self, shape: Shape, scope: Scope) -> Index:
        ranges = self._ranges(shape, scope)
        index: list[Entry] = [*map(as_range, ranges)]
        for axis in self.decrease_axis:
            reason = "decrease_axis has {}{}; it must be in [0, {})"
            scope.require(axis < len(shape), reason, axis, "", len(shape))
            scope.require_defined(axis >= 0, reason, axis, ", which aborts the process", len(shape))
            size, bounds = shape[axis], ranges[axis]
            count = range_count(scope.facts, size, *bounds)
            scope.require(
                eq(count, 1),
                "decrease_axis has {}, but that axis has length {} once sliced; it must be 1",
                axis, count,
            )  # fmt: skip
            index[axis] = _only_element(size, bounds, scope)
        self._check_kernels_agree(len(shape), scope)
        return tuple(index)

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        for axis, meant in zip(self.axes, self.input_axes(len(shape)), strict=True):
            yield Hazard(
                axis < 0,
                f"axis {axis} is negative; the view kernel slices axis {meant}, while the copy "
                "kernel gives a wrong result or crashes",
            )


def _only_element(size: Int, bounds: Bounded, scope: Scope) -> Int:
    """Return the index of a range's one element, as written wherever that is in range."""
    start = bounds[0] or 0
    return start if scope.facts.proves(start >= -size) else range_first(scope.facts, size, start, 1)


class StridedSlice(_PaddleSlice, name="paddle.strided_slice"):
    """NumPy's `start:end:stride` on each listed axis. No axis may be negative."""

    strides: Bounds | None = None
    infer_flags: Ints | None = None

    keys = ("starts", "ends", "strides")

    def validate(self) -> None:
        super().validate()
        self.check_at_least("axes", 0)

    def read(self, shape: Shape, scope: Scope) -> Index:
        ranges = self._ranges(shape, scope)
        for axis, (size, bounds) in enumerate(zip(shape, ranges, strict=True)):
            if (fits := length_excess(scope.facts, size, bounds) <= 0) is not True:
                reason = "stride {} on axis {} overflows the length{}; use one below the size"
                if fits is False:
                    lengths = [
                        _wrapped_length(*pair, scope) for pair in zip(shape, ranges, strict=True)
                    ]
                    scope.require((prod(lengths) < 0) is not True, reason, bounds[2], axis, "")
                scope.require_defined(fits, reason, bounds[2], axis, ", to 0 or less")
        self._check_kernels_agree(len(shape), scope)
        return tuple(map(as_range, ranges))


def _wrapped_length(size: Int, bounds: Bounded, scope: Scope) -> Int:
    excess = length_excess(scope.facts, size, bounds)
    if isinstance(excess, int) and isinstance(step := bounds[2], int) and excess > 0:
        return -(-(INT64_MIN + excess - 1) // abs(step))
    return range_count(scope.facts, size, *bounds)


def _write(plan: Plan) -> list[Op]:
    axes, starts, ends, _ = plan.columns(INT64_MAX)
    return [Slice.trusted(axes, starts, ends, [part.axis for part in plan.parts if part.pick])]


TARGET = Target(
    (
        Writer(Slice, _write, steps="unit", picks="checked", open_rank="front", max_rank=MAX_RANK),
        Writer(
            StridedSlice,
            lambda plan: [StridedSlice.trusted(*plan.columns(INT64_MAX))],
            open_rank="front",
            max_rank=MAX_RANK,
        ),
    ),
    Source(
        "import paddle",
        {
            "paddle.slice": "x = paddle._C_ops.slice("
            "x, {axes}, {starts}, {ends}, {infer_flags}, {decrease_axis})",
            "paddle.strided_slice": "x = paddle.strided_slice("
            "x, {axes}, {starts}, {ends}, {strides})",
            "squeeze": checked_squeeze("x = paddle.squeeze(x, {axes})"),
            "unsqueeze": one_axis_at_a_time("x = paddle.unsqueeze(x, axis)"),
        },
    ),
)
