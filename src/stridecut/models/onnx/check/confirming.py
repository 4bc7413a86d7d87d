"""Turning suspects into errors, by running the model at their counterexamples."""

from collections.abc import Iterator
from typing import NamedTuple

import onnx

from stridecut.models.conditions import assumption_for, never
from stridecut.models.faults import faults_of, judge
from stridecut.models.onnx.check import running
from stridecut.models.onnx.check.sizing import Sizer, Sizes
from stridecut.models.onnx.check.slices import model_slice, node_name
from stridecut.models.onnx.check.suspects import Suspect, UndefinedSlice, declared_suspects
from stridecut.models.onnx.shapes.number_limits import value_at
from stridecut.models.onnx.shapes.results import Analysis, OnnxSlice
from stridecut.models.report import Finding, counted, format_sizes
from stridecut.models.slices import ModelSlice
from stridecut.symbolic import Bool, all_of, negate, symbols_of

MAX_RUNS = 100


def confirmed_findings(analysis: Analysis) -> Iterator[Finding]:
    """Yield the faults of slices, and the declared dimensions that are wrong."""
    suspects, inputs = list(declared_suspects(analysis)), set(analysis.symbols.axes)
    grouped: dict[tuple[ModelSlice, object], list[OnnxSlice]] = {}
    for sliced in analysis.slices:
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
    sizer = Sizer(analysis)
    suspects = [suspect for suspect in suspects if _may_show(suspect, sizer)]
    if suspects:
        trial = _Trial(analysis, sizer, suspects)
        with trial.session:
            findings = [finding for suspect in suspects if (finding := trial.verdict(suspect))]
        yield from findings
        if trial.lost and any(finding.severity == "error" for finding in findings):
            text = f"{counted(len(trial.lost), 'tensor')} that rest on custom ops or absent weights"
            yield Finding("note", "run", (), f"counterexamples were run without {text}")


def _condition(suspect: Suspect) -> Bool:
    parts = (suspect.when, suspect.body.guard)
    return all_of([part for part in parts if part is not None])


def _may_show(suspect: Suspect, sizer: Sizer) -> bool:
    if suspect.when is None:
        return suspect.body is sizer.analysis.main  # only there can a run look at a tensor
    return not never(suspect.body.facts, _condition(suspect), sizer.given)


class _Run(NamedTuple):
    sizes: Sizes
    shapes: dict[str, tuple[int, ...]]


class _Trial:
    """The model with a probe on each suspect's tensor, and the runs so far."""

    def __init__(self, analysis: Analysis, sizer: Sizer, suspects: list[Suspect]) -> None:
        self.analysis, self.sizer = analysis, sizer
        proto = running.undeclared(analysis.model)
        self.lost = running.drop_unrunnable(proto, analysis.model)
        watched = {s.tensor for s in suspects if s.body is analysis.main} - self.lost
        names = sorted(name for name in watched if isinstance(name, str))
        self.probes = {f"stridecut probe {i}": name for i, name in enumerate(names)}
        for probe, name in self.probes.items():
            proto.graph.node.append(onnx.helper.make_node("Shape", [name], [probe]))
            proto.graph.output.add(name=probe)
        self.session = running.Session(proto, analysis.model)
        self.runs: list[_Run] = []
        self.tried: list[Sizes] = []
        self.searched: set[Bool] = set()
        self.failure = "the tensors would be too large"

    def verdict(self, suspect: Suspect) -> Finding | None:
        condition, names = _condition(suspect), tuple(suspect.names)
        decided = suspect.when is not None and self.analysis.symbols.determine(condition)
        refuted = False
        for run in self._runs_for(condition if decided else True):
            if (shape := self._observed(suspect, run)) is None:
                continue
            if message := suspect.evidence(run.sizes, shape):
                accept = self._acceptance(suspect) if decided else None
                return Finding("error", suspect.kind, names, message, run.sizes, accept)
            refuted |= decided and value_at(condition, run.sizes) is True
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
        if (sizes := self.sizer.example(condition)) is None:
            return None
        if suspect.body.guard is None:
            reason = "whether it runs depends on data"
        elif never(suspect.body.facts, negate(suspect.when)):
            return Finding("error", suspect.kind, names, f"{summary}, at every size", sizes)
        elif suspect.tensor in self.lost:
            reason = "it rests on a custom op or absent weights"
        else:
            reason = self.failure
        at = f" at {format_sizes(sizes, symbols_of(condition))}" if sizes else ""
        message = f"{summary}; no run confirmed this{at} ({reason})"
        return Finding("warning", suspect.kind, names, message, sizes, self._acceptance(suspect))

    def _observed(self, suspect: Suspect, run: _Run) -> tuple[int, ...] | None:
        """Return the tensor's shape on a run. Inside a subgraph, the analysis has to tell it."""
        body = suspect.body
        if body is self.analysis.main:
            return run.shapes.get(suspect.tensor)
        shape = body.tensor(suspect.tensor).shape
        if self.lost or shape is None or value_at(body.guard, run.sizes) is not True:
            return None
        sizes = [value_at(size, run.sizes) for size in shape]
        known = tuple([size for size in sizes if isinstance(size, int)])
        return known if len(known) == len(sizes) else None

    def _runs_for(self, condition: Bool) -> Iterator[_Run]:
        """Yield the earlier runs, and then new ones at which the condition holds."""
        yield from list(self.runs)
        if condition in self.searched or self.session.unusable or len(self.tried) >= MAX_RUNS:
            return
        for sizes in self.sizer.candidates(condition):
            if sizes not in self.tried and (run := self._run(sizes)):
                self.runs.append(run)
                yield run
        self.searched.add(condition)

    def _run(self, sizes: Sizes) -> _Run | None:
        self.tried.append(sizes)
        try:
            _, outputs = self.session.run_first(running.feeds_at(self.analysis, sizes))
        except running.RunFailed as error:
            self.failure = str(error)
            return None
        return _Run(sizes, {n: tuple(outputs[probe].tolist()) for probe, n in self.probes.items()})
