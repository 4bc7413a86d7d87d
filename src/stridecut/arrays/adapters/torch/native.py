"""Leaving a slice to PyTorch's own indexing, where that means the same and is as quick.

A step of a KV cache takes PyTorch under two microseconds, so every line here counts. Nothing
here raises: a call that is refused for any reason goes the general way, which words the error.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stridecut.api.spec import ops_of
from stridecut.arrays.adapter import Array, Spec
from stridecut.arrays.adapters.torch.plain import ORDINARY
from stridecut.arrays.checks import check_distinct_elements
from stridecut.core.index import to_python
from stridecut.dialects.numpy import BasicIndex

FEW_ELEMENTS = 4096
"""PyTorch copies this many in any pattern before a kernel of ours would have started."""
LONG_RUN_BYTES, RUNS_BYTES = 128, 1 << 20
"""It is also as quick on contiguous runs that are this long, up to this size in all."""
GPU_BYTES = 4 << 20
"""On a GPU, a smaller copy takes less time than its launch, and PyTorch's is the quicker."""

_INTEGERS = frozenset((int, np.int64, np.int32, torch.SymInt))
_ENTRIES = _INTEGERS | {slice, type(...)}
_STRIDED, _ROW_MAJOR = torch.strided, torch.contiguous_format


def forward_index(spec: Any) -> Any:
    """Return a spec as an index that PyTorch reads as NumPy does, or `None`."""
    entries: Any
    if type(spec) is tuple:
        entries = spec
    elif type(spec) in _ENTRIES:
        entries = (spec,)
    else:
        entries = spec = getattr(spec, "numpy_index", None) or _read(spec)
        if spec is None:
            return None
    gap = ...
    for entry in entries:
        if type(entry) is slice:
            # PyTorch's arithmetic overflows on a vast step.
            if entry.step is not None and not (type(entry.step) is int and 0 < entry.step < 2**30):
                return None
        elif entry is gap:
            gap = None  # type: ignore[assignment]  # it would take a second one
        elif entry is not None and type(entry) not in _INTEGERS:
            return None
    return spec


def _read(spec: object) -> tuple[object, ...] | None:
    if type(spec) is str:
        return _read_text(spec)
    return to_python(spec.index) if type(spec) is BasicIndex else None


@lru_cache(maxsize=1024)
def _read_text(text: str) -> tuple[object, ...] | None:
    ops = ops_of(text)
    return _read(ops[0]) if len(ops) == 1 else None


def view(x: Tensor, spec: Spec) -> Tensor | None:
    try:
        index = forward_index(spec)
        if index is None or x.layout is not _STRIDED or x.is_nested or x.is_quantized:
            return None
        return x[index]
    except Exception:
        return None


def copy(x: Tensor, spec: Spec, out: Array = None) -> Tensor | None:
    if type(x) not in ORDINARY or (taken := view(x, spec)) is None:
        return None
    try:
        if not _suits(taken):
            return None
        if out is None:
            reach = x.nbytes if x.is_contiguous() else span(x)
            return taken.clone(memory_format=_ROW_MAJOR) if fits_storage(x, reach) else None
        if out.shape == taken.shape and out.dtype is taken.dtype and assign(out, ..., taken):
            return out  # type: ignore[no-any-return]
    except Exception:
        pass
    return None


def assign(x: Tensor, spec: Spec, value: Array) -> bool:
    """Write a number, or a tensor that lies apart from `x`. Tell whether that was done."""
    try:
        index = forward_index(spec)
        if index is None or type(x) not in ORDINARY or x.is_quantized or x.is_nested:
            return False
        if x.is_inference() and not torch.is_inference_mode_enabled():
            return False  # PyTorch would refuse it only after writing to it
        reach = x.nbytes if x.is_contiguous() else _distinct_span(x.shape, x.stride(), x.itemsize)
        if not fits_storage(x, reach):
            return False
        if type(value) is not Tensor:
            if type(value) not in (int, float, bool) or not _suits(target := x[index]):
                return False
            target.fill_(value)  # `x[index] = value` may wait for a GPU
            return True
        size = value.nbytes if value.is_contiguous() else span(value)
        if (
            -size < value.data_ptr() - x.data_ptr() < reach
            or not (value.is_cpu and x.is_cpu or value.device == x.device)  # noqa: RUF021
            or not fits_storage(value, size)
        ):
            return False
        if LONG_RUN_BYTES <= size <= 4 * FEW_ELEMENTS:  # neither a long copy, nor a colour to fill
            x[index] = value
        elif _suits(target := x[index]) and (target.is_cuda or _suits(value)):
            target.copy_(value)
        else:
            return False
    except Exception:
        return False
    return True


def _suits(part: Tensor) -> bool:
    """Whether PyTorch copies a view as quickly as our kernels would."""
    if part.numel() <= FEW_ELEMENTS:
        return True
    size = part.nbytes
    if not part.is_cpu:
        return size <= GPU_BYTES
    if part.stride()[-1] == 1 and part.shape[-1] * part.itemsize >= LONG_RUN_BYTES:
        return size <= RUNS_BYTES
    run = 1
    for count, step in zip(part.shape[::-1], part.stride()[::-1], strict=True):
        if step != run and count > 1:
            break
        run *= count
    return size <= RUNS_BYTES and run * part.itemsize >= LONG_RUN_BYTES


def span(x: Tensor) -> int:
    """Return the bytes from the first element of a tensor to the end of its last."""
    return _span(x.shape, x.stride(), x.itemsize)


@lru_cache(maxsize=256)
def _span(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> int:
    last = sum([(count - 1) * step for count, step in zip(shape, strides, strict=True)])
    return 0 if 0 in shape else (last + 1) * itemsize


@lru_cache(maxsize=256)
def _distinct_span(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> int:
    check_distinct_elements("the tensor", shape, strides)
    return _span(shape, strides, itemsize)


def fits_storage(x: Tensor, reach: int) -> bool:
    """Whether the storage, which sharded training frees and shrinks, still holds this span."""
    return bool(reach + x.storage_offset() * x.itemsize <= x.untyped_storage().nbytes())
