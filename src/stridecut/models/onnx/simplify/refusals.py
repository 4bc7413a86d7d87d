"""Naming the slices that cannot be rewritten for a target, with an assumption that would do."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from stridecut.errors import NotExpressibleError, SliceError
from stridecut.models.notation import python_of
from stridecut.models.onnx.check.slices import model_slice, node_name
from stridecut.models.onnx.shapes.results import Analysis, OnnxSlice
from stridecut.models.report import Finding, Report
from stridecut.models.targets import ORDINARY_SIZE, TargetRules, grouped, joined
from stridecut.symbolic import Bool, Symbol, Undecided, eq, symbols_of

_AMPLE_SIZE = 4096


class UnfitSlicesError(NotExpressibleError):
    """Some slices cannot be rewritten for the target. `report` has an error for each."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


class Refusals(NamedTuple):
    """The slices that one attempt at rewriting left unfit, each with the reason."""

    rules: TargetRules
    analysis: Analysis
    unfit: list[tuple[OnnxSlice, str]]

    @property
    def names(self) -> list[str]:
        return [node_name(sliced.node, sliced.body) for sliced, _ in self.unfit]


def unfit_error(refusals: Refusals, retry: Callable[[list[Bool]], Refusals]) -> UnfitSlicesError:
    """Return the error. Its advice has been tried, by rewriting the model again with `retry`."""
    advice, unhelped = None, set(refusals.names)
    for conditions in _candidates(refusals):
        with suppress(SliceError):
            if len(left := set(retry(conditions).names)) < len(unhelped):
                advice, unhelped = joined(conditions), left
        if not unhelped:
            break
    python, target, found = cache(python_of), refusals.rules.name, []
    for name, (sliced, reason) in zip(refusals.names, refusals.unfit, strict=True):
        text = f"{python(model_slice(sliced))} cannot be rewritten for {target}: {reason}"
        assume = None if name in unhelped else advice
        found.append((Finding("error", "target", (), text, assume=assume), [name]))
    return UnfitSlicesError(Report(len(refusals.analysis.slices), tuple(grouped(found))))


def _candidates(refusals: Refusals) -> Iterator[list[Bool]]:
    """Yield assumptions from mild to strict: limits on sizes, then some fixed, then all."""
    rules, analysis, unfit = refusals
    slices = [sliced for sliced, _ in unfit]
    least = rules.least_sizes(map(model_slice, slices), analysis.facts)
    if least:
        yield least
    axes = analysis.symbols.axes
    usual = {n: ORDINARY_SIZE if any([axis for _, axis in axes[n]]) else 1 for n in axes}
    expected = [
        required.condition
        for required in analysis.requirements
        if required.body.guard is True and analysis.symbols.determine(required.condition)
    ]
    in_bounds = frozenset[str]().union(*[sliced.op.symbols for sliced in slices])
    involved = in_bounds.union(*[symbols_of(n) for sliced in slices for n in sliced.shape_in or ()])
    if axes and not involved <= axes.keys():  # a size may be unproved for want of a limit
        yield [*least, *[Symbol(name) <= _AMPLE_SIZE for name in axes]]
    groups = (in_bounds, involved, axes) if rules.limits.dynamic else (involved, axes)
    choices = dict.fromkeys([tuple([name for name in axes if name in group]) for group in groups])
    for wishes, most in ((least + expected, ORDINARY_SIZE), (least + expected, 1), ([], 1)):
        floors = [Symbol(name) >= min(size, most) for name, size in usual.items()]
        with suppress(Undecided):
            if sizes := analysis.facts.example(*wishes, *floors, symbols=axes):
                yield from ([eq(Symbol(n), sizes[n]) for n in names] for names in choices if names)
