"""Applying ops to a shape: the loop that every public function shares."""

from collections.abc import Iterable

from stridecut.api.spec import Spec, free_symbols, ops_of
from stridecut.core.index import MAX_RANK, Index
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.core.selection import Selection, resolve
from stridecut.dialects.base.op import Op
from stridecut.dialects.numpy import BasicIndex
from stridecut.errors import LimitError, SliceError
from stridecut.symbolic import INT64_MAX, Assumptions, Facts, read_assumptions

_BLANK = Facts()


def open_scope(ops: Iterable[Op], assume: Assumptions = (), limit: int = INT64_MAX) -> Scope:
    """Return a scope under the assumptions, with the size limit of the narrowest op."""
    for op in ops:
        if op.size_limit < limit:
            limit = op.size_limit
    if type(assume) is tuple and not assume and limit == INT64_MAX:
        return Scope(_BLANK)
    return Scope(read_assumptions(assume, limit))


def read(op: Op, shape: Shape, scope: Scope) -> Index:
    """Return the index that an op means on a shape. May raise `Indeterminate`."""
    if len(shape) > MAX_RANK:
        raise LimitError(f"rank {len(shape):,} is past the limit of {MAX_RANK:,}")
    if type(op) is BasicIndex:
        scope.op = ""
        return op.index
    scope.op = op.name
    op.validate()
    return op.read(shape, scope)


def select(ops: Iterable[Op], shape: Shape, scope: Scope) -> Selection:
    """Return what the ops take from a shape, as one selection. May raise `Indeterminate`."""
    selection = None
    for op in ops:
        step = resolve(read(op, shape, scope), shape, scope)
        selection = step if selection is None else selection.then(step)
        shape = step.shape
    return Selection.whole(shape) if selection is None else selection


def select_known(spec: Spec, shape: Iterable[int]) -> Selection:
    """Return the selection, all in integers, that a spec takes from a real array's shape."""
    ops = ops_of(spec)
    if unbound := sorted(free_symbols(ops)):
        example = ", ".join(f"{name}=..." for name in unbound)
        raise SliceError(
            f"the slice has unbound symbols; give them values with bind(spec, {example})"
        )
    if any(op.has_unknowns for op in ops):
        raise SliceError("the slice has a value known only at run time ('?'); name it and bind it")
    scope = open_scope(ops)
    try:
        return select(ops, scope.shape(shape), scope)
    except Indeterminate as error:
        raise SliceError(str(error)) from None
