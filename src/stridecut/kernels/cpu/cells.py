"""Cells: the inner loops of a copy, small enough to be written out byte by byte."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from stridecut.kernels.cpu.pattern import LINE, ElementCast, Move
from stridecut.kernels.cpu.records import Level

MAX_CELL = 32
"""The most bytes in a cell, and the longest stride between cells that a kernel bakes in."""

ONCE = Level(1, 0, 0)


class Cell(NamedTuple):
    """`levels` around one byte, or around one element that is cast, innermost first."""

    item: int = 1
    """The bytes that this writes: 0 in a cell that only clears."""
    cast: ElementCast | None = None
    levels: tuple[Level, ...] = ()
    fan_out: tuple[int, ...] = (0,)
    """For each destination stream, how far along the source its bytes are."""
    fan_in: tuple[int, ...] = (0,)
    """For each source stream, how far along the destination its bytes go."""
    zeros: int = 0
    """The destination's bytes up to here that get no source byte are set to zero."""

    @property
    def size(self) -> int:
        """The bytes that go to one destination stream."""
        turns = prod([level.count for level in self.levels])
        return self.zeros or self.item * len(self.fan_in) * turns


@lru_cache(maxsize=512)
def moves(cell: Cell) -> tuple[Move, ...]:
    places = [(0, 0, 0)] if cell.item else []
    for count, dst, src, term in cell.levels:
        places = [
            (d + i * dst, s + i * src, t + i * term) for i in range(count) for d, s, t in places
        ]
    copied = [
        Move(dst_stream, dst + dst_shift, src_stream, src + src_shift, term)
        for dst_stream, src_shift in enumerate(cell.fan_out)
        for src_stream, dst_shift in enumerate(cell.fan_in)
        for dst, src, term in places
    ]
    written = {move.dst for move in copied}
    return (*copied, *[Move(0, dst, 0, None) for dst in range(cell.zeros) if dst not in written])


def grow(cell: Cell, levels: Sequence[Level]) -> tuple[Cell, int]:
    """Return the cell around the inner levels that fit in it, and how many. The last never does."""
    taken = 0
    for level in () if cell.zeros else levels[:-1]:
        count, dst, src, term = level
        if cell.size * count > MAX_CELL or (count - 1) * max(dst, abs(src), abs(term)) >= LINE:
            break
        cell = cell._replace(levels=(*cell.levels, level))
        taken += 1
    return cell, taken
