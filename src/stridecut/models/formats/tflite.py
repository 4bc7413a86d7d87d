"""The slices of a TFLite flatbuffer."""

import mmap
import struct
from collections.abc import Buffer
from typing import TYPE_CHECKING, Any

import numpy as np

from stridecut.api.infer import PublicShape
from stridecut.core.index import AXIS_SIZE, MAX_RANK, UNKNOWN, Bound, Unknown
from stridecut.errors import SliceError
from stridecut.extras import require
from stridecut.models.files import ModelPath, damaged
from stridecut.models.formats.graphdef import MASKS, spelling_of
from stridecut.models.formats.graphdef_schema import message_class
from stridecut.models.slices import Follower, HeldShape, ModelSlices, Spelling, held_shape
from stridecut.symbolic import Facts, minimum

if TYPE_CHECKING:
    import tflite

type Bounds = list[Bound] | Unknown

_OPTIONS = (*MASKS, "offset")
_FLEX = (b"FlexSlice", b"FlexStridedSlice")  # TensorFlow's own kernels, run by a delegate
_NEWER_CODE_FIELD = 10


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


def _accessor(key: str) -> str:
    return key.title().replace("_", "")


def _held_shape(tensor: tflite.Tensor) -> HeldShape:
    # Where there is a signature, `shape` only holds defaults for the dynamic sizes.
    sizes = _vector(tensor, "ShapeSignature") or _vector(tensor, "Shape")
    return held_shape(sizes) if sizes or tensor.HasRank() else None


def _name(table: tflite.Tensor) -> str:
    return str((table.Name() or b"").decode(errors="replace"))


def _flex(operator: tflite.Operator, values: list[Bounds]) -> Spelling:
    """A Flex op's options are a list of its name and its node, as a GraphDef holds one."""
    node = message_class("Node")()
    from flatbuffers import flexbuffers
    from google.protobuf.message import DecodeError

    try:
        options = flexbuffers.GetRoot(bytes(_vector(operator, "CustomOptions")))
        node.ParseFromString(bytes(options.AsVector[1].AsStringBytes))
        return spelling_of(node, values)
    except DecodeError, LookupError, TypeError, ValueError, struct.error:
        return "the options or inputs of this Flex slice are damaged"


class _Reader:
    def __init__(self, content: mmap.mmap, facts: Facts) -> None:
        self.schema, self.content = require("tflite", "tflite"), content
        self.model = self.schema.Model.GetRootAs(content)
        self.follower = Follower(facts)
        self.codes = list(map(self._code, _vector(self.model, "OperatorCodes")))
        self.buffers = [self._bytes_of(buffer) for buffer in _vector(self.model, "Buffers")]

    def _code(self, code: tflite.OperatorCode) -> int | bytes:
        """Return a builtin op's number, or a custom op's name."""
        from flatbuffers.number_types import Int32Flags

        # The runtime takes the greater of two fields. The package's accessor hides the newer one.
        newer = code._tab.GetSlot(_NEWER_CODE_FIELD, 0, Int32Flags)
        number: int = max(code.DeprecatedBuiltinCode(), newer)
        is_custom = number == self.schema.BuiltinOperator.CUSTOM
        return bytes(code.CustomCode() or b"") if is_custom else number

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
        stablehlo = codes.STABLEHLO_SLICE, codes.STABLEHLO_DYNAMIC_SLICE
        stacked: dict[int, list[Bound]] = {}  # bounds of which only some are computed
        for operator in _vector(graph, "Operators"):
            code = self.codes[operator.OpcodeIndex()]
            if code == codes.PACK:
                [result] = _vector(operator, "Outputs")
                parts = [self._values(tensors[i], 1) for i in _vector(operator, "Inputs")]
                if _held_shape(tensors[result]) == (len(parts),):
                    stacked[result] = [value for [value] in parts]
            elif code in (codes.SLICE, codes.STRIDED_SLICE, *stablehlo, *_FLEX):
                source, *bounds = _vector(operator, "Inputs")
                [result] = _vector(operator, "Outputs")
                if min(source, result, *bounds) < 0:
                    raise IndexError("a slice has no optional tensor")
                shape = shapes[source] if source in shapes else _held_shape(tensors[source])
                operands = [tensors[i] for i in bounds]
                values = [stacked.get(i) or self._bounds(tensors[i]) for i in bounds]
                if code in stablehlo:
                    spelling = self._stablehlo(operator, operands, shape)
                elif code in _FLEX:
                    spelling = _flex(operator, values)
                else:
                    spelling = self._builtin(operator, operands, values)
                name, held = _name(tensors[result]), _held_shape(tensors[result])
                shapes[result] = self.follower.slice(
                    name or f"tensor {result}", spelling, shape, held, conditional=not is_main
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

    def _builtin(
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
            attrs |= {key: getattr(options, _accessor(key))() for key in _OPTIONS}
        return "tflite.StridedSlice", attrs

    def _stablehlo(
        self, operator: tflite.Operator, starts: list[tflite.Tensor], shape: PublicShape
    ) -> Spelling:
        fixed = self.codes[operator.OpcodeIndex()] == self.schema.BuiltinOperator.STABLEHLO_SLICE
        kind = "StablehloSliceOptions" if fixed else "StablehloDynamicSliceOptions"
        if operator.BuiltinOptions2Type() != getattr(self.schema.BuiltinOptions2, kind):
            return f"a StableHLO slice needs {kind}, and this one has none"
        options, table = getattr(self.schema, kind)(), operator.BuiltinOptions2()
        options.Init(table.Bytes, table.Pos)
        if fixed:
            keys = "start_indices", "limit_indices", "strides"
            return "stablehlo.slice", {key: _vector(options, _accessor(key)) for key in keys}
        sizes = _vector(options, "SliceSizes")
        lengths = shape if shape is not None else (None,) * len(sizes)
        if not len(starts) == len(sizes) == len(lengths):
            return "stablehlo.dynamic_slice: there must be one start and one size for each axis"
        firsts: list[Bound] = []
        for axis, (tensor, size, length) in enumerate(zip(starts, sizes, lengths, strict=True)):
            if size < 0 or (isinstance(length, int) and size > length):
                return f"stablehlo.dynamic_slice: size {size} does not fit axis {axis}"
            [start] = [0] if size == length else self._values(tensor, 1)
            room = (length if isinstance(length, int) else AXIS_SIZE) - size
            # It moves a window that would leave the axis back inside.
            firsts.append(minimum(max(start, 0), room) if isinstance(start, int) else UNKNOWN)
        limits = [
            f if isinstance(f, Unknown) else f + n for f, n in zip(firsts, sizes, strict=True)
        ]
        return "stablehlo.slice", {"start_indices": firsts, "limit_indices": limits}
