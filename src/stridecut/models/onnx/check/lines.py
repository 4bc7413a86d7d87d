"""Growing some of the inputs' sizes while the others stay put, to find limits by watching them."""

from collections.abc import Sequence
from itertools import pairwise

from stridecut.models.onnx.check.limits import Limited
from stridecut.models.onnx.check.sizing import Sizes
from stridecut.models.onnx.check.trial import Run, Trial
from stridecut.symbolic import Symbol, all_of

_FIRST_STEPS = (0, 1, 2, 3, 5, 9, 17, 35)
_LONGEST = 20_000
_GROWTH = 4  # the most by which a search multiplies a size in one step
_MAX_STEPS = 40


class Line:
    """The runs at which the sizes in `names` grow together, and the rest are as in `origin`.

    With `thorough`, each run tries every pattern of values, as some branch needs them.
    """

    def __init__(self, trial: Trial, origin: Sizes, names: Sequence[str], thorough: bool) -> None:
        self.trial, self.origin, self.names, self.thorough = trial, origin, names, thorough
        self.runs: dict[int, Run | None] = {}
        self.failure: str | None = None
        """Why the last size that failed gave no run."""

    def at(self, size: int, thorough: bool = False) -> Run | None:
        """Run at `size`, or a little more."""
        if size not in self.runs:
            self.runs[size] = self._first_run(size)
        run = self.runs[size]
        return run and self.trial.at(run.sizes, thorough or self.thorough)

    def _first_run(self, size: int) -> Run | None:
        sizer, symbols, failure = self.trial.sizer, list(map(Symbol, self.names)), None
        floors = self.origin | dict.fromkeys(self.names, size)
        wanted = all_of([symbol >= size for symbol in symbols]) & sizer.filled
        for hunch in (True, *sizer.remedies(symbols)):
            if (sizes := sizer.above(floors, wanted & hunch)) is not None:
                if run := self.trial.at(sizes):
                    return run
                failure = failure or self.trial.why_not(sizes)
            elif hunch is True:
                return None
        self.failure = failure
        return None

    def climb(self, beyond: int = 0) -> None:
        """Try a few small sizes, and then double them while runs stay cheap."""
        first = min(self.origin[name] for name in self.names)
        self.at(1)
        for step in _FIRST_STEPS:
            run = self.at(size := first + step)
            if len(self.names) > 1 and step and run and not self.trial.is_cheap(run):
                break  # the cost grows with the product of the sizes
        while run and self.trial.is_cheap(run) and size < max(_LONGEST, beyond):
            size = 2 * run.sizes[self.names[0]] + 1
            run = self.at(size)
        if last := max((at for at, run in self.runs.items() if run), default=None):
            self.at(last, thorough=True)

    def promise(self, limited: Limited, key: str) -> tuple[bool, int]:
        """Whether a limit was crossed on this line, and else how much closer it came."""
        distances = [distance for _, distance in self._track(limited, key)] or [0]
        return min(distances) <= 0 < max(distances), abs(distances[0]) - abs(distances[-1])

    def hunt(self, limited: Limited, key: str) -> None:
        """Close in on an observed limit, if this line leads towards it."""
        for _ in range(_MAX_STEPS if self.promise(limited, key) > (False, 0) else 0):
            if not self._step(self._track(limited, key), limited.op == "If"):
                break

    def _track(self, limited: Limited, key: str) -> list[tuple[int, int]]:
        """Return the sizes tried, in order, each with a limit's distance there."""
        seen = {at: limited.seen(run.all_readings) for at, run in self.runs.items() if run}
        return sorted((at, distances[key]) for at, distances in seen.items() if key in distances)

    def _step(self, track: list[tuple[int, int]], beyond: bool) -> bool:
        """Run at the next size that brings a limit closer. Returns whether to go on.

        With `beyond`, end with a run well past it, to show how the slices in a branch move.
        """
        for (low, before), (high, after) in pairwise(track):
            if (before > 0) != (after > 0):
                guess = low + (high - low) * abs(before) // (abs(before) + abs(after))
                untried = (at for at in (guess, guess + 1, (low + high) // 2) if low < at < high)
                tried = any(low < at < high for at in self.runs)
                if tried or (size := next(untried, None)) is None:
                    self.at(low, thorough=True)
                    self.at(high, thorough=True)
                    if beyond:
                        self.at(high + high // 4 + 2)
                    return False
                # Halving on every other step bounds the search where the distance is not linear.
                self.at(size if len(self.runs) % 3 else (low + high) // 2)
                return True
        (first, far), (last, near) = track[len(track) // 2 - 1], track[-1]
        refused = min((at for at, run in self.runs.items() if at > last and not run), default=None)
        stalled = any(at * _GROWTH <= last and distance == near for at, distance in track)
        if abs(near) >= abs(far) or refused == last + 1 or stalled:
            return False
        size = min(last + 1 + abs(near) * (last - first) // (abs(far) - abs(near)), _GROWTH * last)
        if refused is not None and size >= refused:
            if size > refused + 1:
                return False
            size = refused - 1  # a limit often lies at the greatest size that the model takes
        self.at(size, thorough=size + 1 == refused)
        return True
