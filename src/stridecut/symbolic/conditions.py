"""Conditions on integer expressions. A constant condition is always a plain `bool`."""

from collections.abc import Iterable
from math import gcd

from stridecut.symbolic.expr import Expr, Int, Node, Select, add, join, split

type Bool = bool | Condition

NONNEGATIVE, ZERO, NONZERO = range(3)


class Condition(Node):
    """A statement about symbols. Combine with `&` and `|`; `str` gives valid Python."""

    __slots__ = ()

    def __bool__(self) -> bool:
        raise TypeError(f"whether {self} holds depends on the values of its symbols")

    def __and__(self, other: Bool) -> Bool:
        return all_of((self, other))

    def __or__(self, other: Bool) -> Bool:
        return any_of((self, other))

    __rand__, __ror__ = __and__, __or__


class Compare(Condition):
    """`value >= 0`, `value == 0` or `value != 0`, with coprime coefficients."""

    __slots__ = ("relation", "value")

    def __init__(self, value: Expr, relation: int) -> None:
        self.value, self.relation = value, relation
        self._seal(6, (value, relation))


class AllOf(Condition):
    __slots__ = ()

    def __init__(self, *parts: Condition) -> None:
        self._seal(7, parts)


class AnyOf(Condition):
    __slots__ = ()

    def __init__(self, *parts: Condition) -> None:
        self._seal(8, parts)


def compare(value: Int, relation: int) -> Bool:
    if isinstance(value, int):
        return value >= 0 if relation == NONNEGATIVE else (value == 0) == (relation == ZERO)
    terms, constant = split(value)
    common = gcd(*[c for _, c in terms])
    if relation != NONNEGATIVE:
        if constant % common:
            return relation == NONZERO
        if terms[0][1] < 0:
            common = -common
    if common != 1:
        value = join(tuple([(atom, c // common) for atom, c in terms]), constant // common)
        assert isinstance(value, Expr)
    return Compare(value, relation)


def nonnegative(value: Int) -> Bool:
    return compare(value, NONNEGATIVE)


def eq(left: Int, right: Int) -> Bool:
    """The condition that two values are equal; `==` would compare their structure."""
    return compare(add(left, right, -1), ZERO)


def ne(left: Int, right: Int) -> Bool:
    return compare(add(left, right, -1), NONZERO)


def _connect(kind: type[AllOf] | type[AnyOf], parts: Iterable[Bool]) -> Bool:
    neutral = kind is AllOf
    kept: dict[object, Condition] = {}
    for whole in parts:
        if not isinstance(whole, Condition):
            if whole != neutral:
                return not neutral
            continue
        for part in whole.args if type(whole) is kind else (whole,):
            if type(part) is Compare and part.relation == NONNEGATIVE:
                # Of two bounds on one sum, `and` needs the tighter and `or` the looser.
                terms, constant = split(part.value)
                rival = kept.setdefault(terms, part)
                if (constant < split(rival.args[0])[1]) == neutral:
                    kept[terms] = part
            else:
                kept[part] = part
    return kind(*kept.values()) if len(kept) > 1 else next(iter(kept.values()), neutral)


def all_of(parts: Iterable[Bool]) -> Bool:
    return _connect(AllOf, parts)


def any_of(parts: Iterable[Bool]) -> Bool:
    return _connect(AnyOf, parts)


def negate(condition: Bool) -> Bool:
    if isinstance(condition, Compare):
        if condition.relation == NONNEGATIVE:
            return nonnegative(~condition.value)
        return Compare(condition.value, ZERO + NONZERO - condition.relation)
    if isinstance(condition, Condition):
        return _connect(AnyOf if type(condition) is AllOf else AllOf, map(negate, condition.args))
    return not condition


def conjuncts(condition: Bool) -> tuple[Bool, ...]:
    """Return the parts that must all hold."""
    if condition is True:
        return ()
    return condition.args if type(condition) is AllOf else (condition,)


def where(condition: Bool, then: Int, otherwise: Int) -> Int:
    """Return `then if condition else otherwise`."""
    if not isinstance(condition, Condition):
        return then if condition else otherwise
    if then == otherwise:
        return then
    if isinstance(condition, Compare):
        if condition.relation == NONZERO or (
            condition.relation == NONNEGATIVE and all(c < 0 for _, c in split(condition.value)[0])
        ):
            return Select(negate(condition), otherwise, then)
        return Select(condition, then, otherwise)
    head, *rest = condition.args
    if type(condition) is AllOf:
        return where(head, where(all_of(rest), then, otherwise), otherwise)
    return where(head, then, where(any_of(rest), then, otherwise))
