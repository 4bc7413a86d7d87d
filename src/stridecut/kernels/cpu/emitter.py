"""The one emitter: a `Pattern` becomes a function that runs one tile of a `Task`.

kernel(task, dst_offset, src_offset, term_offset, rows, cells, places, place_count)
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import groupby, product
from math import gcd
from typing import Any

from llvmlite import ir

from stridecut.kernels.cpu.casts import Caster
from stridecut.kernels.cpu.code import I8, I32, Code, Record, Variable, Word
from stridecut.kernels.cpu.pattern import ITEM_SIZES, LANE, LINE, VECTOR, Pattern
from stridecut.kernels.cpu.records import TASK_DSTS, Task
from stridecut.kernels.cpu.shuffles import Gatherer, Source, floor_power_of_two

type Base = tuple[int, int, int]
"""A stream, with the block's row and cell wherever their strides are run-time values."""
type Store = tuple[Base, int, ir.Value]
type Block = dict[Base, dict[int, Source]]
"""Where each destination offset takes something from."""

KERNEL = "kernel"
_CAST_ELEMENTS = 16


def emit_kernel(pattern: Pattern) -> ir.Module:
    module = ir.Module()
    _Kernel(Code(module, KERNEL, 8), pattern).emit()
    return module


def _block_of(pattern: Pattern) -> tuple[Block, Block]:
    """Return the source of each move in one block, and where its scale is."""
    block: Block = {}
    terms: Block = {}

    def place(step: int | None, turn: int) -> tuple[int, int]:
        return (turn, 0) if step is None else (0, turn * step)

    for row, turn in product(range(pattern.height), range(pattern.width)):
        dst_cell, dst_shift = place(pattern.dst_step, turn)
        src_cell, src_shift = place(pattern.src_step, turn)
        src_row, row_shift = place(pattern.src_row_step, row)
        term_cell, term_shift = place(pattern.term_step, turn)
        for dst_stream, dst, src_stream, src, term in pattern.cell:
            base, to = (src_stream, src_row, src_cell), (dst_stream, row, dst_cell)
            source = None if src is None else (base, src + src_shift + row_shift)
            block.setdefault(to, {})[dst + dst_shift] = source
            if pattern.cast:
                plane = (dst_stream + src_stream, row, term_cell)
                terms.setdefault(to, {})[dst + dst_shift] = (plane, term + term_shift)
    return block, terms


def _stores(offsets: list[int], item: int, most: int) -> Iterator[list[int]]:
    """Cover the sorted offsets of items with the widest stores that touch nothing else."""
    for _, group in groupby(enumerate(offsets), lambda pair: pair[1] - pair[0] * item):
        run = [offset for _, offset in group]
        widest = min(most, floor_power_of_two(len(run)))
        for position in range(0, len(run), widest):
            width = min(widest, floor_power_of_two(2 * (len(run) - position) - 1))
            yield run[min(position, len(run) - width) :][:width]


def _addresser(streams: list[Word], row_step: Word, cell_step: Word) -> Callable[[Base], Word]:
    return cache(lambda base: streams[base[0]] + row_step * base[1] + cell_step * base[2])


class _Kernel:
    def __init__(self, code: Code, pattern: Pattern) -> None:
        self.code, self.pattern = code, pattern
        stored = Record(code.arguments[0], Task)
        # Read once, since the compiler must assume that any store could change them.
        self.task: Any = Task._make(getattr(stored, name) for name in Task._fields)
        self.block, self.terms = _block_of(pattern)
        cast = pattern.cast
        self.src_item = ITEM_SIZES[cast.source] if cast else 1
        self.dst_item = ITEM_SIZES[cast.target] if cast else 1

    def emit(self) -> None:
        code, pattern, task = self.code, self.pattern, self.task
        address, dst, src, term, rows, cells, places, place_count = code.arguments
        dsts = [address[TASK_DSTS + i] + dst for i in range(pattern.dst_streams)]
        srcs = [task.src + src + task.src_plane * i for i in range(pattern.src_streams)]
        terms = [task.term + term + task.term_plane * i for i in range(len(dsts) * len(srcs))]
        with code.count(0, place_count) as number:
            place = places.field(number * 2)
            dst, src = place[0], place[1]
            ahead = task.src_ahead + place[task.places_ahead * 2 + 1] - src
            with self._blocks(rows, pattern.height, pattern.height) as row:
                self._move_row(
                    [start + dst + row * task.dst_row for start in dsts],
                    [start + src + row * task.src_row for start in srcs],
                    [start + row * task.term_row for start in terms],
                    cells,
                    ahead,
                )
        code.finish()

    def _move_row(
        self, dsts: list[Word], srcs: list[Word], terms: list[Word], cells: Word, ahead: Word
    ) -> None:
        pattern, task = self.pattern, self.task

        def caster_at(starts: list[Word]) -> Caster | None:
            at = _addresser(starts, task.term_row, task.term_step)
            return pattern.cast and Caster(self.code, pattern.cast, at, task.shift)

        caster = caster_at(terms) if pattern.term_step == 0 else None
        if caster:  # every block has the same terms, so they are loaded before the first
            for base, span in self._spans():
                caster.load([self.terms[base][offset] for offset in span])
        with self._blocks(cells, pattern.width, self._first_advance(dsts[0])) as cell:

            def moved(starts: list[Word], fixed: int | None, step: Word) -> list[Word]:
                shift = cell * (step if fixed is None else fixed)
                return [start + shift for start in starts]

            self._move_block(
                moved(dsts, pattern.dst_step, task.dst_step),
                moved(srcs, pattern.src_step, task.src_step),
                caster or caster_at(moved(terms, pattern.term_step, task.term_step)),
                cell >= cells - task.wrap_cells,
                ahead,
            )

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

    def _move_block(
        self,
        dsts: list[Word],
        srcs: list[Word],
        caster: Caster | None,
        wraps: ir.Value,
        ahead: Word,
    ) -> None:
        task, select = self.task, self.code.select
        src_at = _addresser(srcs, task.src_row, task.src_step)
        dst_at = _addresser(dsts, task.dst_row, task.dst_step)
        needed = [source for row in self.block.values() for source in row.values()]
        gatherer = Gatherer(
            self.code, src_at, self._bytes(needed), LINE if self.pattern.wide else LANE
        )
        self._prefetch(src_at, gatherer.hulls, select(wraps, ahead + task.src_jump, ahead), False)
        # Wide blocks write whole lines in order, which the processor foresees by itself.
        if not (self.pattern.streaming or self.pattern.wide) and self.pattern.height == 1:
            hulls = {base: (min(row), max(row) + 1) for base, row in self.block.items()}
            ahead = select(wraps, task.dst_ahead + task.dst_jump, task.dst_ahead)
            self._prefetch(dst_at, hulls, ahead, True)
        squares = self.pattern.height > 1 and LANE % len(self.pattern.cell) == 0
        stores = self._transposed(gatherer) if squares else self._gathered(gatherer, caster)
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

    def _prefetch(
        self,
        at: Callable[[Base], Word],
        hulls: Mapping[Any, tuple[int, int]],
        ahead: Word,
        writing: bool,
    ) -> None:
        for base, (low, high) in hulls.items():
            for offset in range(low, high, LINE):
                pointer = (at(base) + ahead + offset).pointer(I8)
                self.code.intrinsic("llvm.prefetch.p0", pointer, I32(int(writing)), I32(3), I32(1))

    def _bytes(self, sources: list[Source]) -> list[Source]:
        return [s and (s[0], s[1] + byte) for s in sources for byte in range(self.src_item)]

    def _spans(self) -> Iterator[tuple[Base, list[int]]]:
        """Yield the destination offsets of each store."""
        for base, row in self.block.items():
            if self.pattern.cast:
                most = min(_CAST_ELEMENTS, (LINE if self.pattern.wide else VECTOR) // self.src_item)
            elif self.pattern.wide:
                most = LINE
            else:  # bytes that need no shuffle go a line at a time, where registers are that wide
                most = (
                    LINE if len({s and (s[0], s[1] - at) for at, s in row.items()}) == 1 else VECTOR
                )
            for span in _stores(sorted(row), self.dst_item, most):
                yield base, span

    def _gathered(self, gatherer: Gatherer, caster: Caster | None) -> Iterator[Store]:
        for base, span in self._spans():
            value = gatherer.gather(self._bytes([self.block[base][offset] for offset in span]))
            if caster:
                value = caster.convert(value, [self.terms[base][offset] for offset in span])
            yield base, span[0], value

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

    def _store(self, address: Word, value: ir.Value) -> None:
        self.code.builder.store(value, address.pointer(value.type), align=1)

    def _stream(self, gatherer: Gatherer, address: Word, value: ir.Value, align: int) -> None:
        """Store past the cache, a lane at a time: allocators align to no more than that."""
        builder = self.code.builder
        hint = self.code.module.add_metadata([I32(1)])
        for start in range(0, value.type.count, LANE):
            lane = gatherer.shuffle(value, value, range(start, start + LANE))
            store = builder.store(lane, (address + start).pointer(lane.type), align=align)
            store.set_metadata("nontemporal", hint)
