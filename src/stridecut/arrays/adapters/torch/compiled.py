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

from stridecut.after_import import import_after
from stridecut.arrays.adapter import Adapter, Array, Cast, Spec, Windows
from stridecut.arrays.adapters import torch as adapter
from stridecut.arrays.adapters.torch.autograd import untraced
from stridecut.arrays.adapters.torch.recipes import rebuild, recipe_of
from stridecut.arrays.dispatch import adapter_for

_THIS_MODULE: Any = sys.modules[__name__]

import_after("torch._inductor.fx_passes.post_grad", f"{adapter.__name__}.inductor")


@substitute_in_graph(adapter_for)
def _adapter_in_graph(x: object) -> Adapter:
    return _THIS_MODULE if isinstance(x, Tensor) else _find_adapter(x)


_find_adapter = untraced(lambda x: adapter_for(x))

# The tracer refuses NumPy's own code, which would rule out specs written as `np.s_[...]`.
with suppress(ValueError):  # another library has done the same

    @substitute_in_graph(type(np.s_).__getitem__)
    def _index_in_graph(self: Any, item: object) -> Any:
        return (item,) if self.maketuple and not isinstance(item, tuple) else item


def view(x: Tensor, spec: Spec) -> Array:
    return _call("view", x, recipe_of(spec))


def copy(x: Tensor, spec: Spec, out: object = None, cast: Cast | None = None) -> Array:
    result = _call("copy", x, recipe_of(spec), out, _plain(cast))
    return result if out is None else out


def copy_many(x: Tensor, specs: list[Spec], out: Sequence[Array] | None = None) -> list[Tensor]:
    results = _call("copy_many", x, [recipe_of(spec) for spec in specs], out)
    return list(results if out is None else out)


def stack(xs: list[Tensor], specs: list[Spec], out: object, cast: Cast | None) -> Array:
    result = _call("stack", xs, [recipe_of(spec) for spec in specs], out, _plain(cast))
    return result if out is None else out


def windows(x: Tensor, windows: Windows, out: object, cast: Cast | None) -> Array:
    result = _call("windows", x, _plain(windows), out, _plain(cast))
    return result if out is None else out


def assign(x: Tensor, spec: Spec, value: object) -> Tensor:
    _call("assign", x, recipe_of(spec), value)
    return x


def grad(dy: Tensor, spec: Spec, shape: Iterable[int], out: object = None) -> Array:
    result = _call("grad", dy, recipe_of(spec), tuple(shape), out)
    return result if out is None else out


def _plain(arguments: Cast | Windows | None) -> tuple[object, ...] | None:
    """Return arguments as what a graph can hold."""
    if arguments is None:
        return None
    return tuple([torch.as_tensor(v) if isinstance(v, np.ndarray) else v for v in arguments])


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call(function: str, x: object, what: Any, *rest: object) -> Array:
    return _run(function, x, what, *rest)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _run(function: str, x: object, what: Any, *rest: Array) -> Array:
    """After a graph break, the tracer would follow the call into the kernels."""
    if function == "windows":
        starts, size, axes, fill = what  # an axis decides which ops are used, so it stays fixed
        what = Windows(starts, size, tuple(map(int, axes)), fill)
    else:
        what = list(map(rebuild, what)) if function in ("copy_many", "stack") else rebuild(what)
    if function in ("copy", "stack", "windows") and rest[1] is not None:
        rest = (rest[0], Cast(*rest[1]))
    return getattr(adapter, function)(x, what, *rest)
