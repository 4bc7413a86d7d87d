"""Dimensions as other tools write them: SymPy's `floor(H/2 - 1/2) + 1`, or `Min(4, T)`."""

import ast
from functools import lru_cache
from typing import NamedTuple

from stridecut.errors import SliceError
from stridecut.symbolic import Int, clean, dotted_name, maximum, minimum, read_int, syntax_tree

_MAX_TEXT = 2_000
_ROUND_DOWN = ("floor", "floortoint")
_ROUND_UP = ("ceiling", "ceil", "ceiltoint")
_OPERATOR_CALLS: dict[str, ast.operator] = {
    "floordiv": ast.FloorDiv(),
    "cleandiv": ast.FloorDiv(),
    "inttruediv": ast.Div(),
    "mod": ast.Mod(),
    "pythonmod": ast.Mod(),
}


class Claim(NamedTuple):
    """A declared size. SymPy's division is exact, so it may be a fraction."""

    numerator: Int
    denominator: Int = 1


@lru_cache(maxsize=4096)
def read_claim(text: str) -> Claim | None:
    """Return the size that a `dim_param` states, or `None` for a free-form label.

    >>> read_claim("floor(H/2 - 1/2) + 1").numerator
    (H + 1) // 2
    """
    if len(text) > _MAX_TEXT:
        return None
    try:
        return _read(syntax_tree(clean(text), text, "a dimension"))
    except SliceError, RecursionError:
        return None


def _read(node: ast.expr) -> Claim:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return _apply(ast.Sub(), Claim(0), _read(node.operand))
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Pow | ast.LShift):
        return _apply(node.op, _read(node.left), _read(node.right))
    if isinstance(node, ast.Constant) and type(node.value) is float and abs(node.value) < 2**63:
        return Claim(*node.value.as_integer_ratio())
    if isinstance(node, ast.Call) and not node.keywords:
        name, args = dotted_name(node.func).lower(), [_read(arg) for arg in node.args]
        if name in _ROUND_DOWN + _ROUND_UP and len(args) == 1:
            [(top, bottom)] = args
            return Claim(top // bottom if name in _ROUND_DOWN else -(-top // bottom))
        if name in _OPERATOR_CALLS and len(args) == 2:
            return _apply(_OPERATOR_CALLS[name], *args)
        if name in ("min", "max") and args and all(arg.denominator == 1 for arg in args):
            return Claim((minimum if name == "min" else maximum)(*[a.numerator for a in args]))
    return Claim(read_int(node))


def _apply(operator: ast.operator, left: Claim, right: Claim) -> Claim:
    a, b = left.numerator * right.denominator, right.numerator * left.denominator
    common = left.denominator * right.denominator
    if isinstance(operator, ast.Add | ast.Sub):
        return Claim(a + b if isinstance(operator, ast.Add) else a - b, common)
    if isinstance(operator, ast.Mult):
        return Claim(left.numerator * right.numerator, common)
    if b == 0 or not isinstance(operator, ast.Div | ast.FloorDiv | ast.Mod):
        raise SliceError("not arithmetic on sizes")
    if isinstance(operator, ast.Div):
        return Claim(a, b)
    return Claim(a // b) if isinstance(operator, ast.FloorDiv) else Claim(a % b, common)
