"""Strided memory that the host cannot read."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from stridecut.core.layout import Layout, row_major_strides, select
from stridecut.core.selection import Selection
from stridecut.symbolic import Facts

_NO_FACTS = Facts()


class Region(NamedTuple):
    """An array's first element, and its strides in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    @classmethod
    def dense(cls, address: int, shape: tuple[int, ...], itemsize: int) -> Region:
        strides: Any = row_major_strides(shape, itemsize)
        return cls(address, shape, strides, itemsize)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.itemsize

    @property
    def extent(self) -> range:
        """The addresses from its lowest byte to its highest."""
        if 0 in self.shape:
            return range(0)
        low = high = self.address
        for count, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (count - 1) * stride
            else:
                high += (count - 1) * stride
        return range(low, high + self.itemsize)

    def may_overlap(self, other: Region) -> bool:
        mine, theirs = self.extent, other.extent
        return max(mine.start, theirs.start) < min(mine.stop, theirs.stop)

    def overlaps(self, other: Region) -> bool:
        """Whether the two share a byte, as far as NumPy can decide in a few milliseconds."""
        try:
            return np.shares_memory(np.asarray(_Unread(self)), np.asarray(_Unread(other)), 10_000)
        except np.exceptions.TooHardError:
            return True

    def broadcast(self, shape: tuple[int, ...]) -> Region:
        """Repeat it to a shape that it is known to broadcast to."""
        own = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return self._replace(shape=shape, strides=(*[0] * len(shape), *own)[len(own) :])

    def select(self, selection: Selection) -> Region:
        view: Any = select(Layout(self.shape, self.strides, self.address), selection, _NO_FACTS)
        return Region(view.offset, view.shape, view.strides, self.itemsize)


class _Unread:
    """A region that NumPy can reason about. Its elements must never be read."""

    def __init__(self, region: Region) -> None:
        address, shape, strides, size = region
        self.__array_interface__ = {"data": (address, True), "typestr": f"V{size}"}
        self.__array_interface__ |= {"version": 3, "shape": shape, "strides": strides}
