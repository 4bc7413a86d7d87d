"""Turning an index into a framework's ops: flips, slices, then a squeeze and an unsqueeze."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from stridecut.core.clamp import range_count
from stridecut.core.index import WHOLE, Index, Range, expand
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.writing import AxisRange, Plan, Wish, Writer
from stridecut.dialects.lowering.helpers import reshapes
from stridecut.dialects.lowering.plain_integers import SMALL, tightened
from stridecut.dialects.lowering.spelling import Speller, Spelling, holds, mirrored, pick_range
from stridecut.dialects.numpy import Flip, Squeeze, Unsqueeze
from stridecut.errors import NotExpressibleError
from stridecut.symbolic import Bool, Expr, Facts, Int, eq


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
    wishes = _wishes(index, shape, scope, gap)
    attempts: list[Lowered] = []
    for position, writer in enumerate(writers, 1):
        try:
            attempt = _Attempt(writer, wishes, scope, before).run(shape, gap)
        except NotExpressibleError:
            if position == len(writers) and not attempts:
                raise
            continue
        if attempt.cost() <= (False, 0, 1):
            return attempt
        attempts.append(attempt)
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


def _wishes(index: Index, shape: Shape, scope: Scope, gap: int | None) -> list[Wish]:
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
            place = scope.bound(entry, size)  # type: ignore[arg-type]
            if isinstance(place, int) and isinstance(size, int):
                place %= size
            wishes.append(AxisRange(axis, size, *pick_range(scope.facts, size, place), True))
        position += 1
    return wishes


class _Attempt:
    def __init__(self, writer: Writer, wishes: list[Wish], scope: Scope, before: Facts) -> None:
        self.writer, self.wishes, self.before = writer, wishes, before
        self.speller = Speller(writer, scope)

    def run(self, shape: Shape, gap: int | None) -> Lowered:
        writer, speller = self.writer, self.speller
        self.wishes = [self._plain(wish) for wish in self.wishes]
        parts = Plan(self.wishes).parts
        slices = any([not c.whole and not (c.pick and c.size == 1) for c in parts])
        if slices and not writer.empty:
            self._need_elements(parts)
        vanished = self._vanishing(parts) if slices and writer.drops_leading_ones else 0
        spellings = [self._spell(part) for part in parts]
        flipped = [part.axis for part, way in zip(parts, spellings, strict=True) if way.flip]
        plans = self._plans(spellings)
        padded = bool(plans) and self._check_rank(shape, gap, plans)
        ops: list[Op] = [Flip(flipped)] if flipped else []
        for plan in plans:
            ops += writer.write(plan)
        ops += reshapes(self.wishes, plans[-1] if plans else Plan(()), vanished)
        for condition in speller.unmet(ops, shape):
            speller.need(condition, "cannot take this slice at these sizes; give a known shape")
        if padded and gap is not None:
            front = self.wishes[: self.wishes.index(...)]
            kept = sum(not (type(wish) is AxisRange and wish.pick) for wish in front)
            ops = [Unsqueeze([gap]), *ops, Squeeze([kept])]
        return Lowered(ops, speller.missing, speller.scope)

    def _plain(self, wish: Wish) -> Wish:
        if type(wish) is not AxisRange or wish.pick or wish.whole or _is_settled(wish):
            return wish
        return AxisRange(wish.axis, wish.size, *self.speller.plain(wish.size, wish[2:5]))

    def _count(self, part: AxisRange) -> Int:
        return 1 if part.pick else range_count(self.speller.scope.facts, *part[1:5])

    def _need_elements(self, parts: list[AxisRange]) -> None:
        for part in parts:
            self.speller.need(
                self._count(part) > 0, "cannot take or give a tensor with no elements"
            )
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
            if writer.picks == "checked" or (
                writer.picks == "in range" and holds(self.before, _in_range(part))
            ):
                return Spelling(False, [part])
            part, pick = part._replace(pick=False), True
            if part.size == 1 and part.start == 0:
                return Spelling(False, ())
        elif part.whole:
            return Spelling(False, ())
        else:
            pick = False
        if _is_settled(part) and (writer.steps != "unit" or part.step in (1, -1)):
            flip = writer.flips and not part.forward
            if flip and isinstance(size := part.size, int):
                bounds: Any = mirrored(part[2:5])
                part = tightened(part.axis, size, range(size)[slice(*bounds)])
            if part.forward or writer.steps == "any":
                return Spelling(flip, () if part.whole else [part])
        return self.speller.spell(part.axis, part.size, part[2:5], pick)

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
            raise refuse(f"takes rank {writer.max_rank} at most, but the input has rank {rank}")
        if gap is None:
            return False
        from_back = any(... in plan.trimmed().entries for plan in plans)
        if writer.open_rank == "never" or (from_back and writer.open_rank == "front"):
            raise refuse("needs the rank here; give a shape, with None for unknown sizes")
        return from_back and writer.open_rank == "nonempty gap"


def _in_range(pick: AxisRange) -> Bool:
    position = pick.start or 0
    return (position < pick.size) & (position >= -pick.size)
