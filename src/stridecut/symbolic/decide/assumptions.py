"""Turning `assume=[...]` into facts."""

import ast
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from stridecut.errors import LimitError, SliceError, quoted
from stridecut.symbolic.decide.budget import Undecided
from stridecut.symbolic.decide.facts import INT64_MAX, Facts
from stridecut.symbolic.expr import read_condition
from stridecut.symbolic.logic import Bool, Condition
from stridecut.symbolic.text import clean, dotted_name, syntax_tree, without_comments

type Assumptions = str | Iterable[str | Bool] | None

MAX_ASSUMPTIONS = 1_000


def read_assumptions(assume: Assumptions = (), limit: int = INT64_MAX) -> Facts:
    """Return the facts that the assumptions state, for symbols of at most `limit`.

    Raises `SliceError` if they contradict each other.

    >>> read_assumptions(["h % 2 == 0", "signed(k)"]).relations
    (h % 2 == 0,)
    """
    if assume is None:
        return _facts((), limit)
    listed: tuple[Any, ...] = (assume,)
    single = isinstance(assume, str) or getattr(assume, "ndim", None) == 0
    if isinstance(assume, Iterable) and not single:
        listed = tuple(assume)
    for item in listed:
        if not isinstance(item, str | Condition | bool):
            raise SliceError(
                f"an assumption is a string such as 'n >= 4', not the {type(item).__name__} "
                f"{quoted(item)}"
            )
    return _facts(listed, limit)


@lru_cache(maxsize=256)
def _facts(assumptions: tuple[str | Bool, ...], limit: int) -> Facts:
    signed: list[str] = []
    conditions: list[tuple[str | Bool, Bool]] = []
    for item in assumptions:
        if not isinstance(item, str):
            conditions.append((str(item), item))
        elif text := clean(without_comments(item)):
            tree = syntax_tree(text, item, "an assumption (equality is written ==)")
            for part in tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree]:
                if names := _signed_names(part):
                    signed += names
                else:
                    conditions.append((text, read_condition(part)))
    if len(conditions) > MAX_ASSUMPTIONS:
        raise LimitError(f"there are more assumptions than the limit of {MAX_ASSUMPTIONS:,}")
    facts = Facts(limit).signed(signed)
    for position, (shown, condition) in enumerate(conditions):
        try:
            contradicts = facts.example(condition) is None
        except Undecided:
            contradicts = False
        if contradicts:
            earlier = "the assumptions before it, or " if position else ""
            raise SliceError(
                f"assumption {quoted(shown)} can never hold: it contradicts {earlier}the range of "
                f"a symbol, which is 0 to {limit} unless declared as in 'signed(k)'"
            )
        facts = facts.assume(condition)
    return facts


def _signed_names(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Call) and dotted_name(node.func) == "signed" and not node.keywords:
        names = [arg.id for arg in node.args if isinstance(arg, ast.Name)]
        return names if len(names) == len(node.args) else []
    return []
