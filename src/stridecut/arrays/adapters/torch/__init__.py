"""PyTorch tensors: the checks, and the choice between our kernels and PyTorch's own ops.

The kernels take tensors whose memory holds their values. Whatever PyTorch has to see op by
op (tracing, `torch.func`, subclasses, other devices) is lowered to its own ops.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stridecut.api.spec import Spec
from stridecut.arrays import checks
from stridecut.arrays.adapters.box import Box
from stridecut.arrays.adapters.cuda import check_apart
from stridecut.arrays.adapters.dlpack import device_of
from stridecut.arrays.adapters.torch import autograd, lowered, memory
from stridecut.arrays.adapters.torch.plain import fits_storage, has_memory, is_plain, is_recording
from stridecut.arrays.adapters.torch.sizes import Traced, box_of, read_shape
from stridecut.errors import NotExpressibleError, SliceError


def view(x: Tensor, spec: Spec) -> Tensor:
    _check_readable(x, "the input")
    box = box_of(spec, x.shape)
    if box.flipped:
        raise NotExpressibleError(
            f"the slice walks axis {box.flipped[0]} backward, and a PyTorch tensor cannot have a "
            "negative stride; copy and assign take negative steps"
        )
    return lowered.view(x, box)


def copy(x: Tensor, spec: Spec, out: Any = None) -> Tensor:
    _check_readable(x, "the input")
    if out is None and _is_direct(x):
        if memory.on_gpu(x) or type(spec) is Traced:
            return memory.take(x, [box_of(spec, x.shape)])[0]
        return memory.take_on_cpu(x, spec)
    return copy_many(x, [spec], None if out is None else [out])[0]


def copy_many(x: Tensor, specs: list[Spec], out: Sequence[Any] | None = None) -> list[Tensor]:
    _check_readable(x, "the input")
    boxes = [box_of(spec, x.shape) for spec in specs]
    if out is None:
        return autograd.take(x, boxes)
    for target, box in zip(out, boxes, strict=True):
        _check_out(target, box.shape, x)
    if len(out) > 1 and all(map(has_memory, out)):
        check_apart([memory.region_of(target) for target in out])
    if _is_direct(x, *out):
        memory.take(x, boxes, out)
    else:
        for target, result in zip(out, autograd.take(x, boxes), strict=True):
            target.copy_(result)
    return list(out)


def assign(x: Tensor, spec: Spec, value: Any) -> Tensor:
    _check_readable(x, "the tensor")
    box = box_of(spec, x.shape)
    value = _as_tensor(value, x)
    shape = checks.broadcast_shape(value.shape, box.shape)
    _check_writable(x, "the tensor", box)
    if _is_direct(x, value):
        memory.put(x, box, value.reshape(shape).expand(box.shape))
    elif box.empty:  # nothing is written, but autograd still links the two
        lowered.view(x, box).copy_(value.reshape(shape))
    else:
        # A copy even with nothing to flip, since the value may be a view of `x`.
        value = value.reshape(box.by_input_axis(shape))
        lowered.unflipped(x, box).copy_(copy(value, box.flips))
    return x


def grad(dy: Tensor, spec: Spec, shape: Iterable[int], out: Any = None) -> Tensor:
    _check_readable(dy, "dy")
    sizes = read_shape(shape)
    box = box_of(spec, sizes)
    checks.check_gradient(dy, box.shape)
    if out is None:
        return autograd.spread([dy], [box], sizes)
    _check_out(out, sizes, dy)
    if _is_direct(dy, out):
        return memory.spread(dy, box, sizes, out)
    result: Tensor = out.copy_(autograd.spread([dy], [box], sizes))
    return result


def _is_direct(*tensors: Tensor) -> bool:
    return all([is_plain(x) and not is_recording(x) for x in tensors])


def _as_tensor(value: Any, like: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        _check_readable(value, "the value")
        checks.check_same_device("the value", value.device, like.device)
        return value.to(like.dtype)
    if getattr(value, "ndim", 0):
        checks.check_same_device("the value", device_of(value), str(like.device))
    with checks.converting_value(like.dtype):
        if isinstance(value, np.ndarray | np.generic) and not value.ndim and not like.is_cpu:
            value = _as_tensor(value, like.new_empty((), device="cpu")).item()  # a copy would wait
        if isinstance(value, np.ndarray) and value.dtype.name == str(like.dtype)[len("torch.") :]:
            # By its bytes, since PyTorch reads no negative stride, byte order or ml_dtypes type.
            raw = np.array(value, value.dtype.newbyteorder("="), order="C").reshape(-1).view("u1")
            return torch.from_numpy(raw).view(like.dtype).reshape(value.shape).to(like.device)
        if isinstance(value, np.ndarray | np.generic):
            value = np.array(value, value.dtype.newbyteorder("="))
        elif isinstance(value, int | float | complex | torch.SymInt | torch.SymFloat):
            return like.new_full((), value)
        return torch.as_tensor(value, dtype=like.dtype, device=like.device)


def _check_readable(x: Tensor, role: str) -> None:
    if x.layout is not torch.strided or x.is_nested or x.is_quantized:
        kind = "nested" if x.is_nested else "quantized" if x.is_quantized else x.layout
        raise SliceError(f"{role} is a {kind} tensor; only dense, strided tensors can be sliced")
    if has_memory(x) and not fits_storage(x):
        raise SliceError(f"{role} has elements outside its storage, which was freed or shrunk")


def _check_out(out: Any, shape: Sequence[int], source: Tensor) -> None:
    if not isinstance(out, Tensor):
        raise SliceError(f"out must be a tensor, as the input is, not a {checks.kind_of(out)}")
    _check_readable(out, "out")
    checks.check_same_device("out", out.device, source.device)
    checks.check_out(out, shape, source.dtype)
    _check_writable(out, "out")


def _check_writable(x: Tensor, role: str, box: Box | None = None) -> None:
    if is_recording(x) and (x if x._base is None else x._base).is_leaf:
        raise SliceError(
            f"{role} is a leaf that requires grad, or a view of one; "
            "write to its clone, or under torch.no_grad()"
        )
    if not has_memory(x):
        return  # PyTorch's own write makes the other checks
    # PyTorch refuses this too, but only after it has written.
    if x.is_inference() and not torch.is_inference_mode_enabled():
        raise SliceError(f"{role} is an inference tensor, so it is read-only outside that mode")
    if not x.is_contiguous():
        target = x if box is None else x[box.ranges]
        checks.check_distinct_elements(role, target.shape, target.stride())
