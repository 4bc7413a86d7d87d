"""What every format is read into: a checkpoint of files, each a set of named tensors."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Protocol

import numpy as np

from stridecut.errors import SliceError, quoted

type DType = np.dtype[np.generic]


class Reader(Protocol):
    """A tensor's elements. A slice is given as `axes`: the coordinates that it takes on each."""

    def tiles(self, axes: Sequence[range], limit: int) -> Iterator[tuple[slice, ...]]:
        """Split a slice into parts of about `limit` bytes, and yield their indices in it."""

    def read(self, axes: Sequence[range], out: np.ndarray) -> None:
        """Copy a slice to `out`."""


@dataclass(frozen=True, slots=True)
class Tensor:
    """`open(folder)` gives its reader, which may keep temporary data in that folder."""

    name: str
    shape: tuple[int, ...]
    dtype: DType
    open: Callable[[Path], AbstractContextManager[Reader]]
    refusal: str = ""
    """Why it cannot be sliced, if it cannot."""
    packed: tuple[str, int] | None = None
    """The safetensors dtype and length of a tensor that can only be copied as bytes, such as F4."""

    @property
    def nbytes(self) -> int:
        return self.packed[1] if self.packed else prod(self.shape) * self.dtype.itemsize

    @property
    def dtype_name(self) -> str:
        if self.packed:
            return self.packed[0]
        match self.dtype.names:
            case (name,) if self.dtype == opaque(name, self.dtype.itemsize):
                return name
        return str(self.dtype)


@dataclass(frozen=True)
class TensorFile:
    path: Path
    tensors: list[Tensor]
    metadata: object = None
    nameless: bool = False
    """Whether the format holds one array, which is then named after the file."""
    data_files: Sequence[Path] = ()
    """Other files that hold its elements."""


@dataclass(frozen=True)
class Checkpoint:
    """One file, or the several that an index at `path` names."""

    path: Path
    files: list[TensorFile]
    index: dict[str, object] | None = None

    @property
    def paths(self) -> list[Path]:
        return [self.path, *(path for f in self.files for path in (f.path, *f.data_files))]

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for file in self.files for tensor in file.tensors]


def opaque(name: str, itemsize: int) -> DType:
    """A type that NumPy lacks, as one named field of raw bytes, which a `.npy` file keeps."""
    return np.dtype([(name, f"V{itemsize}")])


def unreadable(path: os.PathLike[str], reason: str) -> SliceError:
    return SliceError(f"cannot read {quoted(os.fspath(path), 300)}: {reason}")
