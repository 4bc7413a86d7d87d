"""NumPy: the Python index itself, and the helper ops that have NumPy's meaning."""

from collections.abc import Callable, Sequence
from typing import Annotated, Self

from stridecut.core import index as indices
from stridecut.core.index import WHOLE, Bound, Entry, Index, Range, Reach
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.core.text import parse_indices
from stridecut.dialects.base.attributes import Axes, Bounds
from stridecut.dialects.base.op import Op, axes_reach, is_opaque, items
from stridecut.dialects.base.writing import AxisRange, Plan, Source, Target, Writer
from stridecut.errors import InvalidSliceError, quoted
from stridecut.symbolic import Expr, eq


def _read_index(value: object, role: str) -> Index:
    if not isinstance(value, str):
        items = value if isinstance(value, tuple) else (value,)
        return indices.from_python(indices.to_python(items))
    first, *rest = parse_indices(value)
    if rest:
        raise InvalidSliceError(f"{role} must be one index, but {quoted(value)} is a chain")
    return first


class BasicIndex(Op, name="numpy"):
    """A Python basic index. Its one attribute is the text, as in `"[1:-1, ::2]"`."""

    index: Annotated[Index, _read_index]

    @classmethod
    def of(cls, index: Index) -> Self:
        """Wrap an index that is already in the core's form."""
        op = object.__new__(cls)
        op.__dict__["index"] = index
        return op

    @property
    def attrs(self) -> dict[str, str]:
        return {"index": indices.format_index(self.index)}

    def map_bounds(self, change: Callable[[Expr], Bound]) -> Self:
        return self.of(
            indices.map_bounds(self.index, lambda b: change(b) if isinstance(b, Expr) else b)
        )

    def validate(self) -> None:
        indices.validate(self.index)

    def reach(self) -> Reach:
        return indices.reach(self.index)

    def read(self, shape: Shape, scope: Scope) -> Index:
        return self.index


class _AxesOp(Op):
    axes: Axes

    lists_axes = True

    def reach(self) -> Reach:
        return axes_reach(self.axes)

    def _mark(self, rank: int, entry: Entry) -> Index:
        """Return `entry` on the listed axes of `rank`, and a whole range on the others."""
        chosen = self.distinct_axes(self.axes, rank)
        return tuple([entry if axis in chosen else WHOLE for axis in range(rank)])

    def _count(self) -> int:
        count = self.common_length("axes")
        if count is None:
            raise Indeterminate(None, f"{self.name}: axes is known only at run time")
        return count


class Squeeze(_AxesOp, name="squeeze"):
    """`np.squeeze(x, axes)`: removes axes, each of which must have length 1."""

    def read(self, shape: Shape, scope: Scope) -> Index:
        if is_opaque(self.axes):
            raise Indeterminate(max(len(shape) - self._count(), 0), "squeeze: axes is unknown")
        for axis in self.distinct_axes(self.axes, len(shape)):
            scope.require(
                eq(shape[axis], 1), "axis {} has size {}; it must be 1", axis, shape[axis]
            )
        return self._mark(len(shape), 0)


class Unsqueeze(_AxesOp, name="unsqueeze"):
    """`np.expand_dims(x, axes)`: the axes are positions in the output."""

    def read(self, shape: Shape, scope: Scope) -> Index:
        return self._mark(len(shape) + self._count(), None)

    def reach(self) -> Reach:
        front, back, _ = axes_reach(self.axes)
        if is_opaque(self.axes):
            return Reach(0)
        ahead = sum(axis >= 0 for axis in self.axes)
        return Reach(max(front - ahead, 0), max(back - (len(self.axes) - ahead), 0))


class Flip(_AxesOp, name="flip"):
    """`np.flip(x, axes)`."""

    def read(self, shape: Shape, scope: Scope) -> Index:
        return self._mark(len(shape), Range(None, None, -1))


class Subsample(_AxesOp, name="subsample"):
    """`x[::step]` on each axis, with steps above 1. It serves targets that have no step."""

    steps: Bounds

    def validate(self) -> None:
        self.common_length("axes", "steps")
        self.check_width("steps")
        self.check_at_least("steps", 2)

    def entry_axes(self) -> Sequence[int]:
        return self.axes

    def reach(self) -> Reach:
        if is_opaque(self.axes):
            raise Indeterminate(None, "subsample: its axes are known only at run time")
        return super().reach()

    def read(self, shape: Shape, scope: Scope) -> Index:
        index = [WHOLE] * len(shape)
        axes = self.distinct_axes(self.axes, len(shape))
        for axis, written in zip(axes, items(self.steps, len(axes)), strict=True):
            step = scope.bound(written, shape[axis])
            scope.require(step > 1, "the step on axis {} is {}; it must be 2 or more", axis, step)
            index[axis] = Range(None, None, step)
        return tuple(index)


def _write(plan: Plan) -> list[Op]:
    index = [
        entry
        if not isinstance(entry, AxisRange)
        else entry.start
        if entry.pick
        else Range(*entry[2:5])
        for entry in plan.trimmed().entries
    ]
    return [BasicIndex.of(tuple(index))]


TARGET = Target(
    (Writer(BasicIndex, _write, picks="checked", new_axes="always", open_rank="both ends"),),
    Source(
        "import numpy as np",
        {
            "numpy": "x = x{index}",
            "squeeze": "x = np.squeeze(x, tuple({axes}))",
            "unsqueeze": "x = np.expand_dims(x, {axes})",
        },
    ),
)
