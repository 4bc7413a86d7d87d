"""From a loop nest to a task: which loops the kernel bakes in, and how the rest are tiled."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import gcd, prod
from typing import NamedTuple

from stridecut.kernels.cpu.pattern import LANE, LINE, VECTOR, Move, Pattern
from stridecut.kernels.cpu.program import Stream, Task, TileLoop
from stridecut.kernels.loops import Loop, Nest

MAX_CELL = 32
"""The most bytes of inner loops that are baked into a kernel."""
MAX_STEP = 64
"""The longest stride that is baked into a kernel."""
MAX_STREAMS = 8

_BLOCK_BYTES = 128
_TILE_BYTES = 64 * 1024
_SHORT_TILE_BYTES = 1024
_TRANSPOSE_CELLS = 128
_TRANSPOSE_ROW_BYTES = 512
_LONG_ROW_BYTES = 2048
_PREFETCH_BYTES = 1024

_ONCE = Loop(1, 0, 0)


class Cell(NamedTuple):
    """The inner loops of a nest, small enough to be written out byte by byte."""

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


@lru_cache(maxsize=512)
def _moves(cell: Cell) -> tuple[Move, ...]:
    pairs = [(byte, byte) for byte in range(cell.run)]
    for count, dst_step, src_step in cell.loops:
        pairs = [(d + i * dst_step, s + i * src_step) for i in range(count) for d, s in pairs]
    moves = [
        Move(dst_stream, dst + dst_shift, src_stream, src + src_shift)
        for dst_stream, src_shift in enumerate(cell.fan_out)
        for src_stream, dst_shift in enumerate(cell.fan_in)
        for dst, src in pairs
    ]
    written = {move.dst for move in moves}
    return (*moves, *[Move(0, dst, 0, None) for dst in range(cell.zeros) if dst not in written])


def split_cell(nest: Nest) -> tuple[Cell, list[Loop]]:
    """Return a nest's cell and its other loops, of which there is at least one."""
    loops = list(nest.loops)
    if nest.run > MAX_CELL:
        return Cell(1), [*loops, Loop(nest.run, 1, 1)]
    cell = Cell(nest.run)
    while len(loops) > 1:
        count, dst, src = inner = loops[-1]
        if cell.size * count > MAX_CELL or (count - 1) * max(dst, abs(src)) >= MAX_STEP:
            break
        cell = cell._replace(loops=(*cell.loops, inner))
        loops.pop()
    return cell, loops or [_ONCE]


def schedule(
    cell: Cell, loops: list[Loop], dsts: Sequence[Stream], src: Stream, streaming: bool
) -> Task:
    """Return the task that repeats a cell over loops, given outermost first."""
    loops, srcs = list(loops), [src]
    if len(loops) > 1 and len(dsts) == 1 and not cell.zeros:
        inner = loops[-1]
        planes = min(loops[:-1], key=lambda loop: abs(loop.src) or MAX_STEP)
        if _interleaves(cell, inner, loops[-2]):  # planes to pixels
            cell = cell._replace(fan_in=tuple(range(0, inner.count * inner.dst, inner.dst)))
            srcs = [Stream(src.array, src.offset + i * inner.src) for i in range(inner.count)]
            loops.pop()
        elif fans_out(cell, inner, planes.count, abs(planes.src) * (planes.count - 1)):
            cell = cell._replace(fan_out=tuple([i * planes.src for i in range(planes.count)]))
            dsts = [
                Stream(dsts[0].array, dsts[0].offset + i * planes.dst) for i in range(planes.count)
            ]
            loops.remove(planes)
    along = loops.pop()
    across = min(loops, key=lambda loop: abs(loop.src) or 2**63, default=_ONCE)
    crosses = abs(along.src) > MAX_STEP // 2 and 0 < abs(across.src) < min(abs(along.src), MAX_STEP)
    traffic = _traffic(cell, along) * prod([loop.count for loop in loops])
    if crosses:
        rows = across
        pattern = _transposing(cell, along, rows) or _pattern(cell, along, False)
        tile_cells = min(along.count, _TRANSPOSE_CELLS)
        tile_rows = max(
            _TRANSPOSE_ROW_BYTES // abs(rows.src), _TILE_BYTES // 4 // tile_cells // cell.size
        )
        traffic = 2 * cell.size * along.count * prod([loop.count for loop in loops])
    else:
        row_traffic = _traffic(cell, along)
        rows = loops[-1] if loops else _ONCE
        if rows.count * row_traffic < _SHORT_TILE_BYTES and loops:
            rows = max(loops[-3:], key=lambda loop: loop.count)  # so that a tile is worth its call
        inner_turns = prod([loop.count for loop in loops[loops.index(rows) + 1 :]]) if loops else 1
        seamless = inner_turns == 1 and rows.dst == along.count * along.dst
        long_rows = along.count * along.dst >= _LONG_ROW_BYTES
        pattern = _pattern(
            cell, along, streaming and (long_rows or (seamless and _even(cell, along)))
        )
        tile_cells = max(along.count * _TILE_BYTES // row_traffic // LINE, 1) * LINE
        tile_rows = max(_TILE_BYTES // (row_traffic * inner_turns), 1)
    tile_cells = min(max(tile_cells, pattern.width), along.count)
    tile_rows = min(max(tile_rows // pattern.height, 1) * pattern.height, rows.count)
    tiles = [_tiles(along, tile_cells)._replace(spare_cells=along.count % tile_cells)]
    for loop in reversed(loops):
        spare = rows.count % tile_rows
        tiles.append(
            _tiles(rows, tile_rows)._replace(spare_rows=spare) if loop is rows else TileLoop(*loop)
        )
    strides = (rows.dst, rows.src, along.dst, along.src, _lookahead(along, rows))
    return Task(pattern, (*dsts, *srcs), tile_rows, tile_cells, strides, tuple(tiles), traffic)


def _tiles(loop: Loop, size: int) -> TileLoop:
    return TileLoop(loop.count // size, loop.dst * size, loop.src * size)


def _interleaves(cell: Cell, inner: Loop, outer: Loop) -> bool:
    return (
        inner.count <= MAX_STREAMS
        and inner.dst == cell.size
        and abs(inner.src) > abs(outer.src)
        and max(abs(outer.src), outer.dst) <= MAX_STEP // 2
    )


def fans_out(cell: Cell, along: Loop, streams: int, spread: int) -> bool:
    """Whether one kernel should write several planes whose source bytes lie `spread` apart."""
    return (
        1 < streams <= MAX_STREAMS
        and 0 < spread < abs(along.src) <= MAX_STEP // 2
        and along.dst == cell.size
        and LANE % cell.size == 0
    )


def _traffic(cell: Cell, along: Loop) -> int:
    dst = len(cell.fan_out) * max(min(along.dst, LINE), cell.size)
    src = len(cell.fan_in) * min(abs(along.src), LINE)
    return max(along.count * (dst + src), LINE)


def _even(cell: Cell, along: Loop) -> bool:
    return along.count * along.dst % LANE == 0


def _lookahead(along: Loop, rows: Loop) -> int:
    """Return how far ahead of a block's source its prefetch reaches."""
    reach = abs(along.src) * along.count
    if reach >= 4 * _PREFETCH_BYTES or rows.count == 1:
        return along.src * max(_PREFETCH_BYTES // (abs(along.src) or 1), 16)
    return rows.src * -(-_PREFETCH_BYTES // max(reach, LINE))


def _pattern(cell: Cell, along: Loop, streaming: bool) -> Pattern:
    count, dst, src = along
    size, streams = cell.size, len(cell.fan_out)
    dense = dst == size
    near = abs(src) <= min(MAX_STEP // 2, 12 * size * streams) or (cell.zeros and not cell.run)
    if dense and (near or size in (4, 8, LANE, VECTOR)):
        width = VECTOR // gcd(size, VECTOR)  # whole vectors
        if width * size > 8 * VECTOR:
            width = -(-_BLOCK_BYTES // size)
        while (
            width * size < LINE
            or 2 * width * max(size * streams, abs(src) if near else LANE) <= _BLOCK_BYTES
        ):
            width *= 2
        while width > count or (
            width * size > VECTOR
            and count * size < 1024
            and count % width
            and count % (width // 2 or 1) == 0
            and width % 2 == 0
        ):
            width //= 2
        whole = width * size % LANE == 0
        aligns = count * size >= _LONG_ROW_BYTES and width * size % VECTOR == 0
        return Pattern(
            _moves(cell), dst, src if near else None, width,
            align=VECTOR * aligns, streaming=streaming and whole,
        )  # fmt: skip
    width = 8 if size <= 2 else 4
    return Pattern(
        _moves(cell),
        dst if near and dst <= MAX_STEP // 2 else None,
        src if near else None,
        width if count >= width else 1,
    )


def _transposing(cell: Cell, along: Loop, rows: Loop) -> Pattern | None:
    item = cell.size
    if item not in (1, 2, 4, 8) or along.dst != item or abs(rows.src) > 4 * item:
        return None
    if len(cell.fan_in) > 1 or len(cell.fan_out) > 1 or cell.zeros:
        return None
    height, width = max(LANE // item, 4), (VECTOR if item <= 2 else LINE) // item
    if rows.count < height or along.count < width:
        return None
    return Pattern(_moves(cell), item, None, width, height, rows.src)
