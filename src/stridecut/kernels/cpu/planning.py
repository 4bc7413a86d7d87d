"""From a kind of copy to a plan: which levels its kernel runs, and how.

A kind has no long count or stride exactly (see `nests`), so what is decided here holds for every
copy of the kind: a count is never more than the real one, and is exact where a cell can take it.
"""

import struct
from math import prod

from stridecut.kernels.cpu.blocks import LONG_ROW_BYTES, row_pattern, transposing_pattern
from stridecut.kernels.cpu.cells import MAX_CELL, ONCE, Cell, grow
from stridecut.kernels.cpu.pattern import LANE, LINE, Pattern
from stridecut.kernels.cpu.records import CONFLICTING, FAR, MAX_STREAMS, SEAMLESS, Level, Plan
from stridecut.kernels.cpu.tiling import MIN_TILE_BYTES

_SHORT_TILE_BYTES = 1024
_MANY_LEVELS = 8
_CROSSING_CELLS = 64
_CROSSING_BYTES = 1024
_PREFETCH_BYTES = 3072


def plan_kind(kind: bytes, units: list[Cell], wide: bool) -> tuple[Pattern, Plan] | None:
    """Return the kernel's pattern and a plan without its address, or `None` if NumPy is quicker."""
    unit, streaming, *mates = struct.unpack_from("<II8b", kind)
    described = list(struct.iter_unpack("<H3bBxx", kind[16:]))
    depth = len(described)
    levels = [*[Level(*level[:4]) for level in described], ONCE, ONCE]
    flags = [*[level[4] for level in described], 0, 0]
    cell, inner = grow(units[unit], levels[:depth])
    cell = cell._replace(fan_out=(0, *filter(None, mates)))
    free = list(range(inner, depth)) or [depth]
    cell, planes = _with_planes(cell, levels, free)
    along, *outer = [number for number in free if number != planes]
    step = levels[along]
    across = min(outer, key=lambda number: abs(levels[number].src) or LINE, default=depth + 1)
    if abs(step.src) > MAX_CELL and 0 < abs(levels[across].src) < min(abs(step.src), LINE):
        # A transposition, tiled so that each cache line is used up before it is evicted.
        rows, pitch = across, abs(levels[across].src)
        conflicting = bool(flags[along] & CONFLICTING)
        squares = transposing_pattern(cell, step, levels[rows], conflicting)
        pattern = squares or row_pattern(cell, step, False, False)
        cells = _CROSSING_CELLS * (4 if streaming and squares and not conflicting else 1)
        tile_rows = max(
            _CROSSING_BYTES // pitch, MIN_TILE_BYTES // min(cells, step.count) // cell.size
        )
        tiling = (2 * cell.size * len(cell.fan_out), cells, tile_rows, 0, LINE // pitch)
    else:
        dst_bytes, src_bytes = max(min(step.dst, LINE), cell.size), min(abs(step.src), LINE)
        traffic = dst_bytes * len(cell.fan_out) + src_bytes * len(cell.fan_in)
        rows = outer[0] if outer else depth + 1
        if prod([levels[rows].count, step.count, traffic]) < _SHORT_TILE_BYTES:
            # A longer level from further out makes a tile worth its call.
            rows = max(outer[:3], key=lambda number: levels[number].count, default=rows)
        whole_lines = step.count * step.dst >= LONG_ROW_BYTES or (
            flags[rows] & SEAMLESS and rows == along + 1
        )
        pattern = row_pattern(cell, step, bool(streaming and whole_lines), wide)
        tiling = (traffic, 0, 0, _PREFETCH_BYTES // max(dst_bytes, src_bytes), 0)
    if depth >= _MANY_LEVELS and step.count * levels[rows].count * cell.size < LINE:
        return None  # a tile would be less work than the step to the next
    if cell.cast:
        pattern = pattern._replace(
            cast=cell.cast, term_step=None if step.term == FAR else step.term
        )
    dst_planes = 1 if planes is None else len(cell.fan_out)
    numbers = (along, rows, depth + 1 if planes is None else planes)
    return pattern, Plan(0, *numbers, dst_planes, pattern.width, pattern.height, *tiling)


def _with_planes(cell: Cell, levels: list[Level], free: list[int]) -> tuple[Cell, int | None]:
    """Turn a short level over planes into streams, so that one pass splits or interleaves them."""
    if len(free) < 2 or len(cell.fan_out) > 1 or cell.zeros:
        return cell, None
    inner, pixels = levels[free[0]], levels[free[1]]
    if (
        inner.count <= MAX_STREAMS
        and inner.dst == cell.size
        and abs(inner.src) > abs(pixels.src)
        and max(abs(pixels.src), pixels.dst) <= MAX_CELL
    ):
        return cell._replace(fan_in=tuple([i * inner.dst for i in range(inner.count)])), free[0]
    number = min(free[1:], key=lambda number: abs(levels[number].src) or LINE)
    planes = levels[number]
    if (
        planes.count <= MAX_STREAMS
        and 0 < abs(planes.src) * (planes.count - 1) < abs(inner.src) <= MAX_CELL
        and inner.dst == cell.size
        and LANE % cell.size == 0
    ):
        return cell._replace(fan_out=tuple([i * planes.src for i in range(planes.count)])), number
    return cell, None
