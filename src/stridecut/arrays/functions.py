"""The public array functions. Each hands over to the adapter for its array's library."""

from collections.abc import Iterable
from typing import Any

from numpy import ndarray

from stridecut.api.spec import Spec
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.arrays.adapters.numpy import write_alike
from stridecut.arrays.dispatch import adapter_for
from stridecut.arrays.views import view
from stridecut.errors import SliceError
from stridecut.kernels.cpu.transfers import TINY_BYTES


def copy(x: Any, spec: Spec, out: Any = None) -> Any:
    """Return the slice as a new row-major array of `x`'s kind, or write it to `out`.

    `out` must have the slice's shape and `x`'s dtype. It may overlap `x`.

    >>> import numpy as np
    >>> copy(np.arange(6).reshape(2, 3), np.s_[..., ::-1]).tolist()
    [[2, 1, 0], [5, 4, 3]]
    """
    if type(x) is ndarray:
        source = view(x, spec)
        if out is None:
            if source.nbytes < TINY_BYTES:
                return source.copy()
        elif type(out) is ndarray:
            if out.base is not None:
                numpy_adapter.check_distinct_elements(out)
            if write_alike(out, source):
                return out
        return numpy_adapter.copy_view(source, out)
    return adapter_for(x).copy(x, spec, out)


def copy_many(x: Any, specs: list[Spec], out: Any = None) -> list[Any]:
    """Return several slices, reading `x` once. `out`, if given, has one array per spec.

    >>> import numpy as np
    >>> copy_many(np.arange(6), ["[::2]", "[1::2]"])
    [array([0, 2, 4]), array([1, 3, 5])]
    """
    if not isinstance(specs, list):
        raise SliceError(
            f"specs must be a list, not {type(specs).__name__}: a tuple or a chain is one spec"
        )
    if out is not None:
        if not isinstance(out, list | tuple):
            raise SliceError(f"out must be a list of arrays, not {type(out).__name__}")
        if len(out) != len(specs):
            raise SliceError(f"out has {len(out)} arrays, but there are {len(specs)} specs")
    results: list[Any] = adapter_for(x).copy_many(x, specs, out)
    return results


def assign(x: Any, spec: Spec, value: Any) -> Any:
    """Do `x[spec] = value`, with broadcasting, and return the array.

    >>> import numpy as np
    >>> assign(np.zeros(5, int), "[::-2]", [1, 2, 3])
    array([3, 0, 2, 0, 1])
    """
    if type(x) is ndarray:
        return numpy_adapter.assign(x, spec, value)
    return adapter_for(x).assign(x, spec, value)


def grad(dy: Any, spec: Spec, shape: Iterable[int], out: Any = None) -> Any:
    """Return zeros of `shape` with `dy` in the slice: the gradient of `copy`.

    >>> import numpy as np
    >>> grad(np.array([7, 8]), "[1::2]", (5,))
    array([0, 7, 0, 8, 0])
    """
    if type(dy) is ndarray:
        return numpy_adapter.grad(dy, spec, shape, out)
    return adapter_for(dy).grad(dy, spec, shape, out)
