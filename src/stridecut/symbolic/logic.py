"""Conditions joined by `and` and `or`. A constant condition is always a plain `bool`."""

from collections.abc import Iterable

from stridecut.symbolic.node import ALL_OF, ANY_OF, COMPARE, NONNEGATIVE, Node, Visit, linear_form
from stridecut.symbolic.printing import to_text

type Bool = bool | Condition


class Condition(Node):
    """A statement about symbols. Combine with `&` and `|`; `str` gives valid Python."""

    __slots__ = ()
    __repr__ = to_text

    def __bool__(self) -> bool:
        raise TypeError(f"whether {self} holds depends on the values of its symbols")

    def __and__(self, other: Bool) -> Bool:
        return all_of((self, other))

    def __or__(self, other: Bool) -> Bool:
        if (
            isinstance(other, Condition)
            and self.tag == other.tag == COMPARE
            and linear_form(self.args[0])[0] != linear_form(other.args[0])[0]
        ):
            return AnyOf(self, other)  # they bound different sums, so neither covers the other
        return any_of((self, other))

    __rand__, __ror__ = __and__, __or__

    def rebuilt(self, visit: Visit) -> Bool:
        raise NotImplementedError


class AllOf(Condition):
    __slots__ = ()
    tag = ALL_OF

    def rebuilt(self, visit: Visit) -> Bool:
        return all_of(map(visit, self.args))


class AnyOf(Condition):
    __slots__ = ()
    tag = ANY_OF

    def rebuilt(self, visit: Visit) -> Bool:
        return any_of(map(visit, self.args))


def _connect(kind: type[AllOf] | type[AnyOf], parts: Iterable[Bool]) -> Bool:
    neutral = kind is AllOf
    kept: dict[object, Condition] = {}
    for whole in parts:
        if not isinstance(whole, Condition):
            if whole != neutral:
                return not neutral
            continue
        for part in whole.args if type(whole) is kind else (whole,):
            if part.tag == COMPARE and part.args[1] == NONNEGATIVE:
                # Of two bounds on one sum, `and` needs the tighter and `or` the looser.
                terms, constant = linear_form(part.args[0])
                rival = kept.setdefault(terms, part)
                if (constant < linear_form(rival.args[0])[1]) == neutral:
                    kept[terms] = part
            else:
                kept[part] = part
    return kind(*kept.values()) if len(kept) > 1 else next(iter(kept.values()), neutral)


def all_of(parts: Iterable[Bool]) -> Bool:
    return _connect(AllOf, parts)


def any_of(parts: Iterable[Bool]) -> Bool:
    return _connect(AnyOf, parts)


def conjuncts(condition: Bool) -> tuple[Bool, ...]:
    """Return the parts that must all hold."""
    if condition is True:
        return ()
    return condition.args if type(condition) is AllOf else (condition,)
