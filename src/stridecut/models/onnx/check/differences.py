"""Running two models on the same inputs, and saying where a difference begins."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from onnx import NodeProto

from stridecut.errors import SliceError, quoted
from stridecut.models.files import ModelPath, shown
from stridecut.models.notation import python_of
from stridecut.models.onnx.check.comparing import Tolerance
from stridecut.models.onnx.check.feeds import Feeder, Style, is_coarse
from stridecut.models.onnx.check.limits import Limited
from stridecut.models.onnx.check.running import Session
from stridecut.models.onnx.check.runtime import Feeds, Outcome, Readings, Runtime
from stridecut.models.onnx.check.sizing import Sizer, Sizes
from stridecut.models.onnx.check.slices import model_slice, node_name
from stridecut.models.onnx.check.trial import Trial
from stridecut.models.onnx.check.worker import OverBudget, RunFailed
from stridecut.models.onnx.graph import reads
from stridecut.models.onnx.io import in_order
from stridecut.models.onnx.shapes.number_limits import value_at
from stridecut.models.onnx.shapes.results import Analysis
from stridecut.models.options import RunOptions
from stridecut.models.report import Finding, Severity, format_sizes
from stridecut.output import whole_file
from stridecut.symbolic import Sum, symbols_of

RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-3, 1e-4
"""Optimisers reorder arithmetic. Half precision gets ten times as much."""

_QUANTISED = ("Quantize", "Integer", "QLinear", "NBits")


@dataclass
class Differs(Exception):
    sizes: Sizes
    feeds: Feeds
    output: str | None
    """The first output that differs, or `None` if the model fails."""
    message: str
    readings: Readings

    def finding(self, severity: Severity, more: str = "") -> Finding:
        at = f"at {format_sizes(self.sizes)}, " if self.sizes else ""
        names = () if self.output is None else (self.output,)
        return Finding(severity, "differs", names, at + self.message + more, self.sizes)


class Comparison(Trial):
    """Runs the original, and then the model. A difference ends the search, as `Differs`."""

    subject = "the original"

    def __init__(
        self, model: Analysis, other: Session, reference: Session, sizer: Sizer, options: RunOptions
    ) -> None:
        original = sizer.analysis
        slack = 10 if is_coarse(model) or is_coarse(original) else 1
        rtol = slack * RELATIVE_TOLERANCE if options.rtol is None else options.rtol
        atol = slack * ABSOLUTE_TOLERANCE if options.atol is None else options.atol
        self.tolerance = Tolerance(rtol, atol, chosen=options.atol is not None)
        self.model, self.other = model, other
        ops = (str(node.op_type) for body in model.bodies for node in body.proto.node)
        self.quantised = any(word in op for op in set(ops) for word in _QUANTISED)
        # Large values would leave the range that such a model was made for.
        mild = self.quantised or slack > 1
        super().__init__(reference, sizer, Feeder(original, options, model, mild), options)
        self.informative = False
        """Whether the original gave something other than NaN on some run."""
        self.remarks: dict[str, Finding] = {}
        """The first finding of each sort that does not end the search."""
        names = [
            {s.node.output[0] for s in a.slices if s.body is a.main and s.node.output}
            for a in (model, original)
        ]
        self._twins = {
            name: (other.probe("Shape", name), reference.probe("Shape", name))
            for name in model.main.tensors
            if name in names[0] and name in names[1]
        }

    @property
    def spent(self) -> bool:
        return super().spent or self.other.refusal is not None

    def vary(self, sizes: Sizes, style: Style) -> Iterator[Readings]:
        return self.each_pattern(sizes, style)

    def follow(self, sizes: Sizes, feeds: Feeds, outcome: Outcome) -> Outcome:
        self.other.load()
        self.informative |= outcome.telling
        call, names = self.session.worker.call, (self.other.name, self.session.name)
        readings, output, message = outcome.readings, None, ""
        try:
            ours = self.other.run(feeds)
        except OverBudget:
            raise
        except RunFailed as error:
            message = f"the original runs, but this model fails: {error}"
        else:
            readings = readings | ours.readings
            if (found := call(Runtime.compare, *names, self.tolerance)) is None:
                self._compare_slices(sizes, readings)
                return outcome._replace(readings=readings, seconds=outcome.seconds + ours.seconds)
            output, message = found
            if not call(Runtime.repeats, self.session.name, feeds, output, self.tolerance):
                raise SliceError(f"--against cannot compare {quoted(output)}, which is random")
        difference = Differs(sizes, feeds, output, message, readings)
        empty = {name for name, size in sizes.items() if not size}
        if not empty or (not outcome.empty and (output is not None or empty <= self._caches)):
            raise difference
        # Fused kernels often refuse an empty input, and no one runs a model for an empty output.
        severity: Severity = "note" if output is None else "warning"
        self.remarks.setdefault(severity, difference.finding(severity, " (an input is empty)"))
        raise RunFailed(message)

    def _compare_slices(self, sizes: Sizes, readings: Readings) -> None:
        """A slice that is a little off can move the outputs by less than the tolerance."""
        for name, probes in self._twins.items():
            ours, theirs = (readings.get(probe, ()) for probe in probes)
            if prod(ours) != prod(theirs) and 0 not in sizes.values():
                message = (
                    f"the outputs match, but this slice gives {ours} and the original's {theirs}"
                )
                found = Differs(sizes, {}, name, message, readings).finding("warning")
                self.remarks.setdefault("slice", found)

    @cached_property
    def _caches(self) -> set[str]:
        """The sizes that are added to others, as that of a cache is. 0 is usual for those."""
        tensors = self.sizer.analysis.main.tensors.values()
        sizes = {size for tensor in tensors for size in tensor.shape or ()}
        sums = (size for size in sizes if type(size) is Sum and len(size.terms) > 1)
        return set().union(*map(symbols_of, sums))


def describe(
    trial: Comparison, difference: Differs, ours: Sequence[Limited], theirs: Sequence[Limited]
) -> Finding:
    """Return the error, with the place where the difference begins if that can be told."""
    cause = _first_tensor(trial, difference) or _lone_limit(difference, ours, theirs)
    more = f"; {cause}" if cause else ""
    untuned = trial.options.rtol is None and trial.options.atol is None
    if untuned and trial.quantised and difference.message.startswith("element"):
        more += "; the model is quantised, so it may need --atol or --rtol"
    return difference.finding("error", more)


def _first_tensor(trial: Comparison, difference: Differs) -> str | None:
    """Run both again, with every tensor that they have by one name as an output."""
    if difference.output is None:
        return None
    model, original = trial.model, trial.sizer.analysis
    needed, makers = {difference.output}, dict[str, NodeProto]()
    for node in reversed(in_order(model.model.proto.graph.node[:])):
        if node.op_type != "Constant" and not needed.isdisjoint(node.output):
            makers |= {name: node for name in node.output if name in needed}
            needed.update(reads(node))
    theirs = {name: node for node in original.main.proto.node for name in node.output}
    shared = [name for name in reversed(makers) if name in theirs]
    worker, found = trial.session.worker, None
    trial.session.unload()
    trial.other.unload()
    with Session(worker, model.model) as first, Session(worker, original.model) as second:
        first.exposed = second.exposed = shared
        with suppress(RunFailed):
            first.run(difference.feeds)
            second.run(difference.feeds)
            found = worker.call(Runtime.compare, first.name, second.name, trial.tolerance)
    if found is None:
        return None
    name = found[0]
    ours, was = _spelling(makers[name], model), _spelling(theirs[name], original)
    if name == difference.output and "Slice" not in (makers[name].op_type, theirs[name].op_type):
        return None
    maker = f"{ours} {quoted(node_name(makers[name], model.main), 120)}"
    instead = f", where the original has {was}" if was != ours else ""
    return f"the first tensor that differs is {quoted(name, 120)}, from {maker}{instead}"


def _spelling(node: NodeProto, analysis: Analysis) -> str:
    found = (s for s in analysis.slices if s.body is analysis.main and s.node.output == node.output)
    return next((f"Slice {python_of(model_slice(s))}" for s in found), str(node.op_type))


def _lone_limit(
    difference: Differs, ours: Sequence[Limited], theirs: Sequence[Limited]
) -> str | None:
    """Name a slice or branch that has a limit at these sizes, where the other model has none."""

    def near(limits: Sequence[Limited]) -> dict[object, Limited]:
        found: dict[object, Limited] = {}
        for limited in limits:
            known = [(d, value_at(d, difference.sizes)) for d in limited.distances if symbols_of(d)]
            seen = limited.observe(difference.readings).items() if limited.observe else ()
            for key, distance in (*known, *[(pair, pair[1]) for pair in seen]):
                if distance in (-1, 0, 1) and limited.op in ("Slice", "If"):
                    found.setdefault(key, limited)
        return found

    mine, other = near(ours), near(theirs)
    for whose, own, rest in (("this model", mine, other), ("the original", other, mine)):
        for key, limited in own.items():
            if key not in rest:
                return f"only {whose} has a limit here, at {limited.op} {quoted(limited.name, 120)}"
    return None


def save_inputs(difference: Differs, path: ModelPath) -> Finding:
    """Write an `.npz` file. `numpy.savez` would refuse an input that is called `file`."""
    with whole_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in difference.feeds.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array.astype(str) if array.dtype.kind == "O" else array)
    return Finding("note", "run", (), f"saved the inputs; replay with --inputs {shown(path)}")
