"""Strided memory that the host cannot read."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from stridecut.raw_memory import address_of, array_at

_NOTHING = np.dtype("V0")


class Region(NamedTuple):
    """An array's first element, and its strides in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    @classmethod
    def dense(cls, address: int, shape: Sequence[int], itemsize: int) -> Region:
        strides = [itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return cls(address, tuple(shape), tuple(strides), itemsize)

    @classmethod
    def of(cls, outline: np.ndarray, itemsize: int) -> Region:
        return cls(address_of(outline), outline.shape, outline.strides, itemsize)

    def outline(self) -> np.ndarray:
        """Return it as an array that NumPy can slice, but never reads: no element has a byte."""
        if 0 in self.shape:  # its address may be null
            return np.empty(self.shape, _NOTHING)
        return array_at(self.address, self.shape, _NOTHING, self.strides)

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

    def broadcast(self, shape: tuple[int, ...]) -> Region:
        """Repeat it to a shape that it is known to broadcast to."""
        own = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return self._replace(shape=shape, strides=(*[0] * len(shape), *own)[len(own) :])
