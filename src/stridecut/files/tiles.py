"""Splitting a view of a mapped file into tiles that are each cheap to hold in memory."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

from stridecut.core.layout import row_major_strides

TILE_BYTES = 16 << 20
"""The most that is copied at once, unless one element is larger."""
MAPPED_BYTES = 96 << 20
"""The most of the file that a tile maps."""
FAULT_BYTES = 64 << 10
"""What the system maps around each page that is touched."""


def pieces(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """Return how many far-apart stretches of the file a view touches, and the length of each."""
    count, length = 1, itemsize
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if stride <= length + FAULT_BYTES:
            length += (size - 1) * stride
        else:
            count *= size
    return count, length


def tile_shape(view: Any) -> list[int]:
    """Halve the view until it fits, first along axes that are slow in the input and the output.

    That gives runs of rows for a row-major file, and squares for a column-major one.
    """
    written: Any = row_major_strides(view.shape, view.itemsize)
    slowness = [min(abs(read), write) for read, write in zip(view.strides, written, strict=True)]
    shape = list(view.shape)
    while prod(shape) > 1:
        count, length = pieces(shape, view.strides, view.itemsize)
        fits = count * (length + FAULT_BYTES) <= MAPPED_BYTES
        if fits and prod(shape) * view.itemsize <= TILE_BYTES:
            break
        axis = max(range(len(shape)), key=lambda at: (shape[at] - 1) * slowness[at])
        shape[axis] = (shape[axis] + 1) // 2
    return shape


def tiles(shape: Sequence[int], tile: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """Yield the index of each tile, in row-major order."""
    starts = [range(0, size, step) for size, step in zip(shape, tile, strict=True)]
    for corner in product(*starts):
        yield tuple([slice(at, at + step) for at, step in zip(corner, tile, strict=True)])


def runs(shape: Sequence[int], index: Sequence[slice], block: Any) -> Iterator[tuple[int, Any]]:
    """Yield a row-major tile's stretches that are contiguous in the whole, with their offsets."""
    strides: Any = row_major_strides(tuple(shape), block.itemsize)
    corner = sum(part.start * stride for part, stride in zip(index, strides, strict=True))
    partial = max((at for at, size in enumerate(shape) if block.shape[at] < size), default=0)
    outer = block.shape[:partial]
    rows = block.reshape(-1).view("u1").reshape(prod(outer), -1)
    for position, row in zip(product(*map(range, outer)), rows, strict=True):
        yield corner + sum(at * stride for at, stride in zip(position, strides, strict=False)), row
