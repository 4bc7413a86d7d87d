"""Reading the shapes of stored tensors, and the elements of small ones."""

from functools import lru_cache
from math import prod

import numpy as np
from onnx import AttributeProto, SparseTensorProto, TensorProto, helper, numpy_helper

from stridecut.core.index import MAX_RANK
from stridecut.models.onnx.io import Model, is_external, read_external
from stridecut.models.onnx.shapes.results import OPAQUE, Tensor

MAX_VALUES = 256
"""The most elements of one tensor that are followed."""
_MAX_FLOATS = 8  # enough for the scales of a Resize

BOOL, INT32, INT64 = TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64
FLOATS: dict[int, type[np.float32 | np.float64]]
FLOATS = {TensorProto.FLOAT: np.float32, TensorProto.DOUBLE: np.float64}
INTEGER_RANGES: dict[int, tuple[int, int]] = {
    helper.np_dtype_to_tensor_dtype(np.dtype(name)): (np.iinfo(name).min, np.iinfo(name).max)
    for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
}
_FOLLOWED = dict.fromkeys([*INTEGER_RANGES, BOOL], MAX_VALUES) | dict.fromkeys(FLOATS, _MAX_FLOATS)


def stored(model: Model, proto: TensorProto) -> Tensor:
    """Describe an initializer. Of external data, only small tensors are read."""
    dtype, dims = proto.data_type, tuple(proto.dims[:])
    if not 0 <= (count := prod(dims)) <= _FOLLOWED.get(dtype, -1):
        return _described(dtype, dims, None)
    if is_external(proto):
        size = count * _little_endian(dtype).itemsize
        return _described(dtype, dims, read_external(model, proto, size))
    if proto.HasField("raw_data"):
        content = proto.raw_data
        return _described(dtype, dims, content if len(content) <= 8 * MAX_VALUES else None)
    try:
        array = numpy_helper.to_array(proto)
        return _described(dtype, dims, array.astype(_little_endian(dtype)).tobytes())
    except ValueError, TypeError:
        return _described(dtype, dims, None)


@lru_cache(maxsize=4_096)  # a model repeats a few constants thousands of times
def _described(dtype: int, dims: tuple[int, ...], content: bytes | None) -> Tensor:
    if len(dims) > MAX_RANK or min(dims, default=0) < 0:
        return Tensor(dtype)
    if content is None or len(content) != prod(dims) * _little_endian(dtype).itemsize:
        return Tensor(dtype, dims)
    return Tensor(dtype, dims, tuple(np.frombuffer(content, _little_endian(dtype)).tolist()))


@lru_cache(maxsize=16)
def _little_endian(dtype: int) -> np.dtype[np.generic]:
    return helper.tensor_dtype_to_np_dtype(dtype).newbyteorder("<")


def sparse(proto: SparseTensorProto) -> Tensor:
    return _described(proto.values.data_type, tuple(proto.dims), None)


_LISTED = {
    AttributeProto.INT: INT64,
    AttributeProto.INTS: INT64,
    AttributeProto.FLOAT: TensorProto.FLOAT,
    AttributeProto.FLOATS: TensorProto.FLOAT,
    AttributeProto.STRING: TensorProto.STRING,
    AttributeProto.STRINGS: TensorProto.STRING,
}


def from_attribute(model: Model, attribute: AttributeProto) -> Tensor:
    """Describe the value of a Constant node."""
    if attribute.type == AttributeProto.TENSOR:
        return stored(model, attribute.t)
    if attribute.type == AttributeProto.SPARSE_TENSOR:
        return sparse(attribute.sparse_tensor)
    if attribute.type not in _LISTED or attribute.ref_attr_name:
        return OPAQUE
    dtype, value = _LISTED[attribute.type], helper.get_attribute_value(attribute)
    shape, values = ((len(value),), tuple(value)) if isinstance(value, list) else ((), (value,))
    return Tensor(dtype, shape, values if len(values) <= _FOLLOWED.get(dtype, -1) else None)
