"""The value of an expression or condition at a point, with no expression built on the way."""

from collections.abc import Callable, Mapping
from math import prod
from operator import eq, ge, ne
from typing import Any

from stridecut.symbolic.expr import Compare, FloorDiv, Max, Min, Product, Select, Sum, Symbol
from stridecut.symbolic.logic import AllOf, AnyOf, Bool
from stridecut.symbolic.node import Node

_FOLDS: dict[type, Callable[..., int]] = {Min: min, Max: max, Product: prod, AllOf: all, AnyOf: any}


def evaluate(value: Node | int, values: Mapping[str, int]) -> int:
    """Only Python's operators touch the values, so they may be another library's integers."""

    def value_of(node: Any) -> int:
        kind = type(node)
        if kind is Symbol:
            return values[node.name]
        if kind is Sum:
            parts: list[int] = [c * value_of(atom) for atom, c in node.terms]
            return sum(parts, int(node.constant))
        if kind is Compare:
            return bool((ge, eq, ne)[node.relation](value_of(node.value), 0))
        if kind is FloorDiv:
            return value_of(node.args[0]) // value_of(node.args[1])
        if kind is Select:
            return value_of(node.args[1 if value_of(node.args[0]) else 2])
        return _FOLDS[kind](map(value_of, node.args)) if kind in _FOLDS else node

    return value_of(value)


def satisfied(condition: Bool, values: Mapping[str, int]) -> bool:
    """Whether a condition holds. It does not where it divides by zero."""
    try:
        return bool(evaluate(condition, values))
    except ZeroDivisionError:
        return False
