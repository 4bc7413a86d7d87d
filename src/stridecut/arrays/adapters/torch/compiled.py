"""The adapter that `torch.compile` traces.

Its tracer sees only a spec being written as plain data, which it guards by value, and one
call in the graph. That call rebuilds the spec, and runs the usual adapter on the stand-in
tensors, which lowers it to PyTorch's own ops.
"""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from operator import index
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stridecut.api.spec import Chain, Spec, bind, chain
from stridecut.arrays.adapters import torch as adapter
from stridecut.arrays.adapters.torch.autograd import untraced
from stridecut.arrays.adapters.torch.sizes import Traced, replace_traced
from stridecut.arrays.deferred import Deferred
from stridecut.core.index import Range, Unknown
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.registry import build_op, op_class
from stridecut.dialects.numpy import BasicIndex
from stridecut.symbolic import Expr

Recipe = tuple[str, Any, Any]
"""A spec as plain data: how it is built, and from what."""


def view(x: Tensor, spec: Spec) -> Any:
    return _call("view", x, _recipe(spec))


def copy(x: Tensor, spec: Spec, out: Any = None) -> Any:
    result = _call("copy", x, _recipe(spec), out)
    return result if out is None else out


def copy_many(x: Tensor, specs: list[Spec], out: Sequence[Any] | None = None) -> list[Any]:
    results = _call("copy_many", x, [_recipe(spec) for spec in specs], out)
    return list(results if out is None else out)


def assign(x: Tensor, spec: Spec, value: Any) -> Tensor:
    _call("assign", x, _recipe(spec), value)
    return x


def grad(dy: Tensor, spec: Spec, shape: Iterable[int], out: Any = None) -> Any:
    result = _call("grad", dy, _recipe(spec), tuple(shape), out)
    return result if out is None else out


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call(function: str, x: Tensor, recipe: Any, *rest: Any) -> Any:
    return _run(function, x, recipe, *rest)


@untraced  # after a graph break, the tracer would follow the call into the kernels
def _run(function: str, x: Tensor, recipe: Any, *rest: Any) -> Any:
    spec = list(map(_rebuild, recipe)) if function == "copy_many" else _rebuild(recipe)
    return getattr(adapter, function)(x, spec, *rest)


def _recipe(spec: Spec) -> Recipe:
    if isinstance(spec, Deferred):
        if spec.builder == "op":
            return "op", spec.arguments[0], _plain(spec.named)
        return spec.builder, [_recipe(part) for part in spec.arguments], _plain(spec.named)
    if isinstance(spec, Chain):
        return "chain", [_recipe(part) for part in spec.ops], None
    if isinstance(spec, BasicIndex):
        return "given", _plain(spec.index), None
    if isinstance(spec, Op):
        keys = spec.__dataclass_fields__  # type: ignore[attr-defined]
        return (
            "op",
            spec.name,
            {key: _plain(getattr(spec, key)) for key in keys if key in vars(spec)},
        )
    if isinstance(spec, dict) and "attrs" in spec:
        return "op", spec.get("op", spec.get("name")), _plain(spec["attrs"])
    return "given", spec if isinstance(spec, str) else _plain(spec), None


def _plain(value: Any) -> Any:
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
    if isinstance(value, Tensor | np.ndarray):
        return _read_now(value)
    return _text(value) if isinstance(value, Expr | Unknown) else value


@untraced  # bounds held as data are known only at run time, so the graph breaks here
def _read_now(array: Any) -> Any:
    return array.tolist()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _text(value: object) -> str:
    return str(value)


def _rebuild(recipe: Recipe) -> Traced:
    traced = Traced()
    traced.spec = _build(recipe, traced)
    return traced


def _build(recipe: Recipe, traced: Traced) -> Spec:
    how, source, named = recipe
    if how == "given":
        return replace_traced(source, traced.name)
    if how == "op":
        kind: Any = op_class(source)
        bounds = {field.name for field in fields(kind) if "Bound" in str(field.type)}
        attrs = {
            key: replace_traced(value, traced.name_attribute if key in bounds else index)
            for key, value in named.items()
        }
        return build_op(source, attrs)
    parts = [_build(part, traced) for part in source]
    if how == "chain":
        return chain(*parts)
    values = {key: replace_traced(value, traced.name_attribute) for key, value in named.items()}
    return bind(*parts, **values)
