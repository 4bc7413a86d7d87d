"""The `.safetensors` format: a length, a JSON header, and little-endian row-major tensors.

The header is read here because the format's own library does not tell where a tensor lies.
"""

import json
from difflib import get_close_matches
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from stridecut.errors import NotExpressibleError, SliceError, quoted
from stridecut.files.tensor import MappedTensor, unreadable

MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_LENGTH_BYTES = 8
_METADATA = "__metadata__"
_NAMES_LISTED = 8


def _opaque(name: str, itemsize: int) -> np.dtype[Any]:
    """A type that NumPy lacks, as one named field of raw bytes, which a `.npy` file keeps."""
    return np.dtype([(name, f"V{itemsize}")])


_DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"U{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"I{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "C64": np.dtype("<c8"),
    "BF16": _opaque("bfloat16", 2),
    "F8_E4M3": _opaque("float8_e4m3fn", 1),
    "F8_E4M3FNUZ": _opaque("float8_e4m3fnuz", 1),
    "F8_E5M2": _opaque("float8_e5m2", 1),
    "F8_E5M2FNUZ": _opaque("float8_e5m2fnuz", 1),
    "F8_E8M0": _opaque("float8_e8m0fnu", 1),
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def recognises(start: bytes) -> bool:
    return start[_LENGTH_BYTES:].lstrip().startswith(b"{")


def open_tensor(path: Path, name: str | None) -> MappedTensor:
    """Map the named tensor, or the only one."""
    header, start = _read_header(path)
    metadata = header.pop(_METADATA, None) or {}
    name = _choose(list(header), name)
    match header[name]:
        case {"dtype": str(code), "shape": [*shape], "data_offsets": [int(begin), int(end)]} if (
            isinstance(metadata, dict) and all(type(n) is int and n >= 0 for n in (*shape, begin))
        ):
            pass
        case _:
            raise unreadable(path, f"its header's entry for {quoted(name)} is damaged")
    if code not in _DTYPES:
        raise unreadable(path, f"dtype {quoted(code)} is not one of {', '.join(_DTYPES)}")
    if end - begin != prod(shape) * _DTYPES[code].itemsize:
        raise unreadable(path, f"the bytes given to {quoted(name)} do not fit its shape and dtype")
    if start + end > path.stat().st_size:
        raise unreadable(path, f"it is truncated: it ends before {quoted(name)} does")
    try:
        array = np.memmap(path, _DTYPES[code], "r", start + begin, tuple(shape))
    except (ValueError, OverflowError) as error:
        raise unreadable(path, f"NumPy cannot hold {quoted(name)}: {error}") from None
    return MappedTensor(array, name, metadata)


def start_file(path: Path, tensor: MappedTensor, shape: tuple[int, ...]) -> tuple[int, Any]:
    """Write the header, and return the offset and the dtype of the elements to follow."""
    dtype = tensor.array.dtype
    if dtype.kind in "iufc":
        dtype = dtype.newbyteorder("<")
    if dtype not in _CODES:
        raise NotExpressibleError(f"safetensors has no dtype {dtype}; write a .npy file instead")
    if tensor.name == _METADATA:
        raise SliceError(f"safetensors reserves the name {_METADATA}; choose another")
    entry = {
        "dtype": _CODES[dtype],
        "shape": shape,
        "data_offsets": (0, prod(shape) * dtype.itemsize),
    }
    header = {_METADATA: tensor.metadata} if tensor.metadata else {}
    name = tensor.name.encode(errors="replace").decode()  # a file's name need not be UTF-8
    text = json.dumps({**header, name: entry}, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)  # aligns the elements
    return path.write_bytes(len(text).to_bytes(_LENGTH_BYTES, "little") + text), dtype


def _read_header(path: Path) -> tuple[dict[str, Any], int]:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        if length > MAX_HEADER_BYTES:
            raise unreadable(path, f"its header is past the limit of {MAX_HEADER_BYTES:,} bytes")
        text = file.read(length)
    if len(text) < length:
        raise unreadable(path, "it is truncated: it ends inside its header")
    try:
        return json.loads(text), _LENGTH_BYTES + length
    except (ValueError, RecursionError) as error:
        raise unreadable(path, f"its header is damaged ({error})") from None


def _choose(names: list[str], name: str | None) -> str:
    if name in names:
        return name
    if name is None and len(names) == 1:
        return names[0]
    if not names:
        raise SliceError("the file holds no tensors")
    near = get_close_matches((name or "")[:200], names, _NAMES_LISTED, cutoff=0) if name else names
    listed = ", ".join(quoted(choice, 200) for choice in near[:_NAMES_LISTED])
    problem = "name one with --tensor" if name is None else f"none is named {quoted(name, 200)}"
    raise SliceError(f"the file has {len(names):,} tensors; {problem}. Some are {listed}")
