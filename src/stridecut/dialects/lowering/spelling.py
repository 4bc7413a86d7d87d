"""Spelling one axis's range so that a writer's op takes the same elements at every size.

Spellings are tried from the plainest, and the op's own reader judges each one.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from stridecut.core.clamp import range_count, wrap
from stridecut.core.scope import Indeterminate, Scope, Shape, mentions_placeholder
from stridecut.core.selection import output_shape
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.rules import Bounded, python_clamp, ranges_differ
from stridecut.dialects.base.writing import AxisRange, Plan, Writer
from stridecut.errors import InvalidSliceError, LimitError, NotExpressibleError, UndefinedSliceError
from stridecut.symbolic import (
    INT64_MAX,
    Bool,
    Facts,
    Int,
    Symbol,
    Undecided,
    choose,
    eq,
    greatest,
    least,
    negate,
    simplify,
)
from stridecut.symbolic.decide.solver import QUICK

WHOLE: Bounded = (None, None, 1)
_REVERSED: Bounded = (None, None, -1)
_EMPTY: Bounded = (0, 0, 1)
_FIRST: Bounded = (None, 1, 1)

EFFORT = 4 * QUICK
"""The work for one proof. A conversion makes dozens, and a failed one only costs plainness."""


class Spelling(NamedTuple):
    """A flip, if `flip`, then each part in turn, and then `subsample`, if `step` is not 1."""

    flip: bool
    parts: Sequence[AxisRange]
    step: Int = 1


def holds(facts: Facts, condition: Bool) -> bool:
    """Whether a condition is proved to hold at every size."""
    if isinstance(condition, bool) or facts.proves(condition):
        return condition is not False
    try:
        return facts.example(negate(condition), effort=EFFORT) is None
    except Undecided, LimitError:
        return False


def mirrored(bounds: Bounded) -> Bounded:
    """Return the range that takes the same elements from the flipped axis."""
    start, stop, step = bounds
    return None if start is None else ~start, None if stop is None else ~stop, -step


def plain(facts: Facts, size: Int, bounds: Bounded) -> Bounded:
    """Drop the bounds that no size reaches, and saturate the rest to the index type."""
    forward = facts.decide(bounds[2] > 0)
    if forward is None:
        return bounds
    if not forward:
        flipped = plain(facts, size, mirrored(bounds))
        return flipped if flipped == _EMPTY else mirrored(flipped)
    start, stop, step = bounds
    top = min(facts.bounds(size)[1], facts.limit)
    if start is not None and facts.proves(eq(start, 0) | (start <= -size) | (start <= -top)):
        start = None
    if stop is not None and facts.proves((stop >= size) | (stop >= top)):
        stop = None
    span = range_count(facts, size, start, stop, 1)
    beyond = (start is not None and start >= top) | (stop is not None and stop <= -top)
    if facts.proves(beyond | (span <= 0)):
        return _EMPTY
    if facts.proves(span <= 1):
        step = 1
    elif isinstance(step, int):
        step = min(step, top)
    start, stop = (None if bound is None else _narrow(facts, bound) for bound in (start, stop))
    return start, stop, _narrow(facts, step)


def _narrow(facts: Facts, value: Int) -> Int:
    if facts.limit == INT64_MAX:
        return value
    return greatest(facts, least(facts, value, facts.limit), -facts.limit - 1)


def _start_then_stop(facts: Facts, bounds: Bounded) -> Iterator[list[Bounded]]:
    """Yield a forward range as two, each with one of its bounds, if that can be done."""
    start, stop, step = bounds
    if start is not None and stop is not None and facts.proves(start > 0):
        if facts.proves(stop < 0):
            yield [(start, None, 1), (None, stop, step)]
        elif facts.proves(stop >= start):
            yield [(start, None, 1), (None, stop - start, step)]


class Speller:
    """One writer's attempt. What it cannot do without goes to `missing`, and is then assumed."""

    def __init__(self, writer: Writer, scope: Scope, before: Facts) -> None:
        self.writer = writer
        self.before = before  # the facts that do not yet take each pick to be in range
        self.scope = scope.fork()
        self.missing: list[Bool] = []
        self.spare_axes = 0  # put in front of the user's, and left out of messages

    def refuse(self, reason: str) -> NotExpressibleError:
        return NotExpressibleError(f"{self.writer.op.name} {reason}")

    def need(self, condition: Bool, reason: str) -> None:
        """Ask the user to assume a condition. If it can never hold, refuse for `reason`."""
        facts = self.scope.facts
        if condition not in self.missing and not holds(facts, condition):
            if holds(facts, negate(condition)):
                raise self.refuse(reason)
            self.missing.append(condition)
            self.scope.facts = facts.assume(condition)

    def ask_for_plain_bounds(self, size: Int, bounds: Bounded, filled: Bool) -> None:
        """Ask for bounds inside the axis, if the range may be empty.

        That asks for a little more than `filled`, in conditions that people can read, and it
        spares every later proof the cases of wrapping and clamping.
        """
        facts, (start, stop, step) = self.scope.facts, bounds
        forward = facts.decide(step > 0)
        if forward is None or holds(facts, filled):
            return
        if not forward:
            start, stop, _ = mirrored(bounds)
        asked: list[Bool] = []
        places: list[Int] = []
        for bound, absent in ((start, 0), (stop, size)):
            if bound is None:
                places.append(absent)
                continue
            written = bound if forward else ~bound
            wraps = forward == (facts.proves(written <= 0) and not facts.proves(written >= 0))
            asked.append(bound < 0 if wraps else bound >= 0)
            places.append(bound + size if wraps else bound)
        asked += [places[0] >= 0, places[0] < places[1], places[1] <= size]
        with suppress(Undecided):
            if facts.example(*asked, effort=EFFORT) is not None:
                for condition in asked:
                    self.need(condition, "cannot take or give a tensor with no elements")

    def unmet(self, ops: Sequence[Op], shape: Shape, meant: Bounded | None = None) -> list[Bool]:
        """Return what may fail to hold, of all that makes the ops valid, safe and `meant`."""
        if self.writer.always_right:
            return []
        scope = self.scope.fork()
        conditions: list[Bool] = []
        try:
            for op in ops:
                op.validate()
                index: Any = op.read(shape, scope)
                conditions += [negate(hazard.when) for hazard in op.hazards(shape, scope)]
                if meant is not None:
                    conditions.append(negate(ranges_differ(scope.facts, shape[0], index[0], meant)))
                shape = output_shape(index, shape, scope)
        except InvalidSliceError, UndefinedSliceError, Indeterminate:
            return [False]
        conditions = [requirement.condition for requirement in scope.requirements] + conditions
        facts = self.scope.facts
        return [c for c in conditions if c not in self.missing and not holds(facts, c)]

    def spell(
        self, axis: int, size: Int, bounds: Bounded, pick: bool, ask: bool = True
    ) -> Spelling:
        """Spell a range. A `pick` stays empty or refused wherever its index is out of range.

        If no spelling is safe, `ask` for what the most general one needs, and try again.
        """
        if self.scope.facts.decide(bounds[2] > 0) is None:
            if self.writer.steps == "any" and self.writer.clamps:
                spelling, unmet = self._judge(axis, size, [bounds], False, pick)
                if not unmet:
                    return spelling
            self.need(bounds[2] > 0, "needs to know the sign of the step")
        unmet = [False]
        for absolute in (False, True) if self.writer.clamps or self.writer.wraps else (True,):
            for pieces in self._respellings(size, bounds, absolute):
                spelling, lacking = self._judge(axis, size, pieces, absolute, pick)
                if not lacking:
                    return spelling
                if (absolute or not self.writer.expressions) and False in unmet:
                    unmet = lacking
        if not ask:
            raise self.refuse("cannot be proved right at every size here; give a known shape")
        for condition in unmet:
            self.need(condition, self._reason(axis - self.spare_axes, bounds))
        return self.spell(axis, size, bounds, pick, ask=False)

    def _reason(self, axis: int, bounds: Bounded) -> str:
        if self.writer.steps == "unit" and bounds[2] not in (1, -1):
            return f"has no steps here, but axis {axis} has step {bounds[2]}"
        if not self.writer.expressions:
            return f"takes only constants here, but axis {axis} needs more; bind its symbols"
        return f"cannot take the range on axis {axis}; give a known shape"

    def _respellings(self, size: Int, bounds: Bounded, absolute: bool) -> Iterator[list[Bounded]]:
        """Yield sequences of ranges that equal `bounds` at every size, by Python's rule."""
        facts = self.scope.facts
        start, stop, step = bounds
        forward = facts.proves(step > 0)
        if forward or not absolute:
            yield [bounds]
        if type(size) is int and type(stop) is int and 0 <= stop < size and not absolute:
            yield [(start, stop - size, step)]  # ONNX takes a stop of 2^31 - 1 as open
        if forward:
            yield from _start_then_stop(facts, bounds)
        single = facts.proves((step if forward else -step) >= least(facts, size, facts.limit))
        if single:
            yield [(start, stop, 1 if forward else -1), _FIRST]
        if not forward or not absolute:
            yield [_REVERSED, mirrored(bounds)]
        if single and not forward:
            yield [_REVERSED, mirrored((start, stop, -1)), _FIRST]
        if not forward and not absolute:
            yield from ([_REVERSED, *rest] for rest in _start_then_stop(facts, mirrored(bounds)))

    def _judge(
        self, axis: int, size: Int, pieces: list[Bounded], absolute: bool, pick: bool
    ) -> tuple[Spelling, list[Bool]]:
        """Return the pieces as parts, and what they would need."""
        writer = self.writer
        flip = writer.flips and pieces[0] == _REVERSED
        parts: list[AxisRange] = []
        unmet: list[Bool] = []
        for piece in pieces[flip:]:
            if piece == WHOLE:
                continue
            facts = self.scope.facts
            forward = simplify(facts, piece[2] > 0)
            if absolute and forward is True:
                piece = self._absolute(size, piece, pick)
            outside = not writer.clamps and forward is not True and piece != _REVERSED
            if outside or not self._within_reach(piece, forward):
                return Spelling(flip, parts), [False]
            if not absolute and not writer.clamps:
                inside = [(b >= -size) & (b <= size) for b in piece[:2] if b is not None]
                unmet += [condition for condition in inside if not holds(facts, condition)]
            part = AxisRange(axis, size, *piece, False, forward)
            unmet += self.unmet(writer.write(Plan([part._replace(axis=0)])), (size,), piece)
            parts.append(part)
            size = sized(range_count(facts, size, *piece), self.scope)
        return Spelling(flip, parts), [False] if False in unmet else unmet

    def _within_reach(self, bounds: Bounded, forward: Bool) -> bool:
        writer = self.writer
        if isinstance(bounds[2], int) and bounds[2] not in writer.safe_steps:
            return False
        if not writer.expressions and not all(b is None or type(b) is int for b in bounds):
            return False
        return (
            writer.steps == "any"
            or bounds[2] == 1
            or (writer.steps == "forward" and forward is True)
        )

    def _absolute(self, size: Int, bounds: Bounded, pick: bool) -> Bounded:
        """Return a forward range with `0 <= start <= stop <= size`."""
        facts = self.scope.facts
        start, stop, step = bounds
        if pick:
            first = wrap(self.before, size, start or 0)
            return first, first + 1, 1
        first = simplify(facts, python_clamp(facts, size, start or 0, 1))
        if stop is not None:
            stop = simplify(facts, greatest(facts, python_clamp(facts, size, stop, 1), first))
        return first, stop, step


def pick_range(facts: Facts, size: Int, position: Int) -> Bounded:
    """Return the range that holds an index: -1 runs to the end, not to 0."""
    if position == -1:
        return -1, None, 1
    return position, choose(facts, eq(position, -1), size, position + 1), 1


def sized(size: Int, scope: Scope) -> Int:
    """Return a size that bounds can refer to: one that rests on unknowns gets its own name."""
    if type(size) is Symbol or not mentions_placeholder(size):
        return size
    low, high = scope.facts.bounds(size)
    name = scope.placeholder()
    scope.facts = scope.facts.assume((name >= low) & (name <= high))
    return name
