"""Long chains of inequalities, such as `a >= b + 1, b >= c + d`, in about linear time.

An inequality with one positive term only ever pushes that symbol up. So raising each symbol
from its lowest value as far as it is pushed gives the least solution, or shows there is none.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, takewhile
from typing import NamedTuple

from stridecut.symbolic.decide.budget import Budget, Undecided
from stridecut.symbolic.decide.linearize import Bounds
from stridecut.symbolic.evaluation import satisfied
from stridecut.symbolic.expr import Compare, Symbol, split
from stridecut.symbolic.logic import Bool
from stridecut.symbolic.node import NONZERO, ZERO, symbols_of


class _Push(NamedTuple):
    """`factor*name + constant >= sum(c*other for other, c in others)`. No name stands for 0."""

    name: str | None
    factor: int
    constant: int
    others: list[tuple[str, int]]


def _pushes(parts: Sequence[Bool]) -> Iterator[_Push]:
    for part in parts:
        if type(part) is Compare and part.relation != NONZERO:
            for value in (part.value, -part.value)[: 1 + (part.relation == ZERO)]:
                terms, constant = split(value)
                named = [(atom.name, c) for atom, c in terms if type(atom) is Symbol]
                up = [term for term in named if term[1] > 0]
                if len(named) == len(terms) and len(up) <= 1:
                    name, factor = up[0] if up else (None, 1)
                    yield _Push(name, factor, constant, [(s, -c) for s, c in named if c < 0])


def least_solution(parts: Sequence[Bool], bounds: Bounds, steps: int) -> dict[str, int] | None:
    """Return values that satisfy every part, or `None` if there are provably none."""
    ranges = {name: bounds(Symbol(name)) for name in frozenset().union(*map(symbols_of, parts))}
    budget = Budget(steps)
    values = {name: low for name, (low, _) in ranges.items()}
    pushes = list(_pushes(parts))
    readers = defaultdict(list)
    for position, push in enumerate(pushes):
        for other, _ in push.others:
            readers[other].append(position)
    links = dict.fromkeys(values, 0)  # how many steps `x >= y + k` in a row led to the value
    waiting = set(order := range(len(pushes)))
    # Sweeping to and fro follows a chain to its end at once, whichever way it was written.
    for position in takewhile(lambda _: waiting, cycle([*order, *order[::-1]])):
        budget.spend(1)
        if position not in waiting:
            continue
        waiting.remove(position)
        name, factor, constant, others = pushes[position]
        needed = -((constant - sum([c * values[other] for other, c in others])) // factor)
        if needed <= (0 if name is None else values[name]):
            continue
        if name is None or needed > ranges[name][1]:
            return None
        plain = factor == 1 and len(others) == 1 and others[0][1] == 1
        values[name], links[name] = needed, links[others[0][0]] + 1 if plain else 0
        if links[name] > len(values):  # some symbol has pushed itself up, and so always will
            return None
        waiting.update(readers[name])
    if min(values.values()) < 0 or not all(satisfied(part, values) for part in parts):
        raise Undecided  # other parts fail here, or a signed symbol is far from zero
    return values
