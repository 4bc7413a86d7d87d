"""The shortest way from any spec to the index that NumPy takes.

Each shortcut may raise for any reason. The general code then takes over, and words any error.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Protocol, Self

from stridecut.api.binding import SMALL, Function
from stridecut.api.reading import open_scope, read, select_known
from stridecut.api.spec import Chain, Spec, free_symbols, ops_of
from stridecut.core.index import NumpyIndex, to_numpy
from stridecut.core.plain_text import plain_view_index
from stridecut.core.scope import Indeterminate, Scope
from stridecut.dialects.base.op import Op
from stridecut.dialects.numpy import BasicIndex
from stridecut.errors import SliceError
from stridecut.symbolic import Facts, Symbol, all_of

_MAX_TEXTS = 1024
_MAX_STEPS = 3  # a longer chain is fused, and the result kept
_READS_BEFORE_COMPILING = 1_000  # about what compiling usually costs
_NUMBERS = frozenset((int, bool, type(None)))

_index_of_text: dict[str, NumpyIndex] = {}


class Indexable(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def size(self) -> int: ...
    def __getitem__(self, index: NumpyIndex, /) -> Self: ...


def take[A: Indexable](x: A, spec: Spec) -> A:
    """Return a NumPy array's slice as a view, 0-d rather than a scalar."""
    try:
        if type(spec) is str:
            return x[
                _index_of_text.get(spec) or plain_view_index(spec) or _read_text(spec, x.shape)
            ]
        if isinstance(spec, Op):
            return x[_index_of_op(spec, x.shape)]
        # On a small array, no op's limit on sizes can bear on the ops before it.
        if type(spec) is Chain and 0 < len(spec.ops) <= _MAX_STEPS and 0 < x.size <= SMALL:
            view = x
            for op in spec.ops:
                view = view[_index_of_op(op, view.shape)]
            return view
    except Exception:
        pass
    find = _cached_indices if isinstance(spec, str | Op | Chain) else numpy_indices
    for index in find(spec, x.shape):  # type: ignore[arg-type]
        try:
            x = x[index]
        except IndexError as error:  # more axes than NumPy allows
            raise SliceError(f"NumPy cannot hold the result: {error}") from None
    return x


def numpy_indices(spec: Spec, shape: Iterable[int]) -> list[NumpyIndex]:
    """Return the one or two indices that take a spec's slice from an array of this shape."""
    return [to_numpy(stage) for stage in select_known(spec, shape).stages()]


_cached_indices = lru_cache(maxsize=1024)(numpy_indices)


def _read_text(text: str, shape: tuple[int, ...]) -> NumpyIndex:
    op, *others = ops_of(text)
    if others:
        (index,) = _cached_indices(text, shape)
        return index
    index = _index_of_op(op, shape)
    if not hasattr(op, "numpy_index"):
        return index
    if len(_index_of_text) >= _MAX_TEXTS:
        _index_of_text.clear()
    _index_of_text[text] = index
    return index


def _index_of_op(op: Op, shape: tuple[int, ...]) -> NumpyIndex:
    """What is found is kept on the op: `numpy_index` if it fits any shape, else `last_index`."""
    index: NumpyIndex | None = getattr(op, "numpy_index", None)
    if index:
        return index
    kept = op.__dict__
    if (last := kept.get("last_index")) and last[0] == shape:
        index = last[1]
    elif origin := kept.get("bound_from"):
        index = _indexer(origin[0], len(shape))(shape, origin)
    if index:
        return index
    if isinstance(op, BasicIndex) and not (op.symbols or op.has_unknowns):
        index = kept["numpy_index"] = to_numpy(op.index)
        return index
    if isinstance(op, BasicIndex) or _lacks_a_value(op):
        (index,) = numpy_indices(op, shape)
    else:
        scope = open_scope((op,))
        index = to_numpy(read(op, scope.shape(shape), scope))
    kept["last_index"] = shape, index
    return index


def _lacks_a_value(op: Op) -> bool:
    """Reading alone would miss a symbol or `?` in an entry that the op's masks pass over."""
    for attribute in op.attributes:
        value = getattr(op, attribute.key)
        if not _NUMBERS.issuperset(map(type, value if type(value) is tuple else (value,))):
            return bool(free_symbols((op,))) or op.has_unknowns
    return False


type Indexer = Callable[[tuple[int, ...], tuple[object, ...]], NumpyIndex | None]


def _indexer(template: Op, rank: int) -> Indexer:
    """Return the template's function for a rank, once enough calls have earned one."""
    by_rank: dict[int, Indexer | int] = template.__dict__.setdefault("indexers", {})
    found = by_rank.get(rank, 0)
    if not isinstance(found, int):
        return found
    if found < _READS_BEFORE_COMPILING:
        by_rank[rank] = found + 1
        return _decline
    indexer = by_rank[rank] = generate_indexer(template, rank)
    return indexer


def _decline(shape: object, origin: object) -> None:
    return None


def generate_indexer(template: Op, rank: int) -> Indexer:
    """Read an op once, on symbols, and compile its index and requirements to a function."""
    sizes, names = [Symbol(f"?size{axis}") for axis in range(rank)], sorted(template.symbols)
    bounds = [Symbol(name) for name in names]
    small = [value <= SMALL for value in (*sizes, *bounds)] + [b >= -SMALL for b in bounds]
    scope = Scope(Facts(template.size_limit).signed(names).assume(all_of(small)))
    try:
        index = to_numpy(read(template, tuple(sizes), scope))
    except SliceError, Indeterminate:
        return _decline
    if scope.placeholders or template.has_unknowns:
        return _decline
    function = Function([symbol.name for symbol in (*sizes, *bounds)])
    variables = [f"{variable}, " for variable in function.variables.values()]
    tests = [function.code(test) for test in (*small, *[r.condition for r in scope.requirements])]
    function.lines += [
        f"({''.join(variables[:rank])}) = shape",
        f"(_, {''.join(variables[rank:])}) = origin",
        f"if {' and '.join(tests) or True}: return {function.code(index)}",
    ]
    return function.compile("shape, origin")
