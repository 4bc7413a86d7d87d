"""PyTorch's `aten.slice` and `aten.select`, on contiguous inputs."""

from collections.abc import Sequence
from math import prod

from stridecut.core.index import WHOLE, Bound, Entry, Index, Range, Reach
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.dialects.base.attributes import Axis
from stridecut.dialects.base.op import Op, axes_reach, is_opaque
from stridecut.dialects.base.rules import length_excess
from stridecut.dialects.base.writing import (
    Plan,
    Source,
    Target,
    Writer,
    checked_squeeze,
    one_axis_at_a_time,
)
from stridecut.symbolic import INT64_MAX, Int, greatest

_VAST_STEP = 2**48  # times a symbolic stride, a smaller step is taken not to overflow


class _OneAxis(Op):
    dim: Axis

    def entry_axes(self) -> Sequence[int]:
        return (self.dim,)

    def reach(self) -> Reach:
        if is_opaque((self.dim,)):
            raise Indeterminate(None, f"{self.name}: dim is known only at run time")
        return axes_reach((self.dim,))

    def _axis(self, shape: Shape, dropped: int = 0) -> int:
        self.check_rank(len(shape), scalars=False)
        if is_opaque((self.dim,)):
            raise Indeterminate(len(shape) - dropped, f"{self.name}: dim is known only at run time")
        return self.distinct_axes((self.dim,), len(shape), "dim")[0]


def _on_axis(axis: int, entry: Entry) -> Index:
    return (WHOLE,) * axis + (entry,)


class Slice(_OneAxis, name="torch.slice"):
    """The Python rule on one axis, with a positive step. `None` is an absent bound."""

    dim: Axis = 0
    start: Bound | None = None
    end: Bound | None = None
    step: Bound = 1

    def validate(self) -> None:
        self.check_width("start", "end", "step")
        if type(self.step) is int and self.step <= 0:
            raise self.invalid(f"step is {self.step}; it must be 1 or more (flip to go backward)")

    def read(self, shape: Shape, scope: Scope) -> Index:
        axis = self._axis(shape)
        size = shape[axis]
        start, end = (None if b is None else scope.bound(b, size) for b in (self.start, self.end))
        step = scope.bound(self.step, size)
        scope.require(step > 0, "step is {}; it must be 1 or more (flip to go backward)", step)
        if isinstance(step, int) and step > 1:
            excess = length_excess(scope.facts, size, (start, end, step))
            self._check_overflow(excess, step, shape[axis + 1 :], scope)
        return _on_axis(axis, Range(start, end, step))

    def _check_overflow(self, excess: Int, step: int, inner: Shape, scope: Scope) -> None:
        if step >= _VAST_STEP or all([type(size) is int for size in inner]):
            stride = prod(
                [
                    size or 1 if type(size) is int else greatest(scope.facts, size, 1)
                    for size in inner
                ]
            )
            scope.require(
                step * stride % 2**64 <= INT64_MAX,
                "step {} times the axis's stride {} overflows int64; use a step below the size",
                step, stride,
            )  # fmt: skip
        reason = "step {} overflows the length{}; use a step below the size of the axis"
        scope.require((excess <= 0) | (excess + step > INT64_MAX + 2), reason, step, "")
        scope.require_defined(excess <= 0, reason, step, ", so the result is silently empty")


class Select(_OneAxis, name="torch.select"):
    """One index on one axis, which is removed."""

    index: Bound

    def read(self, shape: Shape, scope: Scope) -> Index:
        return _on_axis(self._axis(shape, dropped=1), self.index)


def _write(plan: Plan) -> list[Op]:
    parts = plan.changed
    ops: list[Op] = [Slice.trusted(part.axis, *part[2:5]) for part in parts if not part.pick]
    # The picks furthest from their own end go first, so that no removal renumbers another.
    picks = sorted([part for part in parts if part.pick], key=lambda part: -abs(part.axis))
    return ops + [Select.trusted(part.axis, part.start or 0) for part in picks]


TARGET = Target(
    (Writer(Slice, _write, steps="forward", flips=True, picks="checked", open_rank="both ends"),),
    Source(
        "import torch",
        {
            "torch.slice": "x = torch.ops.aten.slice(x, {dim}, {start}, {end}, {step})",
            "torch.select": "x = torch.select(x, {dim}, {index})",
            "flip": "x = torch.flip(x, {axes})",
            "squeeze": checked_squeeze("x = torch.squeeze(x, {axes})"),
            "unsqueeze": one_axis_at_a_time("x = torch.unsqueeze(x, axis)"),
        },
    ),
)
