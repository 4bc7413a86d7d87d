"""Restating a condition as people would: `n == min(n, 512)` is `n <= 512`."""

from __future__ import annotations

from stridecut.errors import SliceError
from stridecut.symbolic import (
    Bool,
    Condition,
    Facts,
    Symbol,
    Undecided,
    eq,
    negate,
    substitute,
    symbols_of,
)
from stridecut.symbolic.budget import Budget
from stridecut.symbolic.conditions import ZERO, AnyOf, Compare
from stridecut.symbolic.expr import FloorDiv, Max, Min, Product, Select, assemble, split
from stridecut.symbolic.rewriting import walk
from stridecut.symbolic.solver import QUICK
from stridecut.symbolic.sweep import nearest_solution

_MAX_SYMBOLS = 4


def has_cases(value: object) -> bool:
    return any([type(node) is Select for node in walk(value)])


def is_cheap(condition: Bool) -> bool:
    """Whether a fact is worth its cost. Cases and products across symbols slow every proof."""
    return len(symbols_of(condition)) <= 1 or not any(
        [
            isinstance(node, AnyOf | Select | Product)
            or (type(node) is FloorDiv and not isinstance(node.args[1], int))
            for node in walk(condition)
        ]
    )


def plainly(facts: Facts, condition: Bool) -> list[Bool]:
    """Return conditions that together say the same, with each range of a symbol set apart.

    >>> n = Symbol("n")
    >>> plainly(Facts(), eq(n // 2, (n + 1) // 2) & (n // 2 > 0))
    [n >= 2, n % 2 == 0]
    """
    if not isinstance(condition, Condition):
        return [condition]
    symbols = [Symbol(name) for name in sorted(condition.symbols)]
    parts: list[Bool] = [condition]
    try:
        if len(symbols) == 1:
            parts = _on_one_symbol(facts, condition, symbols[0])
        elif len(symbols) <= _MAX_SYMBOLS:
            parts = [_as_order(condition)]
            if type(condition) is AnyOf:
                parts[:0] = [s > 0 for s in symbols if not facts.possible(_at_zero(condition, s))]
    except (Undecided, SliceError):
        return [condition]
    if parts == [condition]:
        return parts
    kept = []
    for part in parts:
        if not facts.proves(part):
            kept.append(part)
            facts = facts.assume(part)
    return kept


def _as_order(condition: Condition) -> Bool:
    """`a == min(a, b)` says `a <= b`."""
    if type(condition) is Compare and condition.relation == ZERO:
        for atom, sign in split(condition.value)[0]:
            rest = atom - sign * condition.value
            if isinstance(atom, Min | Max) and abs(sign) == 1 and rest in atom.args:
                others = assemble(type(atom), [arg for arg in atom.args if arg != rest])
                order: Bool = rest <= others if type(atom) is Min else rest >= others
                return order
    return condition


def _at_zero(condition: Condition, symbol: Symbol) -> Bool:
    result: Bool = substitute(condition, {symbol.name: 0})
    return result


def _on_one_symbol(facts: Facts, condition: Condition, symbol: Symbol) -> list[Bool]:
    low, high = facts.bounds(symbol)
    budget = Budget(QUICK)

    def first(wanted: Bool, start: int) -> int | None:
        if isinstance(wanted, Condition):
            return nearest_solution(wanted, start, high, budget)
        return start if wanted else None

    if low < 0:
        return [condition]
    least = first(condition, low)
    if least is None:
        return [False]
    gap = first(negate(condition), least)
    if gap is None:
        return [symbol >= least]
    again = first(condition, gap)
    if again is None:
        return [eq(symbol, least)] if gap == least + 1 else [symbol >= least, symbol < gap]
    period = again - least
    periodic = eq(symbol % period, least % period)
    differs = (condition & negate(periodic)) | (negate(condition) & periodic)
    if first(differs, least) is None:
        return [least < period or symbol >= least, periodic]
    return [symbol >= least, condition]
