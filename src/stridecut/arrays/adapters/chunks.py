"""Splitting slices and windows along an array's chunks.

A slice is given as `axes`: for each axis of the array, the `range` of coordinates that it takes.
"""

from collections.abc import Container, Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from stridecut.arrays.adapters.box import Box
from stridecut.core.index import NumpyIndex


def axes_of(box: Box) -> list[range]:
    forward = [range(r.start, r.stop, r.step) for r in box.ranges]
    return [r[::-1] if axis in box.flipped else r for axis, r in enumerate(forward)]


def within(axes: Sequence[range], index: Sequence[slice]) -> list[range]:
    """Return a part of a slice, given by its index in the slice."""
    return [axis[part] for axis, part in zip(axes, index, strict=True)]


def as_index(axes: Sequence[range]) -> tuple[slice, ...]:
    return tuple(
        [
            slice(r.start, r.stop if r.stop >= 0 else None, r.step)
            if len(r) != 1
            else slice(r.start, r.start + 1)
            for r in axes
        ]
    )


def part_of(x: ndarray, *index: int | slice) -> ndarray:
    """Return a view, even where it has no axis."""
    entries: NumpyIndex = (*index, ...)
    view: ndarray = x[entries]
    return view


def blocks(
    axes: Sequence[range], chunk: Sequence[int], limit: int, singly: Container[int] = ()
) -> Iterator[tuple[slice, ...]]:
    """Split a slice that is not empty into parts that share no chunk, and yield their indices.

    The chunks that one part touches hold at most `limit` elements, or are a single chunk. Along
    the axes in `singly`, a part is in one chunk.
    """
    limit //= prod(chunk)
    parts = []
    for at in reversed(range(len(axes))):
        axis, size = axes[at], chunk[at]
        touched = min(len(axis), abs(axis[-1] // size - axis[0] // size) + 1)
        taken = 1 if at in singly else max(1, min(touched, limit))
        limit //= taken
        span = max(size, abs(axis.step)) * taken // size * size
        parts.append([slice(0, len(axis))] if taken == touched else list(_split(axis, span)))
    return product(*parts[::-1])


def _split(axis: range, span: int) -> Iterator[slice]:
    """Split an axis wherever its coordinates pass a multiple of `span`."""
    start = 0
    while start < len(axis):
        inside = axis[start] % span
        stop = start + (span - 1 - inside if axis.step > 0 else inside) // abs(axis.step) + 1
        yield slice(start, stop)
        start = stop


def inside(
    starts: ndarray, axes: Sequence[int], window: Sequence[int], shape: Sequence[int]
) -> Pieces:
    """Return the part of each window that lies in an array, for those that have one."""
    corners = np.zeros((len(starts), len(shape)), np.int64)
    corners[:, list(axes)] = starts
    whole = Pieces(np.arange(len(starts)), corners, corners, corners + np.array(window, np.int64))
    return whole.clipped(0, np.array(shape, np.int64))


class Pieces(NamedTuple):
    """Parts of windows, a row for each: its window's number and corner, and its own extent."""

    items: ndarray
    corners: ndarray
    firsts: ndarray
    stops: ndarray

    def chosen(self, rows: ndarray) -> Pieces:
        return Pieces(*[column[rows] for column in self])

    def clipped(self, low: ndarray | int, high: ndarray) -> Pieces:
        firsts, stops = np.maximum(self.firsts, low), np.minimum(self.stops, high)
        return self._replace(firsts=firsts, stops=stops).chosen((firsts < stops).all(1))

    def indices(
        self, origin: ndarray | int
    ) -> Iterator[tuple[int, tuple[slice, ...], tuple[slice, ...]]]:
        """Yield each one's window, its index in that, and its index in a block at `origin`."""
        ends = [end - zero for zero in (self.corners, origin) for end in (self.firsts, self.stops)]
        for item, rows in zip(self.items.tolist(), np.stack(ends, 1).tolist(), strict=True):
            yield (
                item,
                tuple(map(slice, *rows[:2], strict=True)),
                tuple(map(slice, *rows[2:], strict=True)),
            )
