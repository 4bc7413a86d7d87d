"""Spelling a selection as one index, where one does the job at every size.

Bounds are guessed from a few telling sizes, and each guess is then proved or dropped.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from stridecut.core.index import WHOLE, Entry, Index, Range
from stridecut.core.scope import Scope, Shape
from stridecut.core.selection import Axis, Selection, resolve
from stridecut.errors import SliceError
from stridecut.symbolic import Bool, Facts, Int, Symbol, Undecided, evaluate, negate, symbols_of
from stridecut.symbolic.decide.simplify import plain_condition
from stridecut.symbolic.expr import Expr, Max, Min, Select, as_division, extreme
from stridecut.symbolic.node import Node, transform

Point = dict[str, int]

_MAX_PROOFS = 12


def single_index(
    selection: Selection, shape: Shape, facts: Facts, allowed: frozenset[str]
) -> Index | None:
    """Return an index that takes the same elements wherever `facts` hold, or `None`.

    Its bounds mention only the `allowed` symbols. It may be valid at more sizes.
    """
    kept = {axis.source: axis for axis in selection.axes}
    empty = 0 in selection.shape
    spelled: list[Entry] = []
    for source, (size, first) in enumerate(zip(shape, selection.firsts, strict=True)):
        axis = kept.get(source)
        alone = Selection((first,), () if axis is None else (axis._replace(source=0),))
        try:
            found = _Search(alone, size, facts, allowed, empty).run()
        except Undecided, SliceError, ZeroDivisionError:
            return None
        if found is None:
            return None
        spelled.append(found)
    index: list[Entry] = []
    taken = 0
    for kept_source, count, _ in selection.axes:
        if kept_source is not None:
            index += spelled[taken : kept_source + 1]
            taken = kept_source + 1
        elif count == 1:
            index.append(None)
        else:
            return None
    return (*index, *spelled[taken:])


@dataclass
class _Search:
    """The search for one axis's entry."""

    goal: Selection
    size: Int
    facts: Facts
    allowed: frozenset[str]
    empty: bool

    def __post_init__(self) -> None:
        goal, size = self.goal, self.size
        self.first = goal.firsts[0]
        _, self.count, self.step = goal.axes[0] if goal.axes else Axis(0, 1, 1)
        self.names = frozenset().union(*map(symbols_of, (size, self.first, self.count, self.step)))

    def run(self) -> Entry:
        if self.goal.axes and self._proved(WHOLE):
            return WHOLE
        points = self._telling_points()
        if not points:
            return Range(0, 0) if self.goal.axes else None
        proofs = 0
        for entry in sorted(dict.fromkeys(self._guesses(points)), key=_clutter):
            if all(self._fits(entry, point) for point in points):
                difference = self._difference(entry)
                if difference is None:
                    return entry
                points.insert(0, difference)
                if (proofs := proofs + 1) == _MAX_PROOFS:
                    break
        return None

    def _example(self, *conditions: Bool) -> Point | None:
        return self.facts.example(*conditions, symbols=self.names)

    def _proved(self, entry: Entry) -> bool:
        return self._difference(entry) is None

    def _difference(self, entry: Entry) -> Point | None:
        scope = Scope(self.facts)
        try:
            guess = resolve((entry,), (self.size,), scope)
        except SliceError:
            return self._example()
        ways = [negate(requirement.condition) for requirement in scope.requirements]
        differences = list(self.goal.differences(guess))
        for way in ways + differences[: len(guess.axes) if self.empty else None]:
            if way is not False and (point := self._example(way)) is not None:
                return point
        return None

    def _fits(self, entry: Range | Int, point: Point) -> bool:
        size, first, count, step = self._at(point)
        if not isinstance(entry, Range):
            position = evaluate(entry, point)
            return -size <= position < size and (self.empty or position % size == first)
        start, stop, pace = [evaluate(b, point) if isinstance(b, Expr) else b for b in entry]
        taken = range(size)[start:stop:pace]  # type: ignore[index]
        return (
            len(taken) == count if self.empty else taken == range(first, first + count * step, step)
        )

    def _at(self, point: Point) -> list[int]:
        return [evaluate(value, point) for value in (self.size, self.first, self.count, self.step)]

    def _telling_points(self) -> list[Point]:
        """Return sizes where elements first appear, next grow in number, and last appear."""
        plain = partial(plain_condition, self.facts)  # spares each search the divisions
        filled = plain(self.count > 0)
        smallest = self._example(filled)
        if smallest is None or not self.names:
            return [] if smallest is None else [smallest]
        points = [smallest, self._example(plain(self.count > evaluate(self.count, smallest)))]
        largest = self._example(filled, plain(self.size >= self.facts.limit // 2))
        if largest is None:
            low, high = (
                evaluate(self.size, smallest),
                min(self.facts.bounds(self.size)[1], self.facts.limit),
            )
            while low < high:
                middle = min((low + high + 1) // 2, 4 * low + 64)
                if (point := self._example(filled, plain(self.size >= middle))) is None:
                    high = middle - 1
                else:
                    largest, low = point, evaluate(self.size, point)
        points.append(largest)
        if bounds := sorted(self.names & self.allowed):
            # Symbolic bounds show their part where none is zero and the axis is roomy.
            apart = [Symbol(name) > 1 for name in bounds]
            points.append(self._example(self.count > 2, self.size > 1000, *apart))
            points.append(self._example(filled, self.size > 1000, *apart))
            modest = [Symbol(name) < 100 for name in bounds]
            points.append(self._example(filled, self.size > 1000, *apart, *modest))
        return [point for point in points if point is not None]

    def _guesses(self, points: list[Point]) -> Iterator[Range | Int]:
        firsts: list[Int] = []
        lasts: list[Int] = []
        for point in points:
            size, first, count, step = self._at(point)
            ends: list[tuple[Int, Int, Int]] = [(size, first, first + (count - 1) * step)]
            for kept in (frozenset(), self.allowed) if self.names & self.allowed else ():
                extent, start, taken = (
                    _active_arms(v, point, kept) for v in (self.size, self.first, self.count)
                )
                ends.append((extent, start, start + _reach(taken, self.step)))
            for extent, start, last in ends:
                firsts += [start, start - extent]
                lasts += [last, last - extent]
        starts = self._usable(firsts)
        if not self.goal.axes:
            yield from starts
            return
        single = self.facts.proves(self.count <= 1)
        for begin in (None, *starts):
            steps = [self.step]
            if single:  # any step will do, and a long one ends a window after its first element
                steps += [1, -1] + (
                    [-begin if begin < 0 else ~begin] if isinstance(begin, int) else []
                )
            for pace in self._usable(steps):
                forward = evaluate(pace, points[0]) > 0
                for stop in (None, *self._usable(last + (1 if forward else -1) for last in lasts)):
                    yield Range(begin, stop, pace)

    def _usable(self, values: Iterable[Int]) -> list[Int]:
        return [value for value in dict.fromkeys(values) if symbols_of(value) <= self.allowed]


def _clutter(entry: Range | Int) -> tuple[int, int]:
    """Order guesses from the plainest: few bounds, then small ones that count from the front."""
    parts = entry if isinstance(entry, Range) else (entry,)
    written = [part for part, default in zip(parts, WHOLE, strict=False) if part != default]
    negative = sum(isinstance(part, int) and part < 0 for part in written)
    return len(written) + sum(part.weight for part in written if isinstance(part, Expr)), negative


def _active_arms(value: Int, point: Point, kept: frozenset[str]) -> Int:
    """Replace each `min`, `max` and choice by the argument that it takes at a point.

    Arguments made of `kept` symbols stay as well: `min(a, b, n)` becomes `min(a, b)`.
    """

    def rule(node: Node) -> Int | None:
        if type(node) is Select:
            return _active_arms(node.args[1 if evaluate(node.args[0], point) else 2], point, kept)
        if isinstance(node, Min | Max):
            pick = min if type(node) is Min else max
            active = pick(node.args, key=lambda arg: evaluate(arg, point))
            others = [arg for arg in node.args if isinstance(arg, Expr) and arg.symbols <= kept]
            return extreme(type(node), [_active_arms(active, point, kept), *others])
        return None

    result: Int = transform(value, rule)
    return result


def _reach(count: Int, step: Int) -> Int:
    """Return how far past its first element a range may go, undoing the count's rounding."""
    if (division := as_division(count - 1)) and division[1] in (step, -step):
        return division[0] if division[1] == step else -division[0]
    return (count - 1) * step
