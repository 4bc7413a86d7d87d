"""The tables that describe casts, windows and gradients to the generated entry."""

from functools import lru_cache

import numpy as np
from numpy import ndarray

from stridecut.kernels.cpu.cells import ONCE, Cell
from stridecut.kernels.cpu.gradients import gradient_pieces
from stridecut.kernels.cpu.library import unit_number
from stridecut.kernels.cpu.pattern import ITEM_SIZES, ElementCast
from stridecut.kernels.cpu.records import PLACES_AHEAD, Box, Level
from stridecut.kernels.loops import plan_loops

_HEAD, _LEVEL = len(Box._fields), len(Level._fields)


@lru_cache(maxsize=256)
def cast_unit(cast: ElementCast | None) -> int:
    return unit_number(Cell(ITEM_SIZES[cast.target], cast)) if cast else 0


def window_box(dst: ndarray, src: ndarray, terms: ndarray | None, unit: int) -> ndarray:
    """Return the table of one copy, from the corner of `src` to all of `dst[0]`."""
    term_strides = (0,) * src.ndim
    if terms is not None:
        axes = zip(terms.shape[1:], terms.strides[1:], strict=True)
        term_strides = tuple([stride * (size > 1) for size, stride in axes])
    item = 1 if unit else src.itemsize
    return _box(unit, item, dst.shape[1:], dst.strides[1:], src.strides, term_strides)


@lru_cache(maxsize=64)
def _box(unit: int, item: int, *columns: tuple[int, ...]) -> ndarray:
    rows = [Box(unit, 0, 0, 0), *zip(*columns, strict=True), Level(item, 1, 1)]
    return np.array(rows, np.int64).reshape(1, -1)


def axes_of(table: ndarray) -> ndarray:
    """Return a view of a table of windows, by row, axis and field of a `Level`."""
    return table[:, _HEAD:-_LEVEL].reshape(len(table), -1, _LEVEL)


def places(dst_offsets: ndarray, src_offsets: ndarray | int) -> ndarray:
    table = np.zeros((len(dst_offsets) + PLACES_AHEAD, 2), np.int64)
    table[:-PLACES_AHEAD, 0], table[:-PLACES_AHEAD, 1] = dst_offsets, src_offsets
    return table


@lru_cache(maxsize=1024)
def gradient(
    shape: tuple[int, ...],
    dst_strides: tuple[int, ...],
    src_strides: tuple[int, ...],
    itemsize: int,
    origin: int,
    size: int,
    zeroed: bool,
) -> tuple[ndarray, bool]:
    """Return the table for a slice at `origin` in `size` bytes, and whether it may be streamed."""
    nest = plan_loops(shape, dst_strides, src_strides, itemsize)
    nest = nest._replace(dst_offset=nest.dst_offset + origin)
    pieces, may_stream = gradient_pieces(nest, size, zeroed)
    depth = max([len(piece.levels) for piece in pieces])
    rows = [
        [Box(unit_number(cell), dst, src, 0), *[ONCE] * (depth - len(levels)), *levels[::-1]]
        for cell, levels, dst, src in pieces
    ]
    return np.array(rows, np.int64).reshape(len(rows), -1), may_stream
