"""Turning an index into a framework's ops: flips, slices, then a squeeze and an unsqueeze."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from stridecut.core.clamp import range_count
from stridecut.core.index import WHOLE, Index, Range, expand
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.writing import AxisRange, Plan, Wish, Writer, most_able
from stridecut.dialects.lowering.helpers import reshapes
from stridecut.dialects.lowering.plain_integers import SMALL, tightened, widened
from stridecut.dialects.lowering.spelling import (
    Speller,
    Spelling,
    holds,
    mirrored,
    pick_range,
    plain,
)
from stridecut.dialects.numpy import Flip, Squeeze, Subsample, Unsqueeze
from stridecut.errors import NotExpressibleError
from stridecut.symbolic import INT64_MAX, Bool, Expr, Facts, Int, all_of, eq, simplify, weight_of

_READABLE = 16
"""The most nodes in a length that advice may speak of."""


class Lowered(NamedTuple):
    """Ops that are right wherever the `missing` conditions hold, which `scope` now assumes."""

    ops: list[Op]
    missing: list[Bool]
    scope: Scope

    def cost(self) -> tuple[bool, int, int]:
        return bool(self.missing), sum(op.weight for op in self.ops), len(self.ops)


def lower(
    index: Index,
    shape: Shape,
    writers: Sequence[Writer],
    scope: Scope,
    before: Facts,
    gap: int | None = None,
) -> Lowered:
    """Return the plainest ops for an index that has been checked against its shape.

    `before` are the facts from before that check: a pick that they do not show to be in
    range must still be refused. Axis `gap` stands for any number of untouched axes.
    """
    wishes = [_plain(scope.facts, wish) for wish in _wishes(index, shape, scope, before, gap)]
    attempts: list[Lowered] = []
    refusals: dict[Writer, NotExpressibleError] = {}
    for writer in writers:
        try:
            attempt = _Attempt(writer, wishes, scope, before).run(shape, gap)
        except NotExpressibleError as error:
            refusals[writer] = error
            continue
        if attempt.cost() <= (False, 0, 1):
            return attempt
        attempts.append(attempt)
    if not attempts:
        raise refusals[most_able(writers)]
    return min(attempts, key=Lowered.cost)


def _is_settled(part: AxisRange) -> bool:
    """Whether a part is small integers inside its axis, which every op takes as they are."""
    return (
        type(part.size) is int
        and part.size < SMALL
        and type(part.step) is int
        and (part.start is None or type(part.start) is int)
        and (part.stop is None or type(part.stop) is int)
    )


def _settled(part: AxisRange) -> AxisRange:
    """Put bounds inside their axis, if the facts have left nothing but integers."""
    bounds: Any = part[1:5]
    if _is_settled(part):
        return tightened(part.axis, bounds[0], range(bounds[0])[slice(*bounds[1:])])
    return part


def _wishes(index: Index, shape: Shape, scope: Scope, before: Facts, gap: int | None) -> list[Wish]:
    wishes: list[Wish] = []
    position = 0
    for entry in expand(index, len(shape)):
        if entry is None:
            wishes.append(None)
            continue
        size = shape[position]
        axis = position if gap is None or position < gap else position - len(shape)
        if position == gap:
            wishes.append(...)
        elif entry is WHOLE:
            wishes.append(AxisRange(axis, size))
        elif type(entry) is Range:
            start, stop, step = [b if b is None else scope.bound(b, size) for b in entry]
            if isinstance(size, int) and not (
                isinstance(start, Expr) or isinstance(stop, Expr) or isinstance(step, Expr)
            ):
                wishes.append(tightened(axis, size, range(size)[start:stop:step]))
            else:
                wishes.append(AxisRange(axis, size, start, stop, step or 1))
        else:
            # Not by the facts after the check: on a size of 1, they would make every index 0.
            place = Scope(before).bound(entry, size)  # type: ignore[arg-type]
            if isinstance(place, int) and isinstance(size, int):
                place %= size
            wishes.append(AxisRange(axis, size, *pick_range(before, size, place), True))
        position += 1
    return wishes


def _plain(facts: Facts, wish: Wish) -> Wish:
    if type(wish) is not AxisRange or wish.pick or wish.whole or _is_settled(wish):
        return wish
    return _settled(AxisRange(wish.axis, wish.size, *plain(facts, wish.size, wish[2:5])))


class _Attempt:
    def __init__(self, writer: Writer, wishes: list[Wish], scope: Scope, before: Facts) -> None:
        self.writer, self.wishes, self.before = writer, wishes, before
        self.speller = Speller(writer, scope, before)

    def run(self, shape: Shape, gap: int | None) -> Lowered:
        writer, speller = self.writer, self.speller
        parts = Plan(self.wishes).parts
        slices = any(map(_slices, parts))
        self._check_steps(parts)
        ops: list[Op] = []
        if slices and gap is None and (spare := self._spare_axes(parts)):
            ops, parts = [Unsqueeze(range(spare))], Plan(self._pad(spare)).parts
        reshaped = None in self.wishes or any([part.pick for part in parts])
        if slices or (reshaped and writer.helpers_too):
            self._check_sizes(parts, gap)
        vanished = self._vanishing(parts) if slices and writer.drops_leading_ones else 0
        # Picks on axes of size 1 need no op, whose limits on sizes have then not been checked.
        spelt = slices or (writer.empty and writer.empty_input)
        spellings = [self._spell(part) if spelt else Spelling(False, ()) for part in parts]
        ways = {part.axis: way for part, way in zip(parts, spellings, strict=True)}
        plans = self._plans(spellings)
        padded = bool(plans) and self._check_rank(shape, gap, plans)
        if flipped := [axis for axis, way in ways.items() if way.flip]:
            ops.append(Flip(flipped))
        for plan in plans:
            ops += writer.write(plan)
        if thinned := {axis: way.step for axis, way in ways.items() if way.step != 1}:
            ops.append(Subsample.trusted(tuple(thinned), tuple(thinned.values())))
        scalars = not (writer.helpers_too and writer.min_rank)
        ops += reshapes(self.wishes, plans[-1] if plans else Plan(()), vanished, scalars)
        if not writer.clamps:  # a writer works out sizes without knowing the facts
            unproved = any([part.pick and type(part.start) is not int for part in parts])
            facts = self.before if writer.unchecked or unproved else speller.scope.facts
            tidy = partial(simplify, facts)
            ops = [op.map_bounds(tidy) if op.weight else op for op in ops]
        for condition in speller.unmet(ops, shape):
            speller.need(condition, "cannot take this slice at these sizes; give a known shape")
        if padded and gap is not None:
            front = self.wishes[: self.wishes.index(...)]
            kept = sum(not (type(wish) is AxisRange and wish.pick) for wish in front)
            ops = [Unsqueeze([gap]), *ops, Squeeze([kept])]
        return Lowered(ops, speller.missing, speller.scope)

    def _spare_axes(self, parts: list[AxisRange]) -> int:
        """Return how many axes of length 1 must go in front, for the op to take the rank."""
        spare = max(self.writer.min_rank - len(parts), 0)
        if not spare and len(parts) in self.writer.whole_first_axis and _slices(parts[0]):
            if len(parts) == self.writer.max_rank:
                raise self.speller.refuse(f"cannot slice axis 0 at rank {len(parts)}")
            return 1
        return spare

    def _pad(self, spare: int) -> list[Wish]:
        """Put axes in front, as picks, so that the last `squeeze` removes them again."""
        self.speller.spare_axes = spare
        front: list[Wish] = [AxisRange(axis, 1, 0, 1, pick=True) for axis in range(spare)]
        self.wishes = front + [
            wish._replace(axis=wish.axis + spare) if type(wish) is AxisRange else wish
            for wish in self.wishes
        ]
        return self.wishes

    def _check_steps(self, parts: list[AxisRange]) -> None:
        """Refuse a constant step that the op cannot take, before any proof is tried."""
        writer = self.writer
        for part in parts:
            if type(step := part.step) is not int or writer.steps == "any":
                continue
            if step < 0 and not writer.flips:
                raise self.speller.refuse(f"cannot go backward, as axis {part.axis} does")
            vast = step not in range(-SMALL, SMALL)  # it may take one element, and need no step
            if abs(step) > 1 and writer.steps == "unit" and not (writer.subsamples or vast):
                raise self.speller.refuse(f"has no steps, but axis {part.axis} has step {step}")

    def _check_sizes(self, parts: list[AxisRange], gap: int | None) -> None:
        writer, speller = self.writer, self.speller
        sizes = [part.size for part in parts]
        if gap is not None and not (writer.dynamic and writer.empty):
            raise speller.refuse("needs the rank here; give a shape")
        if not writer.dynamic and not all([type(size) is int for size in sizes]):
            raise speller.refuse("takes only fixed sizes; give a shape with numbers")
        if len(sizes) > writer.max_rank and (writer.helpers_too or writer.subsamples):
            raise self._too_high(len(sizes))
        if writer.helpers_too:
            result = self.wishes.count(None) + sum(not part.pick for part in parts)
            for name, rank in (("input", len(sizes)), ("result", result)):
                if not writer.min_rank <= rank <= writer.max_rank:
                    raise speller.refuse(
                        f"has tensors of rank {writer.min_rank} to {writer.max_rank} only, "
                        f"but the {name} has rank {rank}"
                    )
        for axis, size in enumerate(sizes):
            batch = axis == 0 and len(sizes) == writer.max_rank
            if (most := min(writer.max_size, writer.max_batch if batch else INT64_MAX)) < INT64_MAX:
                speller.need(size <= most, f"takes a size up to {most} there, not {size}")
            if not writer.empty_input:
                speller.need(size > 0, "cannot take a tensor with no elements")
        if not writer.empty:
            self._need_elements(parts)

    def _too_high(self, rank: int) -> NotExpressibleError:
        reason = f"takes rank {self.writer.max_rank} at most, but the input has rank {rank}"
        return self.speller.refuse(reason)

    def _count(self, part: AxisRange) -> Int:
        return 1 if part.pick else range_count(self.speller.scope.facts, *part[1:5])

    def _need_elements(self, parts: list[AxisRange]) -> None:
        for part in parts:
            count = self._count(part)
            if weight_of(count) > _READABLE:
                self.speller.ask_for_plain_bounds(part.size, part[2:5], count > 0)
                count = self._count(part)
            self.speller.need(count > 0, "cannot take or give a tensor with no elements")
            if part.pick and not holds(self.before, inside := _in_range(part)):
                self.speller.missing.append(inside)  # no empty range could stand for the refusal

    def _vanishing(self, parts: list[AxisRange]) -> int:
        """Return how many outer axes of the result have length 1 at every size."""
        for position, part in enumerate(parts[:-1]):
            if not holds(self.speller.scope.facts, eq(count := self._count(part), 1)):
                self.speller.need(count > 1, "drops an outer axis wherever its length is 1")
                return position
        return len(parts) - 1

    def _spell(self, part: AxisRange) -> Spelling:
        writer = self.writer
        if part.pick:
            takes_it = writer.picks == "in range" and (
                writer.expressions or type(part.start) is int
            )
            if writer.picks == "checked" or (takes_it and holds(self.before, _in_range(part))):
                return Spelling(False, [part])
            part, pick = part._replace(pick=False), True
            if part.size == 1 and (part.start == 0 or not writer.empty):
                return Spelling(False, ())  # without empty tensors, it is assumed to be in range
            if writer.unchecked and not holds(self.before, _in_range(part)):
                return self._spell_unproved_pick(part)
        elif part.whole:
            return Spelling(False, ())
        else:
            pick = False
        if writer.subsamples and part.step not in (1, -1):
            return self._spell_thinned(part)
        if _is_settled(part) and (writer.steps != "unit" or part.step in (1, -1)):
            flip = writer.flips and writer.steps != "any" and not part.forward
            if flip:
                part = _settled(AxisRange(part.axis, part.size, *mirrored(part[2:5])))
            if part.forward or writer.steps == "any":
                return Spelling(flip, () if part.whole else [part])
        if not writer.empty_steps and part.step not in (1, -1):
            self._need_elements([part])
            if any([other.pick for other in Plan(self.wishes).parts]):
                # A pick that is out of range must be refused, and not meet this fault first.
                filled = range_count(self.before, *part[1:5]) > 0
                if not holds(self.before.assume(all_of(self.speller.missing)), filled):
                    self.speller.missing.append(filled)
        return self.speller.spell(part.axis, part.size, part[2:5], pick)

    def _spell_unproved_pick(self, part: AxisRange) -> Spelling:
        """Spell a range that is empty wherever the index is out of range, so `squeeze` fails."""
        speller = Speller(self.writer, self.speller.scope, self.before)
        speller.scope.facts = self.before
        with suppress(NotExpressibleError):
            spelling = speller.spell(part.axis, part.size, part[2:5], pick=False)
            if not speller.missing:
                self.speller.scope.placeholders = speller.scope.placeholders
                return spelling
        self.speller.missing.append(_in_range(part))
        return Spelling(False, ())

    def _spell_thinned(self, part: AxisRange) -> Spelling:
        """`x[a:b:s]` is `x[a:b:1][::s]` going forward, and `x[a:b:-1][::-s]` going backward."""
        speller = self.speller
        sign = -1 if speller.scope.facts.proves(part.step < 0) else 1
        if not self.writer.expressions and type(part.step) is not int:
            raise speller.refuse("takes only a constant step here; bind its symbols")
        speller.need(part.step * sign > 1, "needs to know the sign of the step")
        bounds: Any = part[1:5]
        if _is_settled(part):
            dense = widened(part.axis, bounds[0], range(bounds[0])[slice(*bounds[1:])])
        else:
            dense = _settled(part._replace(step=sign))
        return self._spell(dense)._replace(step=part.step * sign)

    def _plans(self, spellings: list[Spelling]) -> list[Plan]:
        """Gather each axis's parts into rounds. Axes come and go in the last round only."""
        writer = self.writer
        rounds = max([len(way.parts) for way in spellings], default=0)
        inserts = None in self.wishes and writer.new_axes != "never"
        inserts = inserts and len(self.wishes) <= writer.max_rank
        if not rounds and inserts and writer.new_axes == "always":
            rounds = 1
        plans = []
        for left in range(rounds, 0, -1):
            entries: list[Wish] = []
            ways = iter(spellings)
            for wish in self.wishes:
                if type(wish) is AxisRange:
                    mine = next(ways).parts
                    entries.append(
                        mine[-left] if left <= len(mine) else AxisRange(wish.axis, wish.size)
                    )
                elif wish is ... or (inserts and left == 1):
                    entries.append(wish)
            plans.append(Plan(entries))
        return plans

    def _check_rank(self, shape: Shape, gap: int | None, plans: list[Plan]) -> bool:
        """Refuse a rank that the op cannot take. Returns whether the gap needs a spare axis."""
        writer, refuse = self.writer, self.speller.refuse
        rank = len(shape) - (gap is not None)
        if writer.drops_leading_ones:
            rank -= next((axis for axis, size in enumerate(shape) if size != 1), 0)
        if rank > writer.max_rank:
            raise self._too_high(rank)
        if gap is None:
            return False
        from_back = any(... in plan.trimmed().entries for plan in plans)
        if writer.open_rank == "never" or (from_back and writer.open_rank == "front"):
            raise refuse("needs the rank here; give a shape, with None for unknown sizes")
        return from_back and writer.open_rank == "nonempty gap"


def _slices(part: AxisRange) -> bool:
    return not part.whole and not (part.pick and part.size == 1 and part.start == 0)


def _in_range(pick: AxisRange) -> Bool:
    position = pick.start or 0
    return (position < pick.size) & (position >= -pick.size)
