"""Reading and writing `.safetensors` files for tests, with or without the format's library."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tests.arrays.cases import assert_same


def save_file(tensors, path, metadata=None):
    header, data = {"__metadata__": metadata} if metadata else {}, b""
    for name, x in tensors.items():
        code, offsets = f"{x.dtype.kind.upper()}{8 * x.itemsize}", [len(data), len(data) + x.nbytes]
        header[name] = {"dtype": code, "shape": x.shape, "data_offsets": offsets}
        data += x.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)


def _split(path):
    content = Path(path).read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:start]), content[start:]


def metadata_of(path):
    return _split(path)[0].get("__metadata__")


def load_file(path):
    """Where the library is installed, it must accept the file and read the same."""
    header, data = _split(path)
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        dtype = f"<{entry['dtype'][0].lower()}{int(entry['dtype'][1:]) // 8}"
        held = data[slice(*entry["data_offsets"])]
        tensors[name] = np.frombuffer(held, dtype).reshape(entry["shape"])
    if find_spec("safetensors"):
        import safetensors.numpy

        for name, x in safetensors.numpy.load_file(path).items():
            assert_same(x, tensors[name])
    return tensors
