"""Choosing a kernel's pattern: how many cells make a block, and which strides are baked in."""

from math import gcd

from stridecut.kernels.cpu.cells import MAX_CELL, Cell, moves
from stridecut.kernels.cpu.pattern import LANE, LINE, VECTOR, Pattern
from stridecut.kernels.cpu.records import Level

LONG_ROW_BYTES = 2048

_BLOCK_BYTES = 128
_MAX_BLOCK_BYTES = 256
_SPARSE = 12  # past this many source bytes for each one taken, shuffles lose to single moves


def row_pattern(cell: Cell, along: Level, streaming: bool, wide: bool) -> Pattern:
    """Return the pattern for cells that follow each other along a loop."""
    count, dst, src, _ = along
    size, streams = cell.size, len(cell.fan_out)
    near = abs(src) <= min(MAX_CELL, _SPARSE * size * streams)
    if dst != size or not (near or size in (4, 8, LANE, VECTOR)):
        width = 8 if size <= 2 else 4
        return Pattern(
            moves(cell),
            dst if near and dst <= MAX_CELL else None,
            src if near else None,
            width if count >= width else 1,
        )
    long = count * size >= LONG_ROW_BYTES
    # Several streams of half-written lines would overflow the write-combining buffers.
    wide &= near
    boundary = LINE if wide or (streaming and long and streams > 1) else VECTOR
    width = boundary // gcd(size, boundary)
    if width * size > _MAX_BLOCK_BYTES:
        width = -(-_BLOCK_BYTES // size)
    touched = max(size * streams, abs(src) if near else LANE)
    # Only a long row has wider blocks, since a row's last block repeats part of the one before.
    while width * size < LINE or (long and 2 * width * touched <= _BLOCK_BYTES):
        width *= 2
    while width > count:
        width //= 2
    return Pattern(
        moves(cell),
        dst,
        src if near else None,
        width,
        align=boundary if long and width * size % boundary == 0 else 0,
        streaming=streaming
        and width * size % (LANE if streams == 1 else LINE) == 0
        and (long or streams == 1),
        wide=wide,
    )


def transposing_pattern(cell: Cell, along: Level, rows: Level, conflicting: bool) -> Pattern | None:
    """Return the pattern that turns squares of elements in registers, if one fits.

    It never streams: its many half-written lines would make that several times slower.
    """
    item = cell.size
    if item not in (1, 2, 3, 4, 6, 8) or along.dst != item or abs(rows.src) > 4 * item:
        return None
    if len(cell.fan_in) > 1 or len(cell.fan_out) > 1 or cell.zeros or cell.cast:
        return None
    if LANE % item:  # three-channel pixels make no square, so they are gathered
        height, width = -(-LANE // item), 3 * VECTOR // item
        fits = rows.count >= height and along.count >= width
        return Pattern(moves(cell), item, None, width, height, rows.src) if fits else None
    height, width = max(LANE // item, 8), (VECTOR if item <= 2 else LINE) // item
    if item == 4 and conflicting:
        height = LINE // item  # use up a line while it is there
    while height > rows.count and height * item > LANE:
        height //= 2
    if width > along.count:
        width = VECTOR // item
    if rows.count < height or along.count < width:
        return None
    return Pattern(moves(cell), item, None, width, height, rows.src)
