"""Turning suspects into errors, by running the model at their counterexamples."""

from collections.abc import Iterator

from stridecut.models.conditions import as_assumptions, assumption_for, never
from stridecut.models.faults import faults_of, judge
from stridecut.models.onnx.check.coverage import coverage_of
from stridecut.models.onnx.check.feeds import Feeder
from stridecut.models.onnx.check.limits import UNRUNNABLE, Limited, LimitFinder
from stridecut.models.onnx.check.running import Session, unrunnable
from stridecut.models.onnx.check.search import FLOORS, Search
from stridecut.models.onnx.check.sizing import Sizer
from stridecut.models.onnx.check.slices import model_slice, node_name
from stridecut.models.onnx.check.suspects import Suspect, UndefinedSlice, declared_suspects
from stridecut.models.onnx.check.trial import Run, Trial
from stridecut.models.onnx.check.worker import Worker
from stridecut.models.onnx.shapes.analysis import analyse
from stridecut.models.onnx.shapes.number_limits import value_at
from stridecut.models.onnx.shapes.results import Analysis, OnnxSlice
from stridecut.models.options import RunOptions
from stridecut.models.report import Coverage, Finding, counted, format_sizes
from stridecut.models.slices import ModelSlice
from stridecut.symbolic import Bool, all_of, negate, symbols_of

MAX_SEARCHES = 100
"""The most distinct conditions for which a counterexample is run."""


def confirm(
    analysis: Analysis, worker: Worker, options: RunOptions, alone: bool
) -> tuple[list[Finding], Coverage]:
    """Return the faults of slices and the wrong declarations, and how far the slices are covered.

    Unless the model is checked `alone`, the comparison takes its slices across their limits.
    """
    lost, sizer = unrunnable(analysis.model), Sizer(analysis)
    slices, suspects = analysis.slices, list(declared_suspects(analysis))
    if lost and analysis.gaps:  # what no run can reach is held against the file's own word
        assumed = as_assumptions(analysis.assumed, analysis.assumed.symbols)
        trusting = analyse(analysis.model, assumed, trust=True)
        slices = [s for s in slices if lost.isdisjoint(s.node.input)]
        slices += [s for s in trusting.slices if not lost.isdisjoint(s.node.input)]
        suspects = [s for s in suspects if s.tensor not in lost]
        suspects += [
            s for s in declared_suspects(trusting) if s.tensor in lost and s.when is not None
        ]
    findings = list(_slice_faults(slices, set(sizer.names), suspects))
    suspects = [suspect for suspect in suspects if _may_show(suspect, sizer)]
    with Session(worker, analysis.model, lost) as session:
        limits = LimitFinder(analysis, session, {}).slices()
        search = Search(Trial(session, sizer, Feeder(analysis, options), options))
        jury = _Jury(search, suspects)
        if alone:
            findings += search.trial.requested()
        unknown = any(suspect.when is None for suspect in suspects)
        unseen = [each for each in limits if alone and each.observe and not each.distances]
        if (unknown or unseen) and search.start(thorough=False):
            search.cross(limits if unknown else unseen)
        elif unseen:
            findings += _refused_slice(search.trial, unseen)
        findings += filter(None, map(jury.verdict, suspects))
    if lost and search.trial.runs and any(finding.severity == "error" for finding in findings):
        text = f"{counted(len(lost), 'tensor')} that rest on custom ops or absent weights"
        findings.append(Finding("note", "run", (), f"counterexamples were run without {text}"))
    if blind := tuple(each.name for each in limits if each.doubt and UNRUNNABLE in each.doubt):
        message = f"this slice rests on {UNRUNNABLE}, so only declared shapes vouch for it"
        findings.append(Finding("note", "run", blind, message))
    return findings, coverage_of(search, limits, comparing=False)


def _slice_faults(
    slices: list[OnnxSlice], inputs: set[str], suspects: list[Suspect]
) -> Iterator[Finding]:
    """Yield the faults that need no run, and add the others to the suspects."""
    grouped: dict[tuple[ModelSlice, object], list[OnnxSlice]] = {}
    for sliced in slices:
        if sliced.body.guard is not False:
            grouped.setdefault((model_slice(sliced), sliced.body.guard), []).append(sliced)
    for (common, _), group in grouped.items():
        for fault in faults_of(common):
            names = dict.fromkeys(node_name(sliced.node, sliced.body) for sliced in group)
            node, body, op = group[0][:3]
            if fault.kind == "undefined" and fault.when is not True:
                suspects.append(UndefinedSlice(body, node.input[0], fault.when, op, fault))
                suspects[-1].names = names
            elif finding := judge(fault, tuple(names), inputs, common.conditional):
                yield finding


def _refused_slice(trial: Trial, unseen: list[Limited]) -> Iterator[Finding]:
    """Yield an error if the model ran at no size, for a Slice that the analysis could not read."""
    failure = trial.failure
    if "Slice" in failure and not any(limited.doubt for limited in unseen):
        names = tuple(each.name for each in unseen if f"'{each.name}'" in failure)
        message = f"onnxruntime refuses a slice at every size tried: {failure}"
        yield Finding("error", "invalid", names, message)


def _condition(suspect: Suspect) -> Bool:
    parts = (suspect.when, suspect.body.guard)
    return all_of([part for part in parts if part is not None])


def _may_show(suspect: Suspect, sizer: Sizer) -> bool:
    if suspect.when is None:
        return suspect.body is sizer.analysis.main  # only there can a run look at a tensor
    return not never(suspect.body.facts, _condition(suspect), sizer.given)


class _Jury:
    """Puts a probe on each suspect's tensor, and weighs the runs."""

    def __init__(self, search: Search, suspects: list[Suspect]) -> None:
        self.trial, self.sizer, self.analysis = search.trial, search.sizer, search.sizer.analysis
        self.search = search
        self.lost = self.trial.session.lost
        watched = (s.tensor for s in suspects if s.body is self.analysis.main)
        probe = self.trial.session.probe
        self.probes = {name: probe("Shape", name) for name in watched}
        self.failures: dict[Bool, str] = {}
        """For each condition that was searched, why its last run failed."""

    def verdict(self, suspect: Suspect) -> Finding | None:
        condition, names = _condition(suspect), tuple(suspect.names)
        decided = suspect.when is not None and self.analysis.symbols.determine(condition)
        refuted, on_empty = False, None
        for run in self._runs_for(condition if decided else True, suspect):
            if (shape := self._observed(suspect, run)) is None:
                continue
            if not (message := suspect.evidence(run.sizes, shape)):
                refuted |= decided and value_at(condition, run.sizes) is True
            elif suspect.kind == "declared" and 0 in run.sizes.values():
                on_empty = on_empty or (message, run.sizes)
            else:
                accept = self._acceptance(suspect) if decided else None
                return Finding("error", suspect.kind, names, message, run.sizes, accept)
        if on_empty:
            accept = self._acceptance(suspect) if decided else None
            message = f"{on_empty[0]}, but only an empty input showed this"
            return Finding("warning", suspect.kind, names, message, on_empty[1], accept)
        if suspect.when is None or refuted:
            return None
        return self._unconfirmed(suspect, condition if decided else None)

    def _acceptance(self, suspect: Suspect) -> str | None:
        assert suspect.when is not None
        return assumption_for(self.sizer.facts, negate(suspect.when))

    def _unconfirmed(self, suspect: Suspect, condition: Bool | None) -> Finding | None:
        """With no run to show it, only what is wrong at every size is an error."""
        assert suspect.when is not None
        names, summary = tuple(suspect.names), suspect.summary
        if condition is None:
            return Finding("warning", suspect.kind, names, summary)
        if (sizes := self.sizer.above(self.sizer.floors(2), condition)) is None:
            return None
        if suspect.body.guard is None:
            reason = "whether it runs depends on data"
        elif never(suspect.body.facts, negate(suspect.when), self.sizer.filled):
            return Finding("error", suspect.kind, names, f"{summary}, at every size", sizes)
        elif suspect.tensor in self.lost:
            reason = f"it rests on {UNRUNNABLE}"
        else:
            reason = self.failures.get(condition, "there were too many other suspects")
        at = f" at {format_sizes(sizes, symbols_of(condition))}" if sizes else ""
        message = f"{summary}; no run confirmed this{at} ({reason})"
        return Finding("warning", suspect.kind, names, message, sizes, self._acceptance(suspect))

    def _observed(self, suspect: Suspect, run: Run) -> tuple[int, ...] | None:
        """Return the tensor's shape on a run. Inside a subgraph, the analysis has to tell it."""
        body = suspect.body
        if body is self.analysis.main:
            return run.readings.get(self.probes.get(suspect.tensor, ""))
        shape = body.tensor(suspect.tensor).shape
        if self.lost or shape is None or value_at(body.guard, run.sizes) is not True:
            return None
        sizes = [value_at(size, run.sizes) for size in shape]
        numbers = tuple([size for size in sizes if isinstance(size, int)])
        return numbers if len(numbers) == len(sizes) else None

    def _runs_for(self, condition: Bool, suspect: Suspect) -> Iterator[Run]:
        """Yield the earlier runs, and then new ones at which the condition holds."""
        yield from list(self.trial.runs)
        if condition in self.failures or len(self.failures) >= MAX_SEARCHES:
            return
        if suspect.tensor in self.lost:
            return
        ran = False
        for run in self._filled_runs(condition):
            ran = True
            yield run
        if not ran and self.search.base is None and self.search.start(thorough=False):
            yield from list(self.trial.runs)
            yield from self._filled_runs(condition)  # now with the hunch that lets the model run
        sizes = None if condition is True else self.sizer.above(self.sizer.floors(0), condition)
        if sizes is not None and (empty := self.trial.at(sizes)):
            yield empty
        self.failures[condition] = self.trial.failure

    def _filled_runs(self, condition: Bool) -> Iterator[Run]:
        """Sizes grow only while the model has run at none."""
        ran = False
        for floor in (FLOORS[0], 1, *FLOORS[1:]):
            if ran and floor > 1:
                return
            sizes = self.sizer.above(self.sizer.floors(floor), condition)
            if sizes is not None and (run := self.trial.at(sizes)):
                ran = True
                yield run
