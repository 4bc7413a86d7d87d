"""Where a slice is invalid, undefined or hazardous, in any format."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stridecut.api.reading import read
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.core.selection import output_shape
from stridecut.dialects.base.op import Op
from stridecut.errors import InvalidSliceError, UndefinedSliceError
from stridecut.models.conditions import LARGE, assumption_for, compact, never, plainest
from stridecut.models.report import Coverage, Finding, Gap, Names, Severity, format_sizes
from stridecut.models.slices import ModelSlice, ModelSlices
from stridecut.symbolic import Bool, Facts, Symbol, Undecided, ne, negate, symbols_of

_PLACEHOLDER = re.compile(r"\?\d+")


class Fault(NamedTuple):
    """Something that is wrong with a slice at the sizes where `when` holds."""

    kind: str
    when: Bool
    message: str
    facts: Facts
    """What holds by the time that it can happen."""


def least_rank(op: Op) -> int:
    """Return the lowest rank at which every part of the op has an axis to act on."""
    front, back, exact = op.reach()
    return front + back + (not exact)


def faults_of(sliced: ModelSlice) -> Iterator[Fault]:
    """Yield the faults that the facts do not rule out."""
    for fault in _faults(sliced):
        yield fault._replace(message=_PLACEHOLDER.sub("?", fault.message))


def _faults(sliced: ModelSlice) -> Iterator[Fault]:
    op, scope = sliced.op, Scope(sliced.facts)
    if isinstance(op, str):
        yield Fault("invalid", True, op, sliced.facts)
        return
    ranked, validated = sliced.shape is not None, False
    try:
        op.validate()
        validated = True
        shape = scope.shape(sliced.shape if sliced.shape is not None else (None,) * least_rank(op))
        facts = scope.facts
        sizes = output_shape(read(op, shape, scope), shape, scope)
    except (InvalidSliceError, UndefinedSliceError) as error:
        if ranked or not validated:  # a guessed rank proves nothing
            yield Fault(_kind(type(error)), True, str(error), sliced.facts)
        return
    except Indeterminate:
        return
    if op.has_unknowns:  # almost any fault is possible with some bound, so none is news
        return
    for required in scope.requirements:
        yield Fault(_kind(required.error), negate(required.condition), required.reason, facts)
        facts = facts.assume(required.condition)
    for when, message in op.hazards(shape, scope):
        if not never(scope.facts, when):
            yield Fault("hazard", when, f"{op.name}: {message}", scope.facts)
    if ranked and sliced.declared is not None:
        yield from _misdeclared(sliced.declared, sizes, scope.facts)


def _kind(error: type[Exception]) -> str:
    return "undefined" if issubclass(error, UndefinedSliceError) else "invalid"


def _misdeclared(declared: Sequence[int | None], sizes: Shape, facts: Facts) -> Iterator[Fault]:
    if len(declared) != len(sizes):
        yield Fault("declared", True, f"declared rank {len(declared)}, is {len(sizes)}", facts)
        return
    for axis, (claim, size) in enumerate(zip(declared, sizes, strict=True)):
        if claim is not None and not never(facts, ne(claim, size)):
            message = f"axis {axis} is declared {claim}, is {size}"
            yield Fault("declared", ne(claim, size), message, facts)


def unrun_findings(slices: ModelSlices) -> Iterator[Finding]:
    for sliced, names in slices.names.items():
        for fault in faults_of(sliced):
            if finding := judge(fault, tuple(names), slices.inputs, sliced.conditional):
                yield finding


def unrun_coverage(slices: ModelSlices) -> Coverage:
    """With no runs, a slice is proved only if the file holds all that its soundness rests on."""
    gaps: dict[str, list[str]] = {}
    for sliced, names in slices.names.items():
        if isinstance(sliced.op, Op) and sliced.op.has_unknowns:
            gaps.setdefault("its bounds are known only at run time", []).extend(names)
        elif sliced.shape is None or any(
            not symbols_of(fault.when) <= slices.inputs for fault in faults_of(sliced)
        ):
            gaps.setdefault("the file does not hold the sizes of its input", []).extend(names)
    neither = sum(map(len, gaps.values()))
    listed = tuple([Gap(tuple(names), reason) for reason, names in gaps.items()])
    return Coverage(slices.count - neither, 0, neither, listed)


def judge(fault: Fault, names: Names, inputs: set[str], conditional: bool) -> Finding | None:
    """Weigh a fault without running the model.

    Other ops may rule out the small sizes at which it shows. So it is an error only if no size
    escapes it, or if it rests on the inputs' sizes alone and no large size does.
    """
    kind, when, message, facts = fault
    symbols = symbols_of(when)
    if never(facts, negate(when)):
        severity: Severity = "warning" if kind == "hazard" else "error"
        return Finding(severity, kind, names, message, _example(facts, when, inputs))
    if not symbols <= inputs:
        if kind == "hazard" or (kind == "undefined" and _persists(fault)):
            return Finding("warning", kind, names, message)
        return None
    if kind == "invalid":
        limit = plainest(facts, negate(when))
        text = f"{'where this runs it' if conditional else 'the model'} needs {limit} ({message})"
        return Finding("note", "limit", names, text, None, compact(limit))
    if (sizes := _example(facts, when, inputs)) is None:
        return None
    certain = kind != "hazard" and not conditional and _persists(fault)
    text, accept = f"{message}; this happens at {format_sizes(sizes, symbols)}", negate(when)
    severity = "error" if certain else "warning"
    return Finding(severity, kind, names, text, sizes, assumption_for(facts, accept))


def _persists(fault: Fault) -> bool:
    large = [Symbol(name) >= LARGE for name in symbols_of(fault.when)]
    return not never(fault.facts, *large) and never(fault.facts, negate(fault.when), *large)


def _example(facts: Facts, when: Bool, inputs: set[str]) -> dict[str, int] | None:
    """Return sizes of the inputs at which it happens, with no empty axis if that can be."""
    for filled in ([Symbol(name) >= 1 for name in inputs], []):
        try:
            found = facts.example(when, *filled, symbols=inputs)
        except Undecided:
            continue
        if found is not None:
            return {name: found[name] for name in sorted(inputs)}
    return None
