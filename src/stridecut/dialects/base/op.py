"""The base of every op: an immutable value that can say which elements it takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import Field, dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

from stridecut.core.index import MAX_RANK, UNKNOWN, Bound, Index, Reach, Unknown
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.dialects.base.attributes import Reader, map_leaves, reader_for, to_json
from stridecut.errors import InvalidSliceError, LimitError, quoted
from stridecut.symbolic import INT64_MAX, Bool, Expr, symbols_of


class Hazard(NamedTuple):
    """Where `when` holds, the op has one answer on its runtime, but another reader differs."""

    when: Bool
    message: str


class Attribute(NamedTuple):
    key: str
    role: str  # its name in messages
    read: Reader
    may_be_none: bool
    field: Field[object]


OP_CLASSES: dict[str, type[Op]] = {}


@dataclass_transform(frozen_default=True)
class Op:
    """A slice in one framework's spelling.

    A subclass names itself, `class Slice(Op, name="tf.Slice")`, and declares its attributes
    as annotated fields. Building one checks types only; using it checks the rest.
    """

    name: ClassVar[str]
    attributes: ClassVar[tuple[Attribute, ...]]
    size_limit: ClassVar[int] = INT64_MAX
    lists_axes: ClassVar[bool] = False
    """Whether it names axes by number, so that at a small rank the back ones precede the front."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        made: Any = dataclass(init=name is not None, frozen=True, repr=False, eq=False)(cls)
        if name is not None:
            cls.name, cls.attributes = name, ()
            for field in fields(made):
                role = f"{name}: {field.name}"
                cls.attributes += (
                    Attribute(field.name, role, *reader_for(field.type, role), field),
                )
            OP_CLASSES[name] = cls

    def __post_init__(self) -> None:
        read_attributes(self)

    @classmethod
    def trusted(cls, *values: object) -> Self:
        """Build an op from values that a writer worked out, without checking their types."""
        op = object.__new__(cls)
        attributes = op.__dict__
        for entry, value in zip(cls.attributes, values, strict=False):
            attributes[entry[0]] = tuple(value) if type(value) is list else value
        return op

    @property
    def as_dict(self) -> dict[str, object]:
        return {entry[0]: getattr(self, entry[0]) for entry in self.attributes}

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes, ready for JSON. An absent optional list is left out."""
        return {
            key: to_json(value)
            for key, *_, field in self.attributes
            if (value := getattr(self, key)) is not None or field.type == Bound | None
        }

    @cached_property
    def _key(self) -> tuple[object, ...]:
        return (self.name, *self.as_dict.values())

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and self._key == other._key

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), tuple(self.as_dict.values())

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v!r}' for k, v in self.attrs.items())})"

    def map_bounds(self, change: Callable[[Expr], Bound]) -> Self:
        """Return the op with `change` applied to each expression in it."""
        mapped = {
            key: map_leaves(value, lambda v: change(v) if isinstance(v, Expr) else v)
            for key, value in self.as_dict.items()
        }
        return type(self)(**mapped)

    @cached_property
    def _leaves(self) -> list[object]:
        found: list[object] = []
        map_leaves(tuple(self.as_dict.values()), found.append)
        return found

    @property
    def symbols(self) -> frozenset[str]:
        """The names in its bounds, `axis_size` included."""
        return frozenset().union(*map(symbols_of, self._leaves))

    @property
    def weight(self) -> int:
        """The number of nodes in its expressions: 0 if it has only constants."""
        return sum(leaf.weight for leaf in self._leaves if isinstance(leaf, Expr))

    @property
    def has_unknowns(self) -> bool:
        return any(leaf is UNKNOWN for leaf in self._leaves)

    # What a dialect implements.

    def validate(self) -> None:
        """Refuse what the framework refuses at every shape."""

    def reach(self) -> Reach:
        """Say which axes the op names, so that it can be read when the rank is unknown.

        Raises `Indeterminate` if its meaning depends on the rank in some other way.
        """
        raise NotImplementedError

    def unassuming(self) -> Self:
        """Return the op without any promise about sizes that its runtime does not rely on."""
        return self

    def entry_axes(self) -> Sequence[int]:
        """Return the input axis that each position in its lists applies to."""
        return range(MAX_RANK)

    def read(self, shape: Shape, scope: Scope) -> Index:
        """Return the NumPy index that takes the same elements from this shape.

        `validate` has passed. Refusals and faults go through `scope.require` and
        `scope.require_defined`, so that one rule serves integer and symbolic sizes.
        """
        raise NotImplementedError

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        """Yield the hazards on a shape that `read` has accepted in this scope."""
        return iter(())

    # Help for dialects.

    def invalid(self, reason: str) -> InvalidSliceError:
        return InvalidSliceError(f"{self.name}: {reason}")

    def common_length(self, *keys: str) -> int | None:
        """Return the length that these lists share, or `None` if none has a known length."""
        lengths = {key: len(v) for key in keys if type(v := getattr(self, key)) is tuple}
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{key} has {length}" for key, length in lengths.items())
            raise self.invalid(f"the lists must have the same length, but {found}")
        return next(iter(lengths.values()), None)

    def check_rank(self, rank: int, most: int = MAX_RANK, scalars: bool = True) -> None:
        if not rank and not scalars:
            raise self.invalid("the input is a scalar; it must have at least one axis")
        if rank > most:
            raise self.invalid(f"the input has rank {rank}; it may be {most} at most")

    def check_at_least(self, key: str, low: int) -> None:
        for position, value in enumerate(items(getattr(self, key), 0)):
            if type(value) is int and value < low:
                raise self.invalid(f"{key}[{position}] is {value}; it must be {low} or more")

    def check_no_zero(self, key: str) -> None:
        steps = items(getattr(self, key), 0)
        if 0 in steps:
            raise self.invalid(f"{key}[{steps.index(0)}] is 0; a step must not be zero")

    def check_width(self, *keys: str) -> None:
        """Refuse integers that the framework's index type cannot hold."""
        limit = self.size_limit
        for key in keys:
            values = getattr(self, key)
            for value in values if type(values) is tuple else (values,):
                if type(value) is int and not -limit - 1 <= value <= limit:
                    raise self.invalid(
                        f"{key} has {quoted(value)}, which does not fit int{limit.bit_length() + 1}"
                        f"; it must be in [{-limit - 1}, {limit}]"
                    )

    def distinct_axes(self, axes: Sequence[int], rank: int, key: str = "axes") -> list[int]:
        """Return the axes counted from the front, refusing any out of range or repeated."""
        if is_opaque(axes):
            raise Indeterminate(rank, f"{self.name}: {key} is known only at run time")
        for axis in axes:
            if not -rank <= axis < rank:
                raise self.invalid(f"{key} has {axis}, but rank {rank} allows [{-rank}, {rank})")
        wrapped = [axis % rank for axis in axes]
        if len(set(wrapped)) < len(wrapped):
            raise self.invalid(f"{key} {list(axes)} names an axis twice; each may appear once")
        return wrapped


def read_attributes(op: Op) -> None:
    """Check and normalise a new op's attributes. PyTorch can stand in for a function only."""
    values = op.__dict__
    for key, role, read, may_be_none, _ in op.attributes:
        if not (may_be_none and values[key] is None):
            values[key] = read(values[key], role)


def is_opaque(values: Sequence[object] | Unknown) -> bool:
    """Whether a list, or any item of it, is known only at run time."""
    return values is UNKNOWN or UNKNOWN in values


def items(
    values: Sequence[Bound] | Unknown | None, length: int, default: Bound = 1
) -> Sequence[Bound]:
    """Return a list attribute's items, where it may be absent or `UNKNOWN` as a whole."""
    if values is None or values is UNKNOWN:
        return (default if values is None else UNKNOWN,) * length
    return values


def axes_reach(axes: Sequence[int | Unknown] | Unknown) -> Reach:
    """The reach of an op that lists its axes."""
    known = [] if axes is UNKNOWN else [axis for axis in axes if axis is not UNKNOWN]
    for axis in known:
        if not -MAX_RANK <= axis < MAX_RANK:
            raise LimitError(f"axis {quoted(axis)} needs a rank past the limit of {MAX_RANK:,}")
    return Reach(max([-1, *known]) + 1, -min([0, *known]))
