"""Expressions to and from SymPy, which is imported on first use."""

from functools import reduce
from math import prod
from typing import Any

from stridecut.errors import SliceError, quoted
from stridecut.extras import require
from stridecut.symbolic.conditions import (
    NONNEGATIVE,
    NONZERO,
    ZERO,
    Bool,
    Compare,
    all_of,
    any_of,
    compare,
    negate,
    nonnegative,
    where,
)
from stridecut.symbolic.expr import (
    FloorDiv,
    Int,
    Max,
    Min,
    Node,
    Product,
    Sum,
    Symbol,
    exact_quotient,
    floordiv,
    maximum,
    minimum,
)
from stridecut.symbolic.parsing import MAX_POWER


def to_sympy(value: Node | int) -> Any:
    """Return the SymPy form of an integer or expression, over `Symbol(name, integer=True)`."""
    sympy = require("sympy", "sympy")
    if isinstance(value, int):
        return sympy.Integer(value)
    if type(value) is Symbol:
        return sympy.Symbol(value.name, integer=True)
    if type(value) is Sum:
        return sympy.Add(value.constant, *[c * to_sympy(atom) for atom, c in value.terms])
    if type(value) is Compare:
        relation = {NONNEGATIVE: sympy.Ge, ZERO: sympy.Eq, NONZERO: sympy.Ne}[value.relation]
        return relation(to_sympy(value.value), 0)
    args = [to_sympy(arg) for arg in value.args]
    if type(value) is FloorDiv:
        return sympy.floor(args[0] / args[1])
    if isinstance(value, Product | Min | Max):
        return {Product: sympy.Mul, Min: sympy.Min, Max: sympy.Max}[type(value)](*args)
    return sympy.Piecewise((args[1], args[0]), (args[2], True))


def from_sympy(value: Any) -> Int:
    """Return a SymPy expression as ours. Raises `SliceError` unless it is an integer one.

    >>> import sympy
    >>> from_sympy(sympy.ceiling(sympy.Symbol("n") / 2))
    (n + 1) // 2
    """
    if isinstance(value, int):
        return value
    result = exact_quotient(*_fraction(value))
    if result is None:
        raise SliceError(f"{quoted(value)} is not an integer; wrap divisions in floor or ceiling")
    return result


def _fraction(value: Any) -> tuple[Int, Int]:
    """Return a numerator and a denominator, since `floor` may hold any rational function."""
    kind, args = type(value).__name__, list(getattr(value, "args", ()))
    if getattr(value, "is_Rational", False):
        return int(value.p), int(value.q)
    if getattr(value, "is_Symbol", False):
        return Symbol(value.name), 1
    if kind == "Add":
        return reduce(_add_fractions, map(_fraction, args))
    if kind == "Mul":
        tops, bottoms = zip(*map(_fraction, args), strict=True)
        return prod(tops), prod(bottoms)
    if kind == "Pow" and args[1].is_Integer and abs(power := int(args[1])) <= MAX_POWER:
        top, bottom = _fraction(args[0])[:: 1 if power > 0 else -1]
        return prod([top] * abs(power)), prod([bottom] * abs(power))
    if kind in ("floor", "ceiling"):
        top, bottom = _fraction(args[0])
        return floordiv(top, bottom) if kind == "floor" else -floordiv(-top, bottom), 1
    if kind == "Piecewise" and _condition(args[-1][1]) is True:
        result = from_sympy(args[-1][0])
        for arm, test in reversed(args[:-1]):
            result = where(_condition(test), from_sympy(arm), result)
        return result, 1
    if kind in ("Min", "Max", "Abs", "Mod", "PythonMod", "FloorDiv"):
        parts = [from_sympy(arg) for arg in args]
        if kind in ("Min", "Max"):
            return (minimum if kind == "Min" else maximum)(*parts), 1
        if kind == "Abs":
            return maximum(parts[0], -parts[0]), 1
        quotient = floordiv(*parts)
        return quotient if kind == "FloorDiv" else parts[0] - parts[1] * quotient, 1
    raise SliceError(f"{quoted(value)} is not an integer expression")


def _add_fractions(left: tuple[Int, Int], right: tuple[Int, Int]) -> tuple[Int, Int]:
    if left[1] == right[1]:
        return left[0] + right[0], left[1]
    return left[0] * right[1] + right[0] * left[1], left[1] * right[1]


def _condition(test: Any) -> Bool:
    kind = type(test).__name__
    if kind in ("BooleanTrue", "BooleanFalse"):
        return bool(test)
    if kind in ("And", "Or"):
        return (all_of if kind == "And" else any_of)(map(_condition, test.args))
    if kind == "Not":
        return negate(_condition(test.args[0]))
    if kind == "ITE":
        choice, then, otherwise = map(_condition, test.args)
        return (choice & then) | (negate(choice) & otherwise)
    if not getattr(test, "is_Relational", False):
        raise SliceError(f"{quoted(test)} is not a comparison")
    top, bottom = _fraction(test.lhs - test.rhs)
    gap = top * bottom  # has the sign of the fraction
    if test.rel_op in ("==", "!="):
        return compare(gap, ZERO if test.rel_op == "==" else NONZERO)
    return nonnegative({">=": gap, ">": gap - 1, "<=": -gap, "<": -gap - 1}[test.rel_op])
