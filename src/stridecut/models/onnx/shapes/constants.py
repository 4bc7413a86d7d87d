"""Reading the shapes of stored tensors, and the elements of small ones."""

from collections.abc import Iterable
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


def _typed(dtype: int, dims: Iterable[int]) -> Tensor:
    shape = tuple(dims)
    return Tensor(dtype, shape if len(shape) <= MAX_RANK and min(shape, default=0) >= 0 else None)


def stored(model: Model, proto: TensorProto) -> Tensor:
    """Describe an initializer. Of external data, only small tensors are read."""
    tensor = _typed(proto.data_type, proto.dims)
    if tensor.shape is None or (count := prod(proto.dims)) > _FOLLOWED.get(tensor.dtype, -1):
        return tensor
    if is_external(proto):
        size = count * helper.tensor_dtype_to_np_dtype(tensor.dtype).itemsize
        content = read_external(model, proto, size)
        return tensor if content is None else _decoded(tensor, content)
    if proto.HasField("raw_data"):
        return _decoded(tensor, proto.raw_data)
    try:
        return tensor._replace(values=tuple(numpy_helper.to_array(proto).ravel().tolist()))
    except ValueError, TypeError:
        return tensor


def _decoded(tensor: Tensor, content: bytes) -> Tensor:
    dtype = _little_endian(tensor.dtype)
    if len(content) != prod(tensor.shape or ()) * dtype.itemsize:
        return tensor
    return Tensor(tensor.dtype, tensor.shape, tuple(np.frombuffer(content, dtype).tolist()))


@lru_cache(maxsize=16)
def _little_endian(dtype: int) -> np.dtype[np.generic]:
    return helper.tensor_dtype_to_np_dtype(dtype).newbyteorder("<")


def sparse(proto: SparseTensorProto) -> Tensor:
    return _typed(proto.values.data_type, proto.dims)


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
