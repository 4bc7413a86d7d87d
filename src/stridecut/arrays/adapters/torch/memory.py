"""Running the CPU and GPU kernels on tensors' own memory, out of autograd's sight."""

import ctypes
import mmap
import sys
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np
from torch import Tensor
from torch.autograd.graph import increment_version

from stridecut.api.spec import Spec
from stridecut.arrays.adapters import cuda
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.arrays.adapters.box import Box
from stridecut.kernels.cpu import transfers
from stridecut.kernels.cpu.transfers import TINY_BYTES
from stridecut.kernels.gpu.region import Region

_WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)} | {16: np.dtype("c16")}
_HUGE_PAGE = 2 << 20

# NumPy views are cut from this window on the address space, because `Tensor.numpy()` is slower,
# refuses some dtypes, and leaves the tensor unable to resize. NumPy takes no null address.
_ORIGIN = 1
_ADDRESS_SPACE = memoryview((ctypes.c_char * (sys.maxsize - _ORIGIN)).from_address(_ORIGIN))


def on_gpu(x: Tensor) -> bool:
    return x.is_cuda


def take_on_cpu(x: Tensor, spec: Spec) -> Tensor:
    """`take` for one new CPU tensor: the commonest call, in as few steps as it can be."""
    source = numpy_adapter.view(_array(x), spec)
    result = _new(x, source.shape)
    size = source.nbytes
    if size and (size < TINY_BYTES or not transfers.copy(_array(result), source, size, transfers.FRESH)):
        _array(result)[...] = source
    return result


def take(x: Tensor, boxes: Sequence[Box], out: Sequence[Tensor] | None = None) -> list[Tensor]:
    """Copy slices of `x` to `out`, or to new tensors."""
    if out is None and len(boxes) == 1 and not (on_gpu(x) or boxes[0].empty):
        return [take_on_cpu(x, boxes[0].spec)]
    results = [_new(x, box.shape) for box in boxes] if out is None else list(out)
    filled = [(result, box) for result, box in zip(results, boxes, strict=True) if not box.empty]
    if on_gpu(x):
        whole = region_of(x)
        cuda.copy([(region_of(to), whole.select(box.selection)) for to, box in filled], x.device)
    else:
        specs = [box.spec for _, box in filled]
        numpy_adapter.copy_many(_array(x), specs, [_array(to) for to, _ in filled])
    if out is not None:
        increment_version(results)
    return results


def put(x: Tensor, box: Box, value: Tensor) -> None:
    """Write a value of the slice's shape and `x`'s dtype to the slice."""
    increment_version(x)
    if box.empty:
        return
    if on_gpu(x):
        cuda.copy([(region_of(x).select(box.selection), region_of(value))], x.device)
    else:
        numpy_adapter.assign(_array(x), box.spec, _array(value))


def spread(dy: Tensor, box: Box, shape: Sequence[int], out: Tensor | None = None) -> Tensor:
    """Write zeros of `shape`, with `dy` in the slice, to `out` or a new tensor."""
    result = _new(dy, shape) if out is None else out
    if box.empty:
        return result.zero_()
    if on_gpu(dy):
        cuda.spread(region_of(result), box.selection, region_of(dy), dy.device)
    else:
        numpy_adapter.grad(_array(dy), box.spec, shape, _array(result))
    if out is not None:
        increment_version(out)
    return result


def spread_apart(values: Sequence[Tensor], boxes: Sequence[Box], shape: Sequence[int]) -> Tensor:
    """Return zeros of `shape` with each value in its slice. The slices do not overlap."""
    if sum(value.numel() for value in values) == prod(shape):
        result, placed = _new(values[0], shape), 0  # they cover it, so no zero would be left
    else:
        result, placed = spread(values[0], boxes[0], shape), 1
    for value, box in zip(values[placed:], boxes[placed:], strict=True):
        put(result, box, value)
    return result


def region_of(x: Tensor) -> Region:
    size = x.itemsize
    return Region(x.data_ptr(), tuple(x.shape), tuple([size * step for step in x.stride()]), size)


def _array(x: Tensor) -> Any:
    """Return a view of `x`'s elements as plain words. It is valid only while `x` lives."""
    size = x.itemsize
    strides = None if x.is_contiguous() else [size * step for step in x.stride()]
    return np.ndarray(x.shape, _WORDS[size], _ADDRESS_SPACE, x.data_ptr() - _ORIGIN, strides)


def _new(like: Tensor, shape: Sequence[int]) -> Tensor:
    result = like.new_empty(shape)
    if result.nbytes >= 2 * _HUGE_PAGE and result.is_cpu and sys.platform == "linux":
        # As NumPy does: faulting in small pages would take longer than the copy.
        skipped = -result.data_ptr() % mmap.PAGESIZE
        start, length = result.data_ptr() + skipped, result.nbytes - skipped
        _libc().madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
    return result


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
