"""Index: a slice as written, free of any shape, with NumPy's meaning."""

from collections.abc import Callable
from enum import Enum
from types import EllipsisType
from typing import NamedTuple

from stridecut.core.plain_text import NumpyIndex as NumpyIndex
from stridecut.errors import InvalidSliceError, LimitError, SliceIndexError, quoted
from stridecut.symbolic import Expr, Symbol, as_int
from stridecut.symbolic.expr import is_boolean

MAX_RANK = 1_024
"""The most axes in a shape, and the most entries in an index or attribute list."""


class Unknown(Enum):
    """The type of `UNKNOWN`, a value that is known only at run time."""

    UNKNOWN = "?"

    def __repr__(self) -> str:
        return "?"

    __str__ = __repr__


UNKNOWN = Unknown.UNKNOWN

AXIS_SIZE = Symbol("axis_size")
"""Inside a bound, the size of the axis that the bound applies to."""

type Bound = int | Expr | Unknown


class Range(NamedTuple):
    """`start:stop:step` as written. `None` is an absent bound."""

    start: Bound | None = None
    stop: Bound | None = None
    step: Bound = 1


WHOLE = Range()

type Entry = Range | Bound | EllipsisType | None
"""A range, a single pick, a new axis (`None`) or the ellipsis."""
type Index = tuple[Entry, ...]


class Reach(NamedTuple):
    """How many axes a slice names from the front and from the back.

    At any rank of `front + back` or more, the axes between pass through untouched.
    `exact` means that the rank must be `front`.
    """

    front: int
    back: int = 0
    exact: bool = False


def as_bound(value: object, role: str) -> Bound:
    """Accept an integer, an expression, its text, or `"?"`. Errors speak of `role`."""
    if type(value) is int and value.bit_length() <= 64:
        return value
    if value is UNKNOWN or (isinstance(value, str) and value.strip() == "?"):
        return UNKNOWN
    return as_int(value, role)


def refuse_advanced(what: str) -> InvalidSliceError:
    return InvalidSliceError(
        f"{what} is advanced indexing, which is not a strided slice; "
        "use integers, ranges, None and '...'"
    )


def _slice_bound(value: object, role: str) -> Bound:
    return int(value) if isinstance(value, bool) else as_bound(value, role)  # as Python reads it


def _entry(item: object) -> Entry:
    if isinstance(item, slice):
        start, stop, step = item.start, item.stop, item.step
        return Range(
            None if start is None else _slice_bound(start, "a start"),
            None if stop is None else _slice_bound(stop, "a stop"),
            1 if step is None else _slice_bound(step, "a step"),
        )
    if is_boolean(item):
        raise refuse_advanced("a boolean index")
    if isinstance(item, list | tuple | range) or getattr(item, "ndim", 0) != 0:
        raise refuse_advanced(f"an index of type {type(item).__name__}")
    return as_bound(item, "an index")


def from_python(spec: object) -> Index:
    """Read what Python passes to `__getitem__`.

    >>> format_index(from_python((slice(1, -1), ..., None)))
    '[1:-1, ..., None]'
    """
    new = tuple.__new__  # several times quicker than calling Range
    entries: list[Entry] = []
    for item in spec if isinstance(spec, tuple) else (spec,):
        if type(item) is slice:
            start, stop, step = item.start, item.stop, item.step
            if step is None:
                step = 1
            if (
                type(step) is int
                and (start is None or type(start) is int)
                and (stop is None or type(stop) is int)
            ):
                entries.append(new(Range, (start, stop, step)))
                continue
        elif type(item) is int or item is None or item is Ellipsis:
            entries.append(item)
            continue
        entries.append(_entry(item))
    if len(entries) > MAX_RANK:
        raise LimitError(f"an index of {len(entries):,} entries is past the limit of {MAX_RANK:,}")
    return tuple(entries)


def to_python(index: Index) -> NumpyIndex:
    """Return an index with integer bounds in the form that `__getitem__` takes."""
    return tuple([slice(*entry) if type(entry) is Range else entry for entry in index])


def to_numpy(index: Index) -> NumpyIndex:
    """As `to_python`, with an ellipsis where NumPy would return a scalar and not a view."""
    for entry in index:
        if type(entry) is Range or entry is None or entry is ...:
            return to_python(index)
    return (*index, ...)


def validate(index: Index) -> None:
    """Refuse what is wrong at every shape."""
    if index.count(...) > 1:
        raise SliceIndexError(f"{quoted(format_index(index))} has more than one ellipsis ('...')")
    for position, entry in enumerate(index):
        if type(entry) is Range and entry.step == 0:
            raise InvalidSliceError(f"entry {position} has step 0; a step must not be zero")


def reach(index: Index) -> Reach:
    named = [entry for entry in index if entry is not None]
    front = named.index(...) if ... in named else len(named)
    return Reach(front, max(len(named) - front - 1, 0))


def expand(index: Index, rank: int) -> Index:
    """Return the index with an entry for each of `rank` axes, and no ellipsis."""
    spare, gap = rank, -1
    for position, entry in enumerate(index):
        if entry is Ellipsis:
            if gap >= 0:
                validate(index)
            gap = position
        elif entry is not None:
            spare -= 1
    if spare < 0:
        raise SliceIndexError(
            f"too many indices: {quoted(format_index(index))} names {rank - spare} axes, "
            f"but the input has {rank}"
        )
    if gap < 0:
        return index + (WHOLE,) * spare
    return index[:gap] + (WHOLE,) * spare + index[gap + 1 :]


def abbreviate(index: Index, named: Reach | None = None) -> Index:
    """Drop the whole axes that need not be written, from an index with one entry per axis.

    With `named`, the index is for rank `front + back + 1`, and is made to fit any rank.
    """
    front: list[Entry] = list(index)
    back: list[Entry] = []
    if named is not None and not named.exact:
        axes = [position for position, entry in enumerate(index) if entry is not None]
        spare = axes[named.front]
        if index[spare] == WHOLE:
            front, back = front[:spare], front[spare + 1 :]
    while front and front[-1] == WHOLE:
        front.pop()
    while back and back[0] == WHOLE:
        del back[0]
    return (*front, ..., *back) if back else tuple(front)


def map_bounds(index: Index, change: Callable[[Bound], Bound]) -> Index:
    """Return the index with `change` applied to every bound, step and pick."""

    def mapped(entry: Entry) -> Entry:
        if isinstance(entry, Range):
            start, stop = (None if bound is None else change(bound) for bound in entry[:2])
            return Range(start, stop, change(entry.step))
        return entry if entry is None or isinstance(entry, EllipsisType) else change(entry)

    return tuple(map(mapped, index))


def format_entry(entry: Entry) -> str:
    if isinstance(entry, Range):
        parts = entry[:2] if entry.step == 1 else entry
        return ":".join("" if part is None else str(as_bound(part, "a bound")) for part in parts)
    if entry is None or entry is Ellipsis:
        return "None" if entry is None else "..."
    return str(as_bound(entry, "an index"))


def format_index(index: Index) -> str:
    """Return the Python spelling, in brackets."""
    return f"[{', '.join(map(format_entry, index)) or '...'}]"
