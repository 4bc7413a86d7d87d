"""Writing a slice to storage: the values that the library itself would store, or nothing."""

from contextlib import suppress
from math import prod

import numpy as np
from numpy import ndarray

from stridecut.arrays import checks
from stridecut.arrays.adapter import Array, Spec
from stridecut.arrays.adapters.box import box_for
from stridecut.arrays.adapters.chunks import as_index, blocks, within
from stridecut.arrays.adapters.numpy.writing import duplicate
from stridecut.arrays.adapters.stored.kinds import (
    Dataset,
    block_limit,
    chunk_shape,
    is_crop,
    is_hdf5,
    shape_of,
)
from stridecut.errors import SliceError


def assign(x: Dataset, spec: Spec, value: object) -> Dataset:
    if (hdf5 := is_hdf5(x)) and type(value) is ndarray and is_crop(spec):
        with suppress(IndexError, ValueError, TypeError, OverflowError, OSError):
            picks = (
                sum([type(at) is int for at in spec]) if type(spec) is tuple else type(spec) is int
            )
            # Nothing is converted or broadcast, so h5py refuses before it writes, if at all.
            alike = value.dtype == x.dtype and value.dtype.kind in "biufc"
            if alike and value.ndim == x.ndim - picks and min(value.shape) > 1:
                x[spec] = value
                return x
    box = box_for(spec, shape_of(x))
    if not hdf5 or box.empty:
        _check_writable(x)
    with checks.converting_value(x.dtype):
        value = _for_hdf5(x, value) if hdf5 else _for_zarr(x, value)
    shape = checks.broadcast_shape(value.shape, box.shape)
    if box.empty:
        return x
    value = value.reshape(box.by_input_axis(shape))
    if box.flipped:
        value = value[box.flips]
    if value.shape != box.counts:
        value = np.broadcast_to(value, box.counts)
    if not hdf5:
        x[(*box.ranges, ...)] = value
        return x
    try:
        if value.flags.c_contiguous or prod(box.counts) <= block_limit(x):
            _write(x, box.ranges, value)
        else:  # h5py would expand the value whole, or repeat it by a call for each element
            axes = [range(r.start, r.stop, r.step) for r in box.ranges]
            for part in blocks(axes, chunk_shape(x) or [1] * len(axes), block_limit(x)):
                _write(x, as_index(within(axes, part)), value[part])
    except OSError:
        _check_writable(x)  # asking first would take a quarter of a small write's time
        raise
    return x


def _check_writable(x: Dataset) -> None:
    if x.file.mode == "r" if is_hdf5(x) else x.read_only:
        raise SliceError(f"the {checks.kind_of(x)} is read-only; open it with mode 'r+'")


def _write(x: Dataset, index: tuple[slice, ...], value: ndarray) -> None:
    value = value if value.flags.c_contiguous else duplicate(value)
    if value.dtype.kind == "O":  # indexing would read the rows of a ragged dataset a second time
        x.write_direct(value, None, index or None)
    else:
        x[(*index, ...)] = value


def _for_zarr(x: Dataset, value: object) -> ndarray:
    converted = np.asarray(value, x.dtype)
    if x.dtype.kind == "O" and not all(isinstance(item, bytes) for item in converted.flat):
        raise TypeError("the array holds bytes")  # its codec would notice only in a later chunk
    return converted


def _for_hdf5(x: Dataset, value: Array) -> ndarray:
    """An array keeps its dtype, since HDF5 clamps numbers and matches fields by name."""
    import h5py

    dtype = x.dtype
    if dtype.kind == "O" and (element := h5py.check_vlen_dtype(dtype)) not in (None, str, bytes):
        value = _rows(value, dtype, element)
    elif dtype.kind == "S" and h5py.check_string_dtype(dtype).encoding == "utf-8":
        items = np.asarray(value, object)
        value = [item.encode() if isinstance(item, str) else item for item in items.flat]
        value = np.array(value, dtype).reshape(items.shape)
    by_hdf5 = isinstance(value, ndarray) and dtype.kind != "O"
    by_hdf5 = by_hdf5 and (dtype.kind != "V" or value.dtype.kind == "V")
    converted = np.asarray(value, None if by_hdf5 else dtype)
    numbers = converted.dtype.kind in "iuf" and dtype.kind in "iuf" and not dtype.metadata
    if dtype.hasobject or not (numbers or converted.dtype == dtype):
        # HDF5 refuses a value only while it writes, so it is tried on a file in memory.
        sample = converted.reshape(-1) if converted.dtype.hasobject else converted.flat[:1]
        with h5py.File.in_memory() as file:
            try:
                _write(file.create_dataset("x", sample.shape, dtype), (slice(None),), sample)
            except OSError as error:
                raise TypeError(error) from None
    return converted


def _rows(value: object, dtype: np.dtype, element: np.dtype) -> ndarray:
    """Read a value for a ragged dataset, whose elements are the value's last axis."""
    with suppress(TypeError, ValueError):
        even = np.atleast_1d(np.asarray(value, element))
        rows = even.reshape(prod(even.shape[:-1]), even.shape[-1])
        return np.fromiter(map(np.array, rows), dtype, len(rows)).reshape(even.shape[:-1])
    ragged = np.asarray(value, object)
    each = (np.array(row, element, ndmin=1) for row in ragged.flat)
    return np.fromiter(each, dtype, ragged.size).reshape(ragged.shape)
