"""Reading expressions and conditions from text, through `ast` and never `eval`."""

import ast
import re
from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import accumulate, pairwise
from operator import add, ge, gt, index, le, lt, mod, mul, sub
from typing import Any

from stridecut.errors import InvalidSliceError, LimitError, quoted
from stridecut.symbolic.conditions import Bool, all_of, any_of, eq, ne, negate, where
from stridecut.symbolic.expr import Expr, Int, Symbol, floordiv, maximum, minimum, split

MAX_TEXT = 200_000
MAX_NESTING = 50
MAX_DEPTH = 200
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

# What word processors and web pages turn typed characters into.
_TYPOGRAPHY = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u2026": "...", "\u2264": "<=", "\u2265": ">="}
    | {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\ufeff": "", "\u200b": ""}
    | {"\uff1a": ":", "\uff0c": ",", "\uff08": "(", "\uff09": ")", "\uff3b": "[", "\uff3d": "]"}
)
_INTEGER_TYPE = re.compile(r"(?:np|numpy)\.u?int\d+")  # how NumPy prints an integer
_BRACKETS = re.compile(r"[][(){}]")
_COMMENT = re.compile(r"""("[^"\n]*"|'[^'\n]*')|(?<!\w)#[^\r\n]*""")  # `n#2` may be a name


def without_comments(text: str) -> str:
    """Drop the comments from pasted source. Not for names in files, where `#` is no comment."""
    return _COMMENT.sub(r"\1", text) if "#" in text and len(text) <= MAX_TEXT else text


def clean(text: str) -> str:
    """Undo typography and line breaks. Refuses text that is past the limits."""
    if len(text) > MAX_TEXT:
        raise LimitError(f"text of {len(text):,} characters is past the limit of {MAX_TEXT:,}")
    text = " ".join((text if text.isascii() else text.translate(_TYPOGRAPHY)).split())
    if len(text) > MAX_NESTING:
        steps = (1 if bracket in "([{" else -1 for bracket in _BRACKETS.findall(text))
        if max(accumulate(steps), default=0) > MAX_NESTING:
            raise LimitError(f"{quoted(text)} nests brackets past the limit of {MAX_NESTING}")
    return text


def syntax_tree(source: str, shown: str, kind: str) -> ast.expr:
    """Parse cleaned `source`; errors speak of the user's text `shown` as a `kind`."""
    try:
        if "#" in source:  # Python would drop the rest silently, line breaks being gone
            raise SyntaxError("'#' cannot be part of a name or number")
        return ast.parse(source, mode="eval").body
    except RecursionError, MemoryError:
        raise _too_deep() from None
    except (SyntaxError, ValueError) as error:
        reason = getattr(error, "msg", error)
        raise InvalidSliceError(f"cannot read {quoted(shown)} as {kind}: {reason}") from None


def _too_deep() -> LimitError:
    return LimitError(f"an expression nests operators past the limit of {MAX_DEPTH}")


def _too_large() -> LimitError:
    return LimitError(f"an integer is past the limit of {MAX_BITS} bits")


def source_of(node: ast.AST) -> str:
    """Return a node's text for a message."""
    try:
        return quoted(ast.unparse(node))
    except RecursionError, ValueError:
        return "this text"


def dotted_name(node: ast.expr) -> str:
    """Return `a.b.c` for a name with attributes, and nothing for any other node."""
    names: list[str] = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(names)]) if isinstance(node, ast.Name) else ""


def _power(base: Int, exponent: Int) -> Int:
    if not isinstance(exponent, int) or exponent < 0:
        raise InvalidSliceError(f"an exponent must be a constant from 0 up, not {exponent}")
    if isinstance(base, int):
        if (abs(base).bit_length() - 1) * exponent > MAX_BITS:
            raise _too_large()
        return int(base**exponent)
    if exponent > MAX_POWER:
        raise LimitError(f"the power of a symbol is past the limit of {MAX_POWER}")
    return reduce(mul, [base] * exponent, 1)


_BINARY: dict[type, Callable[[Any, Any], Int]] = {
    ast.Add: add,
    ast.Sub: sub,
    ast.Mult: mul,
    ast.FloorDiv: floordiv,
    ast.Mod: lambda a, b: mod(a, b) if b != 0 else floordiv(a, b),
    ast.Pow: _power,
    ast.LShift: lambda a, b: a * _power(2, b),
}
_UNARY: dict[type, Callable[[Int], Int]] = {
    ast.USub: lambda a: -a,
    ast.UAdd: lambda a: a,
    ast.Invert: lambda a: ~a,
}
_RELATIONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: lt,
    ast.LtE: le,
    ast.Gt: gt,
    ast.GtE: ge,
    ast.Eq: eq,
    ast.NotEq: ne,
}


def read_int(node: ast.expr, depth: int = 0) -> Int:
    """Turn a syntax tree into an integer or an expression."""
    if depth > MAX_DEPTH:
        raise _too_deep()
    value = _read_int(node, depth + 1)
    terms, constant = split(value)
    if constant.bit_length() > MAX_BITS or (
        terms and any(c.bit_length() > MAX_BITS for _, c in terms)
    ):
        raise _too_large()
    return value


def _read_int(node: ast.expr, depth: int) -> Int:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return node.value
    if isinstance(node, ast.UnaryOp) and type(node.op) in _UNARY:
        return _UNARY[type(node.op)](read_int(node.operand, depth))
    if isinstance(node, ast.BinOp) and type(node.op) in _BINARY:
        return _BINARY[type(node.op)](read_int(node.left, depth), read_int(node.right, depth))
    if (name := dotted_name(node)) in CONSTANTS:
        return CONSTANTS[name]
    if isinstance(node, ast.Name) and name not in ("min", "max"):
        return Symbol(name)
    if isinstance(node, ast.IfExp):
        test = read_condition(node.test, depth)
        if isinstance(test, bool):
            return read_int(node.body if test else node.orelse, depth)
        return where(test, read_int(node.body, depth), read_int(node.orelse, depth))
    if isinstance(node, ast.Call) and node.args and not node.keywords:
        function = dotted_name(node.func).lower()
        if function in ("min", "max") and len(node.args) > 1:
            args = [read_int(arg, depth) for arg in node.args]
            return minimum(*args) if function == "min" else maximum(*args)
        if _INTEGER_TYPE.fullmatch(function) and len(node.args) == 1:
            return read_int(node.args[0], depth)
        if function == "abs" and len(node.args) == 1:
            value = read_int(node.args[0], depth)
            return maximum(value, -value)
    hint = "use integers, names, + - * // %, min, max and 'a if c else b'"
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        hint = "write // for division"
    raise InvalidSliceError(f"{source_of(node)} is not an integer expression; {hint}")


def read_condition(node: ast.expr, depth: int = 0) -> Bool:
    if depth > MAX_DEPTH:
        raise _too_deep()
    depth += 1
    if isinstance(node, ast.Compare) and all(type(op) in _RELATIONS for op in node.ops):
        sides = pairwise([read_int(side, depth) for side in (node.left, *node.comparators)])
        return all_of(_RELATIONS[type(op)](*pair) for op, pair in zip(node.ops, sides, strict=True))
    if isinstance(node, ast.BoolOp):
        connect = all_of if isinstance(node.op, ast.And) else any_of
        return connect([read_condition(part, depth) for part in node.values])
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return negate(read_condition(node.operand, depth))
    raise InvalidSliceError(f"{source_of(node)} is not a comparison such as 'n >= 4'")


@lru_cache(maxsize=4096)
def parse_int(text: str) -> Int:
    """Read an integer expression.

    >>> parse_int("2*(h + 1) - 1")
    2*h + 1
    """
    return read_int(syntax_tree(clean(text), text, "an integer expression"))


def as_int(value: object, role: str) -> Int:
    """Accept an integer of any library, an expression, its text or its SymPy form."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, str):
        return parse_int(value)
    if hasattr(value, "free_symbols"):
        from stridecut.symbolic.sympy_bridge import from_sympy

        return from_sympy(value)
    try:
        if isinstance(value, bool) or "bool" in str(getattr(value, "dtype", "")):
            raise TypeError
        number = index(value)  # type: ignore[arg-type]
    except TypeError:
        raise InvalidSliceError(
            f"{role} must be an integer or an integer expression, not {quoted(value)}"
        ) from None
    if number.bit_length() > MAX_BITS:
        raise _too_large()
    return int(number)


def expr(value: object) -> Int:
    """Return an integer expression from its text or SymPy form. A constant is an `int`.

    >>> expr("min(n, 5) + 1").evaluate(n=9)
    6
    """
    return as_int(without_comments(value) if isinstance(value, str) else value, "an expression")
