"""Addresses, and NumPy's own structures: all that stridecut assumes about memory is here.

The assumptions are checked once, on loading. Where one fails, `SOUND` is false, and nothing
else in this module may be used.
"""

import ctypes
import sys
from collections.abc import Sequence

import numpy as np

WORD = 8

# Positions, in words, that NumPy's binary interface fixes in an array and in a dtype.
_HEAD = object.__basicsize__ // WORD
DATA, RANK, SIZES, STRIDES, _BASE, DTYPE, FLAGS = range(_HEAD, _HEAD + 7)
KIND, DTYPE_FLAGS, ITEMSIZE = range(_HEAD + 1, _HEAD + 4)
"""`KIND` is the dtype's letter, in the first byte of its word."""
WRITEABLE, HAS_OBJECTS = 0x400, 0x1
_ARRAY_TYPE, _NEW_COPY, _NEW_FROM_DESCR = 2, 85, 94

_ORIGIN = 1  # NumPy takes no null address
_ADDRESS_SPACE = memoryview((ctypes.c_char * (sys.maxsize - _ORIGIN)).from_address(_ORIGIN))


def address_of(array: np.ndarray) -> int:
    """Return the address of an array's first element, far quicker than `ctypes.data` does."""
    return _word(id(array), DATA)


def array_at(
    address: int, shape: Sequence[int], dtype: np.dtype, strides: Sequence[int] | None = None
) -> np.ndarray:
    """Return an array over memory that the caller keeps alive. Strides are in bytes."""
    return np.ndarray(shape, dtype, _ADDRESS_SPACE, address - _ORIGIN, strides)


def array_makers() -> tuple[int, int]:
    """Return `PyArray_NewFromDescr` and `PyArray_NewCopy`, from the table that extensions use."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
    capsule = sys.modules["numpy._core._multiarray_umath"]._ARRAY_API
    table = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    if _word(table, _ARRAY_TYPE) != id(np.ndarray):
        raise RuntimeError("NumPy's table of functions is not as its interface says")
    return _word(table, _NEW_FROM_DESCR), _word(table, _NEW_COPY)


def _word(address: int, position: int) -> int:
    return ctypes.c_ssize_t.from_address(address + position * WORD).value


def _is_sound() -> bool:
    if sys.implementation.name != "cpython" or sys.maxsize < 2**63 - 1 or sys.byteorder != "little":
        return False
    probe = np.zeros((3, 5), np.int16)[:, ::-1]
    array, dtype = id(probe), id(probe.dtype)
    return bool(
        (_word(array, DATA), _word(array, DTYPE)) == (probe.ctypes.data, dtype)
        and _word(array, RANK) & 0xFFFFFFFF == 2
        and _word(array, FLAGS) & WRITEABLE
        and (_word(_word(array, SIZES), 1), _word(_word(array, STRIDES), 1)) == (5, -2)
        and (_word(dtype, KIND) & 0xFF, _word(dtype, ITEMSIZE)) == (ord("i"), 2)
        and _word(id(np.dtype(object)), DTYPE_FLAGS) & ~_word(dtype, DTYPE_FLAGS) & HAS_OBJECTS
    )


SOUND = _is_sound()
