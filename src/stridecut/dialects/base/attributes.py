"""The kinds of attribute that ops have. An op's field annotations name these kinds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, get_args, get_origin

from stridecut.core.index import MAX_RANK, UNKNOWN, Bound, Unknown, as_bound
from stridecut.errors import InvalidSliceError, LimitError, quoted
from stridecut.symbolic import Expr

type Reader = Callable[[Any, str], Any]


def read_int(value: object, role: str) -> int:
    if type(value) is int and value.bit_length() <= 64:
        return value
    number = as_bound(value, role)
    if not isinstance(number, int):
        raise InvalidSliceError(f"{role} must be an integer, not {quoted(value)}")
    return number


def read_flag(value: object, role: str) -> bool:
    if getattr(value, "ndim", 0) or isinstance(value, str | float) or value not in (0, 1):
        raise InvalidSliceError(f"{role} must be true or false, not {quoted(value)}")
    return bool(value)


def _is_unknown(value: object) -> bool:
    return value is UNKNOWN or (isinstance(value, str) and value.strip() == "?")


def list_of(read: Reader) -> Reader:
    """Return the reader for a list whose items `read` takes."""

    def read_list(value: Any, role: str) -> tuple[object, ...]:
        if type(value) not in (list, tuple) and (
            isinstance(value, str | bytes | Mapping | set)
            or not isinstance(value, Iterable)
            or not hasattr(value, "__len__")
            or getattr(value, "ndim", 1) == 0
        ):
            raise InvalidSliceError(f"{role} must be a list, not {quoted(value)}")
        if len(value[: MAX_RANK + 1] if type(value) is range else value) > MAX_RANK:
            raise LimitError(f"{role} has more entries than the limit of {MAX_RANK:,}")
        if plain_ints_pass and all([type(v) is int and v.bit_length() <= 64 for v in value]):
            return tuple(value)
        return tuple([read(item, f"{role}[{i}]") for i, item in enumerate(value)])

    plain_ints_pass = read in (as_bound, read_int)
    return read_list


def _or_unknown(read: Reader) -> Reader:
    return lambda value, role: UNKNOWN if _is_unknown(value) else read(value, role)


type Bounds = Annotated[Sequence[Bound], _or_unknown(list_of(as_bound))]
"""Integers, expressions or `UNKNOWN`s. The list as a whole may be `UNKNOWN` too."""
type Axis = Annotated[int, _or_unknown(read_int)]
"""One axis, or `UNKNOWN`."""
type Axes = Annotated[Sequence[int], _or_unknown(list_of(_or_unknown(read_int)))]
"""Integers. If they, or the whole list, are `UNKNOWN`, the op is opaque."""
type Ints = Annotated[Sequence[int], list_of(read_int)]
type Bits = Annotated[Sequence[int], list_of(lambda value, role: int(read_flag(value, role)))]
"""A mask written as a list of 0 and 1."""
type Flags = Annotated[Sequence[bool], list_of(read_flag)]
"""A mask written as a list of true and false."""

_PLAIN_READERS: dict[object, Reader] = {int: read_int, bool: read_flag, Bound: as_bound}


def reader_for(kind: object, role: str = "an attribute") -> tuple[Reader, bool]:
    """Return the reader for a field's annotation, and whether the field may be `None`.

    A kind of a framework's own is written `Annotated[its type, its reader]`.
    """
    optional = isinstance(kind, UnionType) and NoneType in get_args(kind)
    if optional and len(kinds := set(get_args(kind)) - {NoneType}) == 1:
        (kind,) = kinds
    read = _PLAIN_READERS.get(kind)
    if get_origin(annotated := getattr(kind, "__value__", kind)) is Annotated:
        read = get_args(annotated)[1]
    if not callable(read):
        raise TypeError(
            f"{role} has the unknown kind {kind!r}; annotate it, without quotes, as int, bool, or "
            f"one of Axis, Axes, Bound, Bounds, Ints, Bits and Flags from {__name__}"
        )
    return read, optional


def map_leaves(value: object, change: Callable[[object], object], container: type = tuple) -> Any:
    """Apply `change` to everything in an attribute that is not a list."""
    if isinstance(value, tuple):
        return container([map_leaves(item, change, container) for item in value])
    return change(value)


def to_json(value: object) -> Any:
    return map_leaves(value, lambda v: str(v) if isinstance(v, Expr | Unknown) else v, list)
