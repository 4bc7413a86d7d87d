"""`min`, `max` and `//` without the parts that the facts show can never matter."""

from collections.abc import Iterable
from math import inf

from stridecut.symbolic.decide.facts import INT64_MAX, Facts
from stridecut.symbolic.expr import (
    Extreme,
    Int,
    Max,
    Min,
    as_division,
    assemble,
    candidates,
    distribute,
    extreme,
    floordiv,
    opposite,
)
from stridecut.symbolic.node import weight_of

_MAX_PAIRWISE = 8


def least(facts: Facts, *values: Int) -> Int:
    """Return `min(values)`, without the arguments that can never win."""
    return prune(facts, Min, values)


def greatest(facts: Facts, *values: Int) -> Int:
    """Return `max(values)`, without the arguments that can never win."""
    return prune(facts, Max, values)


def prune(facts: Facts, kind: Extreme, values: Iterable[Int]) -> Int:
    args = candidates(kind, _by_intervals(facts, kind, list(values)))
    constant = next((arg for arg in args if isinstance(arg, int)), None)
    if constant is not None and kind is Max:
        args = candidates(kind, [_within(arg, constant, inf) for arg in args])
    if 1 < len(args) <= _MAX_PAIRWISE:
        for arg in sorted(args, key=weight_of, reverse=True):
            if any(
                other is not arg and facts.proves(other <= arg if kind is Min else other >= arg)
                for other in args
            ):
                args.remove(arg)
    return assemble(kind, args)


def _by_intervals(facts: Facts, kind: Extreme, values: list[Int]) -> list[Int]:
    """Drop the values that plainly lose, before any work is spent on flattening them."""
    spans = [facts.bounds(value) for value in values]
    if kind is Max:
        spans = [(-high, -low) for low, high in spans]
    best = min(range(len(values)), key=lambda i: (spans[i][1], weight_of(values[i])))
    return [v for i, v in enumerate(values) if i == best or spans[i][0] < spans[best][1]]


def _within(value: Int, low: float, high: float) -> Int:
    """Drop the inner clamps that an outer one covers: `max(min(max(a, 0), b), 0)` needs one 0.

    The result equals `value` once both are clamped to `[low, high]`.
    """
    if not isinstance(value, Min | Max):
        return value
    kind, args = type(value), list(value.args)
    if isinstance(edge := args[-1], int):
        if edge <= low if kind is Min else edge >= high:
            return edge
        if edge >= high if kind is Min else edge <= low:
            args.pop()
        low, high = (low, min(high, edge)) if kind is Min else (max(low, edge), high)
    inner = [_within(arg, low, high) for arg in args]
    if tuple(inner) == value.args:
        return value
    return extreme(kind, inner)


def quotient(facts: Facts, numerator: Int, denominator: Int) -> Int:
    """Return `numerator // denominator`, using the facts."""
    if denominator == 1:
        return numerator
    if isinstance(denominator, int) and (spread := distribute(numerator)):
        kind = spread[0] if denominator > 0 else opposite(spread[0])
        return prune(facts, kind, [quotient(facts, arg, denominator) for arg in spread[1]])
    result = floordiv(numerator, denominator)
    low, high = facts.bounds(result)
    if (
        high - low == 1
        and (division := as_division(result))
        and isinstance(division[1], int)
        and division[1] >= INT64_MAX
    ):
        # Two values are left, so a clamp says it, and divisors stop growing along a chain.
        numerator, denominator = division
        return greatest(facts, least(facts, numerator - high * (denominator - 1), high), low)
    return low if low == high else result
