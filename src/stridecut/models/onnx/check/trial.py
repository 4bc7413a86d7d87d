"""The runs of one model: choosing values for given sizes, and remembering what happened."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stridecut.errors import SliceError, unknown_name
from stridecut.models.onnx.check.feeds import NOISE, Feeder, Style
from stridecut.models.onnx.check.running import Session
from stridecut.models.onnx.check.runtime import Feeds, Outcome, Readings
from stridecut.models.onnx.check.settings import Setting
from stridecut.models.onnx.check.sizing import Sizer, Sizes
from stridecut.models.onnx.check.worker import Crashed, OverBudget, RunFailed
from stridecut.models.options import RunOptions
from stridecut.models.report import Finding, format_sizes
from stridecut.symbolic import Symbol, all_of, eq

SLOW_SECONDS = 0.5

_CHEAP_SECONDS, _CHEAP_BYTES = 0.02, 2**22
_COPIES = 2  # a node holds its input and its output at once
_COPIES_OF_INPUTS = 4  # as drawn, as cast, on their way, and in the worker


@dataclass
class Run:
    sizes: Sizes
    readings: Readings
    seconds: float
    style: Style | None = None
    """How its values were made, while there are patterns left to try."""
    all_readings: list[Readings] = field(default_factory=list)
    """The readings under each pattern of values."""


class Trial:
    """Runs a model at the sizes that it is asked for, each once."""

    subject = "the model"

    def __init__(self, session: Session, sizer: Sizer, feeder: Feeder, options: RunOptions) -> None:
        self.session, self.sizer, self.feeder, self.options = session, sizer, feeder, options
        self.runs: list[Run] = []
        self.failure = "no size meets the model's requirements"
        """Why the last attempt gave no run."""
        self.over_budget = False
        """Whether that was for lack of memory or time."""
        self._results: dict[tuple[int, ...], Run | RunFailed] = {}
        self._too_large: list[Sizes] = []

    @property
    def spent(self) -> bool:
        return bool(self.session.refusal or self.session.worker.why_spent)

    def at(self, sizes: Sizes, thorough: bool = False) -> Run | None:
        """Return the run at these sizes, or `None` with the reason in `failure`."""
        key = tuple(sizes.values())
        try:
            if key not in self._results:
                self._results[key] = self._first_run(sizes)
            result = self._results[key]
            if isinstance(result, Run) and thorough and (style := result.style):
                result.style = None
                result.all_readings += self.vary(sizes, style)
        except RunFailed as error:
            result = self._results.setdefault(key, error.with_traceback(None))
            if isinstance(error, OverBudget) and 0 not in key:
                self._too_large.append(sizes)
        if isinstance(result, Run):
            return result
        self.failure, self.over_budget = str(result), isinstance(result, OverBudget)
        return None

    def is_cheap(self, run: Run) -> bool:
        """Whether larger runs are worth making with no limit to aim for."""
        return run.seconds < _CHEAP_SECONDS and self.feeder.bytes_at(run.sizes) <= _CHEAP_BYTES

    def why_not(self, sizes: Sizes) -> str:
        """Say why the attempt just made gave no run."""
        return f"no run at {format_sizes(sizes)}: {self.failure}"

    def with_settings(self, settings: Sequence[Setting]) -> None:
        """Run each at the least sizes so far, and at the greatest of each, while that is quick."""
        if not (runs := [run for run in self.runs if 0 not in run.sizes.values()]):
            return
        chosen = [runs[0], *[max(runs, key=lambda run: run.sizes[n]) for n in self.sizer.names]]
        for sizes in {tuple(run.sizes.values()): run.sizes for run in chosen}.values():
            for given, costly in settings:
                if costly and sizes != runs[0].sizes:
                    continue
                try:
                    if self._first_run(sizes, given).seconds > SLOW_SECONDS:
                        break
                except OverBudget:
                    break
                except RunFailed:
                    continue

    def requested(self) -> Iterator[Finding]:
        """Run the user's own inputs and sizes. Yield a warning for each that could not be run."""
        for source, given, sizes in self.feeder.samples:
            try:
                self._first_run(sizes, given)
            except OverBudget as error:
                yield Finding("warning", "run", (), f"{source} was not run: {error}")
            except RunFailed as error:
                if self.session.refusal is None:
                    raise SliceError(f"{self.subject} does not run on {source}: {error}") from None
        by_label = {label: name for name, label in self.sizer.analysis.symbols.labels.items()}
        for asked in self.options.sizes:
            wanted = {by_label.get(name, name): size for name, size in asked.items()}
            for name in wanted.keys() - self.sizer.names:
                raise SliceError(unknown_name("input size", name, self.sizer.names))
            condition = all_of([eq(Symbol(name), size) for name, size in wanted.items()])
            self.failure = f"the assumptions or the needs of {self.subject} rule it out"
            choices = (self.sizer.above(self.sizer.floors(n), condition) for n in (2, 1, 32))
            if not any(found is not None and self.at(found, True) for found in choices):
                message = f"{format_sizes(wanted)} was not run: {self.failure}"
                yield Finding("warning", "run", (), message)

    def follow(self, sizes: Sizes, feeds: Feeds, outcome: Outcome) -> Outcome:
        """Do whatever else there is to do with inputs on which the model has just run."""
        return outcome

    def vary(self, sizes: Sizes, style: Style) -> Iterator[Readings]:
        """Run the other patterns of values, where values matter."""
        return iter(())

    def each_pattern(self, sizes: Sizes, style: Style) -> Iterator[Readings]:
        for pattern in self.feeder.patterns(sizes):
            feeds = self.feeder.made_up(sizes, style, pattern, {})
            try:
                outcome = self.session.run(feeds)
            except OverBudget:
                raise
            except RunFailed:
                continue
            yield self.follow(sizes, feeds, outcome).readings

    def _first_run(self, sizes: Sizes, given: Feeds | None = None) -> Run:
        worker = self.session.worker
        self.session.load()
        if not given and (
            any(all(sizes[n] >= large[n] for n in sizes) for large in self._too_large)
            or _COPIES * self.sizer.largest_tensor(sizes) > worker.room
            or _COPIES_OF_INPUTS * self.feeder.bytes_at(sizes) > worker.room
        ):
            raise OverBudget(worker.why_spent) if worker.why_spent else worker.no_room()
        feeds, outcome, style = self._accepted(sizes, given or {})
        readings, seconds, *_ = self.follow(sizes, feeds, outcome)
        self.runs.append(run := Run(sizes, readings, seconds, style, [readings]))
        return run

    def _accepted(self, sizes: Sizes, given: Feeds) -> tuple[Feeds, Outcome, Style]:
        """Return the first values on which the model runs, without a NaN if that can be."""
        failures, fallback = [], None
        for style in self.feeder.styles():
            if fallback and style.integers:  # integers decide whether it runs, and not this
                break
            feeds = self.feeder.made_up(sizes, style, NOISE, given)
            try:
                outcome = self.session.run(feeds)
            except OverBudget, Crashed:
                raise
            except RunFailed as error:
                failures.append(error)
                continue
            if not outcome.blank:
                return feeds, outcome, style
            fallback = fallback or (feeds, style)
        if fallback is None:
            raise failures[0]
        return fallback[0], self.session.run(fallback[0]), fallback[1]
