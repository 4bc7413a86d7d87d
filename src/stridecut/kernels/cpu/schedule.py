"""From work to a task: the two loops that its kernel runs, and the tiles around them."""

from math import prod
from typing import NamedTuple

from stridecut.kernels.cpu.blocks import (
    CONFLICT_BYTES,
    LONG_ROW_BYTES,
    row_pattern,
    transposing_pattern,
)
from stridecut.kernels.cpu.cells import MAX_CELL, ONCE, Cell, Work, with_planes
from stridecut.kernels.cpu.pattern import LANE, LINE, Pattern, Strides
from stridecut.kernels.cpu.program import MIN_TILE_BYTES, Task, TileLoop, tile_bytes
from stridecut.kernels.loops import Loop

_SHORT_TILE_BYTES = 1024
_CROSSING_CELLS = 64
_CROSSING_BYTES = 1024
_PREFETCH_BYTES = 3072


class _Tiling(NamedTuple):
    pattern: Pattern
    rows: Loop
    tile_rows: int
    tile_cells: int
    row_traffic: int
    ahead: int
    """How many cells ahead to prefetch, counting on through the rows."""


def schedule(work: Work, streaming: bool) -> Task:
    cell, (*outer, along), dsts, srcs = with_planes(work)
    across = min(outer, key=lambda loop: abs(loop.src) or LINE, default=ONCE)
    if abs(along.src) > MAX_CELL and 0 < abs(across.src) < min(abs(along.src), LINE):
        tiling = _crossing(cell, along, across, streaming)
    else:
        tiling = _in_order(cell, along, outer, streaming)
    pattern, rows = tiling.pattern, tiling.rows
    tile_cells = min(max(tiling.tile_cells, pattern.width), along.count)
    tile_rows = min(max(tiling.tile_rows // pattern.height, 1) * pattern.height, rows.count)
    tiles = [_tiles(along, tile_cells)._replace(spare_cells=along.count % tile_cells)]
    row_tiles = _tiles(rows, tile_rows)._replace(spare_rows=rows.count % tile_rows)
    tiles += [row_tiles if loop is rows else TileLoop(*loop) for loop in reversed(outer)]
    turns, cells = divmod(tiling.ahead, along.count)
    dst_ahead, src_ahead = (
        turns * rows.dst + cells * along.dst,
        turns * rows.src + cells * along.src,
    )
    wraps = along.count < 2 * tile_cells  # only then does a tile end where its row does
    strides = Strides(
        rows.dst, rows.src, along.dst, along.src, dst_ahead, src_ahead, cells * wraps,
        rows.dst - along.count * along.dst, rows.src - along.count * along.src,
    )  # fmt: skip
    traffic = tiling.row_traffic * prod([loop.count for loop in outer])
    return Task(pattern, (*dsts, *srcs), tile_rows, tile_cells, strides, tuple(tiles), traffic)


def _tiles(loop: Loop, size: int) -> TileLoop:
    return TileLoop(loop.count // size, loop.dst * size, loop.src * size)


def _in_order(cell: Cell, along: Loop, outer: list[Loop], streaming: bool) -> _Tiling:
    """Tile loops that walk the source and the destination alike."""
    dst_bytes, src_bytes = max(min(along.dst, LINE), cell.size), min(abs(along.src), LINE)
    row_traffic = along.count * (dst_bytes * len(cell.fan_out) + src_bytes * len(cell.fan_in))
    row_traffic = max(row_traffic, LINE)
    rows, between = outer[-1] if outer else ONCE, 1
    if outer and rows.count * row_traffic < _SHORT_TILE_BYTES:
        # A longer loop from further out makes a tile worth its call.
        rows = max(outer[-3:], key=lambda loop: loop.count)
        between = prod([loop.count for loop in outer if loop.dst < rows.dst])
    row_bytes = along.count * along.dst
    seamless = rows.dst == row_bytes and row_bytes % LANE == 0
    tile = tile_bytes(row_traffic * prod([loop.count for loop in outer]))
    return _Tiling(
        row_pattern(cell, along, streaming and (seamless or row_bytes >= LONG_ROW_BYTES)),
        rows,
        tile_rows=tile // (row_traffic * between),
        tile_cells=max(along.count * tile // row_traffic // LINE, 1) * LINE,
        row_traffic=row_traffic,
        ahead=_PREFETCH_BYTES // max(dst_bytes, src_bytes),
    )


def _crossing(cell: Cell, along: Loop, rows: Loop, cold: bool) -> _Tiling:
    """Tile a transposition, so that each cache line is used up before it is evicted."""
    pattern = transposing_pattern(cell, along, rows)
    wide = cold and pattern is not None and along.src % CONFLICT_BYTES != 0
    cells = min(along.count, _CROSSING_CELLS * (4 if wide else 1))
    return _Tiling(
        pattern or row_pattern(cell, along, False),
        rows,
        tile_rows=max(_CROSSING_BYTES // abs(rows.src), MIN_TILE_BYTES // cells // cell.size),
        tile_cells=cells,
        row_traffic=2 * cell.size * along.count,
        ahead=LINE // abs(rows.src) * along.count,
    )
