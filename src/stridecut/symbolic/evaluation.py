"""Testing a condition at a point, with no expression built on the way."""

from collections.abc import Mapping
from math import prod
from typing import Any

from stridecut.symbolic.expr import (
    Compare,
    FloorDiv,
    Max,
    Min,
    Product,
    Select,
    Sum,
    Symbol,
    compare,
)
from stridecut.symbolic.logic import AllOf, AnyOf, Bool

_FOLDS: dict[type, Any] = {Min: min, Max: max, Product: prod, AllOf: all, AnyOf: any}


def satisfied(condition: Bool, values: Mapping[str, int]) -> bool:
    """Whether a condition holds. It does not where it divides by zero."""

    def value_of(node: Any) -> Any:
        kind = type(node)
        if kind is Symbol:
            return values[node.name]
        if kind is Sum:
            return sum([c * value_of(atom) for atom, c in node.terms], node.constant)
        if kind is Compare:
            return compare(value_of(node.value), node.relation)
        if kind is FloorDiv:
            return value_of(node.args[0]) // value_of(node.args[1])
        if kind is Select:
            return value_of(node.args[1 if value_of(node.args[0]) else 2])
        return _FOLDS[kind](map(value_of, node.args)) if kind in _FOLDS else node

    try:
        return bool(value_of(condition))
    except ZeroDivisionError:
        return False
