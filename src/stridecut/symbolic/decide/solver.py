"""Finding values that satisfy conditions, or proving that there are none."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, product

from stridecut.symbolic.decide.budget import Budget, Undecided
from stridecut.symbolic.decide.linearize import Bounds, first_solution, linear_solution
from stridecut.symbolic.decide.propagate import least_solution
from stridecut.symbolic.decide.sweep import nearest_solution
from stridecut.symbolic.evaluation import satisfied
from stridecut.symbolic.expr import Symbol
from stridecut.symbolic.logic import AnyOf, Bool, Condition, all_of, conjuncts

QUICK = 3_000
"""The budget for a question whose answer only makes an expression shorter."""
THOROUGH = 60_000
"""The budget for a question that the user asked."""

_FEW_SYMBOLS = 8

type Values = dict[str, int]


def solve(conditions: Iterable[Bool], bounds: Bounds, effort: int) -> Values | None:
    """Return small values for the symbols, or `None` if there are provably none.

    Raises `Undecided` past the budget.
    """
    whole = all_of(conditions)
    if isinstance(whole, bool):
        return {} if whole else None
    values: Values = {}
    undecided = False
    for group in _independent_groups(whole):
        try:
            found = _solve_group(group, bounds, effort)
        except Undecided:
            undecided = True
            continue
        if found is None:
            return None
        values |= found
    if undecided:
        raise Undecided
    return values


def _independent_groups(whole: Condition) -> list[Condition]:
    groups: list[tuple[frozenset[str], list[Bool]]] = []
    for part in conjuncts(whole):
        assert isinstance(part, Condition)
        symbols, members, apart = part.symbols, [], []
        for group in groups:
            if group[0].isdisjoint(part.symbols):
                apart.append(group)
            else:
                symbols |= group[0]
                members += group[1]
        groups = [*apart, (symbols, [*members, part])]
    joined = [all_of(members) for _, members in sorted(groups, key=lambda g: len(g[0]))]
    return [group for group in joined if isinstance(group, Condition)]


def _solve_group(group: Condition, bounds: Bounds, effort: int) -> Values | None:
    for method in _methods(group, bounds, effort):
        try:
            return method()
        except Undecided:
            continue
    raise Undecided


def _methods(
    group: Condition, bounds: Bounds, effort: int
) -> Iterator[Callable[[], Values | None]]:
    """Yield the ways to decide a group, the cheapest first."""
    names = sorted(group.symbols)

    def sweep(steps: int) -> Values | None:
        found = nearest_solution(group, *bounds(Symbol(names[0])), Budget(steps))
        return None if found is None else {names[0]: found}

    if len(names) == 1:
        yield partial(sweep, effort // 10)
        yield partial(linear_solution, group, bounds, Budget(effort // 3))
        yield partial(sweep, effort * 100 if effort > QUICK else effort)
        return
    if len(names) > _FEW_SYMBOLS:
        yield partial(least_solution, conjuncts(group), bounds, effort * 30)
    # A choice between conditions on separate symbols: each case falls apart into groups.
    parts = conjuncts(group)
    ties = [part for part in parts if isinstance(part, Condition) and len(part.symbols) > 1]
    if len(ties) <= 3 and all(type(tie) is AnyOf for tie in ties) and effort > QUICK:
        rest = [part for part in parts if part is not ties[0]]

        def solve_case(case: Condition) -> Values | None:
            found = solve([*rest, case], bounds, effort // 2)
            return None if found is None else nearest_zero(names, bounds) | found

        yield lambda: first_solution(partial(solve_case, case) for case in ties[0].args)
    yield partial(linear_solution, group, bounds, Budget(effort))
    yield partial(_try_small_values, group, names, bounds, effort // group.weight // 4)


def nearest_zero(names: Iterable[str], bounds: Bounds) -> Values:
    return {name: sorted((0, *bounds(Symbol(name))))[1] for name in names}


def _try_small_values(group: Condition, names: list[str], bounds: Bounds, tries: int) -> Values:
    reach = max(2, int(tries ** (1 / len(names))))
    choices = []
    for name, middle in nearest_zero(names, bounds).items():
        low, high = bounds(Symbol(name))
        near = range(max(low, middle - reach), min(high, middle + reach) + 1)
        choices.append(sorted(near, key=abs)[:reach])
    for point in islice(product(*choices), tries):
        values = dict(zip(names, point, strict=True))
        if satisfied(group, values):
            return values
    raise Undecided
