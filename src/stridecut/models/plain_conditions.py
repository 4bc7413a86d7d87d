"""Conditions as people state them: `T >= 4`, where the engine has `min(T, 4) == 4`."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import combinations, islice

from stridecut.symbolic import (
    Bool,
    Condition,
    Facts,
    Symbol,
    Undecided,
    any_of,
    eq,
    negate,
    weight_of,
)
from stridecut.symbolic.conditions import AnyOf
from stridecut.symbolic.expr import FloorDiv, Max, Min, Select
from stridecut.symbolic.rewriting import walk

LARGE = 2**20
"""A size past the bounds that models' slices name."""

_EFFORT = 30_000
_MAX_GUESSES = 60


def never(facts: Facts, *conditions: Bool) -> bool:
    """Whether it is proved that the conditions cannot all hold."""
    try:
        return facts.example(*conditions, effort=_EFFORT) is None
    except Undecided:
        return False


def plainest(facts: Facts, condition: Bool) -> Bool:
    """Return the shortest condition found that holds at exactly the same sizes.

    >>> from stridecut.symbolic import minimum
    >>> plainest(Facts(), eq(minimum(Symbol("T"), 4), 4))
    T >= 4
    """
    for guess in _sufficient(facts, condition):
        if never(facts, condition, negate(guess)):
            return guess
    if type(condition) is not AnyOf:
        return condition
    parts: list[Bool] = list(condition.args)
    for position in reversed(range(len(parts))):
        # Each alternative only has to be right where no other one holds.
        others = any_of(parts[:position] + parts[position + 1 :])
        if never(facts, parts[position], negate(others)):
            del parts[position]
        else:
            parts[position] = plainest(facts.assume(negate(others)), parts[position])
    return any_of(parts)


def assumption_for(facts: Facts, condition: Bool) -> str | None:
    """Return the text of an assumption that can hold, and under which the condition does."""
    if isinstance(condition, bool) or never(facts, condition):
        return None
    found = plainest(facts, condition)
    if found == condition:
        found = next(_sufficient(facts, condition), condition)
    return compact(found)


def compact(condition: Bool) -> str:
    return re.sub(r" ([<>=!]=?) ", r"\1", str(condition))


def _sufficient(facts: Facts, condition: Bool) -> Iterator[Condition]:
    """Yield plainer conditions that can hold, and that imply this one."""
    if isinstance(condition, bool):
        return
    for guess in islice(_guesses(facts, condition), _MAX_GUESSES):
        if (
            isinstance(guess, Condition)
            and guess.weight < condition.weight
            and never(facts, guess, negate(condition))
            and not never(facts, guess)
        ):
            yield guess


def _guesses(facts: Facts, condition: Condition) -> Iterator[Bool]:
    broken = negate(condition)
    for symbol in map(Symbol, sorted(condition.symbols)):
        yield from _thresholds(facts, symbol, broken)
    inner: list[Bool] = []
    for node in walk(condition):
        if isinstance(node, Min | Max):
            for a, b in combinations(node.args, 2):
                inner += [a <= b, a >= b]
        elif type(node) is Select:
            inner += [node.args[0], negate(node.args[0])]
        elif type(node) is FloorDiv and isinstance(divisor := node.args[1], int):
            for symbol in map(Symbol, sorted(node.symbols)):
                for rest in range(min(divisor, 8)):
                    inner += [eq(symbol % divisor, rest), symbol % divisor <= rest]
        elif isinstance(node, Condition):
            inner.append(node)
    yield from sorted(dict.fromkeys(inner), key=weight_of)  # type: ignore[arg-type]
    yield from (eq(Symbol(name), 1) for name in sorted(condition.symbols))


def _thresholds(facts: Facts, symbol: Symbol, broken: Bool) -> Iterator[Bool]:
    """Yield the widest `symbol >= k` and `symbol <= k` under which nothing is broken."""
    sizes = range(min(facts.bounds(symbol)[1], LARGE) + 1)
    if never(facts, broken, symbol >= sizes[-1]):
        yield symbol >= bisect_left(sizes, True, key=lambda k: never(facts, broken, symbol >= k))
    elif never(facts, broken, symbol <= 1):
        first = bisect_left(sizes, True, key=lambda k: not never(facts, broken, symbol <= k))
        yield symbol <= first - 1
