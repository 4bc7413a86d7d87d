"""The `.safetensors` format: a length, a JSON header, and little-endian row-major tensors.

The header is read here because the format's own library does not tell where a tensor lies.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from stridecut.errors import NotExpressibleError, SliceError, quoted
from stridecut.files.mapped import Placement
from stridecut.files.tensor import DType, Tensor, TensorFile, opaque, unreadable

MAX_HEADER_BYTES = 100_000_000  # the format's own limit
MAX_RANK = 64  # NumPy's
_LENGTH_BYTES = 8
_METADATA = "__metadata__"

_DTYPES: dict[str, DType] = {
    "BOOL": np.dtype("?"),
    **{f"U{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"I{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "C64": np.dtype("<c8"),
    "BF16": opaque("bfloat16", 2),
    "F8_E4M3": opaque("float8_e4m3fn", 1),
    "F8_E4M3FNUZ": opaque("float8_e4m3fnuz", 1),
    "F8_E5M2": opaque("float8_e5m2", 1),
    "F8_E5M2FNUZ": opaque("float8_e5m2fnuz", 1),
    "F8_E8M0": opaque("float8_e8m0fnu", 1),
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def recognises(start: bytes) -> bool:
    return not any(start[4:_LENGTH_BYTES]) and start[_LENGTH_BYTES:].lstrip().startswith(b"{")


def read(path: Path) -> TensorFile:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        if length > MAX_HEADER_BYTES:
            raise unreadable(path, f"its header is past the limit of {MAX_HEADER_BYTES:,} bytes")
        text = file.read(length)
    if len(text) < length:
        raise unreadable(path, "it is truncated: it ends inside its header")
    try:
        header = json.loads(text, object_pairs_hook=_unique)
    except (ValueError, RecursionError) as error:
        raise unreadable(path, f"its header is damaged ({error})") from None
    if not isinstance(header, dict) or not isinstance(header.get(_METADATA), dict | None):
        raise unreadable(path, "its header is damaged")
    metadata = header.pop(_METADATA, None)
    data = range(_LENGTH_BYTES + length, path.stat().st_size)
    return TensorFile(path, [_tensor(path, *item, data) for item in header.items()], metadata)


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise ValueError(f"{quoted(name, 200)} has two entries")
    return found


def _tensor(path: Path, name: str, entry: object, data: range) -> Tensor:
    shown = quoted(name, 200)
    match entry:
        case {"dtype": str(code), "shape": [*sizes], "data_offsets": [int(begin), int(end)]} if all(
            type(n) is int and 0 <= n < 2**63 for n in (*sizes, begin, end - begin)
        ):
            shape, length = tuple(sizes), end - begin
        case _:
            raise unreadable(path, f"its header's entry for {shown} is damaged")
    if end > len(data):
        raise unreadable(path, f"it is truncated: it ends before {shown} does")
    if len(shape) > MAX_RANK:
        raise unreadable(path, f"{shown} has more than {MAX_RANK} axes")
    if (dtype := _DTYPES.get(code)) is None:
        as_bytes = partial(Placement(data.start + begin, (length,), 1).open, path)
        refusal = f"its dtype {quoted(code)} is not one of {', '.join(_DTYPES)}"
        return Tensor(name, shape, _DTYPES["U8"], as_bytes, refusal, (code, length))
    if length != prod(shape) * dtype.itemsize:
        raise unreadable(path, f"the bytes given to {shown} do not fit its shape and dtype")
    placement = Placement(data.start + begin, shape, dtype.itemsize)
    return Tensor(name, shape, dtype, partial(placement.open, path))


def as_written(tensors: list[Tensor]) -> list[Tensor]:
    """Return the tensors with the dtypes that they have in this format, or refuse them."""
    written: dict[str, Tensor] = {}
    for tensor in tensors:
        dtype = tensor.dtype.newbyteorder("<") if tensor.dtype.kind in "iufc" else tensor.dtype
        if dtype not in _CODES:
            raise NotExpressibleError(
                f"safetensors has no dtype {dtype}, which {quoted(tensor.name, 200)} has; "
                "write that tensor to a .npy file instead"
            )
        if tensor.name == _METADATA:
            raise SliceError(f"safetensors reserves the name {_METADATA}; choose another")
        if (name := _as_utf8(tensor.name)) in written:
            raise SliceError(f"two names that are not UTF-8 would both become {quoted(name, 200)}")
        written[name] = tensor if dtype == tensor.dtype else replace(tensor, dtype=dtype)
    return list(written.values())


def _as_utf8(name: str) -> str:
    return name.encode(errors="replace").decode()  # the name of a file or a dataset need not be


def write_header(path: Path, tensors: Sequence[Tensor], metadata: object) -> list[int]:
    """Start a file, and return where each tensor's elements go."""
    header = {} if metadata is None else {_METADATA: metadata}
    begins, end = {}, 0
    # With the widest elements first, every tensor is aligned whatever its length.
    for tensor in sorted(tensors, key=lambda tensor: -tensor.dtype.itemsize):
        begins[tensor.name], end = end, end + tensor.nbytes
        header[_as_utf8(tensor.name)] = {
            "dtype": tensor.packed[0] if tensor.packed else _CODES[tensor.dtype],
            "shape": tensor.shape,
            "data_offsets": (begins[tensor.name], end),
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)
    start = path.write_bytes(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
    return [start + begins[tensor.name] for tensor in tensors]
