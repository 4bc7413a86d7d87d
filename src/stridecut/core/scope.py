"""The facts that slices are read under, and the conditions that reading them adds."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from stridecut.core.index import AXIS_SIZE, MAX_RANK, Bound, Unknown
from stridecut.errors import (
    InvalidSliceError,
    LimitError,
    SliceError,
    SliceIndexError,
    UndefinedSliceError,
    quoted,
)
from stridecut.symbolic import (
    Bool,
    Condition,
    Expr,
    Facts,
    Int,
    Symbol,
    as_int,
    conjuncts,
    parse_int,
    simplify,
    substitute,
    symbols_of,
)

type Shape = tuple[Int, ...]
"""Sizes inside the engine. An unknown size is a placeholder symbol."""
type ShapeLike = Iterable[int | str | Expr | Unknown | None] | None
"""Sizes as users give them."""


class Requirement(NamedTuple):
    """A condition that holds at some sizes only, and the error where it does not."""

    condition: Condition
    error: type[SliceError]
    template: str
    values: tuple[object, ...]

    @property
    def reason(self) -> str:
        return self.template.format(*self.values)


class Indeterminate(Exception):
    """Nothing but the output's rank can be told, and not even that if `rank` is `None`."""

    def __init__(self, rank: int | None, reason: str) -> None:
        super().__init__(reason)
        self.rank = rank


def is_placeholder(name: str) -> bool:
    """Whether a symbol stands for an unknown size or bound, and so has no name users know."""
    return name.startswith("?")


def mentions_placeholder(value: object) -> bool:
    return any(map(is_placeholder, symbols_of(value)))


class Scope:
    """Collects requirements as slices are read; each becomes a fact for what follows."""

    __slots__ = ("facts", "op", "placeholders", "requirements")

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.op = ""  # the op being read, for messages
        self.placeholders = 0
        self.requirements: list[Requirement] = []

    def fork(self) -> Scope:
        """Return a scope with the same facts, and no requirements yet."""
        scope = Scope(self.facts)
        scope.placeholders = self.placeholders
        return scope

    def placeholder(self, signed: bool = False) -> Symbol:
        self.placeholders += 1
        symbol = Symbol(f"?{self.placeholders}")
        if signed:
            self.facts = self.facts.signed([symbol.name])
        return symbol

    def shape(self, sizes: Iterable[Any]) -> Shape:
        """Read a user's shape. That no size is negative becomes a fact."""
        if type(sizes) is not tuple:
            if type(sizes) is not list and (
                isinstance(sizes, str | bytes | dict | set)
                or not isinstance(sizes, Iterable)
                or getattr(sizes, "ndim", 1) == 0
            ):
                raise SliceError(f"a shape is a sequence such as ('n', 3), not {quoted(sizes)}")
            sizes = tuple(sizes)
        if len(sizes) > MAX_RANK:
            raise LimitError(f"rank {len(sizes):,} is past the limit of {MAX_RANK:,}")
        limit = self.facts.limit
        for size in sizes:
            if type(size) is not int or not 0 <= size <= limit:
                break
        else:
            return sizes
        blank = self.facts.blank
        shape: list[Int] = []
        for size in sizes:
            if type(size) is str:
                size = None if size.strip() in ("?", "None") else parse_int(size)
            if type(size) is int:
                plain = 0 <= size <= limit
            elif blank and type(size) is Symbol:
                plain = size.name != AXIS_SIZE.name
            else:
                span = self.facts.settled_bounds(size)
                plain = (
                    span is not None
                    and 0 <= span[0] <= limit
                    and AXIS_SIZE.name not in size.symbols
                )
            shape.append(size if plain else self._size(size, len(shape)))
        return tuple(shape)

    def _size(self, given: object, axis: int) -> Int:
        if given is None or isinstance(given, Unknown) or (isinstance(given, str) and given == "?"):
            return self.placeholder()
        size = as_int(given, f"the size of axis {axis}")
        if AXIS_SIZE.name in symbols_of(size):
            raise SliceError(f"axis {axis}: the name {AXIS_SIZE} is reserved for use in bounds")
        valid = self.facts.decide(size >= 0)
        if valid is False or self.facts.bounds(size)[0] > self.facts.limit:
            raise InvalidSliceError(
                f"axis {axis} has size {quoted(size)}; a size is from 0 to {self.facts.limit}, "
                "or None if unknown"
            )
        if valid is None:
            self.facts = self.facts.assume(size >= 0)
        return size

    def bound(self, value: Bound, size: Int) -> Int:
        """Return a written bound as a value, on an axis of this size."""
        if isinstance(value, int):
            return value
        if isinstance(value, Unknown):
            return self.placeholder(signed=True)
        if AXIS_SIZE.name in value.symbols:
            value = substitute(value, {AXIS_SIZE.name: size})
        result: Int = (
            value if type(value) is Symbol and self.facts.blank else simplify(self.facts, value)
        )
        return result

    def require(self, condition: Bool, reason: str, *values: object) -> None:
        """State what the op's framework checks. `values` fill the `{}` in `reason`."""
        if condition is not True:
            self._add(condition, InvalidSliceError, reason, values)

    def require_in_range(self, condition: Bool, reason: str, *values: object) -> None:
        """State that a pick lies inside its axis."""
        if condition is not True:
            self._add(condition, SliceIndexError, reason, values)

    def require_defined(self, condition: Bool, reason: str, *values: object) -> None:
        """State what keeps the op's runtime from a fault."""
        if condition is not True:
            self._add(condition, UndefinedSliceError, reason, values)

    def _add(
        self, condition: Bool, error: type[SliceError], reason: str, values: tuple[object, ...]
    ) -> None:
        reason = f"{self.op}: {reason}" if self.op else reason
        for part in conjuncts(condition):
            part = simplify(self.facts, part)
            if part is False:
                raise error(reason.format(*values))
            if part is not True:
                self.requirements.append(Requirement(part, error, reason, values))
                self.facts = self.facts.assume(part)

    def public(self, value: Int) -> Int | None:
        """Return a value as users see it: simplified, or `None` if it rests on an unknown."""
        if isinstance(value, int):
            return value
        if not self.facts.blank:
            value = simplify(self.facts, value)
        return None if self.placeholders and mentions_placeholder(value) else value
