"""Which of a model's slices a target takes as they are written."""

from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import count
from typing import NamedTuple

from stridecut.api.convert import convert
from stridecut.api.infer import shape_after
from stridecut.api.reading import read
from stridecut.api.spec import Chain
from stridecut.core.clamp import range_count
from stridecut.core.index import WHOLE, Range, expand
from stridecut.core.scope import Indeterminate, Scope, Shape, mentions_placeholder
from stridecut.dialects.base import registry
from stridecut.dialects.base.op import Op, items
from stridecut.dialects.numpy import BasicIndex, Unsqueeze
from stridecut.dialects.tflite import StridedSlice
from stridecut.errors import InvalidSliceError, NotExpressibleError, UndefinedSliceError
from stridecut.models.conditions import compact, never, plainly
from stridecut.models.faults import least_rank
from stridecut.models.notation import python_of
from stridecut.models.report import Finding, Severity
from stridecut.models.slices import ModelSlice, ModelSlices, output_shape
from stridecut.symbolic import (
    Bool,
    Facts,
    Int,
    Symbol,
    Undecided,
    all_of,
    eq,
    substitute,
    symbols_of,
)

FIXED_SIZES_ONLY = "it takes only inputs of a fixed size"
ORDINARY_SIZE = 64
_HELPERS = ("squeeze", "unsqueeze", "flip", "subsample")
_CONVERTER_RANKS = {"tflite": 6}
"""Where the converter that makes a target's files stops short of its runtime."""
_WITH_BATCH = ("ncnn",)
"""The targets that keep a model's first axis outside their tensors."""


class Obstacle(NamedTuple):
    """Why a target does not take a slice. With no `reason`, the `replacement` ops would do."""

    reason: str = ""
    replacement: tuple[str, ...] = ()
    certain: bool = True


class TargetRules:
    """A target, as it judges the slices of a model whose input sizes are the symbols `inputs`."""

    def __init__(self, target: str, inputs: Iterable[str] = ()) -> None:
        convert(Chain(), target, ())  # refuses a misspelt name
        found = registry.target(target)
        self.name, self.limits, self.inputs = found.name, found.limits, frozenset(inputs)
        self._framework = found.writers[0].op.name.partition(".")[0]
        self._batch = self._framework in _WITH_BATCH
        self.max_rank = self.limits.max_rank + self._batch
        self.max_rank = min(self.max_rank, _CONVERTER_RANKS.get(self._framework, self.max_rank))
        # Before opset 10, ONNX has to gather what other targets flip.
        backward = self.limits.steps == "any"
        self.has_flip = backward or (self.limits.flips and self._framework != "onnx")
        self.obstacle = cache(self._obstacle)

    def takes(self, sliced: ModelSlice) -> bool:
        return self.obstacle(sliced) is None

    def lacks(self, step: object) -> bool:
        """A target goes by the step as it is written, even where that makes no difference."""
        if type(step) is not int or self.limits.steps == "any":
            return False
        return step < 0 or (step > 1 and self.limits.steps == "unit")

    def has_room(self, shape: Shape, axes: Container[int]) -> bool:
        """Whether a slice of these axes is within the limits on rank and size."""
        limits, rank = self.limits, len(shape)
        if 0 in axes and (rank in limits.whole_first_axis or rank > limits.max_rank):
            return False
        most = [limits.max_size] * rank
        if rank == limits.max_rank:
            most[0] = min(most[0], limits.max_batch)
        large = any([type(n) is int and n > limit for n, limit in zip(shape, most, strict=True)])
        return limits.min_rank <= rank <= self.max_rank and not large

    def presumed(self, facts: Facts, shape: Shape, names: Iterable[str] = ()) -> Facts:
        """A target with no empty tensors is never given one, so no slice is blamed for that."""
        if not (self.limits.empty and self.limits.empty_input):
            symbols = self.inputs.intersection(frozenset(names).union(*map(symbols_of, shape)))
            for size in (*map(Symbol, sorted(symbols)), *shape):
                if not facts.proves(size > 0) and facts.possible(size > 0):
                    facts = facts.assume(all_of(plainly(facts, size > 0)))
        return facts

    def _obstacle(self, sliced: ModelSlice) -> Obstacle | None:
        op = sliced.op
        if isinstance(op, str) or op.name.partition(".")[0] == self.name:
            return None
        if (op.has_unknowns or op.symbols) and not self.limits.expressions:
            return Obstacle("it takes only constant bounds", certain=op.symbols <= self.inputs)
        try:
            held = sliced.shape
            if held is None:  # the likeliest rank is one that the target takes
                held = (None,) * max(least_rank(op), self.limits.min_rank * (not op.reach().exact))
            shape = tuple([Symbol(f"_{axis}") if n is None else n for axis, n in enumerate(held)])
            found = self._converted(*_with_names(op, sliced.facts), shape)
            if found and found.replacement and (sliced.shape is None or None in held):
                return self._without_guesses(op, sliced)
            if found and not found.certain and sliced.shape is not None and not op.has_unknowns:
                # What it refuses at ordinary sizes too does not rest on those that are unknown.
                usual = tuple([n if type(n) is int else ORDINARY_SIZE for n in shape])
                also = None if op.symbols else self._converted(op, Facts(), usual)
                return also if also and also.reason == found.reason else found
            return found
        except InvalidSliceError, UndefinedSliceError:
            return None  # reported as what it is
        except Indeterminate:
            if self._framework == "onnx" and self.limits.expressions:
                return None
            reason = "its axes are known only at run time"
            return Obstacle(reason, certain=not self.limits.expressions)

    def _without_guesses(self, op: Op, sliced: ModelSlice) -> Obstacle:
        """Return ops for the shape as the file has it, with no made-up rank or names."""
        with suppress(NotExpressibleError):
            if ops := convert(op, self.name, sliced.shape, sliced.assumptions):
                return Obstacle(replacement=tuple(map(repr, ops)))
        return Obstacle("it needs more than one op", certain=sliced.shape is not None)

    def _converted(self, op: Op, facts: Facts, shape: Shape) -> Obstacle | None:
        scope = Scope(self.presumed(facts, shape, op.symbols))
        after = shape_after([op], shape, scope) or ()
        filled = all([scope.facts.proves(size > 0) for size in after])
        valid = [r.condition for r in scope.requirements if not mentions_placeholder(r.condition)]
        assumptions = [*ModelSlice(op, shape, scope.facts).assumptions, *valid]
        index = expand(read(op, shape, scope), len(shape))
        names = op.symbols.union(*map(symbols_of, shape))
        certain = names <= self.inputs  # the target's converter may know what this file does not
        if not self.limits.dynamic and any(map(symbols_of, shape)):
            return Obstacle(FIXED_SIZES_ONLY, certain=certain)
        if self.max_rank < min(len(shape), self.limits.max_rank):
            return Obstacle(f"its converter takes rank {self.max_rank} at most")
        if self._batch and len(shape) == self.max_rank and index[0] == WHOLE:
            op, shape = BasicIndex.of(index[1:]), shape[1:]
        try:
            ops = convert(op, self.name, shape, assumptions)
        except NotExpressibleError as error:
            return Obstacle(self._reason(error, filled), certain=certain)
        if self.limits.drops_leading_ones and len(ops) == 2 and type(ops[1]) is Unsqueeze:
            ops = ops if None in index else ops[:1]  # it does not tell such axes from none
        flips = [op.name for op in ops] == ["flip"] and self.has_flip
        if flips and len(shape) > self.limits.max_rank:
            return Obstacle(f"it takes rank {self.limits.max_rank} at most")
        # `convert` splits a slice to be safe at any bound, but one op takes what runs really give.
        few = len(ops) <= 1 or any([facts.bounds(Symbol(name))[0] < 0 for name in op.symbols])
        direct = flips or (few and not any(op.name in _HELPERS for op in ops))
        # `convert` also leaves out what makes no difference, and the target does not.
        steps = {entry.step for entry in index if type(entry) is Range} - {1}
        steps -= {-1} if self.has_flip and (flips or not ops) else set()
        own = op if self._framework == "tflite" and type(op) is StridedSlice else None
        cuts_first = len(shape) in self.limits.whole_first_axis and after[:1] != shape[:1]
        refused = (
            any(map(self.lacks, steps))
            or not (ops or self.limits.min_rank <= len(shape) <= self.limits.max_rank)
            or (cuts_first and (own or steps))
            or (own and self._misspelt(own, shape, scope))
        )
        return None if direct and not refused else Obstacle(replacement=tuple(map(repr, ops)))

    def _reason(self, refusal: NotExpressibleError, filled: bool) -> str:
        """Restate `convert`'s refusal without its advice, which is about options of its own."""
        if not (filled or self.limits.empty):
            return "the result can be empty, and it has no empty tensors"
        return str(refusal).partition(";")[0]

    def _misspelt(self, op: StridedSlice, shape: Shape, scope: Scope) -> bool:
        """A delegate gets TFLite's own op unconverted, and may refuse the way it is put."""
        if op.ellipsis_mask or op.new_axis_mask or op.offset:
            return True
        index = expand(read(op, shape, scope), len(shape))
        outside = any(
            type(bound) is int and type(size) is int and not -size <= bound <= size
            for entry, size in zip(index, shape, strict=True)
            for bound in (entry[:2] if type(entry) is Range else ())
        )
        wide = any([_shrinks_badly(op, axis, size, scope.facts) for axis, size in enumerate(shape)])
        return wide or (outside and not self.limits.clamps)

    def least_sizes(self, slices: Iterable[ModelSlice], facts: Facts) -> list[Bool]:
        """Return conditions on the model's input sizes under which no slice is empty."""
        facts = self.presumed(facts, (), self.inputs)
        sizes = {size: None for sliced in slices for size in output_shape(sliced) or ()}
        parts = {
            part: None
            for size in sizes
            if size is not None and symbols_of(size) and symbols_of(size) <= self.inputs
            for part in plainly(facts, size > 0)
        }
        kept = [part for part in parts if not facts.proves(part)]
        for part in list(kept):
            if facts.assume(all_of([other for other in kept if other is not part])).proves(part):
                kept.remove(part)
        return [] if never(facts, *kept) else kept

    def finding(self, sliced: ModelSlice, obstacle: Obstacle) -> Finding:
        """Return the finding for one slice, with no names yet."""
        python, replacement = python_of(sliced), obstacle.replacement
        text = f"no spelling of {python} for {self.name} was found: {obstacle.reason}"
        if not obstacle.reason:
            remedy = f"use {', then '.join(replacement)}" if replacement else "remove it"
            text = f"{self.name} cannot run {python} as written; {remedy}"
        severity: Severity = "error" if obstacle.certain else "warning"
        return Finding(
            severity, "target", (), text, None, self._advice(sliced, obstacle), replacement
        )

    def _advice(self, sliced: ModelSlice, obstacle: Obstacle) -> str | None:
        """Return an assumption under which the target takes the slice as it is."""
        op, shape, facts = sliced[:3]
        wanted = [] if obstacle.replacement else self.least_sizes([sliced], facts)
        if not self.limits.dynamic and isinstance(op, Op) and shape:
            names = sorted(self.inputs & op.symbols.union(*map(symbols_of, shape)))
            with suppress(Undecided):
                sizes = facts.example(*wanted, *[Symbol(name) > 0 for name in names]) or {}
                wanted = [eq(Symbol(name), sizes[name]) for name in names if name in sizes]
                fixed = partial(substitute, values=sizes)
                op, shape = (
                    op.map_bounds(fixed),
                    tuple([None if n is None else fixed(n) for n in shape]),
                )
        taken = wanted and self.takes(ModelSlice(op, shape, facts.assume(all_of(wanted))))
        return joined(wanted) if taken else None


def _shrinks_badly(op: StridedSlice, axis: int, size: Int, facts: Facts) -> bool:
    """NNAPI shrinks only a forward range of one element, which -1:0 is not."""
    lists = [items(bounds, op.length() or 0) for bounds in (op.begin, op.end, op.strides)]
    match [bound for bounds in lists for bound in bounds[axis : axis + 1]]:
        case int(begin), int(end), int(step) if op.shrink_axis_mask >> axis & 1:
            start = None if op.begin_mask >> axis & 1 else begin
            stop = None if op.end_mask >> axis & 1 else end
            return step < 0 or not facts.possible(
                eq(range_count(facts, size, start, stop, step), 1)
            )
    return False


def _with_names(op: Op, facts: Facts) -> tuple[Op, Facts]:
    """Make each bound that only a run gives a symbol, of either sign."""
    if not op.has_unknowns:
        return op, facts
    names = (f"bound_{i}" for i in count())
    length = max([len(v) for v in op.attrs.values() if isinstance(v, list)], default=0)
    attrs = {}
    for key, value in op.attrs.items():
        listed = ["?"] * length if value == "?" and length else value
        named = isinstance(listed, list) and key != "axes"
        attrs[key] = [next(names) if item == "?" else item for item in listed] if named else value
    with suppress(InvalidSliceError):
        result = registry.build_op(op.name, attrs)
        if not result.has_unknowns:
            return result, facts.signed(result.symbols - op.symbols)
    raise Indeterminate(None, "the axes are known only at run time")


def joined(conditions: Iterable[Bool]) -> str:
    """Return conditions as one value for `--assume`."""
    return " and ".join([f"({c})" if " or " in c else c for c in map(compact, conditions)])


def target_findings(slices: ModelSlices, target: str) -> list[Finding]:
    """Return the slices that need more than one op of the target, or that have no spelling."""
    rules = TargetRules(target, slices.inputs)
    found = [
        (rules.finding(sliced, obstacle), names)
        for sliced, names in slices.names.items()
        if (obstacle := rules.obstacle(sliced))
    ]
    return grouped(found)


def grouped(found: Iterable[tuple[Finding, Iterable[str]]]) -> list[Finding]:
    """Return each different finding once, with the names of all the nodes that it is about."""
    alike: dict[Finding, list[str]] = {}
    for finding, names in found:
        alike.setdefault(finding, []).extend(names)
    return [replace(finding, names=tuple(names)) for finding, names in alike.items()]
