"""Ops whose attributes are lists: with an entry for each listed axis, or for every axis."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from stridecut.core.index import UNKNOWN, Index, Range, Reach
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.dialects.base.attributes import Bounds
from stridecut.dialects.base.op import Op, axes_reach, is_opaque, items
from stridecut.dialects.base.writing import Plan
from stridecut.symbolic import Int, eq, ne, where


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
        axes: Sequence[int] | None = self.__dict__.get("axes")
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
        self.check_rank(rank, scalars=False)
        return super().input_axes(rank)


class PerAxisSlice(Op):
    """A subclass declares the lists that `keys` names, each with one entry per axis."""

    keys: ClassVar[tuple[str, ...]]

    def validate(self) -> None:
        self.common_length(*self.keys)
        self.check_width(*self.keys)

    def reach(self) -> Reach:
        length = self.common_length(*self.keys)
        if length is None:
            raise Indeterminate(None, f"{self.name}: its lists are known only at run time")
        return Reach(length, exact=True)

    def rows(self, shape: Shape, scope: Scope) -> Iterator[tuple[int, Int, list[Int]]]:
        """Yield each axis, its size and its entries. An absent list holds ones."""
        length = self.common_length(*self.keys)
        if length not in (None, len(shape)):
            raise self.invalid(
                f"{' and '.join(self.keys)} have {length} entries, but the input has "
                f"{len(shape)} axes; there must be one for each"
            )
        lists = [items(getattr(self, key), len(shape)) for key in self.keys]
        for axis, size in enumerate(shape):
            yield axis, size, [scope.bound(values[axis], size) for values in lists]


class BoxSlice(PerAxisSlice):
    """`size` elements from `begin` on every axis, with -1 for the rest. Nothing wraps or clamps."""

    begin: Bounds
    size: Bounds

    keys = ("begin", "size")

    def validate(self) -> None:
        self.common_length("begin", "size")
        self.check_at_least("begin", 0)
        self.check_at_least("size", -1)

    def read(self, shape: Shape, scope: Scope) -> Index:
        index = []
        for axis, extent, (begin, size) in self.rows(shape, scope):
            scope.require(
                (begin >= 0) & (size >= -1) & (begin <= extent) & (begin + size <= extent),
                "axis {0} has begin {1} and size {2}, but {3} elements; it takes "
                "0 <= begin <= begin + size <= {3}, or size -1 for the rest",
                axis, begin, size, extent,
            )  # fmt: skip
            if size == -1 or items(self.size, len(shape))[axis] is UNKNOWN:
                index.append(Range(begin, None if size == -1 else UNKNOWN))
            else:
                index.append(Range(begin, where(eq(size, -1), extent, begin + size)))
        return tuple(index)

    @classmethod
    def write(cls, plan: Plan) -> list[Op]:
        parts = plan.parts
        sizes = [-1 if part.stop is None else part.stop - (part.start or 0) for part in parts]
        return [cls.trusted([part.start or 0 for part in parts], sizes)]
