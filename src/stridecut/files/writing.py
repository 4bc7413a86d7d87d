"""Copying a slice from a reader into a file, a tile at a time."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from stridecut.arrays.adapters.chunks import within
from stridecut.files.mapped import strides_of
from stridecut.files.tensor import DType, Reader

TILE_BYTES = 8 << 20
"""How much is copied at once."""
DIRECT_BYTES = 1 << 20
"""From this length up, a write goes past the system's cache."""
_BLOCK = 4096  # such a write needs this alignment, both in memory and in the file


class Writer:
    """Holds the one buffer that every tile passes through, and reports the bytes written so far."""

    def __init__(self, report: Callable[[int], object]) -> None:
        self._report, self._done = report, 0
        self._buffer = np.empty(0, "u1")

    def write(
        self, reader: Reader, axes: Sequence[range], dtypes: Sequence[DType], path: Path, start: int
    ) -> None:
        """Write a slice at `start`, row-major.

        `dtypes` are the reader's and the file's, which differ at most in byte order.
        """
        held, written = dtypes
        shape = tuple(map(len, axes))
        strides = strides_of(shape, held.itemsize)
        # Written, not mapped: on a full disk a write fails, where a mapping kills the process.
        with path.open("rb+") as file:
            for index in reader.tiles(axes, TILE_BYTES):
                part = within(axes, index)
                sizes = tuple(map(len, part))
                corner = start + sum(at.start * by for at, by in zip(index, strides, strict=True))
                data = self._room(corner, prod(sizes) * held.itemsize)
                tile = np.ndarray(sizes, held, data)
                reader.read(part, tile)
                if written != held:
                    tile.byteswap(inplace=True)
                # The tile is contiguous in the file from its last axis that is not whole.
                split = max((at for at, size in enumerate(shape) if sizes[at] < size), default=0)
                length = prod(sizes[split:]) * held.itemsize
                outer = [range(0, sizes[at] * strides[at], strides[at]) for at in range(split)]
                for row, steps in enumerate(product(*outer)):
                    _write(file, corner + sum(steps), data[row * length : (row + 1) * length])
                self._done += len(data)
                self._report(self._done)

    def _room(self, offset: int, length: int) -> memoryview:
        """Return memory that lies in its block as `offset` does in the file's."""
        if length + _BLOCK > len(self._buffer):
            self._buffer = np.empty(max(length, TILE_BYTES) + _BLOCK, "u1")
        lead = (offset - self._buffer.__array_interface__["data"][0]) % _BLOCK
        return self._buffer.data[lead : lead + length]


def _write(file: BinaryIO, offset: int, run: memoryview) -> None:
    direct = _write_direct(file.name, offset, run) if len(run) >= DIRECT_BYTES else range(0)
    for begin, end in (0, direct.start), (direct.stop, len(run)):
        if begin < end:
            file.seek(offset + begin)
            file.write(run[begin:end])


def _write_direct(path: str, offset: int, run: memoryview) -> range:
    """Write a run's whole blocks straight to the disk, and return which of its bytes those were.

    The output is synced anyway, and filling the cache first takes several times as long. After any
    failure, an ordinary write does the rest, and reports the error if it meets one too.
    """
    if sys.platform == "linux":
        begin = -offset % _BLOCK
        end = begin + (len(run) - begin) // _BLOCK * _BLOCK
        with suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_DIRECT), "wb", 0) as file:
            return range(begin, begin + os.pwrite(file.fileno(), run[begin:end], offset + begin))
    return range(0)
