"""Choosing input sizes at which a model is likely to run."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from stridecut.core.scope import Shape
from stridecut.models.onnx.shapes.dim_text import read_claim
from stridecut.models.onnx.shapes.number_limits import computed_shapes, exceeds, value_at
from stridecut.models.onnx.shapes.results import Analysis
from stridecut.symbolic import Bool, Symbol, Undecided, all_of, eq

type Sizes = dict[str, int]

MAX_ELEMENTS = 2**28
"""A model is not run at sizes where a tensor that it computes would be larger."""

FLOORS = (2, 1, 0, 8, 32, 224)
"""Lower bounds to try. Sizes of 2 show most faults; the last suit models that downsample."""

_EFFORT = 60_000
_MAX_REFINEMENTS = 8
_MAX_SEPARATE_SYMBOLS = 16


class Sizer:
    """Finds sizes that meet the assumptions, the inputs' labels and the known requirements."""

    def __init__(self, analysis: Analysis, also: Iterable[Bool] = ()) -> None:
        self.analysis = analysis
        self.symbols = [Symbol(name) for name in analysis.symbols.axes]
        # A counterexample keeps to the arithmetic in a label such as `past + seq`.
        claims = {name: read_claim(text) for name, text in analysis.symbols.labels.items()}
        labelled = [eq(Symbol(n) * c.denominator, c.numerator) for n, c in claims.items() if c]
        self.given = all_of([*labelled, *also])
        self.facts = analysis.facts.assume(self.given)

    @cached_property
    def _requirements(self) -> list[Bool]:
        stated = (*self.analysis.requirements, *self.analysis.limits)
        conditions = dict.fromkeys(each.condition for each in stated if each.body.guard is True)
        return [c for c in conditions if c is not False and self.analysis.symbols.determine(c)]

    @cached_property
    def _shapes(self) -> set[Shape]:
        return computed_shapes(self.analysis)

    def candidates(self, condition: Bool, floors: Iterable[int] = FLOORS) -> Iterator[Sizes]:
        """Yield distinct sizes at which the condition holds, the most telling first."""
        seen: list[Sizes] = []
        for floor in floors:
            sizes = self._above(floor, condition)
            if sizes is not None and sizes not in seen:
                seen.append(sizes)
                if not exceeds(self._shapes, sizes, MAX_ELEMENTS):
                    yield sizes

    def example(self, condition: Bool) -> Sizes | None:
        """Return sizes at which the condition holds, however large the tensors are there."""
        return self._above(FLOORS[0], condition)

    def _above(self, floor: int, condition: Bool) -> Sizes | None:
        """Return small sizes, of which as many as can be are at least `floor`."""
        found = self._solve(condition, *[symbol >= floor for symbol in self.symbols])
        if found is not None or not floor:
            return found
        if (found := self._solve(condition)) is None:
            return self._solve(condition, *[eq(symbol, floor) for symbol in self.symbols])
        kept = [condition]
        for low in sorted({1, floor}):
            for symbol in self.symbols[:_MAX_SEPARATE_SYMBOLS]:
                better = found if found[symbol.name] >= low else self._solve(*kept, symbol >= low)
                if better is not None:
                    found = better
                    kept.append(symbol >= low)
        return found

    def _solve(self, *conditions: Bool) -> Sizes | None:
        names = self.analysis.symbols.axes
        for _ in range(_MAX_REFINEMENTS):
            try:
                found = self.facts.example(self.given, *conditions, symbols=names, effort=_EFFORT)
            except Undecided:
                return None
            if found is None:
                return None
            sizes = {name: found[name] for name in names}
            broken = [c for c in self._requirements if value_at(c, sizes) is False]
            if not broken:
                return sizes
            conditions += tuple(broken[:4])  # the facts hold only some of the requirements
        return None
