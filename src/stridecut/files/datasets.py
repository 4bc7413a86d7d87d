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
from stridecut.errors import LimitError, SliceError, quoted
from stridecut.extras import require
from stridecut.files.tensor import Tensor, TensorFile, unreadable
from stridecut.lazy import load

ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
MAX_GROUP_ALIASES = 10_000  # links to links can double the paths at every level
_LARGE_CHUNK_BYTES = 8 << 20
_TILES_PER_LARGE_CHUNK = 4  # each decodes the chunk again, which saves holding it twice


def read_hdf5(path: Path, names: Sequence[str], opened: ExitStack) -> TensorFile:
    h5py = require("h5py", "hdf5")
    with _library_errors(path):
        file = opened.enter_context(h5py.File(path))

        def fetch(name: str) -> adapter.Array:
            return file.get(name.encode(errors="surrogateescape"))

        found = [name for name in _paths(names) if isinstance(fetch(name), h5py.Dataset)]
        if not found or found != _paths(names):
            found = list(dict.fromkeys([*found, *_hdf5_paths(file)]))
        # A dataset is opened only while it is read, since each has a cache of its own.
        tensors = [_tensor(path, name, partial(fetch, name)) for name in found]
        raw = [Path(raw) for name in found for raw, _, _ in fetch(name).external or ()]
        return TensorFile(path, tensors, data_files=raw)


def _hdf5_paths(file: adapter.Array) -> Iterator[str]:
    """Yield every path to a dataset. HDF5's own walk enters a group by one of its names only."""
    h5py = require("h5py", "hdf5")
    seen, revisits = set(), 0

    def walk(group: adapter.Array, prefix: str, above: list[object]) -> Iterator[str]:
        nonlocal revisits
        revisits += group.id in seen
        seen.add(group.id)
        if revisits > MAX_GROUP_ALIASES:
            raise LimitError(f"groups have more than {MAX_GROUP_ALIASES:,} extra names; use -t")
        for link in sorted(group.id):
            name, member = prefix + link.decode(errors="surrogateescape"), group.get(link)
            if isinstance(member, h5py.Dataset):
                yield name
            elif isinstance(member, h5py.Group) and member.id not in above:
                yield from walk(member, f"{name}/", [*above, member.id])

    return walk(file["/"], "", [file["/"].id])


def is_zarr(folder: Path) -> bool:
    return any((folder / mark).is_file() for mark in ZARR_MARKS)


def read_zarr(path: Path, names: Sequence[str]) -> TensorFile:
    zarr = require("zarr", "zarr")

    # Each node is opened from its folder. A group's own list may be a summary that is out of
    # date, and it passes over a damaged array.
    def walk(name: str) -> Iterator[tuple[str, adapter.Array]]:
        if isinstance(node := zarr.open(path / name, mode="r"), zarr.Array):
            yield name, node
        else:
            for folder in sorted(filter(is_zarr, (path / name).iterdir())):
                yield from walk(folder.relative_to(path).as_posix())

    with _library_errors(path), warnings.catch_warnings(action="ignore"):  # about old metadata
        wanted = _paths(names)
        found = dict(item for name in wanted if is_zarr(path / name) for item in walk(name))
        if not found or list(found) != wanted:
            found = dict(walk(""))
        tensors = [_tensor(path, name or path.stem, partial(found.get, name)) for name in found]
        return TensorFile(path, tensors, nameless="" in found)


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

    def read(self, axes: Sequence[range], out: np.ndarray) -> None:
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
