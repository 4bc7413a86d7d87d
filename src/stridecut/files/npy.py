"""NumPy's `.npy` format."""

import warnings
from pathlib import Path
from tokenize import TokenError
from typing import Any

from numpy.lib.format import MAGIC_PREFIX, open_memmap

from stridecut.errors import quoted
from stridecut.files.tensor import MappedTensor, unreadable

MAX_HEADER_BYTES = 1 << 20


def recognises(start: bytes) -> bool:
    return start.startswith(MAGIC_PREFIX)


def open_tensor(path: Path, name: str | None) -> MappedTensor:
    """Map the file's one array. Mapping never unpickles, so an array of objects is refused."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about old headers, or absurd sizes
            array = open_memmap(path, "r", max_header_size=MAX_HEADER_BYTES)
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError, RecursionError) as error:
        raise unreadable(path, _cause(str(error))) from None
    return MappedTensor(array, path.stem if name is None else name, {})


def start_file(path: Path, tensor: MappedTensor, shape: tuple[int, ...]) -> tuple[int, Any]:
    """Write the header, and return the offset and the dtype of the elements to follow."""
    dtype = tensor.array.dtype
    with warnings.catch_warnings(action="ignore"):  # about which version the header needs
        return open_memmap(path, "w+", dtype, shape).offset, dtype


def _cause(message: str) -> str:
    if "Python objects" in message:
        return "it holds pickled Python objects, which are never loaded"
    if "file size" in message or "EOF" in message:
        return "it is truncated: it ends before what its header describes"
    return f"its header is damaged ({quoted(message, 200)})"
