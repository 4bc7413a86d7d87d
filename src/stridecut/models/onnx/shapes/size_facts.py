"""What is known wherever one stretch of a model runs, and how it grows node by node."""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from stridecut.errors import SliceError
from stridecut.models.conditions import plainly
from stridecut.models.onnx.shapes.results import Body, OnnxSlice, Tensor
from stridecut.models.onnx.shapes.symbols import Symbols
from stridecut.symbolic import (
    AnyOf,
    Bool,
    Condition,
    Expr,
    Facts,
    FloorDiv,
    Int,
    Node,
    Product,
    Select,
    Symbol,
    any_of,
    conjuncts,
    factors_of,
    negate,
    simplify,
    split,
    substitute,
    symbols_of,
    transform,
    walk,
    weight_of,
    where,
)

# Each new fact copies the old ones, and each proof reads them. These keep time linear.
_MAX_RELATIONS = 64
_MAX_LEARNT = 512
_MAX_FACT_WEIGHT = 120
_MAX_TIDY_WEIGHT = 120
_MAX_CASES_WEIGHT = 40


def has_cases(value: object) -> bool:
    return any([type(node) is Select for node in walk(value)])


def is_cheap(condition: Bool) -> bool:
    """Whether a fact is worth its cost. Cases and products across symbols slow every proof."""
    if len(symbols_of(condition)) <= 1:
        return True
    return not any([isinstance(n, AnyOf | Select | Product) or divides(n) for n in walk(condition)])


def divides(node: Node) -> bool:
    """Whether this is a division by something other than a number."""
    return type(node) is FloorDiv and not isinstance(node.args[1], int)


class FreshSymbols:
    """The symbols for sizes that depend on data, in the order of their making."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self.order: dict[str, int] = {}

    def make(self) -> Symbol:
        name = self._symbols.unused(f"unk{len(self.order)}")
        self.order[name] = len(self.order)
        return Symbol(name)


class Result(NamedTuple):
    outputs: list[Tensor]
    slice: OnnxSlice | None
    inputs: list[Tensor | None]
    """They are held because a result is looked up by their identities."""


class SizeFacts:
    """Shared by the bodies that run together. A branch or loop body gets a `child`."""

    def __init__(self, facts: Facts, fresh: FreshSymbols) -> None:
        self.facts = facts
        self.fresh = fresh
        self.bodies: list[Body] = []
        self.results: dict[object, Result] = {}
        """What the nodes gave that were seen since the facts last grew."""
        self._empty: dict[tuple[Int, ...], Bool] = {}
        self._settled: dict[Node, Int] = {}
        self._learnt = 0
        self._on_trust: SizeFacts | None = None
        self._stated: set[tuple[Bool, bool]] = set()
        self._solved: dict[str, Int] = {}  # fresh symbols, in terms of older ones
        self._equals: dict[Node, Int] = {}
        self._factors: dict[Int, tuple[Int, ...]] = {}  # of values that are >= 0
        self.operands: dict[Int, frozenset[Int]] = {}
        """For a size that broadcasting gave, the sizes that went into it."""
        self.broadcasts: dict[frozenset[Int], Int] = {}
        """The same, the other way round."""

    def child(self, condition: Bool | None = None) -> SizeFacts:
        child = SizeFacts(self.facts.assume(condition is None or condition), self.fresh)
        child._solved, child._factors = self._solved.copy(), self._factors.copy()
        child._equals = self._equals.copy()
        child.operands, child.broadcasts = self.operands.copy(), self.broadcasts.copy()
        return child

    def on_trust(self) -> SizeFacts:
        """Return the facts for nodes that rest on declared shapes: what they teach stays there."""
        if self._on_trust is None:
            self._on_trust = self.child()
            self._on_trust._on_trust = self._on_trust
        return self._on_trust

    def news(self, condition: Bool, as_fact: bool) -> list[Bool]:
        """Return the parts of a condition that are not known yet, in their plainest form."""
        found: list[Bool] = []
        for part in conjuncts(condition):
            if (part, as_fact) not in self._stated and not self.facts.proves(part):
                self._stated.add((part, as_fact))
                impossible = is_cheap(part) and self.facts.proves(negate(part))
                found += [False] if impossible else plainly(self.facts, part)
        return found

    def learn(self, condition: Bool) -> None:
        if self._on_trust and self._on_trust is not self:
            self._on_trust.learn(condition)
        if (
            isinstance(condition, Condition)
            and condition.weight <= _MAX_FACT_WEIGHT
            and self._learnt < _MAX_LEARNT
        ):
            facts = self.facts.assume(condition)
            if len(facts.relations) <= max(_MAX_RELATIONS, len(self.facts.relations)):
                self.facts = facts
                self._learnt += 1
                self.results.clear()
                self._empty.clear()
                self._settled.clear()

    def solve(self, left: Int, right: Int) -> bool:
        """Use an equality to do away with its newest fresh symbol. Returns whether it could."""
        zero = self.resolve(left - right)
        order = self.fresh.order
        name = max(filter(order.__contains__, symbols_of(zero)), key=order.__getitem__, default="")
        coefficient = dict(split(zero)[0]).get(Symbol(name), 0)
        equal = Symbol(name) - coefficient * zero
        if abs(coefficient) != 1 or name in symbols_of(equal):
            return False
        self._solved[name] = equal
        self._settled.clear()
        return True

    def prefer(self, plain: Int, other: Int) -> None:
        """Write `plain` from now on wherever a size is the equal but longer `other`."""
        if isinstance(other, Expr) and weight_of(plain) < other.weight:
            self._equals[other] = self.settled(plain)
            self._settled.clear()

    def resolve(self, value: Int) -> Int:
        """Replace the fresh symbols that have been solved for."""
        while stale := {s: self._solved[s] for s in symbols_of(value) if s in self._solved}:
            value = substitute(value, stale)
            if len(stale) == 1 and type(value) is Symbol and value.name in self._solved:
                self._solved[next(iter(stale))] = self._solved[value.name]  # shorten the path
        return value

    def shortest(self, value: Int) -> Int:
        if not isinstance(value, Node) or not 1 < value.weight <= _MAX_TIDY_WEIGHT:
            return value
        if value.weight > _MAX_CASES_WEIGHT and has_cases(value):
            return value
        shorter = simplify(self.facts, value)
        return shorter if weight_of(shorter) <= value.weight else value

    def choose(self, condition: Bool, then: Int, otherwise: Int) -> Int:
        """Return `then if condition else otherwise`, shortened if that takes little work."""
        return self.shortest(where(condition, then, otherwise))

    def settled(self, value: Int) -> Int:
        """Return a value from an earlier node in the light of all that is known now."""
        if not isinstance(value, Node):
            return value
        if (result := self._settled.get(value)) is None:
            try:
                result = self._restated(value)
            except SliceError:  # it divides by what is now 0, so the model never gets this far
                result = value
            self._settled[value] = result
            if isinstance(result, Expr) and result != value and value in self._factors:
                self._factors.setdefault(result, tuple(map(self.settled, self._factors[value])))
        return result

    def _restated(self, value: Expr) -> Int:
        result = self.resolve(transform(value, self._equals.get) if self._equals else value)
        if type(result) is Symbol:
            low, high = self.facts.bounds(result)
            return low if low == high else result
        return result if result is value and self.facts.blank else self.shortest(result)

    def plainest(self, values: Iterable[Int]) -> Int:
        """Choose among equal values: one free of fresh symbols, and then the shortest."""

        def cost(value: Int) -> tuple[int, int]:
            ages = [self.fresh.order.get(name, -1) for name in symbols_of(value)]
            return max(ages, default=-1), weight_of(value)

        return min(values, key=cost)

    # A product of sums is stored multiplied out, which hides its sign. Its factors tell it.

    def note_size(self, size: Int) -> None:
        if isinstance(size, Expr) and size not in self._factors and self.facts.bounds(size)[0] < 0:
            self._factors[size] = (size,)

    def nonnegative(self, value: Int) -> bool:
        if self.facts.bounds(value)[0] >= 0:
            return True
        return value in self._factors or self.facts.proves(value >= 0)

    def product(self, sizes: Iterable[Int]) -> Int:
        """Multiply values that are not negative."""
        factors = [factor for size in sizes for factor in self.factors(size)]
        result: Int = prod(factors)
        if len(factors) > 1 and isinstance(result, Expr) and result not in factors:
            self._factors[result] = tuple(factors)
        return result

    def factors(self, size: Int) -> tuple[Int, ...]:
        """Split a value that is not negative into factors that are not negative."""
        if isinstance(size, int):
            return (size,)
        if size in self._factors:
            return self._factors[size]
        terms, constant = split(size)
        if not constant and len(terms) == 1:
            atom, coefficient = terms[0]
            if coefficient > 1 or (coefficient == 1 and type(atom) is Product):
                atoms = factors_of(atom)
                if all([self.facts.bounds(part)[0] >= 0 for part in atoms]):
                    return (coefficient, *atoms)
        return (size,)

    def is_empty(self, *sizes: Int) -> Bool:
        """Return the condition that one of these sizes is 0."""
        sizes = tuple([size for size in sizes if type(size) is not int or size <= 0])
        if (empty := self._empty.get(sizes)) is None:
            factors = dict.fromkeys([factor for size in sizes for factor in self.factors(size)])
            empty = any_of([factor <= 0 for factor in factors if not self.facts.proves(factor > 0)])
            self._empty[sizes] = empty
        return empty
