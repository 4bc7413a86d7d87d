"""Copying a slice from one file to another, a tile at a time."""

import mmap
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from stridecut.api.spec import Spec
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.errors import SliceError, quoted
from stridecut.files import npy, safetensors, tiles
from stridecut.files.tensor import MappedTensor, unreadable
from stridecut.output import whole_file

_FORMATS = {".npy": npy, ".safetensors": safetensors}

_SMALL_READ = 1 << 20

Progress = Callable[[int, int], object]


class Cut(NamedTuple):
    """What was written. `dtype` is a name, such as `"float32"` or `"bfloat16"`."""

    shape: tuple[int, ...]
    dtype: str


def cut(
    source: str | os.PathLike[str],
    spec: Spec,
    output: str | os.PathLike[str],
    tensor: str | None = None,
    progress: Progress | None = None,
) -> Cut:
    """Write a slice of a `.npy` or `.safetensors` file to a new file, in bounded memory.

    The output's suffix gives its format. `tensor` names the tensor, if there is a choice.
    `progress(done, total)` is called with counts of bytes. Raises `SliceError` for bad input,
    and `OSError` as the system does; the output then stays as it was.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/in.npy", np.zeros((4, 6), "float32"))
    ...     cut(f"{folder}/in.npy", "[1:, ::-2]", f"{folder}/out.npy")
    Cut(shape=(3, 3), dtype='float32')
    """
    form = _FORMATS.get(Path(output).suffix.lower())
    if form is None:
        shown = quoted(os.fspath(output), 300)
        raise SliceError(f"the output {shown} must end in {' or '.join(_FORMATS)}")
    mapped = _open(Path(source), tensor)
    view = numpy_adapter.view(np.asarray(mapped.array), spec)
    with whole_file(output, source) as scratch:
        start, dtype = form.start_file(scratch, mapped, view.shape)
        # Written, not mapped: on a full disk a write fails, where a mapping kills the process.
        with scratch.open("rb+") as file:
            if view.nbytes:
                _stream(view, mapped.array.base, file, start, dtype, progress)
    return Cut(view.shape, _name(dtype))


def _open(path: Path, name: str | None) -> MappedTensor:
    if not path.is_file():
        raise unreadable(path, "it is not a regular file" if path.exists() else "no such file")
    with path.open("rb") as file:
        start = file.read(64)
    for form in _FORMATS.values():
        if form.recognises(start):
            mapped: MappedTensor = form.open_tensor(path, name)
            return mapped
    if start.startswith(b"PK"):
        raise unreadable(path, "it is a zip archive, such as .npz; unzip it and cut a .npy from it")
    raise unreadable(path, "it is not a .npy or .safetensors file" if start else "it is empty")


def _stream(
    view: Any, mapping: mmap.mmap, file: BinaryIO, start: int, dtype: Any, progress: Progress | None
) -> None:
    count, length = tiles.pieces(view.shape, view.strides, view.itemsize)
    if count * length < _SMALL_READ or length < tiles.FAULT_BYTES:
        _advise(mapping, "MADV_RANDOM")  # reading ahead would mostly fetch what the slice skips
    done = 0
    for index in tiles.tiles(view.shape, tiles.tile_shape(view)):
        block = numpy_adapter.copy(view, index).astype(dtype, copy=False)
        _advise(mapping, "MADV_DONTNEED")  # the pages stay in the system's cache, but leave us
        for offset, run in tiles.runs(view.shape, index, block):
            file.seek(start + offset)
            file.write(run)
        done += block.nbytes
        if progress is not None:
            progress(done, view.nbytes)


def _advise(mapping: mmap.mmap, advice: str) -> None:
    if sys.platform != "win32":
        mapping.madvise(getattr(mmap, advice))


def _name(dtype: Any) -> str:
    opaque = dtype.names is not None and len(dtype.names) == 1 and dtype[0].char == "V"
    return str(dtype.names[0] if opaque and dtype[0].fields is None else dtype)
