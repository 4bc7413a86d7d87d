"""Shorter chains that are proved equal."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from stridecut.api.equivalence import compare, compare_at_every_rank, joint_reach
from stridecut.api.infer import shape_after
from stridecut.api.reading import open_scope, select
from stridecut.api.spec import Chain, Spec, free_symbols, ops_of
from stridecut.core.fusion import single_index
from stridecut.core.index import MAX_RANK, Index, Reach, abbreviate
from stridecut.core.scope import Indeterminate, Scope, Shape, ShapeLike
from stridecut.dialects.base import registry
from stridecut.dialects.base.op import Op
from stridecut.dialects.lowering.lower import lower
from stridecut.dialects.numpy import BasicIndex
from stridecut.errors import InvalidSliceError, LimitError, NotExpressibleError, UndefinedSliceError
from stridecut.symbolic import Assumptions, Int, symbols_of, weight_of

_MAX_WEIGHT = 40
_PLAIN_WEIGHT = 14
_DEAR_FAILURES = 12  # symbolic bounds and tangled sizes are slow to search, so they get few tries
_WINDOW = 4  # neighbours tried together, where a whole chain does not fuse


class _Step(NamedTuple):
    """An op, with the shape and the facts that it meets."""

    op: Op
    shape: Shape | None
    scope: Scope


def simplify(spec: Spec, shape: ShapeLike = None, assume: Assumptions = ()) -> Chain:
    """Return a chain that is proved equal and is never longer. An identity gives no ops.

    Fused ops become a Python index, or one op of their own kind where an index would accept
    more sizes. No symbol is added. With an unknown rank, the result is equal at every rank
    that the spec accepts.

    >>> simplify("[1:][:-1][::2]", ("n",))
    chain(numpy(index='[1:-1:2]'))
    >>> len(simplify("[::-1][::-1]"))
    0
    """
    ops = ops_of(spec)
    scope = open_scope(ops, assume)
    sizes = None if shape is None else scope.shape(shape)
    shape_after(ops, sizes, scope.fork())  # raises if the spec is valid at no size
    if (whole := _fuse(ops, sizes, scope)) is not None:
        return Chain(whole)
    if len(ops) == 1:
        return Chain(ops)
    kept: list[_Step] = []
    patience = _DEAR_FAILURES
    for op in ops:
        kept.append(_Step(op, sizes, scope))
        dear = any(free_symbols([step.op]) for step in kept[-_WINDOW:]) or any(
            weight_of(size) > _PLAIN_WEIGHT for size in sizes or ()
        )
        before = len(kept)
        while (patience or not dear) and (shortened := _shorten(kept)):
            kept[shortened[0] :] = shortened[1]
        if dear and patience and len(kept) == before:
            patience -= 1
        scope = scope.fork()
        sizes = shape_after((op.unassuming(),), sizes, scope)
    return Chain([step.op for step in kept])


def _shorten(kept: list[_Step]) -> tuple[int, list[_Step]] | None:
    """Return where the last few steps start, and fewer steps that equal them."""
    for start in range(len(kept) - 1, max(len(kept) - _WINDOW, 0) - 1, -1):
        _, shape, scope = kept[start]
        fused = _fuse([step.op for step in kept[start:]], shape, scope)
        if fused is not None and len(fused) <= 1:
            return start, [_Step(op, shape, scope) for op in fused]
    return None


def _fuse(ops: Sequence[Op], shape: Shape | None, scope: Scope) -> list[Op] | None:
    """Return fewer ops that equal these, or `None`."""
    if any(op.has_unknowns for op in ops) or not all(map(_tractable, shape or ())):
        return None
    ops, scope = [op.unassuming() for op in ops], scope.fork()

    def equal(shorter: list[Op]) -> bool:
        if shape is None:
            return bool(compare_at_every_rank(ops, shorter, scope, if_left_runs=True))
        return bool(compare(ops, shorter, shape, scope))

    valid = scope.fork()
    try:
        reach = None if shape is not None else _searched_reach(ops)
        sizes = (
            valid.shape((None,) * (reach.front + reach.back + (not reach.exact)))
            if reach
            else shape
        )
        assert sizes is not None
        selection = select(ops, sizes, valid)
    except Indeterminate, LimitError, InvalidSliceError, UndefinedSliceError:
        return None
    if not all(map(_tractable, selection.shape)):
        return None
    if len(selection.axes) == len(sizes) and equal([]):
        return []
    if len(ops) == 1:
        return None
    index = single_index(selection, sizes, valid.facts, free_symbols(ops))
    if index is not None:
        fused: list[Op] = [BasicIndex.of(abbreviate(index, reach))]
        if equal(fused):
            return fused
        return next(filter(equal, _checking_ops(ops, index, sizes, valid, scope, reach)), None)
    if len(ops) > 2 and all(isinstance(size, int) for size in sizes) and not free_symbols(ops):
        return [BasicIndex.of(abbreviate(stage)) for stage in selection.stages()]
    return None


def _checking_ops(
    ops: Sequence[Op], index: Index, shape: Shape, valid: Scope, given: Scope, reach: Reach | None
) -> Iterator[list[Op]]:
    """Yield the index as one op of each kind in the chain, which may refuse the same sizes."""
    gap = None if reach is None or reach.exact else reach.front
    for kind in dict.fromkeys(type(op) for op in ops if "." in op.name):
        target = registry.target(kind.name.partition(".")[0])
        for writer in (writer for writer in target.writers if writer.op is kind):
            with suppress(NotExpressibleError):
                written = lower(index, shape, [writer], valid, given.facts, gap).ops
                if len(written) == 1 and free_symbols(written) <= free_symbols(ops):
                    yield written


def _tractable(size: Int) -> bool:
    """Whether proofs about a size are worth trying. On one symbol they nearly always succeed."""
    return weight_of(size) <= _MAX_WEIGHT * (4 if len(symbols_of(size)) == 1 else 1)


def _searched_reach(ops: Sequence[Op]) -> Reach:
    if ops and (first := ops[0].reach()).exact:
        return first
    front, back, _ = joint_reach(ops)
    return Reach(min(front, MAX_RANK // 16), min(back, MAX_RANK // 16))
