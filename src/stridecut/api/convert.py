"""Writing any slice in any framework's spelling."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from stridecut.api.infer import shape_after
from stridecut.api.reading import open_scope, read, select
from stridecut.api.spec import Chain, Spec, free_symbols, ops_of
from stridecut.core.index import AXIS_SIZE, UNKNOWN, Bound, Range, expand, from_python, map_bounds
from stridecut.core.scope import (
    Indeterminate,
    Scope,
    Shape,
    ShapeLike,
    is_placeholder,
    mentions_placeholder,
)
from stridecut.core.selection import output_shape
from stridecut.dialects.base import registry
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.writing import Target
from stridecut.dialects.lowering.lower import lower
from stridecut.dialects.lowering.plain_integers import lower_integers
from stridecut.dialects.lowering.spelling import EFFORT, holds, sized
from stridecut.dialects.numpy import BasicIndex, Squeeze, Unsqueeze
from stridecut.errors import NotExpressibleError, SliceError, quoted
from stridecut.symbolic import (
    Assumptions,
    Bool,
    Expr,
    Facts,
    Symbol,
    Undecided,
    all_of,
    conjuncts,
    substitute,
    symbols_of,
    weight_of,
)


def targets() -> tuple[str, ...]:
    """Return the names that `convert` takes.

    >>> "onnx" in targets()
    True
    """
    return registry.framework_names()


def profiles() -> tuple[str, ...]:
    """Return the names of the back ends that take only part of their framework's slices.

    >>> "tflite:gpu" in profiles()
    True
    """
    return registry.profile_names()


def _target(to: object) -> Target:
    if not isinstance(to, str):
        raise SliceError(f"a target is a name such as 'onnx', not {quoted(to)}")
    return registry.target(to)


def convert(spec: Spec, to: str, shape: ShapeLike = None, assume: Assumptions = ()) -> Chain:
    """Return ops of the target that take the same elements at every size that the spec allows.

    `to` is one of `targets()` or `profiles()`, an opset as in `"onnx:9"`, or one op's name.
    No op is invalid, undefined or hazardous at any such size, and an index that is out of
    range is still refused. An identity gives no ops. Raises `NotExpressibleError`, with the
    shape or assumption that would do, where the target cannot take the slice.

    >>> convert("[1:3, ::-1]", "torch", ("n", 5))
    chain(flip(axes=[1]), torch.slice(dim=0, start=1, end=3, step=1))
    >>> convert("[1:3]", "tf", (4, 5))
    chain(tf.Slice(begin=[1, 0], size=[2, -1]))
    """
    target = _target(to)
    if type(spec) is tuple and type(shape) is tuple and type(assume) is tuple and not assume:
        quick = lower_integers(from_python(spec), shape, target.writers)  # the commonest call
        if quick is not None:
            return Chain(quick)
    ops = tuple([op.unassuming() for op in ops_of(spec)])
    if type(assume) is not tuple and isinstance(assume, Iterator):
        assume = tuple(assume)  # it is read more than once
    scope = open_scope(ops, assume)
    sizes = None if shape is None else scope.shape(shape)
    if len(ops) > 1:
        ops = _fused(ops, sizes, scope.fork(), assume)
    if sizes is not None and len(ops) == 1:
        quick = _convert_integers(ops[0], sizes, target, scope)
        if quick is not None:
            return Chain(quick)
    limit = target.writers[0].op.size_limit
    if limit < scope.facts.limit:
        if any([type(size) is int and size > limit for size in sizes or ()]):
            raise NotExpressibleError(f"{to} takes sizes up to {limit}, but the shape is {sizes}")
        scope = open_scope(ops, assume, limit)
        sizes = None if sizes is None else scope.shape(_unnamed(sizes))
    conversion = _Conversion(target, scope)
    known_shape = sizes is not None and all([type(size) is int for size in sizes])
    try:
        for op in ops:
            sizes = conversion.add(op, sizes)
    except NotExpressibleError as error:
        if ":" not in target.name:
            raise
        raise NotExpressibleError(f"on {target.name}, {error}") from None
    except Indeterminate as error:
        raise NotExpressibleError(
            f"cannot convert to {to}: {error}; give the shape, and a value or a name for each '?'"
        ) from None
    if conversion.missing:
        advice = _advice(conversion.missing, scope.facts, known_shape)
        raise NotExpressibleError(f"{to} cannot take this slice at every size; {advice}")
    return Chain(conversion.ops)


def to_code(chain: Spec, to: str, shape: ShapeLike = None) -> str:
    """Return source that defines `apply(x, ...)`, which runs converted ops in their framework.

    It is C++ for ACL, JavaScript for WebNN, and Python otherwise. A symbol that is a size in
    `shape` is read from `x`, and the others are parameters, in alphabetical order. Raises
    `SliceError` for an op of another framework, or a value known only at run time.

    >>> print(to_code(convert("[:k]", "torch"), "torch"))
    import torch
    <BLANKLINE>
    <BLANKLINE>
    def apply(x, k):
        x = torch.ops.aten.slice(x, 0, None, k, 1)
        return x
    <BLANKLINE>
    """
    from stridecut.dialects.lowering.code import render

    source, ops = _target(to).source, ops_of(chain)
    for op in ops:
        if op.name not in source.statements:
            raise SliceError(f"{op.name} has no code for {quoted(to)}; convert it first")
        if op.has_unknowns:
            raise SliceError("code needs a name for each value known only at run time ('?')")
        op.validate()
    return render(ops, source, None if shape is None else Scope(Facts()).shape(shape))


def taken_as_nonnegative(spec: Spec, shape: ShapeLike, assume: Sequence[str]) -> list[str]:
    """Return the symbols in the bounds that are 0 or more only because nothing says otherwise.

    >>> taken_as_nonnegative("[k:n, j]", ("n", 3), ["j >= 1"])
    ['k']
    """
    scope = open_scope((), assume)
    sizes = frozenset().union(*map(symbols_of, scope.shape(shape or ())))
    found = []
    for name in sorted(free_symbols(ops_of(spec)) - sizes):
        if scope.facts.bounds(Symbol(name))[0] == 0:
            loose = open_scope((), [f"signed({name})", *assume]).facts
            found += [] if loose.proves(Symbol(name) >= 0) else [name]
    return found


def _convert_integers(op: Op, shape: Shape, target: Target, scope: Scope) -> list[Op] | None:
    if type(op) is BasicIndex:
        return lower_integers(op.index, shape, target.writers)
    if not all([type(size) is int for size in shape]):
        return None
    scope = scope.fork()
    try:
        index = read(op, shape, scope)
    except Indeterminate:
        return None
    return lower_integers(index, shape, target.writers)


def _unnamed(sizes: Shape) -> tuple[int | Expr | None, ...]:
    return tuple([None if type(s) is Symbol and is_placeholder(s.name) else s for s in sizes])


def _fused(
    ops: Sequence[Op], shape: Shape | None, scope: Scope, assume: Assumptions
) -> tuple[Op, ...]:
    """Return a chain as few ops. With integers throughout, at most one of them slices."""
    unbound = free_symbols(ops) or any([op.has_unknowns for op in ops])
    if shape is None or unbound or not all([type(size) is int for size in shape]):
        from stridecut.api.simplify import simplify

        return simplify(Chain(ops), None if shape is None else _unnamed(shape), assume).ops
    selection = select(ops, shape, scope)
    index, *emptied = selection.stages()
    if not emptied:
        return (BasicIndex.of(index),)
    # A new axis can be emptied only once it is there, so it comes before the slice.
    lengths = iter([count for source, count, _ in selection.axes if source is None])
    added = Unsqueeze([position for position, entry in enumerate(index) if entry is None])
    return added, BasicIndex.of(tuple([Range(0, next(lengths)) if e is None else e for e in index]))


class _Conversion:
    """The ops written so far, and the conditions that the user would have to assume."""

    def __init__(self, target: Target, scope: Scope) -> None:
        self.writers, self.scope = target.writers, scope.fork()
        self.ops: list[Op] = []
        self.missing: list[Bool] = []

    def add(self, op: Op, shape: Shape | None) -> Shape | None:
        """Write one op, and return the shape after it."""
        if not isinstance(op, Squeeze | Unsqueeze) or op.has_unknowns:
            return self._lower(op, shape)
        limits, earlier = self.writers[0], len(self.ops)
        if limits.helpers_too and (shape is not None or not limits.empty):
            shape = self._lower(op, shape)  # only to check it against the limits
        else:
            shape = shape_after([op], shape, self.scope)
        self.ops[earlier:] = [op] if op.axes else []
        return shape

    def _lower(self, op: Op, shape: Shape | None) -> Shape | None:
        gap = None
        if shape is None:
            op.validate()
            front, back, exact = op.reach()
            gap = None if exact else front
            shape = self.scope.shape((None,) * (front + back + (not exact)))
        elif self.scope.placeholders:
            shape = tuple([sized(size, self.scope) for size in shape])
        before, first_unknown = self.scope.facts, self.scope.placeholders + 1
        index = read(op, shape, self.scope)
        if any([e is UNKNOWN or (type(e) is Range and UNKNOWN in e) for e in index]):
            index = map_bounds(index, lambda b: self.scope.bound(b, 0) if b is UNKNOWN else b)
        after = output_shape(index, shape, self.scope)
        unknowns = range(first_unknown, self.scope.placeholders + 1)
        stages = [(index, shape, gap)]
        if gap is not None and op.lists_axes and not all(w.op.lists_axes for w in self.writers):
            # At a small rank its back axes precede its front ones, so each end is a stage.
            index = expand(index, len(shape))
            stages = [(index[:gap], shape[: gap + 1], gap), (index[gap:], shape[gap:], 0)]
        for entries, sizes, spare in stages:
            lowered = lower(entries, sizes, self.writers, self.scope, before, spare)
            ops = lowered.ops
            if lowered.scope.placeholders and not lowered.missing:
                ops = [op.map_bounds(partial(_public, unknowns)) for op in ops]
            self.ops += ops
            self.missing += lowered.missing
            self.scope = lowered.scope
        return after if gap is None else None


def _public(unknowns: range, bound: Expr) -> Bound:
    """Return a bound without placeholders: each is a `?` of the source, or its axis's size."""
    if bound.symbols.isdisjoint(f"?{number}" for number in unknowns):
        result: Bound = substitute(
            bound, {s: AXIS_SIZE for s in bound.symbols if is_placeholder(s)}
        )
        return result
    if type(bound) is Symbol:
        return UNKNOWN
    raise Indeterminate(None, "the target needs a bound worked out from one known only at run time")


def _advice(missing: list[Bool], facts: Facts, known_shape: bool) -> str:
    """Name assumptions that make the conversion possible, as lower bounds if those will do."""
    needed = all_of(missing)
    if mentions_placeholder(needed):
        return (
            "give a shape with numbers, or with names that assume= can speak of, and name any '?'"
        )
    chosen, symbols = needed, [Symbol(name) for name in sorted(symbols_of(needed))]
    for also in ((), [symbol >= 1 for symbol in symbols]):
        with suppress(Undecided):
            least = facts.example(needed, *also, effort=EFFORT) or {}
            floors = all_of(s >= least[s.name] for s in symbols if least.get(s.name))
            if floors is not True and holds(facts.assume(floors), needed):
                chosen = floors
                break
        if weight_of(needed) < 12 * len(conjuncts(needed)):
            break  # it is short enough to read as it is
    parts = list(conjuncts(chosen))
    for part in sorted(parts, key=lambda part: -len(str(part))):
        if holds(facts.assume(all_of([other for other in parts if other is not part])), part):
            parts.remove(part)
    way = "bind its symbols" if known_shape else "give a known shape"
    return f"{way}, or assume {[str(part) for part in parts]}"
