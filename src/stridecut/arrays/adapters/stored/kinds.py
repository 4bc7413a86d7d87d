"""What differs between an h5py dataset and a Zarr array, before anything is read."""

from typing import Any, Protocol

import numpy as np

from stridecut.errors import SliceError

_BOUNDS = (int, type(None))


class Dataset(Protocol):
    """An h5py dataset or a Zarr array."""

    shape: tuple[int, ...]
    ndim: int
    dtype: np.dtype
    chunks: tuple[int, ...] | None

    def __getitem__(self, index: object, /) -> np.ndarray: ...

    def __setitem__(self, index: object, value: object, /) -> None: ...

    def __getattr__(self, name: str, /) -> Any:
        """What only one of the two libraries has."""


def is_hdf5(x: Dataset) -> bool:
    return hasattr(type(x), "read_direct")


def is_crop(spec: object) -> bool:
    """Whether it is a Python index with no step, which the libraries read as well as we could."""
    for entry in spec if type(spec) is tuple else (spec,):
        if type(entry) is slice:
            if not (
                entry.step is None and type(entry.start) in _BOUNDS and type(entry.stop) in _BOUNDS
            ):
                return False
        elif type(entry) is not int and entry is not ...:
            return False
    return True


def shape_of(x: Dataset) -> tuple[int, ...]:
    if not is_hdf5(x):
        return tuple(x.shape)
    if not x:
        raise SliceError("the h5py dataset's file is closed")
    if (shape := x.shape) is None:
        raise SliceError("the h5py dataset is null: it has no shape and no elements")
    if x.dtype.shape:
        raise SliceError(f"each element of the h5py dataset is an array, of dtype {x.dtype}")
    return tuple(shape)


def chunk_shape(x: Dataset) -> tuple[int, ...] | None:
    """Return `None` for a contiguous dataset, and the largest chunk where they differ."""
    try:
        chunks: tuple[int, ...] | None = x.chunks
    except NotImplementedError:
        chunks = tuple([max(sizes, default=1) for sizes in x.read_chunk_sizes])
    return chunks or None


def block_limit(x: Dataset) -> int:
    """Return how many elements to move at once. Zarr works on the chunks of a call in parallel."""
    return int((4 << 20 if is_hdf5(x) else 32 << 20) // max(x.dtype.itemsize, 1))
