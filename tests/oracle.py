"""z3 and plain Python as oracles, and seeded generators of expressions and slices."""

import ast
import functools
import operator

import numpy as np
import z3

import stridecut as sc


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


def value_at(expression, **values):
    return eval(str(expression), {"__builtins__": {"min": min, "max": max}}, values)


def random_text(rng, names="nmk", depth=3, nonlinear=False):
    """Return the text of an expression. Divisors are never zero."""
    if depth == 0 or rng.random() < 0.1:
        return rng.choice([*names, *names, f"({rng.randint(-6, 9)})"])
    a, b = (random_text(rng, names, depth - 1, nonlinear) for _ in range(2))
    small = rng.choice([2, 2, 3, 4, 6, -2, -3])
    forms = [
        f"({a} + {b})",
        f"({a} - {b})",
        f"({a} + {rng.randint(-5, 5)})",
        f"({small} * {a})",
        f"({a} // {small})",
        f"({a} % {small})",
        f"min({a}, {b})",
        f"max({a}, {b})",
        f"max({a}, {rng.randint(-2, 2)})",
        f"({a} if {random_comparison(rng, names, min(depth - 1, 1))} else {b})",
    ]
    if nonlinear:
        forms += [f"({a} * {b})", f"({a} // max({b}, 1))", f"({a} % min({b}, -1))"]
    return rng.choice(forms)


def random_comparison(rng, names="nmk", depth=2):
    relation = rng.choice(["<", "<=", ">", ">=", "==", "!="])
    return f"{random_text(rng, names, depth)} {relation} {random_text(rng, names, depth)}"


def random_slice(rng, reach=7, steps=(1, 1, 1, -1, -1, 2, -2, 3)):
    start, stop = (rng.choice([None, rng.randint(-reach, reach)]) for _ in range(2))
    return slice(start, stop, rng.choice(steps))


def random_index(rng, rank):
    """Return a basic index that names at most `rank` axes."""
    entries = [
        rng.randint(-3, 2) if rng.random() < 0.2 else random_slice(rng, 4)
        for _ in range(rng.randint(0, rank))
    ]
    for extra in (None, ...):
        if rng.random() < 0.3:
            entries.insert(rng.randint(0, len(entries)), extra)
    return tuple(entries)


def by_numpy(indices, shape):
    """Return the shape and elements that NumPy takes, or `None` where it refuses."""
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    try:
        for index in indices:
            x = np.asarray(x[index])
    except IndexError:
        return None
    return x.shape, x.tolist()


def by_stridecut(spec, shape):
    try:
        x = sc.view(np.arange(np.prod(shape, dtype=int)).reshape(shape), spec)
    except sc.InvalidSliceError:
        return None
    return x.shape, x.tolist()


def elements(slices, size):
    taken = range(size)
    for piece in slices:
        taken = taken[piece]
    return taken


def fingerprint(slices):
    return tuple(elements(slices, size) for size in range(45))
