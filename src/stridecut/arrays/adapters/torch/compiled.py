"""The adapter that `torch.compile` traces. It is loaded when PyTorch's compiler is.

The tracer sees only a spec being written as a recipe, and one call in the graph. That call runs
the usual adapter on the stand-in tensors, which lowers it to PyTorch's own ops.
"""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import substitute_in_graph

from stridecut.api.spec import Spec
from stridecut.arrays.adapters import torch as adapter
from stridecut.arrays.adapters.torch.recipes import rebuild, recipe_of
from stridecut.arrays.dispatch import adapter_for

_THIS_MODULE = sys.modules[__name__]


@substitute_in_graph(adapter_for)
def _adapter_in_graph(x: object) -> Any:
    return _THIS_MODULE if isinstance(x, Tensor) else _find_adapter(x)


_find_adapter = torch.compiler.disable(lambda x: adapter_for(x))

# The tracer refuses NumPy's own code, which would rule out specs written as `np.s_[...]`.
with suppress(ValueError):  # another library has done the same

    @substitute_in_graph(type(np.s_).__getitem__)
    def _index_in_graph(self: Any, item: object) -> object:
        return (item,) if self.maketuple and not isinstance(item, tuple) else item


def view(x: Tensor, spec: Spec) -> Any:
    return _call("view", x, recipe_of(spec))


def copy(x: Tensor, spec: Spec, out: Any = None) -> Any:
    result = _call("copy", x, recipe_of(spec), out)
    return result if out is None else out


def copy_many(x: Tensor, specs: list[Spec], out: Sequence[Any] | None = None) -> list[Any]:
    results = _call("copy_many", x, [recipe_of(spec) for spec in specs], out)
    return list(results if out is None else out)


def assign(x: Tensor, spec: Spec, value: Any) -> Tensor:
    _call("assign", x, recipe_of(spec), value)
    return x


def grad(dy: Tensor, spec: Spec, shape: Iterable[int], out: Any = None) -> Any:
    result = _call("grad", dy, recipe_of(spec), tuple(shape), out)
    return result if out is None else out


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call(function: str, x: Tensor, recipe: Any, *rest: Any) -> Any:
    return _run(function, x, recipe, *rest)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _run(function: str, x: Tensor, recipe: Any, *rest: Any) -> Any:
    """After a graph break, the tracer would follow the call into the kernels."""
    spec = list(map(rebuild, recipe)) if function == "copy_many" else rebuild(recipe)
    return getattr(adapter, function)(x, spec, *rest)
