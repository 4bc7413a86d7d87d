"""The slices of a TFLite flatbuffer."""

import mmap
import struct
from collections.abc import Buffer
from typing import TYPE_CHECKING, Any

import numpy as np

from stridecut.api.infer import PublicShape
from stridecut.core.index import MAX_RANK, UNKNOWN, Bound, Unknown
from stridecut.errors import SliceError
from stridecut.extras import require
from stridecut.models.files import ModelPath, damaged
from stridecut.models.formats.graphdef import MASKS
from stridecut.models.slices import Follower, HeldShape, ModelSlices, Spelling, held_shape
from stridecut.symbolic import Facts

if TYPE_CHECKING:
    import tflite

type Bounds = list[Bound] | Unknown

_OPTIONS = (*MASKS, "offset")


def read_slices(path: ModelPath, facts: Facts) -> ModelSlices:
    """Return the slices of every subgraph. Weights are mapped, and never read."""
    with open(path, "rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        return _Reader(content, facts).read()
    except SliceError:
        raise
    except struct.error, IndexError, TypeError, ValueError:
        # The generated accessors verify nothing, and fail in these ways on a bad offset.
        raise damaged(path, "TFLite", "a table or an index points outside it") from None


def _vector(table: object, name: str) -> list[Any]:
    return list(map(getattr(table, name), range(getattr(table, f"{name}Length")())))


def _held_shape(tensor: tflite.Tensor) -> HeldShape:
    # Where there is a signature, `shape` only holds defaults for the dynamic sizes.
    sizes = _vector(tensor, "ShapeSignature") or _vector(tensor, "Shape")
    return held_shape(sizes) if sizes or tensor.HasRank() else None


def _name(table: tflite.Tensor) -> str:
    return str((table.Name() or b"").decode(errors="replace"))


class _Reader:
    def __init__(self, content: mmap.mmap, facts: Facts) -> None:
        self.schema, self.content = require("tflite", "tflite"), content
        self.model = self.schema.Model.GetRootAs(content)
        self.follower = Follower(facts)
        self.codes = [code.BuiltinCode() for code in _vector(self.model, "OperatorCodes")]
        self.buffers = [self._bytes_of(buffer) for buffer in _vector(self.model, "Buffers")]

    def _bytes_of(self, buffer: tflite.Buffer) -> Buffer:
        if buffer.Offset() > 1:  # models above 2 GB keep their data behind the flatbuffer
            return np.frombuffer(self.content, np.uint8, buffer.Size(), min(buffer.Offset(), 2**62))
        return buffer.DataAsNumpy() if buffer.DataLength() else b""

    def read(self) -> ModelSlices:
        graphs = _vector(self.model, "Subgraphs")
        if not graphs:
            raise IndexError("no subgraph")
        for position, graph in enumerate(graphs):
            self._read_graph(graph, is_main=position == 0)
        return self.follower.slices

    def _read_graph(self, graph: tflite.SubGraph, is_main: bool) -> None:
        tensors = _vector(graph, "Tensors")
        shapes: dict[int, PublicShape] = {}
        if is_main:
            for i in _vector(graph, "Inputs"):
                shapes[i] = self.follower.input_shape(_name(tensors[i]), _held_shape(tensors[i]))
        codes = self.schema.BuiltinOperator
        stacked: dict[int, list[Bound]] = {}  # bounds of which only some are computed
        for operator in _vector(graph, "Operators"):
            code = self.codes[operator.OpcodeIndex()]
            if code == codes.PACK:
                [result] = _vector(operator, "Outputs")
                parts = [self._values(tensors[i], 1) for i in _vector(operator, "Inputs")]
                if _held_shape(tensors[result]) == (len(parts),):
                    stacked[result] = [value for [value] in parts]
            elif code in (codes.SLICE, codes.STRIDED_SLICE):
                source, *bounds = _vector(operator, "Inputs")
                [result] = _vector(operator, "Outputs")
                if min(source, result, *bounds) < 0:
                    raise IndexError("a slice has no optional tensor")
                values = [stacked.get(i) or self._bounds(tensors[i]) for i in bounds]
                shapes[result] = self.follower.slice(
                    _name(tensors[result]) or f"tensor {result}",
                    self._spelling(operator, [tensors[i] for i in bounds], values),
                    shapes[source] if source in shapes else _held_shape(tensors[source]),
                    _held_shape(tensors[result]),
                    conditional=not is_main,
                )

    def _bounds(self, tensor: tflite.Tensor) -> Bounds:
        """Return a list of bounds, with `UNKNOWN` for those that are computed."""
        shape = _held_shape(tensor)
        length = shape[0] if shape and len(shape) == 1 else None
        return UNKNOWN if length is None or length > MAX_RANK else self._values(tensor, length)

    def _values(self, tensor: tflite.Tensor, length: int) -> list[Bound]:
        types = self.schema.TensorType
        dtype = {types.INT32: "<i4", types.INT64: "<i8"}.get(tensor.Type())
        data = self.buffers[tensor.Buffer()]
        if dtype is None or not memoryview(data).nbytes or tensor.IsVariable():
            return [UNKNOWN] * length
        return list(np.frombuffer(data, dtype, length).tolist())

    def _spelling(
        self, operator: tflite.Operator, bounds: list[tflite.Tensor], values: list[Bounds]
    ) -> Spelling:
        if self.codes[operator.OpcodeIndex()] == self.schema.BuiltinOperator.SLICE:
            return "tflite.Slice", dict(zip(("begin", "size"), values, strict=True))
        if any(tensor.Type() != self.schema.TensorType.INT32 for tensor in bounds):
            return "tflite.StridedSlice: begin, end and strides must be int32"
        attrs = dict(zip(("begin", "end", "strides"), values, strict=True))
        if table := operator.BuiltinOptions():
            options = self.schema.StridedSliceOptions()
            options.Init(table.Bytes, table.Pos)
            attrs |= {key: getattr(options, key.title().replace("_", ""))() for key in _OPTIONS}
        return "tflite.StridedSlice", attrs
