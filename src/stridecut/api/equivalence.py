"""Whether two slices are equal at every size: a proof, or a counterexample."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, product

from stridecut.api.infer import shape_after
from stridecut.api.reading import open_scope, select
from stridecut.api.spec import Spec, free_symbols, ops_of
from stridecut.core.index import MAX_RANK, Range, Reach, reach
from stridecut.core.scope import Indeterminate, Scope, Shape, ShapeLike, is_placeholder
from stridecut.core.selection import Selection
from stridecut.dialects.base.op import Op
from stridecut.dialects.numpy import BasicIndex
from stridecut.errors import InvalidSliceError, LimitError, SliceError, UndefinedSliceError
from stridecut.symbolic import (
    Assumptions,
    Bool,
    Facts,
    Symbol,
    Undecided,
    eq,
    negate,
    substitute,
    symbols_of,
)

_LOW_RANKS = 10  # frameworks have special paths for these, so each is tried
_SMALL_SIZES = 6
_SMALL_TRIES = 500


@dataclass(frozen=True)
class Equivalence:
    """`holds` is `True`, `False`, or `None` if undecided. Only a proof is truthy.

    A counterexample gives each symbol's value. An unknown size on axis 2 is called `size_2`,
    and an unknown rank `rank`.
    """

    holds: bool | None
    counterexample: dict[str, int] | None = None

    def __bool__(self) -> bool:
        return self.holds is True


def equivalent(a: Spec, b: Spec, shape: ShapeLike, assume: Assumptions = ()) -> Equivalence:
    """Tell whether two specs are valid at the same sizes and take the same elements there.

    The answer is never wrong. Past a budget of work, or with a bound of `UNKNOWN`, it is
    undecided.

    >>> equivalent("[1:][1:]", "[2:]", ("n",)).holds
    True
    >>> equivalent("[::2][::-1]", "[::-2]", ("n",))
    Equivalence(holds=False, counterexample={'n': 2})
    """
    left, right = ([op.unassuming() for op in ops_of(spec)] for spec in (a, b))
    scope = open_scope(left + right, assume)
    if shape is None:
        return compare_at_every_rank(left, right, scope)
    return compare(left, right, scope.shape(shape), scope)


def joint_reach(ops: Sequence[Op]) -> Reach:
    """Return the input axes that a chain may name: an op reaches past those removed before it."""
    front = back = gone_front = gone_back = 0
    for op in ops:
        named = picked = op.reach()
        front, back = max(front, gone_front + named.front), max(back, gone_back + named.back)
        if isinstance(op, BasicIndex):
            picked = reach(tuple([entry for entry in op.index if not isinstance(entry, Range)]))
        gone_front, gone_back = gone_front + picked.front, gone_back + picked.back
    return Reach(front, back)


def compare_at_every_rank(
    left: Sequence[Op], right: Sequence[Op], scope: Scope, if_left_runs: bool = False
) -> Equivalence:
    """Past the axes that the ops name, more axes change nothing, so a few ranks settle it."""
    holds: bool | None = True
    try:
        a, b = joint_reach(left), joint_reach(right)
        named = max(a.front, b.front) + max(a.back, b.back)
    except Indeterminate:
        named, holds = 0, None  # a counterexample may still turn up
    limited = any(op.name != "numpy" for op in (*left, *right))
    highest = max(named + 1, _LOW_RANKS * limited)
    if highest > MAX_RANK // 8:
        return Equivalence(None)
    ranks = set(range(highest + 1))
    if limited and holds:
        ranks |= {_rank_at_limit(ops, highest, scope) for ops in (left, right)}
    for rank in sorted(ranks):
        inner = scope.fork()
        shape = inner.shape((None,) * rank)
        answer = compare(left, right, shape, inner, if_left_runs)
        if answer.counterexample is not None:
            return Equivalence(False, {"rank": rank, **answer.counterexample})
        holds = holds and answer.holds
    return Equivalence(holds)


def _rank_at_limit(ops: Sequence[Op], low: int, scope: Scope) -> int:
    """Return the rank at which the ops start or stop being refused, from `low` up; or `low`."""
    scope = scope.fork()
    shape = scope.shape((None,) * low)

    def refused(rank: int) -> bool | None:
        padded = shape[: low // 2] + (1,) * (rank - low) + shape[low // 2 :]  # unnamed axes
        try:
            shape_after(ops, padded, scope.fork())
        except InvalidSliceError, UndefinedSliceError:
            return True
        except LimitError:
            return None  # our limit, not an op's
        return False

    if (usual := refused(low)) == refused(MAX_RANK):
        return low
    rank = bisect_left(range(MAX_RANK), True, low, key=lambda rank: refused(rank) != usual)
    return low if refused(rank) is None else rank


def compare(
    left: Sequence[Op], right: Sequence[Op], shape: Shape, scope: Scope, if_left_runs: bool = False
) -> Equivalence:
    """Compare under the scope's facts. With `if_left_runs`, a left that never runs equals all."""
    if any(op.has_unknowns for op in (*left, *right)):
        return Equivalence(None)
    if left == right:
        return Equivalence(True)
    facts = scope.facts
    names = free_symbols((*left, *right)).union(*map(symbols_of, shape))
    in_range = [size <= facts.limit for size in shape if facts.bounds(size)[1] > facts.limit]
    undecided = False
    try:
        outcome = _outcome(left, shape, scope)
        if if_left_runs and outcome[0] is None:
            return Equivalence(True)
        for case in _ways_to_differ(outcome, _outcome(right, shape, scope)):
            try:
                if (values := facts.example(*case, *in_range, symbols=names)) is not None:
                    return _refuted(values, shape)
            except Undecided:
                undecided = True
    except Indeterminate, LimitError, RecursionError:
        undecided = True
    return _try_small_sizes(left, right, shape, facts, names) if undecided else Equivalence(True)


Outcome = tuple["Selection | None", list[Bool]]


def _outcome(ops: Sequence[Op], shape: Shape, scope: Scope) -> Outcome:
    """Return the selection, and the conditions under which it is valid."""
    scope = scope.fork()
    try:
        selection = select(ops, shape, scope)
    except InvalidSliceError, UndefinedSliceError:
        return None, [False]
    return selection, [requirement.condition for requirement in scope.requirements]


def _ways_to_differ(left: Outcome, right: Outcome) -> Iterator[list[Bool]]:
    for (_, valid), (_, others) in ((left, right), (right, left)):
        for position, condition in enumerate(others):
            if condition not in valid:
                yield [*valid, *others[:position], negate(condition)]
    if left[0] is not None and right[0] is not None:
        for difference in left[0].differences(right[0]):
            if difference is not False:
                yield [*left[1], *right[1], difference]


def _refuted(values: dict[str, int], shape: Shape) -> Equivalence:
    named = {name: value for name, value in values.items() if not is_placeholder(name)}
    for axis, size in enumerate(shape):
        if any(map(is_placeholder, symbols_of(size))):
            named[f"size_{axis}"] = substitute(size, values)
    return Equivalence(False, named)


def _try_small_sizes(
    left: Sequence[Op], right: Sequence[Op], shape: Shape, facts: Facts, names: frozenset[str]
) -> Equivalence:
    """Look for a counterexample by running both, where reasoning gave no answer."""
    tries = _SMALL_TRIES * 4 // max(len(left) + len(right), 4)
    points = islice(product(range(_SMALL_SIZES), repeat=len(names)), tries * 20)
    for point in sorted(points, key=sum)[:tries]:
        pinned = [eq(Symbol(name), value) for name, value in zip(sorted(names), point, strict=True)]
        try:
            values = facts.example(*pinned)
            if values is None:
                continue
            sizes = tuple([substitute(size, values) for size in shape])
            outcomes = [
                _outcome(
                    [op.map_bounds(partial(substitute, values=values)) for op in ops],
                    sizes,
                    Scope(facts),
                )
                for ops in (left, right)
            ]
        except Undecided, Indeterminate, SliceError:
            continue
        if any(all(case) for case in _ways_to_differ(*outcomes)):
            return _refuted(values, shape)
    return Equivalence(None)
