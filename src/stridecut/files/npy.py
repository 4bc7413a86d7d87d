"""NumPy's `.npy` format, and `.npz`, which is a zip archive of such files."""

import io
import shutil
import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO, TYPE_CHECKING

import numpy as np
from numpy.lib import format as npy_format

from stridecut.errors import NotExpressibleError, SliceError, quoted
from stridecut.files.mapped import MappedReader, Placement
from stridecut.files.tensor import DType, Tensor, TensorFile, unreadable

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

MAX_HEADER_BYTES = 1 << 20
_TRUNCATED = "it is truncated: it ends before what its header describes"
_ZIP_ENTRY = struct.Struct("<26xHH")  # ends with the lengths of the two fields before the data


def read(path: Path) -> TensorFile:
    with path.open("rb") as file:
        tensor, _ = _read_header(path, path.stem, file, 0, path.stat().st_size)
    return TensorFile(path, [tensor], nameless=True)


def read_archive(path: Path, opened: ExitStack) -> TensorFile:
    from zipfile import ZIP_STORED, ZipFile

    tensors = {}
    with _unzipping(path), path.open("rb") as raw:
        archive = opened.enter_context(ZipFile(path))
        for member in archive.infolist():
            if not member.filename.endswith(".npy") or member.filename.startswith("__MACOSX/"):
                continue
            if member.header_offset < 0:
                raise EOFError
            plain, start = member.compress_type == ZIP_STORED, 0
            with archive.open(member) as file:
                if plain:
                    raw.seek(member.header_offset)
                    start = sum(_ZIP_ENTRY.unpack(raw.read(_ZIP_ENTRY.size))) + raw.tell()
                length = min(member.file_size, path.stat().st_size - start) if plain else None
                name = member.filename.removesuffix(".npy")
                tensor, placement = _read_header(
                    path, name, file, start, length or member.file_size
                )
            if not plain:
                tensor = replace(tensor, open=partial(_unpacked, path, archive, member, placement))
            tensors[name] = tensor
    if not tensors:
        raise unreadable(path, "it is a zip archive with no .npy file in it")
    return TensorFile(path, list(tensors.values()))


def as_written(tensors: list[Tensor]) -> list[Tensor]:
    """Return the tensors with the dtypes that they have in this format, or refuse them."""
    if len(tensors) != 1:
        raise SliceError(
            f"a .npy file holds one tensor, not {len(tensors):,}; write a .safetensors file instead"
        )
    if tensors[0].packed:
        raise NotExpressibleError(f"a .npy file has no dtype {quoted(tensors[0].dtype_name)}")
    try:
        npy_format.dtype_to_descr(tensors[0].dtype)
    except ValueError:
        raise NotExpressibleError("a .npy file cannot hold fields that are out of order") from None
    return tensors


def write_header(path: Path, tensors: Sequence[Tensor], _metadata: object) -> list[int]:
    """Start a file, and return where each tensor's elements go."""
    with warnings.catch_warnings(action="ignore"):  # about which version the header needs
        return [npy_format.open_memmap(path, "w+", tensors[0].dtype, tensors[0].shape).offset]


def _read_header(
    path: Path, name: str, file: IO[bytes], start: int, length: int
) -> tuple[Tensor, Placement]:
    """Read the header of `length` bytes of `.npy` that are at `start`. Nothing is unpickled."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about old headers
            shape, column_major, dtype = _parse(file)
            if dtype.shape:
                raise ValueError("each element is an array")
            np.broadcast_to(np.empty((), "u1"), shape)
    except EOFError:
        raise unreadable(path, _TRUNCATED) from None
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError, RecursionError) as error:
        raise unreadable(path, f"its header is damaged ({quoted(str(error), 200)})") from None
    refusal = "it holds pickled Python objects, which are never loaded" if dtype.hasobject else ""
    if not refusal and file.tell() + prod(shape) * dtype.itemsize > length:
        raise unreadable(path, _TRUNCATED)
    placement = Placement(start + file.tell(), shape, dtype.itemsize, column_major)
    return Tensor(name, shape, dtype, partial(placement.open, path), refusal), placement


def _parse(file: IO[bytes]) -> tuple[tuple[int, ...], bool, DType]:
    version = npy_format.read_magic(file)[0]
    if version not in (1, 2, 3):
        raise ValueError(f"version {version} is unknown")
    size = int.from_bytes(file.read(2 if version == 1 else 4), "little")
    if size > MAX_HEADER_BYTES:
        raise ValueError(f"it is past the limit of {MAX_HEADER_BYTES:,} bytes")
    if len(text := file.read(size)) < size:
        raise EOFError
    if version == 3:  # NumPy has no public reader for it; it is version 2 in UTF-8
        text = text.decode().encode("ascii", "backslashreplace")
    header = io.BytesIO(len(text).to_bytes(4, "little") + text)
    return npy_format.read_array_header_2_0(header, len(text))


@contextmanager
def _unpacked(
    path: Path, archive: ZipFile, member: ZipInfo, placement: Placement, folder: Path
) -> Iterator[MappedReader]:
    """Compressed data can only be read in order, so it is unpacked to a file first."""
    from tempfile import TemporaryFile

    with TemporaryFile(dir=folder) as file:
        with _unzipping(path), archive.open(member) as packed:
            shutil.copyfileobj(packed, file)
        if file.tell() < member.file_size:
            raise unreadable(path, _TRUNCATED)
        file.flush()
        yield MappedReader(file, placement)


@contextmanager
def _unzipping(path: Path) -> Iterator[None]:
    import zlib
    from zipfile import BadZipFile

    try:
        yield
    except SliceError:
        raise
    except (BadZipFile, struct.error, ValueError, zlib.error, EOFError, RuntimeError) as error:
        raise unreadable(path, f"the zip archive is damaged or truncated ({error})") from None
