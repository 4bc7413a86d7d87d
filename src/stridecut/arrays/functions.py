"""The public array functions. A NumPy array goes straight to its adapter; others are looked up."""

# The last overload of each function is for the arrays that the others do not take.
# mypy: disable-error-code="overload-overlap"

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol, TypedDict, Unpack, overload

from numpy import ndarray

from stridecut.arrays.adapter import Array, Cast, Spec
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.arrays.adapters.numpy.views import view as numpy_view
from stridecut.arrays.adapters.numpy.writing import duplicate, write_out
from stridecut.arrays.batches import read_windows
from stridecut.arrays.checks import kind_of
from stridecut.arrays.dispatch import adapter_for
from stridecut.errors import SliceError

if TYPE_CHECKING:

    class _Tensor(Protocol):
        def is_contiguous(self) -> bool: ...

    class _Standard(Protocol):
        def __array_namespace__(self) -> object: ...

    class _Lazy(Protocol):
        def __dask_graph__(self) -> object: ...


type _OwnKind = _Tensor | _Standard | _Lazy
"""The arrays whose results are of their own kind. Any other gives NumPy arrays."""
type _Lengths = int | Sequence[int]


class _Casting(TypedDict, total=False):
    dtype: object
    scale: object
    shift: object


class _Padding(_Casting, total=False):
    axes: _Lengths | None
    fill: object


@overload
def view(x: ndarray, spec: Spec) -> ndarray: ...
@overload
def view[A: _OwnKind](x: A, spec: Spec) -> A: ...
@overload
def view(x: object, spec: Spec) -> ndarray: ...
def view(x: Array, spec: Spec) -> Array:
    """Return a view that shares `x`'s memory: 0-d rather than a scalar, and never a copy.

    Raises `NotExpressibleError` if `x`'s library has no such view.

    >>> import numpy as np
    >>> view(np.arange(5), "[::-2]")
    array([4, 2, 0])
    """
    if type(x) is ndarray:
        return numpy_view(x, spec)
    return adapter_for(x).view(x, spec)


@overload
def copy(x: ndarray, spec: Spec = ..., out: object = None, **_: Unpack[_Casting]) -> ndarray: ...
@overload
def copy[A: _OwnKind](x: A, spec: Spec = ..., out: A | None = None, **_: Unpack[_Casting]) -> A: ...
@overload
def copy(x: object, spec: Spec = ..., out: object = None, **_: Unpack[_Casting]) -> ndarray: ...
def copy(
    x: Array,
    spec: Spec = ...,
    out: object = None,
    *,
    dtype: object = None,
    scale: object = None,
    shift: object = None,
) -> Array:
    """Return the slice as a new row-major array of `x`'s kind, or write it to `out`.

    With the keywords, that is `x[spec].astype(dtype) * scale + shift`, in one pass. `out` must
    have the result's shape and dtype. It may overlap `x`.

    >>> import numpy as np
    >>> copy(np.arange(6).reshape(2, 3), np.s_[..., ::-1]).tolist()
    [[2, 1, 0], [5, 4, 3]]
    >>> copy(np.array([0, 64, 128], np.uint8), dtype="float32", scale=1 / 128, shift=-1)
    array([-1. , -0.5,  0. ], dtype=float32)
    """
    if dtype is not None or scale is not None or shift is not None:
        return adapter_for(x).copy(x, spec, out, Cast(dtype, scale, shift))
    if type(x) is not ndarray:
        return adapter_for(x).copy(x, spec, out)
    if out is None:
        return duplicate(numpy_view(x, spec))
    return write_out(out, numpy_view(x, spec))


@overload
def copy_many(x: ndarray, specs: Sequence[Spec], out: object = None) -> list[ndarray]: ...
@overload
def copy_many[A: _OwnKind](x: A, specs: Sequence[Spec], out: object = None) -> list[A]: ...
@overload
def copy_many(x: object, specs: Sequence[Spec], out: object = None) -> list[ndarray]: ...
def copy_many(x: Array, specs: Sequence[Spec], out: object = None) -> list[Array]:
    """Return a list of slices, reading `x` once. `out`, if given, has one array per spec.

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
    return adapter_for(x).copy_many(x, specs, out)


type _Specs = Spec | Sequence[Spec]


@overload
def stack(
    xs: Sequence[ndarray], spec: _Specs = ..., out: object = None, **_: Unpack[_Casting]
) -> ndarray: ...
@overload
def stack[A: _OwnKind](
    xs: Sequence[A], spec: _Specs = ..., out: A | None = None, **_: Unpack[_Casting]
) -> A: ...
@overload
def stack(
    xs: Sequence[object], spec: _Specs = ..., out: object = None, **_: Unpack[_Casting]
) -> ndarray: ...
def stack(
    xs: Sequence[Array],
    spec: Array = ...,
    out: object = None,
    *,
    dtype: object = None,
    scale: object = None,
    shift: object = None,
) -> Array:
    """Return `np.stack([x[spec] for x in xs])`, as one job, cast and scaled as by `copy`.

    `spec` is one for all, or a `list` with one for each. The arrays may have any shapes, but
    must have one dtype, and their slices one shape.

    >>> import numpy as np
    >>> stack([np.arange(4), np.arange(9)], [np.s_[:3], np.s_[:5:-1]]).tolist()
    [[0, 1, 2], [8, 7, 6]]
    """
    if not isinstance(xs, list | tuple):
        raise SliceError(f"xs must be a list of arrays, not a {kind_of(xs)}")
    if len(xs) == 0:
        raise SliceError("xs is empty; stack needs an array to take the shape and dtype from")
    specs = spec if isinstance(spec, list) else [spec] * len(xs)
    if len(specs) != len(xs):
        raise SliceError(f"there are {len(xs)} arrays, but the list of specs has {len(specs)}")
    adapter, kind = adapter_for(xs[0]), type(xs[0])
    for item, x in enumerate(xs):
        if type(x) is not kind and adapter_for(x) is not adapter:
            raise SliceError(
                f"item {item} is a {kind_of(x)}, but item 0 is a {kind_of(xs[0])}; "
                "the arrays must be of one kind"
            )
    return adapter.stack(list(xs), specs, out, _cast(dtype, scale, shift))


@overload
def windows(
    x: ndarray, starts: object, size: _Lengths, out: object = None, **_: Unpack[_Padding]
) -> ndarray: ...
@overload
def windows[A: _OwnKind](
    x: A, starts: object, size: _Lengths, out: A | None = None, **_: Unpack[_Padding]
) -> A: ...
@overload
def windows(
    x: object, starts: object, size: _Lengths, out: object = None, **_: Unpack[_Padding]
) -> ndarray: ...
def windows(
    x: Array,
    starts: object,
    size: _Lengths,
    out: object = None,
    *,
    axes: _Lengths | None = None,
    fill: object = None,
    dtype: object = None,
    scale: object = None,
    shift: object = None,
) -> Array:
    """Return windows of `x`, stacked on a new first axis, cast and scaled as by `copy`.

    `size` has a length for each of `axes`, by default the first ones, and `starts` a row of
    coordinates for each window. They never wrap or clamp: a window that leaves the array is
    refused, unless `fill` gives the result's value out there.

    >>> import numpy as np
    >>> windows(np.arange(1, 7), [0, 4, -1], 3, fill=0).tolist()
    [[1, 2, 3], [5, 6, 0], [0, 1, 2]]
    """
    wanted = read_windows(starts, size, axes, fill)
    return adapter_for(x).windows(x, wanted, out, _cast(dtype, scale, shift))


def _cast(dtype: object, scale: object, shift: object) -> Cast | None:
    return None if dtype is None and scale is None and shift is None else Cast(dtype, scale, shift)


def assign[A](x: A, spec: Spec, value: object) -> A:
    """Do `x[spec] = value`, with broadcasting, and return the array.

    >>> import numpy as np
    >>> assign(np.zeros(5, int), "[::-2]", [1, 2, 3])
    array([3, 0, 2, 0, 1])
    """
    result: A = (numpy_adapter if type(x) is ndarray else adapter_for(x)).assign(x, spec, value)
    return result


@overload
def grad(dy: ndarray, spec: Spec, shape: Iterable[int], out: object = None) -> ndarray: ...
@overload
def grad[A: _OwnKind](dy: A, spec: Spec, shape: Iterable[int], out: A | None = None) -> A: ...
@overload
def grad(dy: object, spec: Spec, shape: Iterable[int], out: object = None) -> ndarray: ...
def grad(dy: Array, spec: Spec, shape: Iterable[int], out: object = None) -> Array:
    """Return zeros of `shape` with `dy` in the slice: the gradient of `copy`.

    >>> import numpy as np
    >>> grad(np.array([7, 8]), "[1::2]", (5,))
    array([0, 7, 0, 8, 0])
    """
    return (numpy_adapter if type(dy) is ndarray else adapter_for(dy)).grad(dy, spec, shape, out)
