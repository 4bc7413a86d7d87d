"""Printing ops as source. Nothing from a user reaches it but integers and checked names."""

import builtins
import keyword
import re
from collections.abc import Callable, Mapping, Sequence

from stridecut.core import index as indices
from stridecut.core.index import AXIS_SIZE, Bound
from stridecut.core.scope import Shape
from stridecut.dialects.base.attributes import map_leaves
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.sparse import axes_met
from stridecut.dialects.base.writing import Source
from stridecut.dialects.numpy import BasicIndex
from stridecut.symbolic import Expr, Symbol, substitute

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def render(ops: Sequence[Op], source: Source, shape: Shape | None) -> str:
    """Return a function `apply(x, ...)`. Symbols that are no size of `x` are its parameters."""
    symbols = sorted(frozenset().union(*[op.symbols for op in ops]) - {AXIS_SIZE.name})
    names = _safe_names(symbols, source)
    axes = {size.name: i for i, size in enumerate(shape or ()) if isinstance(size, Symbol)}
    parameters = [names[symbol] for symbol in symbols if symbol not in axes]
    sizes = [f"{names[s]} = {source.size.format(axes[s])}" for s in symbols if s in axes]
    renamed = {symbol: Symbol(name) for symbol, name in names.items()}

    def resolve(value: Bound, axis: int) -> Bound:
        size = Symbol(source.size.format(axis))
        return (
            substitute(value, {**renamed, AXIS_SIZE.name: size})
            if isinstance(value, Expr)
            else value
        )

    lines = []
    for op in ops:
        shown = {key: source.show(value) for key, value in _arguments(op, resolve).items()}
        given = [f"{key}={shown[key]}" for key, value in op.as_dict.items() if value is not None]
        lines.append(source.statements[op.name].format(arguments=", ".join(given), **shown))
    function = source.function(parameters, sizes, lines, None if shape is None else len(shape))
    header = "\n\n\n".join([source.header, *_called(source.definitions, function)])
    return f"{header}\n\n{function}\n"


def _called(definitions: Sequence[str], code: str) -> list[str]:
    """Return the definitions that the code calls, directly or not."""
    by_name = {text.removeprefix("def ").partition("(")[0]: text for text in definitions}
    called: set[str] = set()
    while names := set(re.findall(r"(?<![\w.])(\w+)\(", code)) & by_name.keys() - called:
        called |= names
        code = "\n".join([by_name[name] for name in names])
    return [text for name, text in by_name.items() if name in called]


def _safe_names(symbols: list[str], source: Source) -> dict[str, str]:
    """Name each symbol with a plain identifier that hides nothing that the code uses."""
    text = " ".join([source.header, *source.statements.values(), ""])
    text = re.sub(r"\{\w+\}|\.\w+", "", text) + " ".join(
        [definition.partition("(")[0] for definition in source.definitions]
    )
    taken = {"x", "apply", *dir(builtins), *keyword.kwlist, *source.reserved, *_NAME.findall(text)}
    names = {}
    for symbol in symbols:
        name = symbol if _NAME.fullmatch(symbol) else "symbol"
        while name in taken or (name != symbol and name in symbols):
            name += "_"
        taken.add(name)
        names[symbol] = name
    return names


def _arguments(op: Op, resolve: Callable[[Bound, int], Bound]) -> Mapping[str, object]:
    """Return the attributes, with absent lists filled in and `resolve` applied to each bound."""
    if isinstance(op, BasicIndex):
        entries = [
            indices.map_bounds((entry,), lambda bound, axis=axis: resolve(bound, axis))[0]  # type: ignore[misc]
            for entry, axis in zip(op.index, axes_met(op.index), strict=True)
        ]
        return {"index": Symbol(indices.format_index(tuple(entries)))}
    axes = op.entry_axes()
    given = op.as_dict
    length = max([len(value) for value in given.values() if type(value) is tuple], default=0)
    arguments: dict[str, object] = {}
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
