"""`assign` on NumPy arrays: NumPy's rules for values, but nothing is written if one is refused."""

import numpy as np
from numpy import ndarray

from stridecut.arrays import checks
from stridecut.arrays.adapter import Array, Spec
from stridecut.arrays.adapters.numpy.views import engine, view
from stridecut.arrays.adapters.numpy.writing import check_writable, is_plain, write, write_alike
from stridecut.arrays.checks import overlap
from stridecut.kernels.cpu.options import TINY_BYTES


def assign(x: Array, spec: Spec, value: object) -> Array:
    target = view(x, spec)
    if type(value) is type(target) is ndarray and write_alike(target, value):
        return x
    check_writable("the array", target)
    if not is_plain(target) or (isinstance(value, ndarray) and not is_plain(value)):
        with checks.converting_value(target.dtype):
            if target.size:
                _assign_by_index(x, engine().numpy_indices(spec, x.shape)[0], target, value)
        return x
    if not isinstance(value, ndarray) or value.dtype != target.dtype:
        with checks.converting_value(target.dtype):
            value = _convert(value, target)
    if value.shape != target.shape:
        value = value.reshape(checks.broadcast_shape(value.shape, target.shape))
        if target.nbytes < TINY_BYTES:
            target[...] = value.copy()
            return x
        value = np.broadcast_to(value.copy() if overlap(target, value) else value, target.shape)
    if value.dtype == target.dtype:
        write(target, value)
    else:
        target[...] = value
    return x


def _assign_by_index(x: ndarray, index: tuple[Array, ...], target: ndarray, value: object) -> None:
    """Objects, masks and units have rules of their own, and a view need not share a mask."""
    if target.ndim == 0:  # the value is the element, even if it is an array
        index = tuple([entry for entry in index if entry is not ...])
    if not isinstance(value, ndarray):
        if target.dtype != object:
            np.asarray(value, target.dtype)  # a later element or field may be refused
    elif value.dtype != target.dtype and target.dtype != object and _may_fail(value, target):
        value = value if value is np.ma.masked else value.astype(target.dtype)
    elif overlap(target, value):
        value = value.copy()
    (np.asarray(x) if isinstance(x, np.matrix) else x)[index] = value


def _convert(value: object, target: ndarray) -> ndarray:
    """Return the value as an array. A cast that could fail part-way is done here, beforehand."""
    if isinstance(value, np.generic):
        converted = np.empty(1, target.dtype)
        converted[:] = value
        return converted.reshape(())
    if not isinstance(value, ndarray):
        return np.asarray(value, target.dtype)
    if value.size != target.size or _may_fail(value, target) or overlap(target, value):
        return value.astype(target.dtype)
    return value  # NumPy casts as it writes, with no copy in between


def _may_fail(value: ndarray, target: ndarray) -> bool:
    """Whether a cast could raise: an overflow does, once all is written, if warnings are errors."""
    if value.dtype.kind not in "biuf" or target.dtype.kind not in "biufc":
        return True
    between_integers = value.dtype.kind != "f" and target.dtype.kind in "biu"
    return not between_integers and not np.can_cast(value.dtype, target.dtype)
