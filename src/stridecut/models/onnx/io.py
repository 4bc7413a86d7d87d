"""Reading and writing ONNX files, without loading external weights."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from stridecut.errors import SliceError, quoted
from stridecut.extras import require
from stridecut.models.files import require_onnx, shown
from stridecut.output import whole_file

if TYPE_CHECKING:
    from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

_MAX_MESSAGE = 2**31 - 1  # protobuf's limit
_ALIGNMENT = 2**16  # lets every platform map the data
_MIN_SPILL = 1_024


class Model(NamedTuple):
    """A model, and the file that it came from, if any. External weights stay on disk."""

    proto: ModelProto
    path: Path | None = None


type BodyProto = GraphProto | FunctionProto
type ModelLike = str | os.PathLike[str] | ModelProto | Model


def load(model: ModelLike) -> Model:
    """Read a path, or accept a `ModelProto`, which is not copied.

    Raises `SliceError` for a missing, truncated or foreign file, and for external data
    outside the model's folder.
    """
    onnx = require("onnx", "onnx")
    if isinstance(model, Model):
        return model
    if isinstance(model, onnx.ModelProto):
        _check_whole(model, "the model")
        return Model(model)
    if not isinstance(model, str | os.PathLike):
        raise SliceError(f"a model is a path or an onnx.ModelProto, not {quoted(model)}")
    from google.protobuf.message import DecodeError

    require_onnx(model)
    path, name = Path(model), shown(model)
    if path.stat().st_size > _MAX_MESSAGE:
        raise SliceError(f"{name} is not an ONNX model: one holds at most 2 GB in its own file")
    content = path.read_bytes()
    try:
        proto = onnx.ModelProto.FromString(content)
    except DecodeError, UnicodeDecodeError:
        raise SliceError(f"{name} is not an ONNX model, or it is truncated") from None
    _check_whole(proto, name)
    for location in {place.location for _, place in _external(proto, content)}:
        _data_file(path, location)
    return Model(proto, path)


def load_to_change(model: ModelLike) -> Model:
    """Like `load`, but a model that the caller holds is copied."""
    loaded = load(model)
    is_ours = isinstance(model, str | os.PathLike)
    return loaded if is_ours else Model(deepcopy(loaded.proto), loaded.path)


def _check_whole(proto: ModelProto, name: str) -> None:
    # Opsets are stored after the graph, so a file cut between fields lacks them.
    if not proto.HasField("graph") or not proto.opset_import:
        raise SliceError(f"{name} is not an ONNX model, or it is truncated")


def subgraphs(node: NodeProto) -> Iterator[tuple[str, GraphProto]]:
    """Yield the graphs that a node holds, each with the name of its attribute."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.name, attribute.g
        for graph in attribute.graphs:
            yield attribute.name, graph


def bodies(proto: ModelProto) -> Iterator[BodyProto]:
    """Yield the main graph, the local functions, and every graph nested in them."""
    return nested([*proto.functions, proto.graph])


def nested(outermost: Iterable[BodyProto]) -> Iterator[BodyProto]:
    """Yield these graphs or functions, each before the graphs that it holds."""
    pending = list(outermost)
    while pending:
        body = pending.pop()
        yield body
        pending += [graph for node in body.node if node.attribute for _, graph in subgraphs(node)]


def _tensors(proto: ModelProto) -> Iterator[TensorProto]:
    for body in bodies(proto):
        yield from getattr(body, "initializer", ())
        sparse = list(getattr(body, "sparse_initializer", ()))
        attributes = [attribute for node in body.node for attribute in node.attribute]
        for attribute in (*attributes, *getattr(body, "attribute_proto", ())):
            if attribute.HasField("t"):
                yield attribute.t
            if attribute.HasField("sparse_tensor"):
                sparse.append(attribute.sparse_tensor)
            yield from attribute.tensors
            sparse += attribute.sparse_tensors
        for tensor in sparse:
            yield from (tensor.values, tensor.indices)


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == tensor.EXTERNAL


class _Place(NamedTuple):
    location: str
    offset: int
    length: int | None


def _place(tensor: TensorProto) -> _Place:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location")
    try:
        offset = int(entries.get("offset") or 0)
        length = int(entries["length"]) if entries.get("length") else None
        if not location or not isinstance(location, str) or "\0" in location:
            raise ValueError
        if not all(0 <= number < 2**62 for number in (offset, length or 0)):
            raise ValueError
    except ValueError:
        raise SliceError(
            f"tensor {quoted(tensor.name)} has a damaged external-data entry: {quoted(entries)}"
        ) from None
    return _Place(location, offset, length)


def _external(proto: ModelProto, content: bytes | None) -> list[tuple[TensorProto, _Place]]:
    """Return the external tensors of a model, which may be given in serialised form too."""
    if content is not None and b"location" not in content:  # quicker than visiting every node
        return []
    return [(tensor, _place(tensor)) for tensor in _tensors(proto) if is_external(tensor)]


def _data_file(model: Path, location: str) -> Path:
    """Return the file that a location names, refusing one outside the model's folder."""
    file = Path(os.path.realpath(model.parent / location))
    # A download cache links the model and its data into one store.
    folders = (Path(os.path.realpath(model.parent)), Path(os.path.realpath(model)).parent)
    if os.path.isabs(location) or not any(map(file.is_relative_to, folders)):
        raise SliceError(
            f"external data {quoted(location, 300)} is not a relative path inside the "
            "model's folder"
        )
    return file


def read_external(model: Model, tensor: TensorProto, size: int) -> bytes | None:
    """Return the `size` bytes of a small external tensor, or `None` if they are not at hand."""
    if model.path is None:
        return None
    place = _place(tensor)
    file = _data_file(model.path, place.location)
    if not file.is_file():
        return None
    with file.open("rb") as data:
        data.seek(min(place.offset, file.stat().st_size))
        content = data.read(size)
    return content if len(content) == size else None


def save(proto: ModelProto, output: str | os.PathLike[str], source: Path | None = None) -> None:
    """Write a model that was read from `source`, whole or not at all.

    In another folder, external data is copied to `OUTPUT.data`. Weights that do not fit
    a 2 GB file go there too. In both cases `proto` is changed to point at that file.
    Refuses to replace the source or its data.
    """
    target, content = Path(output), _serialised(proto)
    external = _external(proto, content) if source else []
    locations = sorted({place.location for _, place in external})
    files = {location: _data_file(source, location) for location in locations if source}
    inputs = [source, *files.values()] if source else []
    moved = source and files and os.path.realpath(source.parent) != os.path.realpath(target.parent)
    with ExitStack() as stack:
        scratch = stack.enter_context(whole_file(target, *inputs))
        if moved or content is None:
            beside = target.with_name(f"{target.name}.data")
            with stack.enter_context(whole_file(beside, *inputs)).open("wb") as data:
                if moved:
                    _copy_external(external, files, data, beside.name)
                if (content := _serialised(proto)) is None:
                    _spill(proto, data, beside.name)
                    content = _serialised(proto)
        if content is None:
            raise SliceError("the model is above 2 GB even without its raw weights")
        scratch.write_bytes(content)


def _serialised(proto: ModelProto) -> bytes | None:
    from google.protobuf.message import EncodeError

    try:
        content: bytes = proto.SerializeToString()
    except EncodeError, ValueError:
        return None
    return content if len(content) <= _MAX_MESSAGE else None


def _align(data: BinaryIO) -> int:
    data.write(bytes(-data.tell() % _ALIGNMENT))
    return data.tell()


def _point(tensor: TensorProto, place: _Place) -> None:
    tensor.data_location = tensor.EXTERNAL
    del tensor.external_data[:]
    for key, value in place._asdict().items():
        if value is not None:
            tensor.external_data.add(key=key, value=str(value))


def _copy_external(
    external: list[tuple[TensorProto, _Place]], files: dict[str, Path], data: BinaryIO, name: str
) -> None:
    extents = {}
    for location, file in files.items():
        if not file.is_file():
            raise SliceError(f"the model's external data {quoted(location, 300)} is missing")
        start = _align(data)
        with file.open("rb") as original:
            shutil.copyfileobj(original, data)
        extents[location] = start, data.tell() - start
    for tensor, (location, offset, length) in external:
        start, size = extents[location]
        if offset + (length or 0) > size:
            raise SliceError(f"the model's external data {quoted(location, 300)} is truncated")
        if length is None and not offset:
            length = size  # the file's end no longer marks the tensor's
        _point(tensor, _Place(name, start + offset, length))


def _spill(proto: ModelProto, data: BinaryIO, name: str) -> None:
    for tensor in _tensors(proto):
        if len(content := tensor.raw_data) >= _MIN_SPILL:
            _point(tensor, _Place(name, _align(data), len(content)))
            data.write(content)
            tensor.ClearField("raw_data")
