"""Specs inside a function that `torch.compile` traces.

Its tracer cannot follow a parser, and must keep sizes symbolic. So there a spec is only written
down as a recipe: plain data, which the tracer guards by value. The graph rebuilds the spec.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from operator import index
from typing import Any

import numpy as np
import torch
from torch.compiler import substitute_in_graph

from stridecut.api.spec import Chain, Spec, bind, chain, op, ops_of
from stridecut.arrays.adapters.torch.sizes import Traced, replace_traced
from stridecut.core.index import Range, Unknown
from stridecut.dialects.base.op import Op, read_attributes
from stridecut.dialects.base.registry import op_class
from stridecut.dialects.numpy import BasicIndex
from stridecut.symbolic import Expr

type Recipe = tuple[str, Any, Any]
"""A spec as plain data: what builds it, its arguments, and its keywords."""

_BUILDERS: dict[str, Callable[..., Op | Chain]] = {"op": op, "chain": chain, "bind": bind}


class RecordedCall(Chain):
    """A call of `op`, `chain` or `bind`. If it leaves the traced code, it acts as its result."""

    def __init__(self, builder: str) -> None:
        self.builder = builder

    def of(self, arguments: tuple[Any, ...], named: dict[str, object]) -> RecordedCall:
        """Not part of `__init__`: the tracer fixes the bounds of slices given to a constructor."""
        self.arguments, self.named = arguments, named
        return self

    @cached_property
    def result(self) -> Op | Chain:
        return _BUILDERS[self.builder](*self.arguments, **self.named)

    @property
    def ops(self) -> tuple[Op, ...]:  # type: ignore[override]
        return ops_of(self.result)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.result, name)

    def __eq__(self, other: object) -> bool:
        return self.result == (other.result if isinstance(other, RecordedCall) else other)

    def __hash__(self) -> int:
        return hash(self.result)

    def __repr__(self) -> str:
        return repr(self.result)


def _record(builder: str) -> None:
    @substitute_in_graph(_BUILDERS[builder])
    def record(*args: object, **kwargs: object) -> RecordedCall:
        return RecordedCall(builder).of(args, kwargs)


for _builder in _BUILDERS:
    _record(_builder)


@substitute_in_graph(read_attributes)
def _keep_integers(op: Op) -> None:
    """Stand in for an op class's checks, which run when the graph rebuilds the op."""
    for key, value in _attributes(op).items():
        object.__setattr__(op, key, _as_tuples(value))


def _attributes(spec: Op) -> dict[str, object]:
    keys = spec.__dataclass_fields__  # type: ignore[attr-defined]
    return {key: getattr(spec, key) for key in keys if key in vars(spec)}


def _as_tuples(value: object) -> object:
    if isinstance(value, list | tuple):
        return tuple([_as_tuples(item) for item in value])
    if not (value is None or isinstance(value, int)):
        torch._dynamo.graph_break("stridecut: use sc.op for attributes that are not integers")
    return value


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _read_now(bound: Any) -> object:
    """Break the graph, to read a bound that is known only at run time."""
    return bound.tolist()


def recipe_of(spec: Spec) -> Recipe:
    if isinstance(spec, RecordedCall):
        if spec.builder == "op":
            return "op", spec.arguments[0], _plain(spec.named)
        return spec.builder, [recipe_of(part) for part in spec.arguments], _plain(spec.named)
    if isinstance(spec, Chain):
        return "chain", [recipe_of(part) for part in spec.ops], {}
    if isinstance(spec, BasicIndex):
        return "given", _plain(spec.index), None
    if isinstance(spec, Op):
        return "op", spec.name, _plain(_attributes(spec))
    if isinstance(spec, dict) and "attrs" in spec:
        return "op", spec.get("op", spec.get("name")), _plain(spec["attrs"])
    return "given", _plain(spec), None


def _plain(value: object) -> object:
    if isinstance(value, Range):
        return slice(_plain(value[0]), _plain(value[1]), _plain(value[2]))
    if isinstance(value, slice):
        return slice(_plain(value.start), _plain(value.stop), _plain(value.step))
    if isinstance(value, tuple):
        return tuple([_plain(item) for item in value])
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, torch.Tensor | np.ndarray):
        return _read_now(value)
    return _text(value) if isinstance(value, Expr | Unknown) else value


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _text(value: object) -> str:
    return str(value)


def rebuild(recipe: Recipe) -> Spec | Traced:
    if recipe[0] == "given":
        return recipe[1]  # type: ignore[no-any-return]  # PyTorch may be able to read it as it is
    traced = Traced()
    traced.spec = _build(recipe, traced)
    return traced if traced.values else traced.spec


def _build(recipe: Recipe, traced: Traced) -> Spec:
    how, source, named = recipe
    if how == "given":
        return replace_traced(source, traced.name)  # type: ignore[no-any-return]
    if how == "op":
        kind: Any = op_class(source)
        fixed = {field.name for field in fields(kind) if "Bound" not in str(field.type)}
        parts = [source]
    else:
        fixed, parts = set(), [_build(part, traced) for part in source]
    values = {
        key: replace_traced(value, index if key in fixed else traced.name_attribute)
        for key, value in named.items()
    }
    return _BUILDERS[how](*parts, **values)
