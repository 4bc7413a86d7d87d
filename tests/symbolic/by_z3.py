"""z3 as an oracle for expressions."""

import ast
import functools
import operator

import z3


def _floordiv(a, b):
    return z3.If(b > 0, a / b, (-a) / (-b))  # z3 floors only for a positive divisor


_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: _floordiv,
    ast.Mod: lambda a, b: a - b * _floordiv(a, b),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def to_z3(text):
    """Translate Python text directly, so that none of our own algebra is trusted."""

    def visit(node):
        match node:
            case ast.Constant(value=bool()):
                return z3.BoolVal(node.value)
            case ast.Constant():
                return z3.IntVal(node.value)
            case ast.Name():
                return z3.Int(node.id)
            case ast.UnaryOp(op=ast.USub()):
                return -visit(node.operand)
            case ast.BinOp():
                return _OPERATORS[type(node.op)](visit(node.left), visit(node.right))
            case ast.Compare(ops=[relation], comparators=[right]):
                return _OPERATORS[type(relation)](visit(node.left), visit(right))
            case ast.BoolOp():
                return (z3.And if isinstance(node.op, ast.And) else z3.Or)(*map(visit, node.values))
            case ast.IfExp():
                return z3.If(visit(node.test), visit(node.body), visit(node.orelse))
            case ast.Call(func=ast.Name(id="min" | "max" as name)):
                wins = operator.le if name == "min" else operator.ge
                return functools.reduce(lambda a, b: z3.If(wins(a, b), a, b), map(visit, node.args))
        raise AssertionError(f"{ast.unparse(node)} is outside the promised syntax")

    return visit(ast.parse(str(text), mode="eval").body)


def satisfiable(*formulas, signed=()):
    solver = z3.Solver()
    solver.add(*formulas)
    for name in "nmk":
        solver.add(z3.Int(name) >= (-(2**63) if name in signed else 0), z3.Int(name) < 2**63)
    verdict = solver.check()
    assert verdict != z3.unknown
    return verdict == z3.sat
