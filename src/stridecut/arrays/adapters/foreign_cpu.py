"""Any other CPU array, handled as a NumPy view made through DLPack or the buffer protocol.

A result is of the input's kind if that has an array namespace, and a NumPy array otherwise.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from stridecut.arrays.adapter import Array, Cast, Spec, Windows
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.arrays.adapters.dlpack import device_of
from stridecut.arrays.checks import check_same_device, kind_of
from stridecut.errors import NotExpressibleError, SliceError

_STANDARD_DTYPES = sorted({np.dtype(code).name for code in "?bhiqBHIQefdFD"})


def view(x: object, spec: Spec) -> object:
    taken = numpy_adapter.view(_as_numpy(x), spec)
    result = _like(x, taken)
    if taken.size and not np.may_share_memory(taken, _as_numpy(result)):
        raise NotExpressibleError(f"a {kind_of(x)} cannot view this slice; use copy")
    return result


def copy(x: object, spec: Spec, out: object = None, cast: Cast | None = None) -> object:
    return _result(x, out, numpy_adapter.copy(_as_numpy(x), spec, _out(out), _named(x, cast)))


def stack(xs: list[object], specs: list[Spec], out: object, cast: Cast | None) -> object:
    arrays = [_as_numpy(x, f"item {item}") for item, x in enumerate(xs)]
    return _result(xs[0], out, numpy_adapter.stack(arrays, specs, _out(out), _named(xs[0], cast)))


def windows(x: object, windows: Windows, out: object, cast: Cast | None) -> object:
    windows = windows._replace(
        starts=_read(windows.starts, "starts"), fill=_read(windows.fill, "fill")
    )
    return _result(x, out, numpy_adapter.windows(_as_numpy(x), windows, _out(out), _named(x, cast)))


def copy_many(x: object, specs: list[Spec], out: Sequence[object] | None = None) -> list[object]:
    if out is None:
        return [_like(x, result) for result in numpy_adapter.copy_many(_as_numpy(x), specs)]
    numpy_adapter.copy_many(_as_numpy(x), specs, [_writable(target, "out") for target in out])
    return list(out)


def assign(x: object, spec: Spec, value: object) -> object:
    target = _writable(x, "the array")
    value = _as_numpy(value) if isinstance(value, bytes) else _read(value, "the value")
    check_same_device("the value", device_of(value), "cpu")
    numpy_adapter.assign(target, spec, value)
    return x


def grad(dy: object, spec: Spec, shape: Iterable[int], out: object = None) -> object:
    return _result(dy, out, numpy_adapter.grad(_as_numpy(dy), spec, shape, _out(out)))


def _out(out: object) -> np.ndarray | None:
    return None if out is None else _writable(out, "out")


def _result(x: object, out: object, written: np.ndarray) -> object:
    return _like(x, written) if out is None else out


def _read(value: object, role: str) -> Array:
    """Return a value that NumPy can read."""
    only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    return _as_numpy(value, role) if only_dlpack else value


def _named(x: object, cast: Cast | None) -> Cast | None:
    """Return a cast in NumPy's terms: a dtype of the array's own library becomes its name."""
    if cast is None:
        return None
    cast = Cast(cast.dtype, _read(cast.scale, "scale"), _read(cast.shift, "shift"))
    if not hasattr(x, "__array_namespace__") or isinstance(cast.dtype, str | None):
        return cast
    namespace = x.__array_namespace__()
    names = [name for name in _STANDARD_DTYPES if getattr(namespace, name, None) == cast.dtype]
    return cast._replace(dtype=names[0]) if names else cast


def _as_numpy(x: Array, role: str = "the array") -> np.ndarray:
    if isinstance(x, np.ndarray | np.generic):
        return np.asarray(x)
    if (device := device_of(x)) != "cpu":
        raise SliceError(f"{role}, a {kind_of(x)}, is on {device}, but must be on the CPU")
    try:
        return np.from_dlpack(x) if hasattr(x, "__dlpack__") else np.asarray(memoryview(x))
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise SliceError(
            f"{role} is a {kind_of(x)}, which is not supported ({error}); give a NumPy, PyTorch, "
            "JAX, Dask, h5py or Zarr array, or an object with DLPack or the buffer protocol"
        ) from None


def _writable(x: object, role: str) -> np.ndarray:
    array = _as_numpy(x, role)
    if not array.flags.writeable or isinstance(x, np.generic):
        raise SliceError(f"{role}, a {kind_of(x)}, is read-only")
    return array


def _like(x: object, result: Array) -> object:
    if isinstance(x, np.generic) or not hasattr(x, "__array_namespace__"):
        return result
    try:
        return x.__array_namespace__().from_dlpack(result)
    except BufferError as error:
        raise SliceError(f"a {kind_of(x)} cannot hold {result.dtype}: {error}") from None
