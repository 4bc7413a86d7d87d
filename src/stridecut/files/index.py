"""`model.safetensors.index.json`, which says in which file each tensor of a checkpoint is."""

import json
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path, PureWindowsPath

from stridecut.errors import quoted
from stridecut.files import safetensors
from stridecut.files.tensor import Checkpoint, Tensor, TensorFile, unreadable

PATTERN = "*.safetensors.index.json"


def read(path: Path) -> Checkpoint:
    if path.stat().st_size > safetensors.MAX_HEADER_BYTES:
        raise unreadable(path, f"it is past the limit of {safetensors.MAX_HEADER_BYTES:,} bytes")
    try:
        index = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise unreadable(path, f"it is not valid JSON ({error})") from None
    match index:
        case {"weight_map": dict(homes)} if all(type(home) is str for home in homes.values()):
            files = {home: _read_file(path, home) for home in dict.fromkeys(homes.values())}
        case _:
            raise unreadable(path, "it has no 'weight_map' from tensor names to file names")
    found: dict[str, Path] = {}
    unique = {file.path: file for file in files.values()}  # 'a' and './a' are one
    for file in unique.values():
        for tensor in file.tensors:
            if (other := found.setdefault(tensor.name, file.path)) != file.path:
                both = f"{quoted(other.name)} and {quoted(file.path.name)}"
                raise unreadable(path, f"{quoted(tensor.name, 200)} is in both {both}")
    for name, home in homes.items():
        if found.get(name) != files[home].path:
            raise unreadable(path, f"it puts {quoted(name, 200)} in {quoted(home)}, which lacks it")
    return Checkpoint(path, [unique[path] for path in sorted(unique)], index)


def _read_file(index: Path, name: str) -> TensorFile:
    # The name is used again in the output's folder, which it must not leave on any system.
    if (strictest := PureWindowsPath(name)).anchor or ".." in strictest.parts:
        raise unreadable(index, f"it names {quoted(name, 200)}, which is outside its folder")
    if not (path := index.parent / name).is_file():
        raise unreadable(index, f"it names {quoted(name, 200)}, which is not a file beside it")
    with path.open("rb") as file:
        if not safetensors.recognises(file.read(64)):
            raise unreadable(path, "it is not a .safetensors file")
    return safetensors.read(path)


def text(earlier: Mapping[str, object], files: Mapping[str, Sequence[Tensor]]) -> str:
    """Return an index of these files, with whatever else the earlier one said."""
    tensors = [tensor for held in files.values() for tensor in held]
    metadata = dict(given) if isinstance(given := earlier.get("metadata"), dict) else {}
    metadata["total_size"] = sum(tensor.nbytes for tensor in tensors)
    if "total_parameters" in metadata:
        metadata["total_parameters"] = sum(prod(tensor.shape) for tensor in tensors)
    homes = dict(sorted((tensor.name, name) for name, held in files.items() for tensor in held))
    return json.dumps({**earlier, "metadata": metadata, "weight_map": homes}, indent=2) + "\n"
