"""Turning `assume=[...]` into facts."""

import ast
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, reduce

from stridecut.errors import LimitError, SliceError, quoted
from stridecut.symbolic.decide.budget import Undecided
from stridecut.symbolic.decide.facts import INT64_MAX, Facts
from stridecut.symbolic.expr import read_condition
from stridecut.symbolic.logic import Bool, Condition
from stridecut.symbolic.text import clean, dotted_name, syntax_tree, without_comments

type Assumptions = str | Iterable[str | Bool] | None

MAX_ASSUMPTIONS = 1_000
_FEW = 16


def read_assumptions(assume: Assumptions = (), limit: int = INT64_MAX) -> Facts:
    """Return the facts that the assumptions state, for symbols of at most `limit`.

    Raises `SliceError` if they contradict each other.

    >>> read_assumptions(["h % 2 == 0", "signed(k)"]).relations
    (h % 2 == 0,)
    """
    listed: tuple[object, ...] = () if assume is None else (assume,)
    if (
        isinstance(assume, Iterable)
        and not isinstance(assume, str)
        and getattr(assume, "ndim", True)
    ):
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
    if (count := _first_contradiction(facts, [condition for _, condition in conditions])) is None:
        return reduce(Facts.assume, [condition for _, condition in conditions], facts)
    earlier = "the assumptions before it, or " if count > 1 else ""
    raise SliceError(
        f"assumption {quoted(conditions[count - 1][0])} can never hold: it contradicts {earlier}"
        f"the range of a symbol, which is 0 to {limit} unless declared as in 'signed(k)'"
    )


def _first_contradiction(facts: Facts, conditions: list[Bool]) -> int | None:
    """Return how many conditions, from the first on, it takes to contradict each other."""

    def contradict(count: int) -> bool | None:
        with suppress(Undecided, LimitError):
            return facts.example(*conditions[:count]) is None
        return None

    count = len(conditions)
    while (found := contradict(count)) is None:  # a shorter start may still be decided
        count = count - 1 if count <= _FEW else count // 2
    return bisect_left(range(count), True, key=lambda n: bool(contradict(n))) if found else None


def _signed_names(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Call) and dotted_name(node.func) == "signed" and not node.keywords:
        names = [arg.id for arg in node.args if isinstance(arg, ast.Name)]
        return names if len(names) == len(node.args) else []
    return []
