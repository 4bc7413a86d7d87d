"""Expressions to and from SymPy, which is imported on first use."""

from functools import reduce
from typing import Any

from stridecut.errors import SliceError, quoted
from stridecut.extras import require
from stridecut.symbolic.logic import Bool, all_of, any_of
from stridecut.symbolic.node import COMPARE, FLOOR_DIV, MAX, MIN, PRODUCT, SELECT, SUM, SYMBOL, Node
from stridecut.symbolic.reader import MAX_POWER, Reader

type Sympy = Any
"""SymPy is optional, and has no types of its own."""

_RELATIONS = {"<": "Lt", "<=": "LtE", ">": "Gt", ">=": "GtE", "==": "Eq", "!=": "NotEq"}


def to_sympy(value: Node | int) -> Sympy:
    """Return the SymPy form of an integer or expression, over `Symbol(name, integer=True)`."""
    sympy = require("sympy", "sympy")
    if isinstance(value, int):
        return sympy.Integer(value)
    if value.tag == SYMBOL:
        return sympy.Symbol(value.args[0], integer=True)
    if value.tag == SUM:
        return sympy.Add(value.args[1], *[c * to_sympy(atom) for atom, c in value.args[0]])
    if value.tag == COMPARE:
        return (sympy.Ge, sympy.Eq, sympy.Ne)[value.args[1]](to_sympy(value.args[0]), 0)
    args = [to_sympy(arg) for arg in value.args]
    if value.tag == FLOOR_DIV:
        return sympy.floor(args[0] / args[1])
    if value.tag == SELECT:
        return sympy.Piecewise((args[1], args[0]), (args[2], True))
    return {PRODUCT: sympy.Mul, MIN: sympy.Min, MAX: sympy.Max}[value.tag](*args)


def read_sympy[E: Node](value: Sympy, build: Reader[E]) -> E | int:
    result = value if isinstance(value, int) else build.exact_quotient(*_fraction(value, build))
    if result is None:
        raise SliceError(f"{quoted(value)} is not an integer; wrap divisions in floor or ceiling")
    return result


def _fraction[E: Node](value: Sympy, build: Reader[E]) -> tuple[E | int, E | int]:
    """Return a numerator and a denominator, since `floor` may hold any rational function."""
    kind, args, times = type(value).__name__, list(getattr(value, "args", ())), build.multiply
    if getattr(value, "is_Rational", False):
        return int(value.p), int(value.q)
    if getattr(value, "is_Symbol", False):
        return build.symbol(value.name), 1
    if kind in ("Add", "Mul"):
        (top, bottom), *others = [_fraction(arg, build) for arg in args]
        for a, b in others:
            if kind == "Mul":
                top, bottom = times(top, a), times(bottom, b)
            elif b == bottom:
                top = build.add(top, a, 1)
            else:
                top, bottom = build.add(times(top, b), times(a, bottom), 1), times(bottom, b)
        return top, bottom
    if kind == "Pow" and args[1].is_Integer and abs(power := int(args[1])) <= MAX_POWER:
        top, bottom = _fraction(args[0], build)[:: 1 if power > 0 else -1]
        return build.power(top, abs(power)), build.power(bottom, abs(power))
    if kind in ("floor", "ceiling"):
        (top, bottom), sign = _fraction(args[0], build), 1 if kind == "floor" else -1
        return times(build.floordiv(times(top, sign), bottom), sign), 1
    if kind == "Piecewise" and _condition(args[-1][1], build) is True:
        result = read_sympy(args[-1][0], build)
        for arm, test in reversed(args[:-1]):
            result = build.where(_condition(test, build), read_sympy(arm, build), result)
        return result, 1
    if kind == "Abs":
        return build.maximum(inner := read_sympy(args[0], build), times(inner, -1)), 1
    folds = {"Min": build.minimum, "Max": build.maximum, "FloorDiv": build.floordiv}
    if kind in ("Mod", "PythonMod", *folds):
        return reduce(folds.get(kind, build.remainder), [read_sympy(a, build) for a in args]), 1
    raise SliceError(f"{quoted(value)} is not an integer expression")


def _condition[E: Node](test: Sympy, build: Reader[E]) -> Bool:
    kind = type(test).__name__
    if kind in ("BooleanTrue", "BooleanFalse"):
        return bool(test)
    if kind in ("And", "Or", "Not", "ITE"):
        first, *others = [_condition(arg, build) for arg in test.args]
        if kind == "ITE":
            return (first & others[0]) | (build.negate(first) & others[1])
        if kind == "Not":
            return build.negate(first)
        return (all_of if kind == "And" else any_of)([first, *others])
    if not getattr(test, "is_Relational", False):
        raise SliceError(f"{quoted(test)} is not a comparison")
    gap = build.multiply(*_fraction(test.lhs - test.rhs, build))  # has the fraction's sign
    return build.relate(gap, _RELATIONS[test.rel_op], 0)
