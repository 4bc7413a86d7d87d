"""Cells: the inner loops of a nest, small enough to be written out byte by byte."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from stridecut.kernels.cpu.pattern import LANE, LINE, Move
from stridecut.kernels.cpu.program import Stream
from stridecut.kernels.loops import Loop, Nest

MAX_CELL = 32
"""The most bytes in a cell, and the longest stride between cells that a kernel bakes in."""
MAX_STREAMS = 8

ONCE = Loop(1, 0, 0)


class Cell(NamedTuple):
    """`loops` around a run of bytes, innermost first."""

    run: int
    loops: tuple[Loop, ...] = ()
    fan_out: tuple[int, ...] = (0,)
    """For each destination stream, how far along the source its bytes are."""
    fan_in: tuple[int, ...] = (0,)
    """For each source stream, how far along the destination its bytes go."""
    zeros: int = 0
    """The destination's bytes up to here that get no source byte are set to zero."""

    @property
    def size(self) -> int:
        """The bytes that go to one destination stream."""
        return self.zeros or self.run * len(self.fan_in) * prod([loop.count for loop in self.loops])


class Work(NamedTuple):
    """A cell to repeat over loops, given outermost first. There is at least one loop."""

    cell: Cell
    loops: list[Loop]
    dsts: tuple[Stream, ...]
    srcs: tuple[Stream, ...]


@lru_cache(maxsize=512)
def moves(cell: Cell) -> tuple[Move, ...]:
    pairs = [(byte, byte) for byte in range(cell.run)]
    for count, dst_step, src_step in cell.loops:
        pairs = [(d + i * dst_step, s + i * src_step) for i in range(count) for d, s in pairs]
    copied = [
        Move(dst_stream, dst + dst_shift, src_stream, src + src_shift)
        for dst_stream, src_shift in enumerate(cell.fan_out)
        for src_stream, dst_shift in enumerate(cell.fan_in)
        for dst, src in pairs
    ]
    written = {move.dst for move in copied}
    return (*copied, *[Move(0, dst, 0, None) for dst in range(cell.zeros) if dst not in written])


def split_cell(nest: Nest) -> tuple[Cell, list[Loop]]:
    """Return a nest's cell and its other loops, of which there is at least one."""
    loops = list(nest.loops)
    if nest.run > MAX_CELL:
        return Cell(1), [*loops, Loop(nest.run, 1, 1)]
    cell = Cell(nest.run)
    while len(loops) > 1:
        count, dst, src = inner = loops[-1]
        if cell.size * count > MAX_CELL or (count - 1) * max(dst, abs(src)) >= LINE:
            break
        cell = cell._replace(loops=(*cell.loops, inner))
        loops.pop()
    return cell, loops or [ONCE]


def fans_out(cell: Cell, along: Loop, streams: int, spread: int) -> bool:
    """Whether one kernel should write several planes whose source bytes lie `spread` apart."""
    return (
        1 < streams <= MAX_STREAMS
        and 0 < spread < abs(along.src) <= MAX_CELL
        and along.dst == cell.size
        and LANE % cell.size == 0
    )


def with_planes(work: Work) -> Work:
    """Turn a short loop over planes into streams, so that one pass splits or interleaves them."""
    cell, loops, dsts, srcs = work
    if len(loops) < 2 or len(dsts) > 1 or cell.zeros:
        return work
    *outer, inner = loops
    pixels = outer[-1]
    if (
        inner.count <= MAX_STREAMS
        and inner.dst == cell.size
        and abs(inner.src) > abs(pixels.src)
        and max(abs(pixels.src), pixels.dst) <= MAX_CELL
    ):
        fan_in = tuple([i * inner.dst for i in range(inner.count)])
        return Work(
            cell._replace(fan_in=fan_in), outer, dsts, _spread(srcs[0], inner.count, inner.src)
        )
    planes = min(outer, key=lambda loop: abs(loop.src) or LINE)
    if fans_out(cell, inner, planes.count, abs(planes.src) * (planes.count - 1)):
        fan_out = tuple([i * planes.src for i in range(planes.count)])
        others = [loop for loop in loops if loop is not planes]
        return Work(
            cell._replace(fan_out=fan_out), others, _spread(dsts[0], planes.count, planes.dst), srcs
        )
    return work


def _spread(stream: Stream, count: int, stride: int) -> tuple[Stream, ...]:
    return tuple([Stream(stream.array, stream.offset + i * stride) for i in range(count)])
