"""Solving for input sizes at which a model is likely to run."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import combinations, islice, pairwise
from math import prod

from onnx import TensorProto, helper

from stridecut.core.scope import Shape
from stridecut.models.conditions import not_empty
from stridecut.models.onnx.shapes.dim_text import read_claim
from stridecut.models.onnx.shapes.number_limits import value_at
from stridecut.models.onnx.shapes.results import Analysis
from stridecut.symbolic import Bool, Symbol, Undecided, all_of, eq, satisfied, symbols_of

type Sizes = dict[str, int]

_EFFORT = 60_000
_MAX_REFINEMENTS = 8
_MAX_SEPARATE_SYMBOLS = 16
_MAX_RELATED = 4
_MULTIPLES = (2, 8, 32)  # what a model may demand of a size unbeknown to the analysis


class Sizer:
    """Finds sizes that meet the assumptions, the inputs' labels and the known requirements."""

    def __init__(self, analysis: Analysis, also: Iterable[Bool] = ()) -> None:
        self.analysis, self.names = analysis, list(analysis.symbols.axes)
        # A counterexample keeps to the arithmetic in a label such as `past + seq`.
        claims = {name: read_claim(text) for name, text in analysis.symbols.labels.items()}
        labelled = [eq(Symbol(n) * c.denominator, c.numerator) for n, c in claims.items() if c]
        self.given = all_of([*labelled, *also])
        self.facts = analysis.facts.assume(self.given)
        self.filled = all_of(not_empty(self.facts, self.names))
        """That no input is empty."""
        inner = [n for n, places in analysis.symbols.axes.items() if any(a for _, a in places)]
        self.lengths = inner or self.names
        """The sizes other than a batch."""
        self.hunch: Bool = True
        """A relation without which the model did not run, though the analysis knows of none."""
        self._solved: dict[tuple[Bool, ...], Sizes | None] = {}

    @cached_property
    def _requirements(self) -> list[Bool]:
        stated = (*self.analysis.requirements, *self.analysis.limits)
        conditions = dict.fromkeys(each.condition for each in stated if each.body.guard is True)
        return [c for c in conditions if c is not False and self.analysis.symbols.determine(c)]

    def hunches(self) -> Iterator[Bool]:
        """Yield relations that exporters leave unsaid: equal lengths, or one the sum of two."""
        lengths = list(map(Symbol, self.lengths))
        yield all_of([eq(a, b) for a, b in pairwise(lengths)])
        for total in reversed(lengths[:_MAX_RELATED]):
            parts = [length for length in lengths[:_MAX_RELATED] if length != total]
            yield from (eq(total, a + b) for a, b in combinations(parts, 2))

    def remedies(self, symbols: Sequence[Symbol]) -> Iterator[Bool]:
        """Yield what to try where a run failed: rounder sizes, and then equal ones."""
        for multiple in _MULTIPLES:
            yield all_of([eq(symbol % multiple, 0) for symbol in symbols])
        yield from islice(self.hunches(), 1)

    def floors(self, least: int) -> Sizes:
        """Return lower bounds for all sizes, of which a batch needs no more than 2."""
        return {name: least if name in self.lengths else min(least, 2) for name in self.names}

    def above(self, floors: Sizes, condition: Bool = True) -> Sizes | None:
        """Return small sizes that meet a condition, and as many of the floors as can be."""
        hunch = (
            self.hunch
            if self.hunch is True or self.possible_at_all(condition & self.hunch)
            else True
        )
        condition &= hunch
        with suppress(Undecided):
            if (found := self.solve(condition, *_at_least(floors))) is not None:
                return found
        try:
            found = self.solve(condition, self.filled) or self.solve(condition)
        except Undecided:
            return None
        kept, own = [condition], symbols_of(condition)
        names = sorted(floors, key=own.__contains__)[:_MAX_SEPARATE_SYMBOLS]
        for name, low in [(n, min(1, floors[n])) for n in names] + [(n, floors[n]) for n in names]:
            if found is None:
                break
            with suppress(Undecided):
                better = found if found[name] >= low else self.solve(*kept, Symbol(name) >= low)
                if better is not None:
                    found = better
                    kept.append(Symbol(name) >= low)
        return found

    def possible(self, *conditions: Bool) -> bool:
        """Whether the model may run, on inputs that are not empty, where the conditions hold."""
        return self.possible_at_all(*conditions, self.filled)

    def possible_at_all(self, *conditions: Bool) -> bool:
        try:
            return self.solve(*conditions) is not None
        except Undecided:
            return True

    def solve(self, *conditions: Bool) -> Sizes | None:
        """Return small sizes that meet the conditions, or `None` if none do. Raises `Undecided`."""
        if conditions not in self._solved:
            self._solved[conditions] = self._solve(conditions)
        return self._solved[conditions]

    def _solve(self, conditions: tuple[Bool, ...]) -> Sizes | None:
        for _ in range(_MAX_REFINEMENTS):
            found = self.facts.example(self.given, *conditions, symbols=self.names, effort=_EFFORT)
            if found is None:
                return None
            sizes = {name: found[name] for name in self.names}
            broken = [each for each in self._requirements if not satisfied(each, sizes)]
            if not broken:
                return sizes
            conditions += tuple(broken[:4])  # the facts hold only some of the requirements
        raise Undecided

    @cached_property
    def _widths(self) -> dict[Shape, int]:
        """The shapes that vary, each with the greatest item size that it has."""
        widths: dict[Shape, int] = {}
        for body in self.analysis.bodies:
            for dtype, shape, *_ in body.tensors.values() if body.guard is True else ():
                if shape and any(map(symbols_of, shape)):
                    kind = dtype if dtype in helper.get_all_tensor_dtypes() else TensorProto.FLOAT
                    width = helper.tensor_dtype_to_np_dtype(kind).itemsize
                    widths[shape] = max(width, widths.get(shape, 0))
        return widths

    def largest_tensor(self, sizes: Sizes) -> int:
        """Return the least bytes that a run's largest tensor takes. An empty axis counts as 1."""
        lengths = {size: value_at(size, sizes) for size in set().union(*self._widths)}
        known = {size: max(n, 1) if isinstance(n, int) else 1 for size, n in lengths.items()}
        weights = (width * prod(map(known.__getitem__, s)) for s, width in self._widths.items())
        return max(weights, default=0)


def _at_least(floors: Sizes) -> Iterator[Bool]:
    return (Symbol(name) >= floor for name, floor in floors.items())
