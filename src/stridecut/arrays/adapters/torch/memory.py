"""Running the CPU and GPU kernels on tensors' own memory, out of autograd's sight."""

import ctypes
import mmap
import sys
from collections.abc import Sequence
from functools import cache
from math import prod

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from stridecut.arrays.adapter import Spec
from stridecut.arrays.adapters import cuda
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.arrays.adapters.numpy.stacking import write_all
from stridecut.arrays.adapters.numpy.views import view, views
from stridecut.arrays.adapters.numpy.writing import write_fresh
from stridecut.kernels.cpu.transfers import BFLOAT16
from stridecut.kernels.gpu.batches import DTYPES
from stridecut.kernels.gpu.region import Region
from stridecut.raw_memory import array_at

NUMPY_DTYPES: dict[torch.dtype, np.dtype] = {
    getattr(torch, name): BFLOAT16 if name == "bfloat16" else np.dtype(name)
    for name in (*DTYPES, "complex64", "complex128")
}
WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)} | {16: np.dtype("c16")}
_HUGE_PAGE = 2 << 20


def on_gpu(x: Tensor) -> bool:
    return x.is_cuda


def take_one(x: Tensor, spec: Spec) -> Tensor:
    """`take` for one new tensor: the commonest call, in as few steps as it can be."""
    if on_gpu(x):
        part = cuda.sliced(region_of(x), spec)
        result = x.new_empty(part.shape)
        cuda.copy([(region_of(result), part)], x.device, True)
    else:
        source = view(array_of(x), spec)
        result = allocate(x, source.shape)
        if source.size:
            write_fresh(array_at(result.data_ptr(), source.shape, source.dtype), source)
    return result


def take(x: Tensor, specs: list[Spec], out: Sequence[Tensor] | None = None) -> list[Tensor]:
    """Copy slices of `x` to `out`, which has been checked, or to new tensors."""
    if out is not None:
        increment_version(out)
    if on_gpu(x):
        parts = cuda.sliced_each([region_of(x)] * len(specs), specs)
        results = [x.new_empty(part.shape) for part in parts] if out is None else list(out)
        cuda.copy(list(zip(map(region_of, results), parts, strict=True)), x.device, out is None)
        return results
    if out is not None:
        numpy_adapter.copy_many(array_of(x), specs, [array_of(target) for target in out])
        return list(out)
    sources = views(array_of(x), specs)
    results = [allocate(x, source.shape) for source in sources]
    write_all([array_of(result) for result in results], sources, None, True)
    return results


def put(x: Tensor, spec: Spec, value: Tensor) -> None:
    """Write a value of `x`'s dtype, which broadcasts to the slice."""
    increment_version(x)
    if on_gpu(x):
        part = cuda.sliced(region_of(x), spec)
        cuda.copy([(part, region_of(value).broadcast(part.shape))], x.device)
    else:
        numpy_adapter.assign(array_of(x), spec, array_of(value))


def spread(dy: Tensor, spec: Spec, shape: Sequence[int], out: Tensor | None = None) -> Tensor:
    """Write zeros of `shape`, with `dy` in the slice, to `out` or a new tensor."""
    result = allocate(dy, shape) if out is None else out
    if on_gpu(dy):
        cuda.spread(region_of(result), spec, region_of(dy), dy.device)
    else:
        numpy_adapter.grad(array_of(dy), spec, shape, array_of(result))
    if out is not None:
        increment_version(out)
    return result


def spread_apart(values: Sequence[Tensor], specs: list[Spec], shape: Sequence[int]) -> Tensor:
    """Return zeros of `shape` with each value in its slice. The slices do not overlap."""
    if sum(value.numel() for value in values) == prod(shape):
        result, placed = allocate(values[0], shape), 0  # they cover it, so no zero would be left
    else:
        result, placed = spread(values[0], specs[0], shape), 1
    for value, spec in zip(values[placed:], specs[placed:], strict=True):
        put(result, spec, value)
    return result


def shape_of(x: Tensor, spec: Spec) -> tuple[int, ...]:
    """Return the shape of a slice, far sooner than the engine would."""
    return view(Region(x.data_ptr(), x.shape, (0,) * x.ndim, 0).outline(), spec).shape


def region_of(x: Tensor) -> Region:
    size = x.itemsize
    return Region(x.data_ptr(), tuple(x.shape), tuple([size * step for step in x.stride()]), size)


def array_of(x: Tensor, typed: bool = False) -> np.ndarray:
    """Return a view of a CPU tensor's elements, as plain words or typed. `x` must outlive it.

    `Tensor.numpy` is slower, refuses some dtypes, and leaves the tensor unable to resize.
    """
    size, address = x.itemsize, x.data_ptr()
    dtype = (typed and NUMPY_DTYPES.get(x.dtype)) or WORDS[size]
    if not address:
        return np.empty(x.shape, dtype)  # it has no elements
    strides = None if x.is_contiguous() else [size * step for step in x.stride()]
    return array_at(address, x.shape, dtype, strides)


def allocate(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    result = like.new_empty(shape) if dtype is None else like.new_empty(shape, dtype=dtype)
    if result.nbytes >= 2 * _HUGE_PAGE and result.is_cpu and sys.platform == "linux":
        # As NumPy does: faulting in small pages would take longer than the copy.
        skipped = -result.data_ptr() % mmap.PAGESIZE
        start, length = result.data_ptr() + skipped, result.nbytes - skipped
        _libc().madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
    return result


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
