"""Choosing the sizes to run at: small ones first, and then both sides of every limit."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from heapq import heappop, heappush
from itertools import chain, count, product
from math import prod
from typing import NamedTuple

from stridecut.models.onnx.check.limits import OPEN, RESIDUE, Limited
from stridecut.models.onnx.check.lines import Line
from stridecut.models.onnx.check.sizing import Sizes
from stridecut.models.onnx.check.trial import SLOW_SECONDS, Trial
from stridecut.symbolic import Bool, Int, Symbol, Undecided, eq, satisfied, symbols_of

FLOORS = (2, 8, 32, 224, 1024)
"""Sizes to start from. Sizes of 2 show most faults; the others suit models that downsample."""

_MAX_ORIGINS = 4
_MAX_POOLING = 64  # how much shorter than the input an axis that cannot be watched may be
_SMALL_TENSOR, _LARGE_TENSOR = 2**24, 2**26


class Goal(NamedTuple):
    """Sizes to reach: those where `condition` holds, and one of `closest` if that can be."""

    condition: Bool
    closest: tuple[Bool, ...] = ()


def goals_around(distance: Int, guard: Bool = True) -> list[Goal]:
    """Return the goals just before a limit, at it, and just past it."""
    before = Goal(guard & (distance < 0), (eq(distance, -1), distance >= -8, distance >= -256))
    at = Goal(guard & (distance <= 0), (eq(distance, 0), distance >= -8, distance >= -256))
    return [before, at, Goal(guard & (distance > 0), (eq(distance, 1), distance <= 256))]


class Search:
    """Decides where a trial runs, and notes what it could not reach."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.sizer = trial, trial.sizer
        self.base: Sizes | None = None
        """The smallest sizes at which the model ran, with none below 2 if that can be."""
        self.roomy: Sizes = {}
        """Sizes at which no slice is empty, so that none hides what another does."""
        self.missed: dict[object, str] = {}
        """Why a goal's condition, or the far side of an observed limit, was not reached."""
        self.unfit: str | None = None
        """The first goal that was given up for lack of memory or time."""
        self.stopped: str | None = None
        """Why the search was cut short."""
        self._crossable: dict[tuple[Bool, Int], bool] = {}
        self._done = self._total = 0

    def start(self, thorough: bool = True) -> bool:
        """Find sizes at which the model runs, and return whether there are any."""
        sizer = self.sizer
        for floor, hunch in product(FLOORS, (sizer.hunch, *sizer.hunches())):
            sizer.hunch = hunch
            sizes = sizer.above(sizer.floors(floor))
            if sizes is not None and self.trial.at(sizes, thorough):
                break
        else:
            sizer.hunch, sizes = True, next((run.sizes for run in self.trial.runs), None)
        self.base, self.roomy = sizes, sizes or {}
        return sizes is not None

    def crossable(self, limited: Limited) -> list[Int]:
        """Return the distances that have both their sides at sizes that the model may take."""
        guard, possible = limited.guard, self.sizer.possible
        for distance in limited.distances:
            if (guard, distance) not in self._crossable:
                varies = not isinstance(distance, int) and possible(guard, distance <= 0)
                self._crossable[guard, distance] = varies and possible(guard, distance > 0)
        return [d for d in dict.fromkeys(limited.distances) if self._crossable[guard, d]]

    def cross(
        self, limits: Sequence[Limited], more: Iterable[Goal] = (), far: bool = False
    ) -> None:
        """Run on both sides of each limit, and at more goals. With `far`, go on while cheap."""
        goals: list[Goal] = []
        for limited in limits:
            goals += [Goal(limited.guard)] * (limited.guard is not True)
            for distance in self.crossable(limited):
                goals += goals_around(distance, limited.guard)
            for bound in limited.guesses:
                goals += [Goal(Symbol(name) > bound) for name in self.sizer.lengths]
        observed = [limited for limited in limits if limited.observe]
        self._make_room(limits)
        self.reach([*goals, *more])
        if far:
            self._all_at_once()
        if far or observed:
            guesses = (bound for limited in limits for bound in limited.guesses)
            self._watch(self.base or {}, observed, _MAX_POOLING * max(guesses, default=0))
        if far:
            for origin in self._origins(observed):
                self._watch(origin, observed)
            self._well_past()

    def reach(self, goals: Iterable[Goal]) -> None:
        """Run at each goal, the smallest sizes first."""
        queue: list[tuple[int, int, int, Sizes, Goal, Iterator[Sizes]]] = []
        order, unfit, slow = count(), dict[Goal, str](), list[Sizes]()

        def plan(goal: Goal, attempts: Iterator[Sizes]) -> None:
            if self.trial.spent or (sizes := next(attempts, None)) is None:
                self.unfit = self.unfit or unfit.get(goal)
                self._advance()
            else:
                cost = prod(max(size, 1) for size in sizes.values()), sum(sizes.values())
                heappush(queue, (*cost, next(order), sizes, goal, attempts))

        self._total += len(goals := dict.fromkeys(goals))
        for goal in goals:
            planned = [run.sizes for run in self.trial.runs] + [entry[3] for entry in queue]
            suiting = next((sizes for sizes in planned if self._suits(goal, sizes)), None)
            plan(goal, chain([] if suiting is None else [suiting], self._attempts(goal)))
        while queue:
            *_, sizes, goal, attempts = heappop(queue)
            run = self.trial.at(sizes)
            if run and run.seconds > SLOW_SECONDS:
                slow.append(sizes)  # its other values wait until every limit has had one run
            elif run:
                run = self.trial.at(sizes, thorough=True)
            if run:
                self._advance()
            else:
                self.missed.setdefault(goal.condition, self.trial.why_not(sizes))
                if self.trial.over_budget and max(sizes.values(), default=0) < OPEN:
                    unfit.setdefault(goal, self.trial.why_not(sizes))
                plan(goal, attempts)
        for sizes in slow:
            self.trial.at(sizes, thorough=True)
            if self.trial.spent:
                self.unfit = self.unfit or self.trial.session.worker.why_spent

    def _advance(self) -> None:
        self._done += 1
        if progress := self.trial.options.progress:
            progress(self._done, self._total)

    def _suits(self, goal: Goal, sizes: Sizes) -> bool:
        own = symbols_of(goal.condition)
        others = all(sizes[name] >= size for name, size in self.roomy.items() if name not in own)
        wanted = (goal.condition, *goal.closest[:1])
        return others and 0 not in sizes.values() and all(satisfied(c, sizes) for c in wanted)

    def _attempts(self, goal: Goal) -> Iterator[Sizes]:
        """Yield sizes for a goal: the most telling, then cheaper ones, and then rounder ones."""
        sizer, base = self.sizer, self.base or {}
        if not sizer.possible(goal.condition):
            return
        own = [Symbol(name) for name in sorted(symbols_of(goal.condition))]
        near = next((c for c in goal.closest if sizer.possible(goal.condition, c)), True)
        single = {name: 1 for name, n in self.roomy.items() if name not in sizer.lengths and n <= 2}
        for floors in (self.roomy, base, sizer.floors(1)):
            found = sizer.above(floors, wanted := goal.condition & near & sizer.filled)
            if found is not None and sizer.largest_tensor(found) > _LARGE_TENSOR:
                found = sizer.above(floors | single, wanted)
            yield from [] if found is None else [found]
        for hunch in sizer.remedies(own):
            found = sizer.above(base, goal.condition & hunch & sizer.filled)
            yield from [] if found is None else [found]

    def _make_room(self, limits: Sequence[Limited]) -> None:
        always = (limited for limited in limits if limited.guard is True)
        for length in dict.fromkeys(length for limited in always for length in limited.lengths):
            if not satisfied(length > 0, self.roomy):
                floors = [Symbol(name) >= size for name, size in self.roomy.items()]
                with suppress(Undecided):
                    found = self.sizer.solve(length > 0, *floors)
                    if found is not None and self.sizer.largest_tensor(found) <= _SMALL_TENSOR:
                        self.roomy = found

    def _all_at_once(self) -> None:
        """Run past the limits of all the axes together."""
        floors = {n: max(run.sizes[n] for run in self.trial.runs) + 1 for n in self.sizer.lengths}
        sizes = self.sizer.above(self.roomy | floors) if len(floors) > 1 else None
        cheap = all(map(self.trial.is_cheap, self.trial.runs))
        if sizes and cheap and self.sizer.largest_tensor(sizes) <= _SMALL_TENSOR:
            self.trial.at(sizes, thorough=True)

    def _watch(self, origin: Sizes, observed: Sequence[Limited], beyond: int = 0) -> None:
        """Grow each size from an origin, and close in on each limit along what moves it most."""
        trial = self.trial
        self._total += len(self.sizer.names) + len(observed)
        thorough = any(
            limited.seen([run.readings]).keys() != limited.seen(run.all_readings).keys()
            for limited, run in product(observed, trial.runs)
        )
        lines = [Line(trial, origin, [name], thorough) for name in self.sizer.names]
        groups = dict.fromkeys(map(tuple, (self.sizer.lengths, self.sizer.names)))
        diagonals = [Line(trial, origin, names, thorough) for names in groups if len(names) > 1]
        for line in lines:
            line.climb(beyond)
            self._advance()
        for limited in observed if lines else ():
            for key in limited.seen([each for run in trial.runs for each in run.all_readings]):
                if key.startswith(RESIDUE):
                    continue
                line = max(lines, key=lambda line: line.promise(limited, key))
                line.hunt(limited, key)
                for diagonal in diagonals:  # the lesser of two sizes grows with neither alone
                    if not any(each.promise(limited, key)[0] for each in (line, *diagonals)):
                        diagonal.climb()
                        diagonal.hunt(limited, key)
                if failure := line.failure:
                    self.missed[limited, key] = failure
            self._advance()

    def _origins(self, observed: Sequence[Limited]) -> list[Sizes]:
        """Return the least sizes at which no slice is empty, and those that take another branch.

        Until one size has got that far, growing another may show nothing.
        """
        runs = [run for run in self.trial.runs if 0 not in run.sizes.values()]
        runs.sort(key=lambda run: prod(run.sizes.values()))
        roomy, branching = dict(self.roomy), []
        for limited in observed if len(self.sizer.names) > 1 else ():
            firsts: dict[tuple[str, bool], Sizes] = {}
            for run in runs:
                for key, distance in limited.seen(run.all_readings).items():
                    firsts.setdefault((key, distance > 0), run.sizes)
            for (key, positive), sizes in firsts.items():
                if limited.op == "If":
                    branching.append(sizes)
                elif positive and key.startswith("length"):
                    roomy = _greater(roomy, sizes)
        found = [roomy, *[_greater(self.base or {}, sizes) for sizes in branching]]
        distinct = {tuple(sizes.values()): sizes for sizes in found if sizes != self.base}
        return list(distinct.values())[:_MAX_ORIGINS] if observed else []

    def _well_past(self) -> None:
        """Double each size once more, as pooling after a slice drops its first few faults."""
        for name in self.sizer.names:
            last = max(self.trial.runs, key=lambda run: run.sizes[name])
            if self.trial.is_cheap(last):
                Line(self.trial, last.sizes, [name], thorough=True).at(2 * last.sizes[name] + 1)


def _greater(sizes: Sizes, others: Sizes) -> Sizes:
    return {name: max(size, others[name]) for name, size in sizes.items()}
