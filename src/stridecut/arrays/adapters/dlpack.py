"""Reading where a DLPack array's elements are, on any device and for any dtype."""

import ctypes
from typing import NamedTuple

from stridecut.arrays.adapter import Array
from stridecut.errors import SliceError
from stridecut.kernels.gpu.region import Region

_READ_ONLY, _COPIED = 1, 2
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_DEVICE_TYPES = {1: "cpu", 2: "cuda", 3: "cpu", 13: "cuda"}  # 3 is pinned, and 13 managed

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("owner_and_deleter", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


class Export(NamedTuple):
    """An array's memory, which stays valid while `capsule` lives."""

    region: Region
    dtype: str
    writable: bool
    capsule: object


def device_of(x: Array) -> str:
    """Name an object's device as PyTorch would. Whatever has no DLPack is on the CPU."""
    code, number = x.__dlpack_device__() if hasattr(x, "__dlpack_device__") else (1, 0)
    kind = _DEVICE_TYPES.get(code, f"DLPack device type {int(code)}")
    return kind if kind == "cpu" else f"{kind}:{number}"


def export(x: Array, stream: int | None) -> Export:
    """Borrow `x`'s memory, for use on `stream`."""
    try:
        capsule = x.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # the protocol's way to meet a producer from before version 1
        capsule = x.__dlpack__(stream=stream)
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor_versioned":
        versioned = _VersionedTensor.from_address(address)
        if versioned.version[0] != 1:  # another major version may lay out the rest differently
            raise SliceError(f"the array uses DLPack {versioned.version[0]}; only 1 is supported")
        tensor, writable = versioned.tensor, not versioned.flags & (_READ_ONLY | _COPIED)
    else:
        tensor, writable = _Tensor.from_address(address), hasattr(x, "__setitem__")
    itemsize, spare_bits = divmod(tensor.bits * tensor.lanes, 8)
    if spare_bits:
        raise SliceError(f"elements of {tensor.bits * tensor.lanes} bits have no address to slice")
    kind = _KINDS.get(tensor.code, f"DLPack type {tensor.code} of ")
    dtype = kind if kind == "bool" else f"{kind}{8 * itemsize}"
    shape = tuple(tensor.shape[: tensor.ndim])
    region = Region.dense(tensor.data + tensor.byte_offset, shape, itemsize)
    if tensor.strides:
        # CuPy divides a negative stride as if it were unsigned. Wrapping at 64 bits undoes that.
        strides = [ctypes.c_int64(step * itemsize).value for step in tensor.strides[: tensor.ndim]]
        region = region._replace(strides=tuple(strides))
    return Export(region, dtype, writable, capsule)
