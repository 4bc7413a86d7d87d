"""Opening a file of any format, and choosing tensors from it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from numpy.lib.format import MAGIC_PREFIX

from stridecut.errors import SliceError, quoted
from stridecut.files import datasets, index, npy, safetensors
from stridecut.files.tensor import Checkpoint, TensorFile, unreadable
from stridecut.output import AnyPath

_HDF5 = b"\x89HDF\r\n\x1a\n"
_HDF5_OFFSETS = [0, *(512 << doubling for doubling in range(8))]  # MATLAB puts its own text first
_NAMES_LISTED = 8


class TensorInfo(NamedTuple):
    """A tensor in a file. `dtype` is a name, such as `"float32"` or `"bfloat16"`."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    nbytes: int
    file: Path


def list_tensors(source: AnyPath) -> list[TensorInfo]:
    """Return the tensors of any file that `cut` reads, without reading their elements.

    >>> import tempfile, numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/in.npz", table=np.zeros((4, 6), "float32"))
    ...     list_tensors(f"{folder}/in.npz")[0][:4]
    ('table', (4, 6), 'float32', 96)
    """
    with open_checkpoint(Path(source)) as checkpoint:
        return [
            TensorInfo(tensor.name, tensor.shape, tensor.dtype_name, tensor.nbytes, file.path)
            for file in checkpoint.files
            for tensor in file.tensors
        ]


@contextmanager
def open_checkpoint(path: Path, names: Sequence[str] = ()) -> Iterator[Checkpoint]:
    """Yield a checkpoint with at least the named tensors, if it has them, or else with all."""
    if path.name in datasets.ZARR_MARKS and path.is_file():
        path = path.absolute().parent
    if path.is_dir() and not datasets.is_zarr(path):
        inside = sorted(path.glob(index.PATTERN)) or [*path.glob("model.safetensors")]
        if len(inside) != 1:
            raise unreadable(path, "it is not a regular file, a Zarr folder or one checkpoint")
        path = inside[0]
    if not (path.is_file() or path.is_dir()):
        raise unreadable(path, "it is not a regular file" if path.exists() else "no such file")
    with ExitStack() as opened:
        if path.suffix.lower() == ".json" and path.is_file():
            yield index.read(path)
        else:
            yield Checkpoint(path, [_read(path, names, opened)])


def format_of(path: Path) -> str | None:
    """Tell a file's format from its first bytes."""
    with path.open("rb") as file:
        start = file.read(_HDF5_OFFSETS[-1] + len(_HDF5))
    if start.startswith(MAGIC_PREFIX):
        return "npy"
    if safetensors.recognises(start):
        return "safetensors"
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        return "npz"
    return "hdf5" if any(start.startswith(_HDF5, offset) for offset in _HDF5_OFFSETS) else None


def _read(path: Path, names: Sequence[str], opened: ExitStack) -> TensorFile:
    match "zarr" if path.is_dir() else format_of(path):
        case "npy":
            return npy.read(path)
        case "safetensors":
            return safetensors.read(path)
        case "npz":
            return npy.read_archive(path, opened)
        case "hdf5":
            return datasets.read_hdf5(path, names, opened)
        case "zarr":
            return datasets.read_zarr(path, names)
    formats = "a .npy, .npz, .safetensors or HDF5 file"
    raise unreadable(path, f"it is not {formats}" if path.stat().st_size else "it is empty")


def choose(checkpoint: Checkpoint, names: Sequence[str]) -> Checkpoint:
    """Keep the named tensors, or with no name, the only one. An array with no name takes one."""
    held = [tensor.name for tensor in checkpoint.tensors]
    if not held:
        raise SliceError("the file holds no tensors")
    if checkpoint.files[0].nameless and len(set(names)) == 1:
        renamed = replace(checkpoint.tensors[0], name=names[0])
        return replace(checkpoint, files=[replace(checkpoint.files[0], tensors=[renamed])])
    if not names and len(held) > 1:
        raise among(held, "name one with --tensor, or cut many with --rule")
    present, kept = set(held), set()
    for name in names or held:
        if (found := name if name in present else name.lstrip("/")) not in present:
            raise among(held, f"none is named {quoted(name, 200)}", name)
        kept.add(found)
    files = [replace(f, tensors=[t for t in f.tensors if t.name in kept]) for f in checkpoint.files]
    return replace(checkpoint, files=[file for file in files if file.tensors])


def among(names: Sequence[str], problem: str, wanted: str = "") -> SliceError:
    """Return an error that lists some names: those nearest to `wanted`."""
    from difflib import get_close_matches

    near = get_close_matches(wanted[:200], names[:5000], _NAMES_LISTED, 0) if wanted else names
    listed = ", ".join(quoted(name, 200) for name in near[:_NAMES_LISTED])
    some = f". Some are {listed}" if names else ""
    return SliceError(f"the file has {len(names):,} tensors; {problem}{some}")
