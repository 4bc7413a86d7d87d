"""Specs: every way to write a slice, turned into a sequence of ops."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from types import EllipsisType
from typing import Never, SupportsIndex, overload

from stridecut.api.binding import BoundIndex, generate_binder, read_values
from stridecut.core.index import AXIS_SIZE, Unknown, from_python
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.registry import build_op
from stridecut.dialects.numpy import BasicIndex
from stridecut.errors import InvalidSliceError, LimitError
from stridecut.symbolic import Expr, substitute

type Item = SupportsIndex | slice | EllipsisType | str | Expr | Unknown | None
type Spec = Item | tuple[Item, ...] | Op | Chain | Mapping[str, object]
"""A Python basic index, its text, an op, an op's `repr` or JSON form, or a chain."""

MAX_CHAIN = 100_000
_MAX_BINDERS = 1024


class Chain:
    """Slices applied in order. Iterating gives its ops, and the empty chain is the identity."""

    __slots__ = ("_hash", "ops")

    def __init__(self, ops: Iterable[Op] = ()) -> None:
        self.ops = tuple(ops)
        self._hash: int | None = None
        if len(self.ops) > MAX_CHAIN:
            raise LimitError(
                f"a chain of {len(self.ops):,} slices is past the limit of {MAX_CHAIN:,}"
            )

    def __iter__(self) -> Iterator[Op]:
        return iter(self.ops)

    def __len__(self) -> int:
        return len(self.ops)

    @overload
    def __getitem__(self, position: int) -> Op: ...
    @overload
    def __getitem__(self, position: slice) -> Chain: ...
    def __getitem__(self, position: int | slice) -> Op | Chain:
        return Chain(self.ops[position]) if isinstance(position, slice) else self.ops[position]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chain) and self.ops == other.ops

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(self.ops)
        return self._hash

    def __reduce__(self) -> tuple[type[Chain], tuple[object]]:
        return Chain, (self.ops,)

    def __repr__(self) -> str:
        return f"chain({', '.join(map(repr, self.ops))})"


def op(name: str, /, **attrs: object) -> Op:
    """Return an immutable op. Raises `InvalidSliceError` for a wrong name, key or type.

    The framework's own refusals are raised when the op is used.

    >>> op("onnx.Slice", starts=[1], ends=["n - 1"]).attrs
    {'starts': [1], 'ends': ['n - 1']}
    """
    return build_op(name, attrs)


def chain(*specs: Spec) -> Chain:
    """Return the specs as one, applied in order. Nested chains are flattened.

    >>> len(chain("[1:][::2]", slice(None, -1)))
    3
    """
    return Chain([op for spec in specs for op in ops_of(spec)])


def ops_of(spec: Spec) -> tuple[Op, ...]:
    """Return any spec's ops."""
    if type(spec) is not tuple:
        if isinstance(spec, str):
            return _ops_of_text(spec)
        if isinstance(spec, Op):
            return (BasicIndex.of(spec.index) if type(spec) is BoundIndex else spec,)
        if isinstance(spec, Chain):
            return spec.ops
        if isinstance(spec, Mapping):
            from stridecut.api.spec_text import op_of_record

            return (op_of_record(spec),)
        if isinstance(spec, list) and any(isinstance(s, Op | str | slice | tuple) for s in spec):
            raise InvalidSliceError(
                "a list is advanced indexing, not a spec; use a tuple for one entry per axis, "
                "or chain(*specs) to apply several in order"
            )
    return (BasicIndex.of(from_python(spec)),)


@lru_cache(maxsize=1024)
def _ops_of_text(text: str) -> tuple[Op, ...]:
    from stridecut.api.spec_text import parse_spec

    return Chain(parse_spec(text)).ops


def free_symbols(ops: Iterable[Op]) -> frozenset[str]:
    return frozenset().union(*[op.symbols for op in ops]) - {AXIS_SIZE.name}


def _no_binder(values: Mapping[str, object]) -> Never:
    raise LookupError


_seen_once = partial(_no_binder)
_binders: dict[object, Callable[[Mapping[str, object]], Op | Chain]] = {}
"""By spec. A Python index is looked up as its op, since `(True,) == (1,)`."""


def bind(spec: Spec, /, **values: object) -> Op | Chain:
    """Return the spec with values for its symbols. Names that it does not use are ignored.

    A chain stays a chain, and anything else becomes an op.

    >>> bind("[:, past:past+seq]", past=3, seq=2)
    numpy(index='[:, 3:5]')
    """
    try:
        return _binders[spec](values)
    except Exception:
        pass  # no function yet, or values that it does not handle
    numbers, ops = read_values(values), ops_of(spec)
    single = len(ops) == 1 and not isinstance(spec, Chain)
    key = spec if type(spec) in (str, Chain) else ops[0] if single else Chain(ops)
    with suppress(Exception):
        if key not in _binders:  # a spec that is bound only once is not worth a function
            if len(_binders) >= _MAX_BINDERS:
                _binders.clear()
            _binders[key] = _seen_once
        elif _binders[key] is _seen_once:
            _binders[key] = generate_binder(ops, None if single else Chain) or _no_binder
        return _binders[key](numbers)
    bound = [op.map_bounds(lambda expr: substitute(expr, numbers)) for op in ops]
    return bound[0] if single else Chain(bound)
