"""Ops that list their axes, with a start, a stop and a step for each."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from stridecut.core.index import UNKNOWN, Reach
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.dialects.base.op import Op, axes_reach, is_opaque, items
from stridecut.symbolic import Int, ne


class ListedSlice(Op):
    """A subclass declares `axes`, and the lists that `keys` names."""

    keys: ClassVar[tuple[str, ...]]
    """The attributes that hold the starts, the stops and, if it has them, the steps."""
    lists_axes = True

    def validate(self) -> None:
        self.common_length("axes", *self.keys)
        self.check_width(*self.keys)
        for key in self.keys[2:]:
            self.check_no_zero(key)

    def entry_axes(self) -> Sequence[int]:
        axes: Sequence[int] | None = self.__dict__["axes"]
        if axes is not None:
            return axes
        length = self.common_length(*self.keys)
        return UNKNOWN if length is None else range(length)  # type: ignore[return-value]

    def reach(self) -> Reach:
        axes = self.entry_axes()
        if is_opaque(axes):
            raise Indeterminate(None, f"{self.name}: its axes are known only at run time")
        return axes_reach(axes)

    def input_axes(self, rank: int) -> Sequence[int]:
        """Return the axis of each entry, counted from the front, or refuse them."""
        return self.distinct_axes(self.entry_axes(), rank)

    def entries(self, shape: Shape, scope: Scope) -> Iterator[tuple[int, Int, Int, Int]]:
        """Yield each entry's axis, start, stop and step."""
        axes = self.input_axes(len(shape))
        lists = [items(getattr(self, key), len(axes)) for key in self.keys]
        if len(lists) == 2:
            lists.append(items(None, len(axes)))
        bound = scope.bound
        for axis, start, stop, written in zip(axes, *lists, strict=True):
            size = shape[axis]
            step = bound(written, size)
            if type(step) is not int or not step:
                reason = "the step on axis {} is {}; a step must not be zero"
                scope.require(ne(step, 0), reason, axis, step)
            yield axis, bound(start, size), bound(stop, size), step


class RankedSlice(ListedSlice):
    """What ONNX's and OpenVINO's Slice share: they refuse scalars."""

    def reach(self) -> Reach:
        front, back, _ = super().reach()
        return Reach(front or int(not back), back)

    def input_axes(self, rank: int) -> Sequence[int]:
        if not rank:
            raise self.invalid("the input is a scalar; it must have at least one axis")
        return super().input_axes(rank)
