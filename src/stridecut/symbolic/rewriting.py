"""Rebuilding an expression or condition from changed parts."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

from stridecut.symbolic.conditions import AllOf, AnyOf, Compare, all_of, any_of, compare, where
from stridecut.symbolic.expr import (
    FloorDiv,
    Int,
    Max,
    Min,
    Node,
    Product,
    Select,
    Sum,
    Symbol,
    combine,
    extreme,
    floordiv,
    multiply,
)


def rebuild(node: Node, visit: Callable[[Any], Any]) -> Any:
    """Return `node` with `visit` applied to each child, in normal form again.

    An arm that a condition rules out is not visited: it may divide by zero.
    """
    args = node.args
    if type(node) is Sum:
        return combine([(visit(atom), c) for atom, c in node.terms], node.constant)
    if type(node) is FloorDiv:
        return floordiv(visit(args[0]), visit(args[1]))
    if isinstance(node, Min | Max):
        return extreme(type(node), map(visit, args))
    if type(node) is Compare:
        return compare(visit(node.value), node.relation)
    if type(node) is Product:
        return reduce(multiply, map(visit, args))
    if type(node) is Select:
        test = visit(args[0])
        if isinstance(test, bool):
            return visit(args[1] if test else args[2])
        return where(test, visit(args[1]), visit(args[2]))
    if isinstance(node, AllOf | AnyOf):
        return (all_of if type(node) is AllOf else any_of)(map(visit, args))
    return node


def transform(value: Any, rule: Callable[[Node], Any]) -> Any:
    """Rewrite from the top: `rule` returns a node's replacement, or `None` to descend."""
    done: dict[Node, Any] = {}

    def visit(node: Any) -> Any:
        if not isinstance(node, Node):
            return node
        result = done.get(node)
        if result is None:
            result = rule(node)
            done[node] = result = rebuild(node, visit) if result is None else result
        return result

    return visit(value)


def substitute(value: Any, values: Mapping[str, Int]) -> Any:
    """Replace symbols in an expression or condition. Anything else is returned as it is."""

    def rule(node: Node) -> Any:
        if type(node) is Symbol:
            return values.get(node.name, node)
        return node if values.keys().isdisjoint(node.symbols) else None

    return transform(value, rule)


def walk(value: object) -> Iterator[Node]:
    """Yield each distinct node of an expression or condition, parents first."""
    pending = [value] if isinstance(value, Node) else []
    seen = set(pending)
    while pending:
        node = pending.pop()
        yield node
        fresh = [child for child in node.children if child not in seen]
        seen.update(fresh)
        pending += fresh
