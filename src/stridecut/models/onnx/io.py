"""Reading and writing ONNX files, without loading external weights."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from itertools import count
from math import prod
from mmap import ACCESS_COPY, mmap
from pathlib import Path
from stat import S_ISREG
from typing import TYPE_CHECKING, NamedTuple

from stridecut.errors import SliceError, quoted
from stridecut.extras import require
from stridecut.models.files import require_onnx, shown
from stridecut.output import check_outputs, whole_files

if TYPE_CHECKING:
    from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

_MAX_MESSAGE = 2**31 - 1  # protobuf's limit
_ALIGNMENT = 2**16  # lets every platform map the data
_MIN_SPILL = 1_024
_CHUNK = 2**20
_BYTES_PER_VISIT = 4_096  # searched in about the time that a visit to one node takes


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
    try:  # a mapping saves one of the two copies of the weights
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_COPY) as content:
            with memoryview(content) as view:
                proto = onnx.ModelProto.FromString(view)
            may_be_external = _may_be_external(proto, content)
    except DecodeError, ValueError:  # an empty file cannot be mapped
        raise SliceError(f"{name} is not an ONNX model, or it is truncated") from None
    _check_whole(proto, name)
    for location in {place.location for _, place in _external(proto)} if may_be_external else ():
        _data_file(path, location)
    return Model(proto, path)


def load_copy(model: ModelLike) -> Model:
    """Like `load`, but a model that the caller holds is copied."""
    loaded = load(model)
    is_ours = isinstance(model, str | os.PathLike)
    return loaded if is_ours else Model(deepcopy(loaded.proto), loaded.path)


def load_to_change(model: ModelLike) -> Model:
    """Like `load_copy`, with the nodes put in order, on which every rewrite counts."""
    loaded = load_copy(model)
    for body in bodies(loaded.proto):
        _sort(body)
    return loaded


def _sort(body: BodyProto) -> None:
    nodes = in_order(body.node[:])  # held, so that their identities last
    places = {id(node): place for place, node in enumerate(nodes)}
    body.node.sort(key=lambda node: places[id(node)])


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


def _captured(node: NodeProto) -> Iterator[str]:
    """Yield a node's inputs, and the names that its subgraphs take from outside."""
    yield from node.input
    for _, graph in subgraphs(node):
        own = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
        own.update([name for inner in graph.node for name in inner.output])
        read = [name for inner in graph.node for name in _captured(inner)]
        read += [value.name for value in graph.output]
        yield from [name for name in read if name not in own]


def in_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """Return the nodes with each after those that it reads, and otherwise as they stand.

    ONNX demands that order, but onnxruntime does not, and its tools do not always keep it.
    """
    makers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    ordered, seen = [], set()
    pending = [(i, False) for i in reversed(range(len(nodes)))]
    while pending:
        i, is_ready = pending.pop()
        if is_ready:
            ordered.append(nodes[i])
        elif i not in seen:
            seen.add(i)
            pending.append((i, True))
            pending += [(makers[name], False) for name in _captured(nodes[i]) if name in makers]
    return ordered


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


def _may_be_external(proto: ModelProto, content: mmap) -> bool:
    """Rule out external data by a search of the file, where that beats visiting every node."""
    return len(content) > _BYTES_PER_VISIT * len(proto.graph.node) or content.find(b"location") >= 0


def _external(proto: ModelProto) -> list[tuple[TensorProto, _Place]]:
    return [(tensor, _place(tensor)) for tensor in _tensors(proto) if is_external(tensor)]


def _data_file(model: Path, location: str) -> Path:
    """Return the file that a location names, refusing one outside the model's folder."""
    # A download cache links the model and its data into one store; a user links the model alone.
    folders = (model.parent.resolve(), model.resolve().parent)
    files = [(folder / location).resolve() for folder in folders]
    file = next(filter(os.path.exists, files), files[0])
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

    External data that a runtime could not reach from the output is copied to a file beside
    it, as are weights that do not fit a 2 GB file, and `proto` is changed to point there.
    Replaces neither the source, nor its data, nor any earlier data file.
    """
    target, content = Path(output), _serialised(proto)
    external = _external(proto)
    files = _data_files(external, source)
    inputs = [source, *files.values()] if source else []
    (real,) = check_outputs([target], *inputs)
    folder = target.parent.resolve()
    if (files or content is None) and real.parent != folder:
        raise SliceError(
            f"the output {shown(target)} is a link into another folder, so its weights would "
            "not lie beside it; give the file's own path"
        )
    # Runtimes follow no link out of the model's folder, and `onnx.load` follows none at all.
    reached = all([Path(os.path.normpath(folder / name)) == file for name, file in files.items()])
    data = _DataFile()
    if not reached:
        data.add_files(external, files)
    if content is None:
        data.add_weights(_tensors(proto))
    beside = data.path_beside(target) if data.parts else None
    paths = [beside, target] if beside and not beside.exists() else [target]
    try:
        if beside:
            data.point(beside.name)
            content = _serialised(proto)
        if content is None:
            raise SliceError("the model is above 2 GB even without its raw weights")
        with whole_files(paths, *inputs) as (*weights, scratch):
            for path in weights:
                with path.open("wb") as stream:
                    stream.writelines(data.chunks())
            scratch.write_bytes(content)
    except BaseException:
        data.give_back()
        raise


def _serialised(proto: ModelProto) -> bytes | None:
    from google.protobuf.message import EncodeError

    try:
        content: bytes = proto.SerializeToString()
    except EncodeError, ValueError:
        return None
    return content if len(content) <= _MAX_MESSAGE else None


def _length(tensor: TensorProto) -> int:
    """Return how many bytes a tensor's elements take."""
    from onnx import helper

    try:
        narrow = re.match(r"(?:U?INT|FLOAT)([246])(?!\d)", tensor.DataType.Name(tensor.data_type))
        size = helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    except KeyError, ValueError:
        raise SliceError(f"tensor {quoted(tensor.name)} has an unknown element type") from None
    return (prod(tensor.dims) * (int(narrow[1]) if narrow else 8 * size) + 7) // 8


def _data_files(external: list[tuple[TensorProto, _Place]], source: Path | None) -> dict[str, Path]:
    """Return the file at each location, having made sure that it holds its tensors."""
    files: dict[str, Path] = {}
    for tensor, (location, offset, length) in external:
        name = f"the model's external data {quoted(location, 300)}"
        if source is None:
            raise SliceError(f"{name} cannot be found from a ModelProto; give the model's path")
        if location not in files:
            files[location] = _data_file(source, location)
        if not files[location].is_file():
            raise SliceError(f"{name} is missing")
        if offset + (length or _length(tensor)) > files[location].stat().st_size:
            raise SliceError(f"{name} is truncated")
    return files


class _DataFile:
    """The layout of a file of weights, which is read from its parts only as it is written."""

    def __init__(self) -> None:
        self.parts: list[tuple[int, Path | bytes]] = []
        self.size = 0
        self._extents: list[tuple[TensorProto, int, int]] = []
        self._taken: list[tuple[TensorProto, bytes]] = []

    def _add(self, part: Path | bytes, size: int) -> int:
        gap = -self.size % _ALIGNMENT
        self.parts.append((gap, part))
        self.size += gap + size
        return self.size - size

    def add_files(self, external: list[tuple[TensorProto, _Place]], files: dict[str, Path]) -> None:
        starts = {file: self._add(file, file.stat().st_size) for file in sorted({*files.values()})}
        for tensor, (location, offset, length) in external:
            # The file's end no longer marks the tensor's.
            self._extents.append(
                (tensor, starts[files[location]] + offset, length or _length(tensor))
            )

    def add_weights(self, tensors: Iterable[TensorProto]) -> None:
        for tensor in tensors:
            if len(content := tensor.raw_data) >= _MIN_SPILL:
                self._extents.append((tensor, self._add(content, len(content)), len(content)))
                self._taken.append((tensor, content))

    def point(self, location: str) -> None:
        for tensor, offset, length in self._extents:
            tensor.ClearField("raw_data")
            tensor.data_location = tensor.EXTERNAL
            del tensor.external_data[:]
            for key, value in _Place(location, offset, length)._asdict().items():
                tensor.external_data.add(key=key, value=str(value))

    def give_back(self) -> None:
        """Put weights back into a model that could not be written: it may be their only copy."""
        for tensor, content in self._taken:
            tensor.raw_data = content
            tensor.ClearField("data_location")
            del tensor.external_data[:]

    def chunks(self) -> Iterator[bytes]:
        for gap, part in self.parts:
            yield bytes(gap)
            if isinstance(part, bytes):
                yield part
            else:
                with part.open("rb") as original:
                    yield from iter(partial(original.read, _CHUNK), b"")

    def path_beside(self, model: Path) -> Path:
        """Return a name that is free or holds this already: another model may need the others."""
        names = (f"{model.name}{f'.{n}' if n > 1 else ''}.data" for n in count(1))
        paths = map(model.with_name, names)
        return next(path for path in paths if not os.path.lexists(path) or self._is_at(path))

    def _is_at(self, path: Path) -> bool:
        status = path.lstat()
        if not S_ISREG(status.st_mode) or status.st_nlink > 1 or status.st_size != self.size:
            return False
        with path.open("rb") as stream:
            return all(stream.read(len(chunk)) == chunk for chunk in self.chunks())
