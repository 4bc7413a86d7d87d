"""Reading expressions and conditions from a syntax tree, never by `eval`."""

import ast
import re
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from stridecut.errors import InvalidSliceError, LimitError
from stridecut.symbolic.logic import Bool, all_of, any_of
from stridecut.symbolic.node import NONNEGATIVE, NONZERO, ZERO, Node, linear_form
from stridecut.symbolic.text import MAX_DEPTH, dotted_name, source_of, too_deep

MAX_BITS = 512
MAX_POWER = 16

CONSTANTS = {
    "INT32_MAX": 2**31 - 1,
    "INT32_MIN": -(2**31),
    "INT64_MAX": 2**63 - 1,
    "INT64_MIN": -(2**63),
    "INT_MAX": 2**31 - 1,
    "INT_MIN": -(2**31),
    "sys.maxsize": 2**63 - 1,
}

RELATIONS = {
    "Lt": (-1, 1, NONNEGATIVE), "LtE": (-1, 0, NONNEGATIVE), "Eq": (1, 0, ZERO),
    "Gt": (1, 1, NONNEGATIVE), "GtE": (1, 0, NONNEGATIVE), "NotEq": (1, 0, NONZERO),
}  # fmt: skip
"""With `(sign, margin, relation)`, comparing `a` to `b` tests `sign*(a - b) - margin`."""
_INTEGER_TYPE = re.compile(r"(?:np|numpy)\.u?int\d+")  # how NumPy prints an integer
_TOO_MANY_BITS = f"an integer is past the limit of {MAX_BITS} bits"


def checked(number: int) -> int:
    if number.bit_length() > MAX_BITS:
        raise LimitError(_TOO_MANY_BITS)
    return number


class Reader[E: Node](NamedTuple):
    """Builds with the constructors it is given, since an expression itself reads text."""

    symbol: Callable[[str], E]
    add: Callable[[E | int, E | int, int], E | int]
    multiply: Callable[[E | int, E | int], E | int]
    floordiv: Callable[[E | int, E | int], E | int]
    exact_quotient: Callable[[E | int, E | int], E | int | None]
    minimum: Callable[..., E | int]
    maximum: Callable[..., E | int]
    where: Callable[[Bool, E | int, E | int], E | int]
    compare: Callable[[E | int, int], Bool]
    negate: Callable[[Bool], Bool]

    def remainder(self, a: E | int, b: E | int) -> E | int:
        return self.add(a, self.multiply(b, self.floordiv(a, b)), -1)

    def power(self, base: E | int, exponent: E | int) -> E | int:
        if not isinstance(exponent, int) or exponent < 0:
            raise InvalidSliceError(f"an exponent must be a constant from 0 up, not {exponent}")
        if isinstance(base, int):
            if (abs(base).bit_length() - 1) * exponent > MAX_BITS:
                raise LimitError(_TOO_MANY_BITS)
            return int(base**exponent)
        if exponent > MAX_POWER:
            raise LimitError(f"the power of a symbol is past the limit of {MAX_POWER}")
        factors: list[E | int] = [1, *[base] * exponent]
        return reduce(self.multiply, factors)

    def relate(self, left: E | int, name: str, right: E | int) -> Bool:
        sign, margin, relation = RELATIONS[name]
        return self.compare(self.add(-margin, self.add(left, right, -1), sign), relation)

    def read_int(self, node: ast.expr, depth: int = 0) -> E | int:
        """Turn a syntax tree into an integer or an expression."""
        if depth > MAX_DEPTH:
            raise too_deep()
        value = self._read_int(node, depth + 1)
        if isinstance(value, int):
            return checked(value)
        terms, constant = linear_form(value)
        checked(max([constant, *[c for _, c in terms]], key=abs))
        return value

    def _read_int(self, node: ast.expr, depth: int) -> E | int:
        read = self.read_int
        match node:
            case ast.Constant(value=number) if type(number) is int:
                return number
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Invert() as op):
                constant, sign = -isinstance(op, ast.Invert), 1 if type(op) is ast.UAdd else -1
                return self.add(constant, read(node.operand, depth), sign)
            case ast.BinOp(op=ast.Add() | ast.Sub() as op):
                sign = 1 if type(op) is ast.Add else -1
                return self.add(read(node.left, depth), read(node.right, depth), sign)
            case ast.BinOp(op=ast.Mult()):
                return self.multiply(read(node.left, depth), read(node.right, depth))
            case ast.BinOp(op=ast.FloorDiv()):
                return self.floordiv(read(node.left, depth), read(node.right, depth))
            case ast.BinOp(op=ast.Mod()):
                return self.remainder(read(node.left, depth), read(node.right, depth))
            case ast.BinOp(op=ast.Pow()):
                return self.power(read(node.left, depth), read(node.right, depth))
            case ast.BinOp(op=ast.LShift()):
                return self.multiply(read(node.left, depth), self.power(2, read(node.right, depth)))
            case ast.Name() | ast.Attribute() if (name := dotted_name(node)) in CONSTANTS:
                return CONSTANTS[name]
            case ast.Name(id=name) if name not in ("min", "max"):
                return self.symbol(name)
            case ast.IfExp():
                test = self.read_condition(node.test, depth)
                if isinstance(test, bool):
                    return read(node.body if test else node.orelse, depth)
                return self.where(test, read(node.body, depth), read(node.orelse, depth))
            case ast.Call(args=[first, *others], keywords=[]):
                function = dotted_name(node.func).lower()
                if function in ("min", "max") and others:
                    extreme = self.minimum if function == "min" else self.maximum
                    return extreme(*[read(arg, depth) for arg in node.args])
                if _INTEGER_TYPE.fullmatch(function) and not others:
                    return read(first, depth)
                if function == "abs" and not others:
                    value = read(first, depth)
                    return self.maximum(value, self.multiply(value, -1))
        hint = "use integers, names, + - * // %, min, max and 'a if c else b'"
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            hint = "write // for division"
        raise InvalidSliceError(f"{source_of(node)} is not an integer expression; {hint}")

    def read_condition(self, node: ast.expr, depth: int = 0) -> Bool:
        if depth > MAX_DEPTH:
            raise too_deep()
        match node:
            case ast.Compare() if all(type(op).__name__ in RELATIONS for op in node.ops):
                sides = [self.read_int(side, depth + 1) for side in (node.left, *node.comparators)]
                steps = zip(node.ops, pairwise(sides), strict=True)
                return all_of(self.relate(a, type(op).__name__, b) for op, (a, b) in steps)
            case ast.BoolOp():
                connect = all_of if isinstance(node.op, ast.And) else any_of
                return connect([self.read_condition(part, depth + 1) for part in node.values])
            case ast.UnaryOp(op=ast.Not()):
                return self.negate(self.read_condition(node.operand, depth + 1))
        raise InvalidSliceError(f"{source_of(node)} is not a comparison such as 'n >= 4'")
