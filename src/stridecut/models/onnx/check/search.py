"""Choosing the sizes to run at: small ones first, and then both sides of every limit."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from heapq import heappop, heappush
from itertools import chain, count, islice, pairwise, product
from math import prod
from typing import NamedTuple

from stridecut.models.onnx.check.limits import OPEN, RESIDUE, Limited
from stridecut.models.onnx.check.sizing import Sizes
from stridecut.models.onnx.check.trial import Run, Trial
from stridecut.models.report import format_sizes
from stridecut.symbolic import Bool, Int, Symbol, Undecided, all_of, eq, satisfied, symbols_of

FLOORS = (2, 8, 32, 224, 1024)
"""Sizes to start from. Sizes of 2 show most faults; the others suit models that downsample."""

_FIRST_STEPS = (0, 1, 2, 3, 5, 9, 17, 35)
_LONGEST = 20_000
_CHEAP_SECONDS = 0.02
_GROWTH = 4  # the most by which a search multiplies a size in one step
_MAX_STEPS = 40
_MULTIPLES = (2, 8, 32)  # what a model may demand of a size unbeknown to the analysis
_SMALL_TENSOR = 2**24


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
        self._lines: dict[str, dict[int, Run | None]] = {name: {} for name in self.sizer.names}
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
        self._total += len(observed) + len(self._lines) * (far or bool(observed))
        self._make_room(limits)
        self.reach([*goals, *more])
        if far:
            self._all_at_once()
        for name in self._lines if far or observed else ():
            self._climb(name)
            self._advance()
        for limited in observed:
            self._hunt(limited)
            self._advance()

    def reach(self, goals: Iterable[Goal]) -> None:
        """Run at each goal, the smallest sizes first."""
        queue: list[tuple[int, int, int, Sizes, Goal, Iterator[Sizes]]] = []
        order, unfit = count(), dict[Goal, str]()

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
            if self.trial.at(sizes, thorough=True):
                self._advance()
            else:
                self.missed.setdefault(goal.condition, self._why(sizes))
                if self.trial.over_budget and max(sizes.values(), default=0) < OPEN:
                    unfit.setdefault(goal, self._why(sizes))
                plan(goal, attempts)

    def _why(self, sizes: Sizes) -> str:
        return f"no run at {format_sizes(sizes)}: {self.trial.failure}"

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
        for floors in (self.roomy, base, sizer.floors(1)):
            found = sizer.above(floors, goal.condition & near & sizer.filled)
            yield from [] if found is None else [found]
        for hunch in self._hunches(own):
            found = sizer.above(base, goal.condition & hunch & sizer.filled)
            yield from [] if found is None else [found]

    def _hunches(self, symbols: Sequence[Symbol]) -> Iterator[Bool]:
        for multiple in _MULTIPLES:
            yield all_of([eq(symbol % multiple, 0) for symbol in symbols])
        yield from islice(self.sizer.hunches(), 1)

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
        slowest = max(run.seconds for run in self.trial.runs)
        if sizes and slowest < _CHEAP_SECONDS and self.sizer.largest_tensor(sizes) <= _SMALL_TENSOR:
            self.trial.at(sizes, thorough=True)

    def _along(self, name: str, size: int, thorough: bool = False) -> Run | None:
        """Run with one size at `size` or a little more, and the others as small as they were."""
        line, floors = self._lines[name], (self.base or {}) | {name: size}
        if size not in line:
            line[size], symbol = None, Symbol(name)
            failure = None
            for hunch in (True, *self._hunches([symbol])):
                sizes = self.sizer.above(floors, (symbol >= size) & hunch & self.sizer.filled)
                if sizes is not None:
                    if run := self.trial.at(sizes):
                        line[size] = run
                        break
                    failure = failure or self._why(sizes)
                elif hunch is True:
                    break
            else:
                self.missed[name] = failure or ""
        run = line[size]
        return run and self.trial.at(run.sizes, thorough)

    def _climb(self, name: str) -> None:
        """Try a few small sizes on one axis, and then double it while runs stay cheap."""
        base = (self.base or {})[name]
        self._along(name, 1)
        runs = [self._along(name, base + step) for step in _FIRST_STEPS]
        run, size = runs[-1], base + _FIRST_STEPS[-1]
        while run and run.seconds < _CHEAP_SECONDS and size < _LONGEST:
            size = 2 * run.sizes[name] + 1
            run = self._along(name, size)
        if last := max((at for at, run in self._lines[name].items() if run), default=None):
            self._along(name, last, thorough=True)

    def _hunt(self, limited: Limited) -> None:
        """Close in on each observed limit, along the size that moves it most."""
        assert limited.observe
        keys = dict.fromkeys(
            key for run in self.trial.runs for key in limited.observe(run.readings)
        )
        for key in (key for key in keys if not key.startswith(RESIDUE)):
            tracks = {name: self._track(name, limited, key) for name in self._lines}
            name = max(tracks, key=lambda name: _promise(tracks[name]), default=None)
            for _ in range(_MAX_STEPS if name and _promise(tracks[name]) > (False, 0) else 0):
                assert name
                if not self._step(name, self._track(name, limited, key), limited.op == "If"):
                    break
            if name in self.missed:
                self.missed[limited, key] = self.missed[name]

    def _track(self, name: str, limited: Limited, key: str) -> list[tuple[int, int]]:
        """Return the sizes tried on one axis, in order, each with a limit's distance there."""
        assert limited.observe
        seen = {at: limited.observe(run.readings) for at, run in self._lines[name].items() if run}
        return sorted((at, distances[key]) for at, distances in seen.items() if key in distances)

    def _step(self, name: str, track: list[tuple[int, int]], beyond: bool) -> bool:
        """Run at the next size that brings a limit closer. Returns whether to go on.

        With `beyond`, end with a run well past it, to show how the slices in a branch move.
        """
        line = self._lines[name]
        for (low, before), (high, after) in pairwise(track):
            if (before > 0) != (after > 0):
                guess = low + (high - low) * abs(before) // (abs(before) + abs(after))
                untried = (at for at in (guess, guess + 1, (low + high) // 2) if low < at < high)
                tried = sum(low < at < high for at in line)
                if tried or (size := next(untried, None)) is None:
                    self._along(name, low, thorough=True)
                    self._along(name, high, thorough=True)
                    if beyond:
                        self._along(name, high + high // 4 + 2)
                    return False
                # Halving on every other step bounds the search where the distance is not linear.
                self._along(name, size if len(line) % 3 else (low + high) // 2)
                return True
        (first, far), (last, near) = track[len(track) // 2 - 1], track[-1]
        refused = min((at for at, run in line.items() if at > last and not run), default=None)
        if abs(near) >= abs(far) or refused == last + 1:
            return False
        size = min(last + 1 + abs(near) * (last - first) // (abs(far) - abs(near)), _GROWTH * last)
        if refused is not None and size >= refused:
            if size > refused + 1:
                return False
            size = refused - 1  # a limit often lies at the greatest size that the model takes
        self._along(name, size, thorough=size + 1 == refused)
        return True


def _promise(track: list[tuple[int, int]]) -> tuple[bool, int]:
    """Whether a limit was crossed along an axis, and else how much closer it came."""
    distances = [distance for _, distance in track] or [0]
    return min(distances) <= 0 < max(distances), abs(distances[0]) - abs(distances[-1])
