"""A tensor in a file, mapped into memory."""

import os
from typing import Any, NamedTuple

from stridecut.errors import SliceError, quoted


class MappedTensor(NamedTuple):
    """A read-only `np.memmap`, and what a `.safetensors` file would say about it."""

    array: Any
    name: str
    metadata: dict[str, str]


def unreadable(path: os.PathLike[str], reason: str) -> SliceError:
    return SliceError(f"cannot read {quoted(os.fspath(path), 300)}: {reason}")
