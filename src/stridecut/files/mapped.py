"""Reading a tensor that lies plainly in a file, with only a little of the file mapped at once."""

import mmap
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from stridecut.arrays.adapters.chunks import as_index, part_of, within
from stridecut.lazy import load

MAPPED_BYTES = 32 << 20
"""The most of the file that is in the process's memory at once."""
_FAULT_BYTES = 2 << 20  # the most that the system maps around a page that is touched
_READ_AHEAD_BYTES = 64 << 10
_LONG_RUN = 128


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a tensor's elements are in its file."""

    offset: int
    shape: tuple[int, ...]
    itemsize: int
    column_major: bool = False

    @contextmanager
    def open(self, path: Path, _folder: Path) -> Iterator[MappedReader]:
        with path.open("rb", buffering=0) as file:
            yield MappedReader(file, self)


class MappedReader:
    def __init__(self, file: BinaryIO, placement: Placement) -> None:
        self.file, self.placement = file, placement
        self.strides = strides_of(placement.shape, placement.itemsize, placement.column_major)

    def tiles(self, axes: Sequence[range], limit: int) -> Iterator[tuple[slice, ...]]:
        # Halving the axis that is slow in both the input and the output gives runs of rows for a
        # row-major file, and squares for a column-major one.
        shape, itemsize = list(map(len, axes)), self.placement.itemsize
        slowness = list(map(min, self._steps(axes), strides_of(shape, itemsize), strict=True))
        return _halves(shape, slowness, lambda tile: prod(tile) * itemsize <= limit)

    def read(self, axes: Sequence[range], out: np.ndarray) -> None:
        steps, raw = self._steps(axes), out.view(f"V{out.itemsize}")

        def fits(part: Sequence[int]) -> bool:
            count, length = _stretches(part, steps, out.itemsize, _FAULT_BYTES)
            return count * (length + _FAULT_BYTES) <= MAPPED_BYTES

        sparse = (
            _stretches(out.shape, steps, out.itemsize, _READ_AHEAD_BYTES)[1] < _READ_AHEAD_BYTES
        )
        long_runs = (
            out.nbytes <= _LONG_RUN or _run_bytes(axes, self.strides, out.itemsize) >= _LONG_RUN
        )
        for index in _halves(out.shape, steps, fits):
            source = part_of(self._map(sparse), *as_index(within(axes, index)))
            if long_runs:  # NumPy copies these at full speed, with no compiler to load
                part_of(raw, *index)[...] = source
            else:
                load("arrays.functions").copy(source, ..., part_of(raw, *index))
            del source  # and with it the mapping, before the next is made

    def _steps(self, axes: Sequence[range]) -> list[int]:
        return [abs(axis.step) * stride for axis, stride in zip(axes, self.strides, strict=True)]

    def _map(self, sparse: bool) -> np.ndarray:
        """Map the tensor. Its pages leave the process with the array, on every system."""
        at = self.placement
        lead = at.offset % mmap.ALLOCATIONGRANULARITY
        length, start = lead + prod(at.shape) * at.itemsize, at.offset - lead
        mapping = mmap.mmap(self.file.fileno(), length, access=mmap.ACCESS_READ, offset=start)
        if sparse and sys.platform != "win32":
            mapping.madvise(mmap.MADV_RANDOM)  # reading ahead would fetch what the slice skips
        return np.ndarray(at.shape, f"V{at.itemsize}", mapping, lead, self.strides)


def strides_of(shape: Sequence[int], itemsize: int, column_major: bool = False) -> list[int]:
    faster = [shape[:at] if column_major else shape[at + 1 :] for at in range(len(shape))]
    return [prod(sizes) * itemsize for sizes in faster]


def _run_bytes(axes: Sequence[range], strides: Sequence[int], itemsize: int) -> int:
    """Return how much of a slice at a time is in the same order in the file."""
    run = itemsize
    for axis, stride in zip(axes[::-1], strides[::-1], strict=True):
        if len(axis) > 1 and axis.step * stride != run:
            break
        run *= len(axis)
    return run


def _stretches(
    shape: Sequence[int], steps: Sequence[int], itemsize: int, gap: int
) -> tuple[int, int]:
    """Return how many stretches more than `gap` apart a slice touches, and the length of each."""
    count, length = 1, itemsize
    for step, size in sorted(zip(steps, shape, strict=True)):
        if step <= length + gap:
            length += (size - 1) * step
        else:
            count *= size
    return count, length


def _halves(
    shape: Sequence[int], weights: Sequence[int], fits: Callable[[Sequence[int]], bool]
) -> Iterator[tuple[slice, ...]]:
    """Halve a shape along its heaviest axis until it fits, and yield the index of each part."""
    part = list(shape)
    while prod(part) > 1 and not fits(part):
        axis = max(range(len(part)), key=lambda at: (part[at] - 1) * weights[at])
        part[axis] = (part[axis] + 1) // 2
    starts = [range(0, size, step) for size, step in zip(shape, part, strict=True)]
    for corner in product(*starts):
        yield tuple([slice(at, at + size) for at, size in zip(corner, part, strict=True)])
