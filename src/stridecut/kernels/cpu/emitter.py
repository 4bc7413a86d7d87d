"""The one emitter: a `Pattern` becomes a function that runs one tile.

    kernel(streams, dst_offset, src_offset, rows, cells, strides)

`streams` points to the destination base addresses, then the source ones. `strides` points
to a `Strides`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import groupby, product
from math import gcd
from typing import Any

from llvmlite import ir

from stridecut.kernels.cpu.code import I8, I32, Code, Variable, Word
from stridecut.kernels.cpu.pattern import LANE, LINE, VECTOR, Pattern, Strides
from stridecut.kernels.cpu.shuffles import Gatherer, Source, floor_power_of_two

Base = tuple[int, int, int]
"""A stream, with the block's row and cell wherever their strides are run-time values."""
Store = tuple[Base, int, Any]

KERNEL = "kernel"


def emit_kernel(pattern: Pattern) -> Any:
    module = ir.Module()
    _Kernel(Code(module, KERNEL, 6), pattern).emit()
    return module


def _block_bytes(pattern: Pattern) -> dict[Base, dict[int, Source]]:
    """Return the source of each destination byte in one block."""
    block: dict[Base, dict[int, Source]] = {}

    def place(step: int | None, turn: int) -> tuple[int, int]:
        return (turn, 0) if step is None else (0, turn * step)

    for row, turn in product(range(pattern.height), range(pattern.width)):
        dst_cell, dst_shift = place(pattern.dst_step, turn)
        src_cell, src_shift = place(pattern.src_step, turn)
        src_row, row_shift = place(pattern.src_row_step, row)
        for dst_stream, dst, src_stream, src in pattern.cell:
            base = (src_stream, src_row, src_cell)
            source = None if src is None else (base, src + src_shift + row_shift)
            block.setdefault((dst_stream, row, dst_cell), {})[dst + dst_shift] = source
    return block


def _stores(offsets: list[int]) -> Iterator[range]:
    """Cover sorted offsets with the widest stores that touch nothing else."""
    for _, group in groupby(enumerate(offsets), lambda pair: pair[1] - pair[0]):
        run = [offset for _, offset in group]
        position, end = run[0], run[-1] + 1
        widest = min(VECTOR, floor_power_of_two(len(run)))
        while position < end:
            width = min(widest, floor_power_of_two(2 * (end - position) - 1))
            yield range(min(position, end - width), min(position + width, end))
            position += width


class _Kernel:
    def __init__(self, code: Code, pattern: Pattern) -> None:
        self.code, self.pattern = code, pattern
        streams, dst_offset, src_offset, self.rows, self.cells, strides = code.arguments
        self.dsts = [streams[i] + dst_offset for i in range(pattern.dst_streams)]
        self.srcs = [streams[len(self.dsts) + i] + src_offset for i in range(pattern.src_streams)]
        self.strides: Any = Strides._make(strides[i] for i in range(len(Strides._fields)))
        self.block = _block_bytes(pattern)

    def emit(self) -> None:
        pattern = self.pattern
        with self._blocks(self.rows, pattern.height, pattern.height) as row:
            dsts = [dst + row * self.strides.dst_row for dst in self.dsts]
            srcs = [src + row * self.strides.src_row for src in self.srcs]
            with self._blocks(self.cells, pattern.width, self._first_advance(dsts[0])) as cell:
                dst_shift = cell * (
                    self.strides.dst_step if pattern.dst_step is None else pattern.dst_step
                )
                src_shift = cell * (
                    self.strides.src_step if pattern.src_step is None else pattern.src_step
                )
                shifted = [dst + dst_shift for dst in dsts], [src + src_shift for src in srcs]
                self._move_block(*shifted, cell >= self.cells - self.strides.wrap_cells)
        self.code.finish()

    @contextmanager
    def _blocks(self, total: Word, size: int, first_advance: Word | int) -> Iterator[Word]:
        """Loop over the starts of blocks. The last one moves back, so there is no tail code."""
        code, last = self.code, total - size
        start, following = Variable(code, 0), Variable(code, first_advance)
        with code.loop() as leave_if:
            current = start.get()
            yield current
            leave_if(current >= last)
            start.set(code.least(following.get(), last))
            following.add(size)

    def _first_advance(self, dst: Word) -> Word | int:
        """Return the number of cells that brings the destination to the pattern's boundary."""
        align, step = self.pattern.align, self.pattern.dst_step
        if not align or not step:
            return self.pattern.width
        common = gcd(step, align)
        period = align // common
        gap = (dst * -1 & (align - 1)) // common
        cells = gap * pow(step // common, -1, period) & (period - 1)
        return self.code.select(cells.equals(0), self.pattern.width, cells)

    def _move_block(self, dsts: list[Word], srcs: list[Word], wraps: Any) -> None:
        def addresser(streams: list[Word], row_step: Word, cell_step: Word) -> Any:
            return cache(lambda base: streams[base[0]] + row_step * base[1] + cell_step * base[2])

        src_at = addresser(srcs, self.strides.src_row, self.strides.src_step)
        dst_at = addresser(dsts, self.strides.dst_row, self.strides.dst_step)
        needed = [source for row in self.block.values() for source in row.values()]
        gatherer = Gatherer(self.code, src_at, needed)
        strides, select = self.strides, self.code.select
        ahead = select(wraps, strides.src_ahead + strides.src_jump, strides.src_ahead)
        self._prefetch(src_at, gatherer.hulls, ahead, writing=False)
        if not self.pattern.streaming and self.pattern.height == 1:
            hulls = {base: (min(row), max(row) + 1) for base, row in self.block.items()}
            ahead = select(wraps, strides.dst_ahead + strides.dst_jump, strides.dst_ahead)
            self._prefetch(dst_at, hulls, ahead, writing=True)
        squares = self.pattern.height > 1 and LANE % len(self.pattern.cell) == 0
        stores = self._transposed(gatherer) if squares else self._gathered(gatherer)
        if not self.pattern.streaming:
            for base, offset, value in stores:
                self._store(dst_at(base) + offset, value)
            return
        addressed = [(dst_at(base) + offset, value) for base, offset, value in stores]
        bits = dsts[0] * 0
        for base, row in self.block.items():
            bits |= dst_at(base) + min(row)
        boundary = LANE if len(dsts) == 1 else LINE  # only one stream may leave a line half full
        with self.code.builder.if_else((bits & (boundary - 1)).equals(0)) as (aligned, unaligned):
            with aligned:
                for address, value in addressed:
                    self._stream(gatherer, address, value, LANE)
            with unaligned:
                for address, value in addressed:
                    if len(dsts) == 1:  # mixing both kinds of store in a line stalls
                        self._stream(gatherer, address, value, 1)
                    else:
                        self._store(address, value)

    def _prefetch(self, at: Any, hulls: Any, ahead: Word, writing: bool) -> None:
        for base, (low, high) in hulls.items():
            for offset in range(low, high, LINE):
                pointer = (at(base) + ahead + offset).pointer(I8)
                self.code.intrinsic("llvm.prefetch.p0", pointer, I32(int(writing)), I32(3), I32(1))

    def _gathered(self, gatherer: Gatherer) -> Iterator[Store]:
        for base, row in self.block.items():
            for span in _stores(sorted(row)):
                yield base, span.start, gatherer.gather([row[offset] for offset in span])

    def _transposed(self, gatherer: Gatherer) -> list[Store]:
        """Load along the source's rows, turn the squares, and store along the destination's."""
        item = len(self.pattern.cell)
        side = LANE // item
        stores: list[Store] = []
        for top in range(0, self.pattern.height, side):
            bases = [(0, row, 0) for row in range(top, top + side)]
            for left in range(0, self.pattern.width * item, VECTOR):
                columns = [
                    [
                        self.block[base][left + lane + column * item + byte]
                        for lane in range(0, VECTOR, LANE)
                        for base in bases
                        for byte in range(item)
                    ]
                    for column in range(side)
                ]
                turned = gatherer.transpose([gatherer.gather(column) for column in columns], item)
                stores += [(base, left, value) for base, value in zip(bases, turned, strict=True)]
        return sorted(stores, key=lambda store: store[:2])

    def _store(self, address: Word, value: Any) -> None:
        self.code.builder.store(value, address.pointer(value.type), align=1)

    def _stream(self, gatherer: Gatherer, address: Word, value: Any, align: int) -> None:
        """Store past the cache, a lane at a time: allocators align to no more than that."""
        builder = self.code.builder
        hint = self.code.module.add_metadata([I32(1)])
        for start in range(0, value.type.count, LANE):
            lane = gatherer.shuffle(value, value, range(start, start + LANE))
            store = builder.store(lane, (address + start).pointer(lane.type), align=align)
            store.set_metadata("nontemporal", hint)
