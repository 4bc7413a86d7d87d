"""Splitting a slice of a stored array along its chunks.

A slice is given as `axes`: for each axis of the array, the `range` of coordinates that it takes.
"""

from collections.abc import Iterator, Sequence
from itertools import product

from stridecut.arrays.adapters.box import Box


def axes_of(box: Box) -> list[range]:
    forward = [range(r.start, r.stop, r.step) for r in box.ranges]
    return [r[::-1] if axis in box.flipped else r for axis, r in enumerate(forward)]


def within(axes: Sequence[range], index: Sequence[slice]) -> list[range]:
    """Return a part of a slice, given by its index in the slice."""
    return [axis[part] for axis, part in zip(axes, index, strict=True)]


def as_index(axes: Sequence[range]) -> tuple[slice, ...]:
    return tuple([slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in axes])


def blocks(axes: Sequence[range], chunk: Sequence[int], limit: int) -> Iterator[tuple[slice, ...]]:
    """Split a slice that is not empty into parts that share no chunk, and yield their indices.

    The chunks that one part touches hold at most `limit` elements, or are a single chunk.
    """
    for size in chunk:
        limit //= size
    parts = []
    for axis, size in zip(axes[::-1], chunk[::-1], strict=True):
        touched = min(len(axis), abs(axis[-1] // size - axis[0] // size) + 1)
        taken = max(1, min(touched, limit))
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
