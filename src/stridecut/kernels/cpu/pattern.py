"""What a kernel is specialised on. Sizes and long strides are passed at run time instead."""

from typing import NamedTuple

LANE = 16
"""The bytes that one shuffle can draw on, on every SIMD instruction set."""
VECTOR = 32
LINE = 64


class Move(NamedTuple):
    """One byte of a cell. A stream is one base address; a `src` of `None` writes zero."""

    dst_stream: int
    dst: int
    src_stream: int
    src: int | None


class Strides(NamedTuple):
    """A kernel's run-time distances, in bytes but for `wrap_cells`."""

    dst_row: int
    src_row: int
    dst_step: int
    src_step: int
    dst_ahead: int
    """From a block to the one that it prefetches."""
    src_ahead: int
    wrap_cells: int
    """This close to a row's end, that block is in the next row, a `jump` further on."""
    dst_jump: int
    src_jump: int


class Pattern(NamedTuple):
    """A kernel repeats a cell of moves along a row, and then over rows.

    Each turn handles a block of `width` cells in each of `height` rows. A row or a tile that
    is no multiple of that ends with a block that overlaps the one before.
    """

    cell: tuple[Move, ...]
    dst_step: int | None
    """Bytes from one cell to the next, or `None` if given at run time."""
    src_step: int | None
    width: int
    height: int = 1
    src_row_step: int | None = None
    """Bytes from one row to the next. It is constant only in a transposing kernel."""
    align: int = 0
    """The boundary that the second block of a row moves the destination to, if any."""
    streaming: bool = False
    """Whether aligned stores bypass the cache."""

    @property
    def dst_streams(self) -> int:
        return 1 + max(move.dst_stream for move in self.cell)

    @property
    def src_streams(self) -> int:
        return 1 + max(move.src_stream for move in self.cell)
