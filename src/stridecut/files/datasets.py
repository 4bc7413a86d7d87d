"""HDF5 files and Zarr folders, read through their own libraries."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from stridecut.arrays import adapter
from stridecut.arrays.adapters.chunks import as_index, blocks, within
from stridecut.errors import SliceError, quoted
from stridecut.extras import require
from stridecut.files.tensor import Array, Tensor, TensorFile, unreadable
from stridecut.lazy import load

_LARGE_CHUNK_BYTES = 8 << 20
_TILES_PER_LARGE_CHUNK = 4  # each decodes the chunk again, which saves holding it twice


def read_hdf5(path: Path, names: Sequence[str], opened: ExitStack) -> TensorFile:
    h5py = require("h5py", "hdf5")
    with _library_errors(path):
        file = opened.enter_context(h5py.File(path))

        def datasets(among: Sequence[str]) -> list[str]:
            return [name for name in among if isinstance(file.get(name), h5py.Dataset)]

        found = datasets(wanted := _paths(names))
        if not found or found != wanted:
            links: list[str] = []
            file.visit_links(links.append)
            found = list(dict.fromkeys(found + datasets(links)))
        # A dataset is opened only while it is read, since each has a cache of its own.
        return TensorFile(path, [_tensor(path, name, partial(file.get, name)) for name in found])


def read_zarr(path: Path, names: Sequence[str]) -> TensorFile:
    zarr = require("zarr", "zarr")
    with _library_errors(path), warnings.catch_warnings(action="ignore"):  # about stray files
        root = zarr.open(path, mode="r")
        if isinstance(root, zarr.Array):
            return TensorFile(path, [_tensor(path, path.stem, lambda: root)], nameless=True)
        found = {name: root.get(name) for name in _paths(names)}
        if not found or not all(isinstance(array, zarr.Array) for array in found.values()):
            found = dict(sorted(root.members(max_depth=None)))
        arrays = [name for name, array in found.items() if isinstance(array, zarr.Array)]
        return TensorFile(path, [_tensor(path, name, partial(found.get, name)) for name in arrays])


def _paths(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name.lstrip("/") for name in names if name.lstrip("/")))


def _tensor(path: Path, name: str, fetch: Callable[[], adapter.Array]) -> Tensor:
    x = fetch()
    dtype, refusal = np.lib.format.drop_metadata(x.dtype), ""
    if x.shape is None:
        refusal = "it is null: it has no shape and no elements"
    elif dtype.hasobject or dtype.shape:
        refusal = "its elements are arrays, references or strings of any length"
    shape = tuple(x.shape or ())
    return Tensor(name, shape, dtype, lambda _: nullcontext(_Reader(path, fetch())), refusal)


class _Reader:
    def __init__(self, path: Path, x: adapter.Array) -> None:
        self.path, self.x = path, x
        self.adapter = load("arrays.adapters.stored")
        self.chunk = self.adapter.kinds.chunk_shape(x) or [1] * x.ndim

    def tiles(self, axes: Sequence[range], limit: int) -> Iterator[tuple[slice, ...]]:
        chunk = self.chunk
        elements = limit // self.x.dtype.itemsize
        for block in blocks(axes, chunk, elements):
            parts = within([range(len(axis)) for axis in axes], block)
            most = max(elements, prod(chunk) // _TILES_PER_LARGE_CHUNK)
            from_zero = [range(len(part)) for part in parts]
            for tile in blocks(from_zero, [1] * len(parts), most):
                yield as_index(within(parts, tile))

    def read(self, axes: Sequence[range], out: Array) -> None:
        with _library_errors(self.path):
            if prod(self.chunk) * out.itemsize <= _LARGE_CHUNK_BYTES:
                self.adapter.copy(self.x, as_index(axes), out)
            else:  # these leave no room for the compiler of the kernels
                flips = [slice(None, None, 1 if axis.step > 0 else -1) for axis in axes]
                out[...] = self.x[as_index(within(axes, flips))][*flips]


@contextmanager
def _library_errors(path: Path) -> Iterator[None]:
    """These libraries and their codecs report a damaged file with errors of every type."""
    try:
        yield
    except SliceError, MemoryError:
        raise
    except Exception as error:
        raise unreadable(path, quoted(str(error) or type(error).__name__, 300)) from None
