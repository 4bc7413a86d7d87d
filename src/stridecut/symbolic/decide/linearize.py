"""Deciding a condition on several symbols, by cases over linear integer problems.

Each atom becomes a variable, tied to its arguments by linear conditions. A case is opened
only when the solution in hand breaks it. Products get bounds and a few lemmas, so a proof
about them is sound but may not be found.
"""

from collections.abc import Callable, Iterator
from functools import partial

from stridecut.symbolic.decide.budget import Budget, Undecided
from stridecut.symbolic.decide.omega import Row, integer_point, value_at
from stridecut.symbolic.evaluation import satisfied
from stridecut.symbolic.expr import (
    Compare,
    Expr,
    FloorDiv,
    Int,
    Max,
    Min,
    Product,
    Select,
    Symbol,
    eq,
    negate,
    split,
)
from stridecut.symbolic.logic import AllOf, Bool, Condition, all_of, any_of
from stridecut.symbolic.node import NONNEGATIVE, ZERO

Bounds = Callable[[Int], tuple[int, int]]

_FAR = 2**30  # bounds beyond this seldom matter, so they wait until a solution breaks them


def _definition(atom: Expr) -> Iterator[Bool]:
    args = atom.args
    if isinstance(atom, Min | Max):
        gaps = [arg - atom if type(atom) is Min else atom - arg for arg in args]
        yield from (gap >= 0 for gap in gaps)
        yield any_of(gap <= 0 for gap in gaps)
    elif type(atom) is Select:
        yield (args[0] & eq(atom, args[1])) | (negate(args[0]) & eq(atom, args[2]))
    elif type(atom) is FloorDiv:
        numerator, divisor = args
        remainder = numerator - divisor * atom
        yield (divisor <= 0) | ((remainder >= 0) & (remainder < divisor))
        if not isinstance(divisor, int):
            yield (divisor >= 0) | ((remainder <= 0) & (remainder > divisor))
            yield (divisor <= 0) | (numerator < 0) | ((atom >= 0) & (atom <= numerator))
    elif type(atom) is Product:
        a, b = args[0], Product(*args[1:]) if len(args) > 2 else args[1]
        for x, y in ((a, b), (b, a)):
            yield (x < 0) | (x > 0) | eq(atom, 0)
            yield (x < 1) | (x > 1) | eq(atom, y)
            yield (x < 1) | (y > 0) | (atom <= y)
        yield (a < 1) | (b < 1) | (atom >= a + b - 1)


class _Problem:
    def __init__(self, condition: Condition, bounds: Bounds, budget: Budget) -> None:
        self.goal, self.budget = condition, budget
        self.columns: dict[Expr, int] = {}
        self.rows: dict[Int, Row] = {}
        self.required: list[Bool] = [condition]
        self.deferred: list[Bool] = []
        unvisited: list[Bool] = [condition]
        while unvisited:
            part = unvisited.pop()
            if not isinstance(part, Compare):
                unvisited += part.args if isinstance(part, Condition) else ()
                continue
            for atom, _ in split(part.value)[0]:
                if atom in self.columns:
                    continue
                self.columns[atom] = len(self.columns)
                definition = list(_definition(atom))
                budget.spend(len(definition) * len(self.columns))
                self.required += definition
                unvisited += definition
                if isinstance(atom, Symbol | Product):
                    low, high = bounds(atom)
                    (self.required if low > -_FAR else self.deferred).append(atom >= low)
                    (self.required if high < _FAR else self.deferred).append(atom <= high)

    def row(self, value: Int) -> Row:
        row = self.rows.get(value)
        if row is None:
            terms, constant = split(value)
            dense = [0] * len(self.columns)
            for atom, coefficient in terms:
                dense[self.columns[atom]] = coefficient
            row = self.rows[value] = (*dense, constant)
        return row

    def holds(self, condition: Bool, point: list[int]) -> bool:
        if isinstance(condition, bool):
            return condition
        if not isinstance(condition, Compare):
            connect = all if type(condition) is AllOf else any
            return connect(self.holds(part, point) for part in condition.args)
        value = value_at(self.row(condition.value), point)
        if condition.relation == NONNEGATIVE:
            return value >= 0
        return (value == 0) == (condition.relation == ZERO)

    def search(
        self, rows: list[Row], added: list[Bool], waiting: list[Bool]
    ) -> dict[str, int] | None:
        rows, waiting = list(rows), list(waiting)
        while added:
            part = added.pop()
            if part is False:
                return None
            if type(part) is AllOf:
                added += part.args
            elif type(part) is Compare and part.relation in (NONNEGATIVE, ZERO):
                rows.append(self.row(part.value))
                if part.relation == ZERO:
                    rows.append(self.row(-part.value))
            else:
                waiting.append(part)
        point = integer_point(rows, len(self.columns), self.budget)
        if point is None:
            return None
        self.budget.spend(len(waiting))
        broken = next((i for i, part in enumerate(waiting) if not self.holds(part, point)), None)
        if broken is None:
            values = {a.name: point[i] for a, i in self.columns.items() if type(a) is Symbol}
            if satisfied(self.goal, values):
                return values
            raise Undecided
        part = waiting.pop(broken)
        assert isinstance(part, Condition)
        cases = part.args
        if isinstance(part, Compare):
            cases = (part,) if part.relation == NONNEGATIVE else (part.value > 0, part.value < 0)
        return first_solution(partial(self.search, rows, [case], waiting) for case in cases)


def first_solution(
    searches: Iterator[Callable[[], dict[str, int] | None]],
) -> dict[str, int] | None:
    """Run alternatives until one has a solution. An undecided one spoils only a refutation."""
    undecided = False
    for search in searches:
        try:
            if (found := search()) is not None:
                return found
        except Undecided:
            undecided = True
    if undecided:
        raise Undecided
    return None


def linear_solution(condition: Condition, bounds: Bounds, budget: Budget) -> dict[str, int] | None:
    """Return values that satisfy the condition, or `None` if there are provably none."""
    problem = _Problem(condition, bounds, budget)
    try:
        return problem.search([], [all_of(problem.required)], problem.deferred)
    except RecursionError:
        raise Undecided from None
