"""The slices of a frozen TensorFlow GraphDef."""

from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from pathlib import Path

import numpy as np

from stridecut.api.infer import PublicShape
from stridecut.core.index import MAX_RANK, UNKNOWN, Bound, Unknown
from stridecut.errors import quoted
from stridecut.models.files import ModelPath, damaged
from stridecut.models.formats.graphdef_schema import Message, message_class
from stridecut.models.slices import Follower, HeldShape, ModelSlices, Spelling, held_shape, merged
from stridecut.symbolic import Facts

_BOUNDS = {"StridedSlice": ("begin", "end", "strides"), "Slice": ("begin", "size")}
MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_FORWARDING = frozenset({"Identity", "Snapshot", "StopGradient"})
_SHAPE_KEEPING = _FORWARDING | {
    "Abs", "BiasAdd", "Cast", "Elu", "Exp", "LeakyRelu", "Log", "MatrixBandPart", "Neg", "Relu",
    "Relu6", "ReverseV2", "Rsqrt", "Sigmoid", "Softmax", "Sqrt", "Square", "Tanh",
}  # fmt: skip
_FOLLOWED = _SHAPE_KEEPING | {"Pack", *_BOUNDS}
_INDEX_TYPES = {3: ("<i4", "int_val"), 9: ("<i8", "int64_val")}  # DT_INT32 and DT_INT64
_LAST_WITHOUT_SCALAR_PLACEHOLDERS = 21  # until this producer, no dimensions meant any shape


class _Damaged(Exception):
    pass


def read_slices(path: ModelPath, facts: Facts) -> ModelSlices:
    """Return the slices of the graph, and of the functions in its library."""
    graph = message_class("Graph")()
    from google.protobuf.message import DecodeError

    follower = Follower(facts)
    try:
        graph.ParseFromString(Path(path).read_bytes())
        if not graph.node:
            raise _Damaged("it has no nodes")
        _Body(follower, graph.node, "", graph.versions.producer).read({})
        for function in graph.library.function:
            held = {entry.position: _output_shapes(entry.value) for entry in function.arg_attr}
            arguments = {
                argument.name: next(iter(held.get(position, ())), None)
                for position, argument in enumerate(function.signature.input_arg)
            }
            prefix = f"{function.signature.name}/"
            _Body(follower, function.node, prefix, graph.versions.producer).read(arguments)
    except CycleError:
        raise damaged(path, "GraphDef", "its nodes form a cycle") from None
    except (DecodeError, _Damaged) as error:
        raise damaged(path, "GraphDef", error) from None
    return follower.slices


def spelling_of(node: Message, bounds: Sequence[object]) -> Spelling:
    """Return the op of a Slice or StridedSlice node, given its bounds."""
    masks = {entry.key: entry.value.i for entry in node.attr if entry.key in MASKS}
    return f"tf.{node.op}", dict(zip(_BOUNDS[node.op], bounds, strict=True)) | masks


def _attribute(node: Message, key: str) -> Message:
    return next((entry.value for entry in node.attr if entry.key == key), None)


def _shape(proto: Message) -> HeldShape:
    return None if proto.unknown_rank else held_shape(dim.size for dim in proto.dim)


def _output_shapes(node: Message) -> list[HeldShape]:
    listed = _attribute(node, "_output_shapes")
    return [] if listed is None else [_shape(shape) for shape in listed.list.shape]


def _integers(tensor: Message) -> list[int] | None:
    """Return the values of an integer scalar or short vector."""
    sizes = [dim.size for dim in tensor.shape.dim] or [1]
    if tensor.dtype not in _INDEX_TYPES or len(sizes) != 1 or not 0 <= sizes[0] <= MAX_RANK:
        return None
    length: int = sizes[0]
    dtype, field = _INDEX_TYPES[tensor.dtype]
    if content := tensor.content:
        if len(content) != length * np.dtype(dtype).itemsize:
            raise _Damaged("a constant's bytes do not fit its shape")
        return list(np.frombuffer(content, dtype).tolist())
    listed: list[int] = list(getattr(tensor, field)) or [0]
    return (listed + listed[-1:] * length)[:length]  # the last value stands for the rest


def _in_order(needs: dict[str, list[str]]) -> Iterator[str]:
    """Yield each node after those that it needs, and otherwise in the order of the file."""
    names = list(needs)
    places = {name: place for place, name in enumerate(names)}
    sorter = TopologicalSorter(
        {places[name]: [places[n] for n in needs[name] if n in places] for name in names}
    )
    sorter.prepare()
    ready: list[int] = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heappush(ready, place)
        sorter.done(place := heappop(ready))
        yield names[place]


class _Body:
    """The main graph, or one function, whose nodes' names then have a prefix."""

    def __init__(self, follower: Follower, nodes: Iterable[Message], prefix: str, producer: int):
        self.follower, self.prefix, self.producer = follower, prefix, producer
        self.nodes = {node.name: node for node in nodes}
        self.shapes: dict[str, PublicShape] = {}  # of each node's first output
        self.values: dict[str, Sequence[Bound] | None] = {}

    def read(self, arguments: dict[str, HeldShape]) -> None:
        self.shapes |= arguments
        needs: dict[str, list[str]] = {}
        for name, node in self.nodes.items():
            if not node.op:
                raise _Damaged(f"node {quoted(name)} has no op")
            sources = [text.removeprefix("^").partition(":")[0] for text in node.input]
            for source in sources:
                if source not in self.nodes and source not in self.shapes:
                    raise _Damaged(f"node {quoted(name)} reads {quoted(source)}, which is missing")
            # Only what is followed needs an order, which leaves out the back edges of loops.
            needs[name] = sources if node.op in _FOLLOWED else []
        for name in _in_order(needs):
            self.shapes[name] = self._visit(self.nodes[name])

    def _visit(self, node: Message) -> PublicShape:
        held = next(iter(_output_shapes(node)), None)
        inputs = [text for text in node.input if not text.startswith("^")]
        if node.op in _BOUNDS:
            return self._slice(node, inputs, held)
        if node.op == "Const" and (value := _attribute(node, "value")) is not None:
            self.values[node.name] = _integers(value.tensor)
            return _shape(value.tensor.shape)
        if node.op in ("Placeholder", "PlaceholderWithDefault"):
            stated = _attribute(node, "shape")
            shape = held if stated is None else _shape(stated.shape)
            if shape == () and self.producer <= _LAST_WITHOUT_SCALAR_PLACEHOLDERS:
                return None
            return self.follower.input_shape(node.name, shape)
        if node.op == "Pack":  # how Python bounds are stacked when one of them is a tensor
            parts = [self._values_of(text) or [UNKNOWN] for text in inputs]
            if all(len(part) == 1 for part in parts):
                self.values[node.name] = [part[0] for part in parts]
        if node.op in _SHAPE_KEEPING and inputs:
            if node.op in _FORWARDING:
                self.values[node.name] = self._values_of(inputs[0])
            return merged(self._shape_of(inputs[0]), held)
        return held

    def _shape_of(self, tensor: str) -> PublicShape:
        """Look up `node`, `node:1`, or `node:output:1` as functions write it."""
        name, *place = tensor.split(":")
        held = _output_shapes(self.nodes[name]) if name in self.nodes else []
        if len(place) > 1 and len(held) > 1:
            return None  # the position counts within one of several named outputs
        if not place or place[-1] == "0":
            return self.shapes[name]
        return next((shape for i, shape in enumerate(held) if str(i) == place[-1]), None)

    def _values_of(self, tensor: str) -> Sequence[Bound] | None:
        """Return a tensor's elements, on the understanding that it holds bounds."""
        return self.values.get(tensor.partition(":")[0])

    def _bounds(self, tensor: str) -> Sequence[Bound] | Unknown:
        if (values := self._values_of(tensor)) is not None:
            return values
        shape = self._shape_of(tensor)
        length = shape[0] if shape and len(shape) == 1 else None
        return [UNKNOWN] * length if isinstance(length, int) and length <= MAX_RANK else UNKNOWN

    def _slice(self, node: Message, inputs: list[str], held: HeldShape) -> PublicShape:
        keys = _BOUNDS[node.op]
        if len(inputs) != len(keys) + 1:
            raise _Damaged(f"{node.op} {quoted(node.name)} has {len(inputs)} inputs")
        if any(entry.value.placeholder for entry in node.attr if entry.key in MASKS):
            op: Spelling = f"tf.{node.op}", dict.fromkeys(keys, UNKNOWN)  # the caller's masks
        else:
            op = spelling_of(node, list(map(self._bounds, inputs[1:])))
        name, source = self.prefix + node.name, self._shape_of(inputs[0])
        return self.follower.slice(name, op, source, held, conditional=bool(self.prefix))
