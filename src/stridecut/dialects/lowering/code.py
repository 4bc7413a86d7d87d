"""Printing ops as source. Nothing from a user reaches it but integers and checked names."""

import ast
import builtins
import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from textwrap import indent
from typing import Any

from stridecut.core import index as indices
from stridecut.core.index import AXIS_SIZE
from stridecut.core.scope import Shape
from stridecut.dialects.base.attributes import map_leaves
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.sparse import axes_met
from stridecut.dialects.base.writing import Source
from stridecut.dialects.numpy import BasicIndex
from stridecut.symbolic import Expr, Symbol, substitute

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_CPP_WORDS = """auto bool case catch char const default delete do double enum explicit export extern
false friend goto inline long mutable namespace new operator private protected public register short
signed sizeof static struct switch template this throw true typedef typename union unsigned using
virtual void volatile asm compl xor bitand bitor concept constexpr nullptr requires"""
_CPP_OPERATORS = {
    ast.Add: "({} + {})", ast.Sub: "({} - {})", ast.Mult: "({} * {})",
    ast.FloorDiv: "floor_div({}, {})", ast.Mod: "floor_mod({}, {})",
    ast.Lt: "({} < {})", ast.LtE: "({} <= {})", ast.Gt: "({} > {})", ast.GtE: "({} >= {})",
    ast.Eq: "({} == {})", ast.NotEq: "({} != {})",
}  # fmt: skip


def render(ops: Sequence[Op], source: Source, shape: Shape | None) -> str:
    """Return a function `apply(x, ...)`. Symbols that are no size of `x` are its parameters."""
    symbols = sorted(frozenset().union(*[op.symbols for op in ops]) - {AXIS_SIZE.name})
    names = _safe_names(symbols, source)
    axes = {size.name: i for i, size in enumerate(shape or ()) if isinstance(size, Symbol)}
    parameters = [names[symbol] for symbol in symbols if symbol not in axes]
    sizes = [f"{names[s]} = {source.size.format(axes[s])}" for s in symbols if s in axes]
    renamed = {symbol: Symbol(name) for symbol, name in names.items()}

    def resolve(value: Any, axis: int) -> Any:
        size = Symbol(source.size.format(axis))
        return (
            substitute(value, {**renamed, AXIS_SIZE.name: size})
            if isinstance(value, Expr)
            else value
        )

    show = repr if source.language == "python" else _cpp
    lines = [
        source.statements[op.name].format_map(
            {k: show(v) for k, v in _arguments(op, resolve).items()}
        )
        for op in ops
    ]
    if source.language == "python":
        body = indent("\n".join([*sizes, *lines, "return x"]), "    ")
        return f"{source.header}\n\n\ndef apply({', '.join(['x', *parameters])}):\n{body}\n"
    rank = "x->info()->num_dimensions()" if shape is None else len(shape)
    declared = [f"[[maybe_unused]] int rank = {rank};", *[f"const int64_t {s};" for s in sizes]]
    body = indent("\n".join([*declared, *lines, "return x;"]), "    ")
    signature = ", ".join(["Shared x", *[f"int64_t {name}" for name in parameters]])
    return f"{source.header}\n\nShared apply({signature}) {{\n{body}\n}}\n"


def _safe_names(symbols: list[str], source: Source) -> dict[str, str]:
    """Name each symbol with a plain identifier that hides nothing that the code uses."""
    text = re.sub(r"\{\w+\}|\.\w+", "", " ".join([source.header, *source.statements.values()]))
    taken = {"x", "apply", "rank", *dir(builtins), *keyword.kwlist, *_NAME.findall(text)}
    taken.update(_CPP_WORDS.split() if source.language == "c++" else ())
    names = {}
    for symbol in symbols:
        name = symbol if _NAME.fullmatch(symbol) else "symbol"
        while name in taken or (name != symbol and name in symbols):
            name += "_"
        taken.add(name)
        names[symbol] = name
    return names


def _arguments(op: Op, resolve: Callable[[Any, int], Any]) -> Mapping[str, Any]:
    """Return the attributes, with absent lists filled in and `resolve` applied to each bound."""
    if isinstance(op, BasicIndex):
        entries = [
            indices.map_bounds((entry,), lambda bound, axis=axis: resolve(bound, axis))[0]  # type: ignore[misc]
            for entry, axis in zip(op.index, axes_met(op.index), strict=True)
        ]
        return {"index": Symbol(indices.format_index(tuple(entries)))}
    axes = op.entry_axes()
    given = {field.name: getattr(op, field.name) for field in fields(op)}  # type: ignore[arg-type]
    length = max([len(value) for value in given.values() if type(value) is tuple], default=0)
    arguments: dict[str, Any] = {}
    for key, value in given.items():
        if type(value) is tuple:
            value = [
                map_leaves(item, lambda v, i=i: resolve(v, axes[i]) if isinstance(v, Expr) else v)  # type: ignore[misc]
                for i, item in enumerate(value)
            ]
        elif value is None and length:
            value = list(axes) if key == "axes" else [1] * length
        elif isinstance(value, Expr):
            value = resolve(value, axes[0])
        arguments[key] = value
    return arguments


def _cpp(value: object) -> str:
    """Return an attribute in C++. A list gives its items, for the caller to bracket."""
    if isinstance(value, list):
        return ", ".join(map(_cpp, value))
    if isinstance(value, Expr):
        return f"static_cast<int>({_cpp_expression(ast.parse(str(value), mode='eval').body)})"
    return "INT32_MIN" if value == -(2**31) else "" if value is None else str(value)


def _cpp_expression(node: ast.expr) -> str:
    if isinstance(node, ast.BinOp):
        return _CPP_OPERATORS[type(node.op)].format(*map(_cpp_expression, (node.left, node.right)))
    if isinstance(node, ast.Compare):
        sides = map(_cpp_expression, (node.left, *node.comparators))
        return _CPP_OPERATORS[type(node.ops[0])].format(*sides)
    if isinstance(node, ast.UnaryOp):
        return f"(-{_cpp_expression(node.operand)})"
    if isinstance(node, ast.IfExp):
        return "({} ? {} : {})".format(*map(_cpp_expression, (node.test, node.body, node.orelse)))
    if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) in ("min", "max"):
        return f"std::{name}<int64_t>({{{', '.join(map(_cpp_expression, node.args))}}})"
    return ast.unparse(node)
