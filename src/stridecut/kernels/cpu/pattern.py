"""What a kernel is specialised on. Sizes and long strides are passed at run time instead."""

from typing import NamedTuple

LANE = 16
"""The bytes that one shuffle can draw on, on every SIMD instruction set."""
VECTOR = 32
LINE = 64

ITEM_SIZES = {
    "uint8": 1, "int8": 1, "uint16": 2, "int16": 2, "int32": 4,
    "float16": 2, "bfloat16": 2, "float32": 4,
}  # fmt: skip
"""The dtypes that kernels cast from. They cast to the floating ones."""


class Move(NamedTuple):
    """One byte of a cell, or one element if it is cast.

    A stream is one base address, and a `src` of `None` writes zero.
    """

    dst_stream: int
    dst: int
    src_stream: int
    src: int | None
    term: int = 0


class ElementCast(NamedTuple):
    """A conversion between dtypes, by their names, with or without a product and a sum."""

    source: str
    target: str
    scaled: bool
    shifted: bool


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
    wide: bool = False
    """Whether a shuffle can draw on two whole lines, as with AVX-512's byte permutes."""
    cast: ElementCast | None = None
    term_step: int | None = 0

    @property
    def dst_streams(self) -> int:
        return 1 + max(move.dst_stream for move in self.cell)

    @property
    def src_streams(self) -> int:
        return 1 + max(move.src_stream for move in self.cell)
