"""Conditions as people state them: `T >= 4`, where the engine has `min(T, 4) == 4`."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import combinations, islice

from stridecut.errors import SliceError
from stridecut.symbolic import (
    QUICK,
    ZERO,
    AnyOf,
    Bool,
    Compare,
    Condition,
    Facts,
    FloorDiv,
    Max,
    Min,
    Select,
    Symbol,
    Undecided,
    all_of,
    any_of,
    assemble,
    eq,
    negate,
    split,
    substitute,
    walk,
    weight_of,
)
from stridecut.symbolic.decide.budget import Budget
from stridecut.symbolic.decide.sweep import nearest_solution

LARGE = 2**20
"""A size past the bounds that models' slices name."""

_EFFORT = 30_000
_MAX_GUESSES = 60
_MAX_SYMBOLS = 4
_MAX_HINT = 200  # characters


def never(facts: Facts, *conditions: Bool) -> bool:
    """Whether it is proved that the conditions cannot all hold."""
    try:
        return facts.example(*conditions, effort=_EFFORT) is None
    except Undecided:
        return False


def plainly(facts: Facts, condition: Bool) -> list[Bool]:
    """Return conditions that together say the same, with each range of a symbol set apart.

    It makes only quick searches, so it suits every node of a model.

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
                parts[:0] = [
                    s > 0 for s in symbols if not facts.possible(substitute(condition, {s.name: 0}))
                ]
    except Undecided, SliceError:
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


def plainest(facts: Facts, condition: Bool) -> Bool:
    """Return the shortest condition found that holds at exactly the same sizes.

    >>> from stridecut.symbolic import minimum
    >>> plainest(Facts(), eq(minimum(Symbol("T"), 4), 4))
    T >= 4
    """
    condition = min(condition, all_of(plainly(facts, condition)), key=weight_of)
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
    """Return the weakest assumption under which a condition holds, as text.

    It may leave out empty inputs. There is none if only empty inputs would meet it.

    >>> from stridecut.symbolic import minimum
    >>> a, b = Symbol("a"), Symbol("b")
    >>> assumption_for(Facts(), eq(minimum(a, 2) + minimum(b, 13), 15))
    'a>=2 and b>=13'
    """
    if isinstance(condition, bool):
        return None
    filled = facts.assume(all_of(not_empty(facts, sorted(condition.symbols))))
    if never(filled, condition):
        return None
    found = unless_empty(plainest(facts, condition), filled)
    if isinstance(found, Condition):
        guesses = islice(_guesses(facts, condition), _MAX_GUESSES)
        parts = [guess for guess in guesses if never(filled, found, negate(guess))]
        if never(facts, *parts, negate(found)):
            for part in sorted(parts, key=weight_of, reverse=True):
                rest = [other for other in parts if other != part]
                parts = rest if never(facts, *rest, negate(found)) else parts
            found = min(found, all_of(parts), key=lambda each: len(str(each)))
    return compact(found) if len(str(found)) <= _MAX_HINT else None


def not_empty(facts: Facts, names: Iterable[str]) -> list[Bool]:
    """Return the conditions that these sizes are not 0, but for those that have to be."""
    return [filled for name in names if facts.possible(filled := Symbol(name) >= 1)]


def unless_empty(condition: Bool, filled: Facts) -> Bool:
    """Leave out the alternatives that need an empty axis: `batch == 0 or n <= 512` is no help."""
    if type(condition) is not AnyOf:
        return condition
    parts = [part for part in condition.args if not never(filled, part)]
    return any_of(parts) if parts else condition


def as_assumptions(facts: Facts, names: frozenset[str]) -> list[str | Bool]:
    """Return what the facts say about these symbols alone, as `assume=` takes it."""
    said: list[str | Bool] = []
    for symbol in map(Symbol, sorted(names)):
        low, high = facts.bounds(symbol)
        if low < 0:
            said.append(f"signed({symbol})")
        if low != 0 and low >= -facts.limit:
            said.append(symbol >= low)
        if high < facts.limit:
            said.append(symbol <= high)
    return said + [fact for fact in facts.relations if fact.symbols <= names]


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
    yield from sorted(dict.fromkeys(inner), key=weight_of)
    yield from (eq(Symbol(name), 1) for name in sorted(condition.symbols))


def _thresholds(facts: Facts, symbol: Symbol, broken: Bool) -> Iterator[Bool]:
    """Yield the widest `symbol >= k` and `symbol <= k` under which nothing is broken."""
    sizes = range(min(facts.bounds(symbol)[1], LARGE) + 1)
    if never(facts, broken, symbol >= sizes[-1]):
        yield symbol >= bisect_left(sizes, True, key=lambda k: never(facts, broken, symbol >= k))
    elif never(facts, broken, symbol <= 1):
        first = bisect_left(sizes, True, key=lambda k: not never(facts, broken, symbol <= k))
        yield symbol <= first - 1
