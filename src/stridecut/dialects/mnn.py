"""MNN's StridedSlice, where its shape inference and its copy agree.

It has TensorFlow's parameters, and other rules in most corners.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from stridecut.core.clamp import wrap
from stridecut.core.index import Entry, Index, Range, Reach
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.dialects.base.op import Hazard, items
from stridecut.dialects.base.rules import Bounded, clamp, ranges_differ, where_sound
from stridecut.dialects.base.sparse import MaskedSlice, axes_met
from stridecut.dialects.base.writing import (
    Source,
    Target,
    Writer,
    checked_squeeze,
    one_axis_at_a_time,
)
from stridecut.errors import UndefinedSliceError
from stridecut.symbolic import (
    INT32_MAX,
    INT32_MIN,
    Bool,
    Expr,
    Facts,
    Int,
    all_of,
    any_of,
    choose,
    eq,
    greatest,
    least,
    ne,
    negate,
    quotient,
)

MAX_RANK = 9


class _Slot(NamedTuple):
    """A range or a shrink, as NumPy would read it and as MNN does."""

    position: int
    axis: int
    written: Bounded
    shrunk: bool
    first: Int
    stop: Int
    length: Int

    @property
    def backward(self) -> Bool:
        return self.written[2] < 0

    def bounds(self, facts: Facts, size: Int) -> tuple[Int, Int, Int]:
        """Return Python's bounds for the elements that it takes."""
        first, stop, stride = self.first, self.stop, self.written[2]
        ahead = greatest(facts, stop, first + choose(facts, stride > 1, 1, 0))
        behind = choose(facts, self.length > 0, least(facts, stop, first - 1), first)
        behind = choose(facts, behind >= 0, behind, -size - 1)
        return first, choose(facts, stride > 0, ahead, behind), stride


def _steps(facts: Facts, distance: Int, pace: Int) -> Int:
    """Return `1 + (distance - 1) / pace` in C's division, which rounds toward zero."""
    ahead, behind = quotient(facts, distance - 1, pace), -quotient(facts, 1 - distance, pace)
    return 1 + choose(facts, distance >= 1, ahead, behind)


def _remainder(facts: Facts, begin: Int, size: Int) -> Int:
    """Return a negative `begin` modulo a size that is not 0."""
    if facts.proves(begin >= -size):
        return begin + size
    return choose(facts, begin >= -size, begin + size, begin % greatest(facts, size, 1))


def _empty_index(shape: Shape, slots: list[_Slot | None]) -> Index | None:
    """Return any index with the same empty result, since MNN shrinks even an empty axis."""

    @cache
    def fit(sizes: Shape, lengths: Shape) -> Index | None:
        ways: list[tuple[Entry, Shape, Shape]] = []
        if sizes and lengths and (lengths[0] <= sizes[0]) is True:
            ways.append((Range(0, lengths[0]), sizes[1:], lengths[1:]))
        if sizes and (sizes[0] > 0) is True:
            ways.append((0, sizes[1:], lengths))
        if lengths and lengths[0] == 1:
            ways.append((None, sizes, lengths[1:]))
        for entry, *rest in ways:
            if (tail := fit(*rest)) is not None:
                return entry, *tail
        return None if sizes or lengths else ()

    kept = [slot.length if slot else 1 for slot in slots if not (slot and slot.shrunk)]
    return fit(shape, (*kept, *shape[len(slots) - slots.count(None) :]))


class StridedSlice(MaskedSlice, name="mnn.StridedSlice"):
    """A negative begin is taken modulo the size, and a backward end does not wrap.

    An empty range with a stride above 1 has one element.
    """

    size_limit = INT32_MAX

    def validate(self) -> None:
        self.check_width("begin", "end", "strides")
        if (self.ellipsis_mask & 0xFFFFFFFF).bit_count() > 1:
            raise self.invalid(f"ellipsis_mask is {self.ellipsis_mask}; it may have one bit set")
        if not self.ellipsis_mask:
            self.check_no_zero("strides")
        if len({self.common_length(key) for key in ("begin", "end", "strides")} - {None}) > 1:
            raise UndefinedSliceError(
                f"{self.name}: begin, end and strides differ in length, and nothing checks it; "
                "give each the same number of entries"
            )

    def reach(self) -> Reach:
        raise Indeterminate(None, f"{self.name}: what it takes depends on the rank")

    def _entries(self, rank: int, scope: Scope) -> list[int | None]:
        """Return the entry at each position, with `None` where the ellipsis stands."""
        self.check_rank(rank, scalars=False)
        self.rows(rank)
        count = self.length() or 0
        scope.require_defined(
            not self.ellipsis_mask >> count,
            "ellipsis_mask {} has a bit past the last entry, and nothing checks it; clear it",
            self.ellipsis_mask,
        )
        entries: list[int | None] = [*range(count)]
        if self.ellipsis_mask:
            gap = self.ellipsis_mask.bit_length() - 1
            entries[gap : gap + 1] = [None] * (rank - count + 1)
            del entries[rank:]
        added = sum([self._has(self.new_axis_mask, entry) for entry in entries])
        shrunk = self.shrink_axis_mask & ~self.new_axis_mask
        result = rank + added - sum([self._has(shrunk, entry) for entry in entries])
        scope.require_defined(
            max(rank, result, count) <= MAX_RANK,
            "more than {} axes or entries overrun its tables; merge axes first", MAX_RANK,
        )  # fmt: skip
        scope.require_defined(
            len(entries) - added <= rank,
            "begin has {} range and shrink entries for {} axes, and nothing checks it; "
            "there may be one for each at most",
            len(entries) - added, rank,
        )  # fmt: skip
        return entries

    @staticmethod
    def _has(mask: int, entry: int | None) -> bool:
        return entry is not None and bool(mask >> entry & 1)

    def _slots(self, shape: Shape, scope: Scope) -> list[_Slot | None]:
        """Return what stands at each position, with `None` for a new axis."""
        slots: list[_Slot | None] = []
        entries = self._entries(len(shape), scope)
        rows, axes = list(self.rows()), iter(range(len(shape)))
        for i, (*_, stride) in enumerate(() if self.ellipsis_mask else rows):
            if isinstance(stride, Expr):  # even where the entry has no use for it
                size = shape[min(axes_met(self.written())[i], len(shape) - 1)]
                reason = "strides[{}] is {}; a step must not be zero"
                scope.require(ne(scope.bound(stride, size), 0), reason, i, stride)
        for position, entry in enumerate(entries):
            if self._has(self.new_axis_mask, entry):
                slots.append(None)
                continue
            size = shape[axis := next(axes)]
            begin, end, stride = (0, shape[position], 1) if entry is None else rows[entry]
            shrunk = self._has(self.shrink_axis_mask, entry)
            written = (
                None if self._has(self.begin_mask, entry) else scope.bound(begin, size),
                None if shrunk or self._has(self.end_mask, entry) else scope.bound(end, size),
                1 if shrunk else scope.bound(stride, size),
            )
            first, stop, length = self._resolve(axis, size, written, scope)
            slots.append(
                _Slot(position, axis, written, shrunk, first, stop, 1 if shrunk else length)
            )
        return slots

    def _resolve(
        self, axis: int, size: Int, written: Bounded, scope: Scope
    ) -> tuple[Int, Int, Int]:
        begin, end, stride = written
        forward = stride >= 0
        divides = negate(forward) if begin is None else forward & (begin < 0)
        scope.require_defined(
            negate(divides) | (size > 0),
            "on empty axis {}, a negative or a masked backward begin divides by zero; write 0:0",
            axis,
        )
        scope.require_defined(
            (stride != INT32_MIN)
            & (begin is None or negate(divides) | (begin >= size + INT32_MIN)),
            "begin {} or stride {} on axis {} overflows int32; keep both inside the axis",
            begin, stride, axis,
        )  # fmt: skip
        facts = scope.facts
        if begin is None:
            first = choose(facts, forward, 0, size - 1)
        else:
            ahead = least(facts, begin, size)
            if divides is not False:
                ahead = choose(facts, begin >= 0, ahead, _remainder(facts, begin, size))
            behind = 0 if forward is True else clamp(facts, size, begin, 0, size - 1)
            first = choose(facts, forward, ahead, behind)
        if end is None:
            stop = choose(facts, forward, size, -1)
        else:
            end = choose(facts, forward, wrap(facts, size, end), end)
            stop = greatest(facts, least(facts, end, size), -1)
        reason = "the stride on axis {} is {}; a step must not be zero"
        scope.require(ne(stride, 0) | (stop >= first), reason, axis, stride)
        scope.require_defined(ne(stride, 0), reason + ", which kills the process", axis, stride)
        facts = scope.facts
        length: Int = 0
        if facts.possible(forward):
            rounded = quotient(facts, stop - first + stride - 1, stride)
            length = greatest(facts, rounded, choose(facts, stride > 1, 1, 0))
        if facts.possible(stride < 0):
            distance = first - stop + choose(facts, first > stop, 0, 2)  # its slip, when crossed
            length = choose(facts, stride > 0, length, _steps(facts, distance, -stride))
        scope.require_defined(
            length >= 0,
            "axis {} runs backward from {} to {}, so its length is negative; write 0:0",
            axis, first, stop,
        )  # fmt: skip
        return first, stop, length

    def read(self, shape: Shape, scope: Scope) -> Index:
        slots = self._slots(shape, scope)
        taken = [slot for slot in slots if slot is not None]
        lengths = [slot.length for slot in taken] + list(shape[len(taken) :])
        empty = any_of([length <= 0 for length in lengths])
        if empty is True and 0 in shape and (any_index := _empty_index(shape, slots)):
            return any_index
        index: list[Entry] = []
        for slot in slots:
            if slot is None:
                index.append(None)
                continue
            size, first, length = shape[slot.axis], slot.first, slot.length
            scope.require_defined(
                (length <= 0) | (first < size) | (empty & (length <= size)),
                "axis {0} of size {1} gets length {2} from element {3}, which is past its end; "
                "keep an index inside the axis, and write an empty range as 0:0:1",
                slot.axis, size, length, first,
            )  # fmt: skip
            if not slot.shrunk:
                self._check_copy(slot, shape, empty, scope)
            self._check_begin(slot, shape, empty, scope)
            if slot.shrunk:
                index.append(least(scope.facts, first, size - 1))
                continue
            twice = eq(slot.written[2], -1) & eq(first, slot.stop)  # sized as two elements
            reason = "axis {} gets length 2 from equal bounds, but is shorter; write 0:0:1"
            scope.require_defined(negate(twice) | (size >= 2), reason, slot.axis)
            sound = ((length <= 0) | (first < size)) & negate(twice)
            index.append(where_sound(scope.facts, sound, slot.bounds(scope.facts, size), length))
        self._check_backward(taken, lengths, empty, scope)
        return tuple(index)

    def _check_copy(self, slot: _Slot, shape: Shape, empty: Bool, scope: Scope) -> None:
        """The copy counts its elements anew, and clamps a backward end to the rank."""
        facts, (_, end, stride) = scope.facts, slot.written
        agree: Bool = (stride <= 1) | (slot.first - slot.stop < stride - 1)
        if facts.possible(slot.backward):
            stop = -1 if end is None else greatest(facts, least(facts, end, len(shape)), -1)
            agree &= (stride > 0) | eq(_steps(facts, slot.first - stop, -stride), slot.length)
        scope.require_defined(
            empty | agree,
            "axis {} gets length {}, but the copy moves another number of elements; write an "
            "empty range as 0:0:1, and go backward with end_mask or with a flip",
            slot.axis, slot.length,
        )  # fmt: skip

    def _check_begin(self, slot: _Slot, shape: Shape, empty: Bool, scope: Scope) -> None:
        begin, position = slot.written[0], slot.position
        if begin is None or position == slot.axis:
            return
        agree: Bool = False
        if position < len(shape) and scope.facts.possible(begin < 0):
            other = shape[position]
            agree = (other > 0) & eq(_remainder(scope.facts, begin, other), slot.first)
        scope.require_defined(
            empty | slot.backward | (begin >= 0) | agree,
            "begin {} on axis {} follows a new axis, so the copy wraps it by another axis's size; "
            "count it from the front",
            begin, slot.axis,
        )  # fmt: skip

    def _check_backward(
        self, taken: list[_Slot], lengths: list[Int], empty: Bool, scope: Scope
    ) -> None:
        """The copy turns round only within its three innermost loops."""
        rank = len(lengths)
        single = all_of([eq(length, 1) for length in lengths[: max(rank - 3, 0)]])
        later: Bool = False
        for slot in reversed(taken):
            inner = single & (rank - 3 <= slot.position <= rank)
            scope.require_defined(
                empty | later | negate(slot.backward) | inner,
                "going backward on axis {} of {} overruns the output or the copy's own tables; "
                "slice forward, and flip",
                slot.axis, rank,
            )  # fmt: skip
            later |= slot.backward

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        written, slots = self.written(), self._slots(shape, scope)
        yield Hazard(
            ... in written and (None in written or len(written) > len(shape) + 1),
            "beside an ellipsis, MNN counts a new axis as one of the input's and drops the entries "
            "past the rank, so it may misplace axes or lose elements, unlike NumPy",
        )
        entries = self._entries(len(shape), scope)
        for slot in filter(None, slots):
            size, entry = shape[slot.axis], entries[slot.position]
            if slot.shrunk and entry is not None:
                begin = scope.bound(items(self.begin, entry + 1)[entry], size)
                yield Hazard(
                    ne(wrap(scope.facts, size, begin), slot.first),
                    f"axis {slot.axis}: MNN shrinks at {slot.first}, while NumPy would take "
                    f"index {begin}",
                )
                continue
            yield Hazard(
                ranges_differ(scope.facts, size, slot.bounds(scope.facts, size), slot.written),
                f"axis {slot.axis}: MNN takes a length of {slot.length} from {slot.first}, while "
                "NumPy reads the same bounds as other elements",
            )


_HEADER = """\
import MNN.expr as F


def ints(values):
    return F.const(values, [len(values)], F.NCHW, F.int)"""

# Backward ranges and new axes are left to helpers, since most of the faults come with them.
TARGET = Target(
    (
        Writer(
            StridedSlice,
            StridedSlice.write,
            steps="forward",
            flips=True,
            picks="in range",
            unchecked=True,
            empty_steps=False,
            open_rank="front",
            max_rank=MAX_RANK,
            helpers_too=True,
        ),
    ),
    Source(
        _HEADER,
        {
            "mnn.StridedSlice": """\
x = F.strided_slice(
    x, ints({begin}), ints({end}), ints({strides}),
    {begin_mask}, {end_mask}, {ellipsis_mask}, {new_axis_mask}, {shrink_axis_mask},
)""",
            "flip": "for axis in {axes}:\n    x = F.reverse(x, ints([axis % len(x.shape)]))",
            "squeeze": checked_squeeze("x = F.squeeze(x, {axes})"),
            "unsqueeze": one_axis_at_a_time("x = F.expand_dims(x, axis)"),
        },
    ),
)
