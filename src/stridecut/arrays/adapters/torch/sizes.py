"""Resolving a spec against sizes and bounds that a tracer keeps symbolic.

The engine works out the slice for all sizes, and its expressions are then evaluated on the
tracer's integers. Each comparison on the way becomes one of the tracer's guards.
"""

from collections.abc import Callable, Iterable
from functools import partial
from operator import index
from typing import Any

import torch

from stridecut.api.reading import open_scope, select
from stridecut.api.spec import Spec, bind, free_symbols, ops_of
from stridecut.arrays.adapters.box import Box, box_for
from stridecut.arrays.adapters.torch.plain import is_traced
from stridecut.arrays.checks import Sizes, known_shape
from stridecut.core.scope import Indeterminate
from stridecut.core.selection import Axis, Selection
from stridecut.errors import SliceError
from stridecut.symbolic import INT32_MAX, INT64_MAX, Int, Symbol, Undecided, evaluate

type Size = Any
"""An `int` or a `torch.SymInt`, whose operators PyTorch leaves untyped."""


class Traced:
    """A spec some of whose symbols stand for a tracer's integers."""

    def __init__(self) -> None:
        self.spec: Spec = ...
        self.values: dict[str, Size] = {}

    def name(self, value: Size) -> Int:
        """Return an expression for an integer. Symbols are never negative, so its sign is fixed."""
        if type(value) is int:
            return value
        symbol = Symbol(f"_traced{len(self.values)}")
        negative = bool(value < 0)
        self.values[symbol.name] = -1 - value if negative else value
        return ~symbol if negative else symbol

    def name_attribute(self, value: Size) -> Int:
        """As `name`, for an op: frameworks give the largest integers meanings of their own."""
        return self.name(value) if -INT32_MAX < value < INT32_MAX else index(value)


def replace_traced(value: Any, replace: Callable[[Size], Int]) -> Any:
    """Apply `replace` to the tracer's integers in an index or an attribute."""
    if isinstance(value, slice):  # a step decides which ops are used, so it stays fixed
        start, stop = replace_traced((value.start, value.stop), replace)
        return slice(start, stop, replace_traced(value.step, index))
    if isinstance(value, tuple | list):
        items = [replace_traced(item, replace) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return replace(value) if isinstance(value, torch.SymInt) else value


def read_shape(shape: Iterable[Size]) -> tuple[Size, ...]:
    if isinstance(shape, list | tuple) and any(isinstance(size, torch.SymInt) for size in shape):
        return tuple(shape)
    return known_shape(shape)


def box_of(spec: Any, shape: Sizes) -> Box:
    if type(spec) is not Traced and not is_traced() and all([type(size) is int for size in shape]):
        return box_for(spec, shape)
    traced = Traced()
    if type(spec) is Traced:
        spec, traced.values = spec.spec, dict(spec.values)
    else:
        spec = replace_traced(spec, traced.name)
    symbolic = traced.values or any(type(size) is not int for size in shape)
    if symbolic and (selection := _select(spec, shape, traced)):
        return Box.of(selection)
    # Fixing every size always works, and gives an invalid slice its usual message.
    fixed = {name: index(value) for name, value in traced.values.items()}
    return box_for(bind(spec, **fixed), [index(size) for size in shape])


def _select(spec: Spec, shape: Sizes, traced: Traced) -> Selection | None:
    """Return the selection in the tracer's integers, or `None` if it is invalid or undecided."""
    ops = ops_of(spec)
    if not free_symbols(ops) <= traced.values.keys() or any(op.has_unknowns for op in ops):
        return None
    scope = open_scope(ops)
    if scope.facts.limit < INT64_MAX and any(size > scope.facts.limit for size in shape):
        return None
    try:
        firsts, axes = select(ops, scope.shape(tuple(map(traced.name, shape))), scope)
    except Indeterminate, Undecided, SliceError:
        return None
    value = partial(evaluate, values=traced.values)
    if scope.placeholders or not all(value(each.condition) for each in scope.requirements):
        return None
    return Selection(
        tuple(map(value, firsts)),
        tuple([Axis(source, value(count), value(step)) for source, count, step in axes]),
    )
