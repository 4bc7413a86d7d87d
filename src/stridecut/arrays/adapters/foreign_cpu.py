"""Any other CPU array, handled as a NumPy view made through DLPack or the buffer protocol.

A result is of the input's kind if that has an array namespace, and a NumPy array otherwise.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from stridecut.api.spec import Spec
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.arrays.adapters.dlpack import device_of
from stridecut.arrays.checks import check_same_device, kind_of
from stridecut.errors import NotExpressibleError, SliceError


def view(x: Any, spec: Spec) -> Any:
    taken = numpy_adapter.view(_as_numpy(x), spec)
    result = _like(x, taken)
    if taken.size and not np.may_share_memory(taken, _as_numpy(result)):
        raise NotExpressibleError(f"a {kind_of(x)} cannot view this slice; use copy")
    return result


def copy(x: Any, spec: Spec, out: Any = None) -> Any:
    if out is None:
        return _like(x, numpy_adapter.copy(_as_numpy(x), spec))
    numpy_adapter.copy(_as_numpy(x), spec, _writable(out, "out"))
    return out


def copy_many(x: Any, specs: list[Spec], out: Sequence[Any] | None = None) -> list[Any]:
    if out is None:
        return [_like(x, result) for result in numpy_adapter.copy_many(_as_numpy(x), specs)]
    numpy_adapter.copy_many(_as_numpy(x), specs, [_writable(target, "out") for target in out])
    return list(out)


def assign(x: Any, spec: Spec, value: Any) -> Any:
    target = _writable(x, "the array")
    if isinstance(value, bytes) or (
        hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    ):
        value = _as_numpy(value, "the value")
    check_same_device("the value", device_of(value), "cpu")
    numpy_adapter.assign(target, spec, value)
    return x


def grad(dy: Any, spec: Spec, shape: Iterable[int], out: Any = None) -> Any:
    if out is None:
        return _like(dy, numpy_adapter.grad(_as_numpy(dy), spec, shape))
    numpy_adapter.grad(_as_numpy(dy), spec, shape, _writable(out, "out"))
    return out


def _as_numpy(x: Any, role: str = "the array") -> Any:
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


def _writable(x: Any, role: str) -> Any:
    array = _as_numpy(x, role)
    if not array.flags.writeable or isinstance(x, np.generic):
        raise SliceError(f"{role}, a {kind_of(x)}, is read-only")
    return array


def _like(x: Any, result: Any) -> Any:
    if isinstance(x, np.generic) or not hasattr(x, "__array_namespace__"):
        return result
    return x.__array_namespace__().from_dlpack(result)
