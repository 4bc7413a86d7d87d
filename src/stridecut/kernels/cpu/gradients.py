"""A gradient as copies: one that scatters the slice, and those that clear the gaps around it."""

from collections.abc import Iterator
from typing import NamedTuple

from stridecut.kernels.cpu.cells import MAX_CELL, Cell, grow
from stridecut.kernels.cpu.records import Level
from stridecut.kernels.loops import Nest

_STREAMED_ROW_BYTES = 8192


class Piece(NamedTuple):
    """A cell to repeat over levels, innermost first, from these offsets."""

    cell: Cell
    levels: list[Level]
    dst: int
    src: int = 0


def gradient_pieces(nest: Nest, size: int, zeroed: bool) -> tuple[list[Piece], bool]:
    """Return what scatters a nest and clears the rest of `size` bytes, and whether it may stream.

    No byte is written by two pieces. If the array is `zeroed` already, long gaps are skipped.
    """
    levels = [Level(nest.run, 1, 1)] * (nest.run > 1 or not nest.loops)
    levels += [Level(*loop[:3]) for loop in reversed(nest.loops)]
    cell, inner = grow(Cell(), levels)
    along, *outer = levels = levels[inner:]

    def scatter(zeros: int, around: list[Level], turn: int) -> Piece:
        dst, src = nest.dst_offset + turn * along.dst, nest.src_offset + turn * along.src
        return Piece(cell._replace(zeros=zeros), around, dst, src)

    cell_span = 1 + sum([(level.count - 1) * level.dst for level in cell.levels])
    if cell.size < along.dst <= MAX_CELL and abs(along.src) <= MAX_CELL:
        # Short gaps are written with their cells, as whole vectors. A row's last cell has none.
        last = along.count - 1
        pieces = [
            scatter(along.dst, [along._replace(count=last), *outer], 0),
            scatter(cell_span, outer, last),
        ]
        gaps = _gaps(outer, cell_span + last * along.dst, nest.dst_offset, size)
    else:
        pieces = [scatter(cell_span if cell_span > cell.size else 0, levels, 0)]
        gaps = _gaps(levels, cell_span, nest.dst_offset, size)
    # Pieces share the lines at the ends of rows, and streaming part of a line is slow.
    may_stream = not outer or along.count * along.dst >= _STREAMED_ROW_BYTES
    return pieces if zeroed else [*pieces, *gaps], may_stream


def _gaps(levels: list[Level], span: int, start: int, size: int) -> Iterator[Piece]:
    """Yield what clears all that lies between and around spans repeated over levels."""
    for depth, level in enumerate(levels):
        around = [level._replace(count=level.count - 1), *levels[depth + 1 :]]
        yield from _clear(around, start + span, level.dst - span)
        span += (level.count - 1) * level.dst
    yield from _clear([], 0, start)
    yield from _clear([], start + span, size - start - span)


def _clear(around: list[Level], start: int, length: int) -> Iterator[Piece]:
    levels = [Level(level.count, level.dst, 0) for level in around]
    if length > MAX_CELL or not levels:  # a lone short run shares the kernel of long ones
        levels, length = [Level(length, 1, 0), *levels], min(length, 1)
    if length > 0:
        yield Piece(Cell(0, zeros=length), levels, start)
