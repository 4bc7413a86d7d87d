"""PyTorch tensors: the choice between our kernels and PyTorch's own ops.

Small slices with positive steps go straight to PyTorch's indexing. The kernels take other
tensors whose memory holds their values. Whatever PyTorch has to see op by op (tracing,
`torch.func`, subclasses, other devices) is lowered to its own ops.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from stridecut.arrays import checks
from stridecut.arrays.adapter import Array, Cast, Spec
from stridecut.arrays.adapters.dlpack import device_of
from stridecut.arrays.adapters.torch import autograd, lowered, memory, native, steps
from stridecut.arrays.adapters.torch.plain import is_plain, is_recording, is_traced
from stridecut.arrays.adapters.torch.sizes import box_of, read_shape
from stridecut.arrays.adapters.torch.stacking import converted, stack, windows
from stridecut.arrays.adapters.torch.validation import (
    check_apart,
    check_out,
    check_readable,
    check_writable,
)
from stridecut.errors import NotExpressibleError

__all__ = ["assign", "copy", "copy_many", "grad", "stack", "view", "windows"]


def view(x: Tensor, spec: Spec) -> Tensor:
    if (taken := native.view(x, spec)) is not None:
        return taken
    check_readable(x, "the input")
    box = box_of(spec, x.shape)
    if box.flipped:
        raise NotExpressibleError(
            f"the slice walks axis {box.flipped[0]} backward, and a PyTorch tensor cannot have a "
            "negative stride; copy and assign take negative steps"
        )
    return lowered.unflipped(x, box).view(box.shape)


def copy(x: Tensor, spec: Spec, out: object = None, cast: Cast | None = None) -> Tensor:
    if cast is not None:
        return converted(x, spec, out, cast)
    if (result := native.copy(x, spec, out)) is not None:
        return result
    if out is not None:
        return copy_many(x, [spec], [out])[0]
    if not check_readable(x, "the input"):
        return lowered.copy(x, spec)
    return autograd.take(x, [spec])[0] if is_recording(x) else memory.take_one(x, spec)


def copy_many(x: Tensor, specs: list[Spec], out: Sequence[Array] | None = None) -> list[Tensor]:
    direct = check_readable(x, "the input") and not is_recording(x)
    if out is None:
        return autograd.take(x, specs)
    results = None if direct else autograd.take(x, specs)
    shapes = [r.shape for r in results] if results else [memory.shape_of(x, s) for s in specs]
    plain = [check_out(to, shape, x.dtype, x) for to, shape in zip(out, shapes, strict=True)]
    check_apart(out)
    if direct and all(plain):
        return memory.take(x, specs, out)
    for target, result in zip(out, results or memory.take(x, specs), strict=True):
        target.copy_(result)
    return list(out)


def assign(x: Tensor, spec: Spec, value: object) -> Tensor:
    for write in steps.known:
        if write(x, spec, value):
            return x
    if native.assign(x, spec, value):
        steps.learn(x, value)
        return x
    plain = check_readable(x, "the tensor")
    value = _as_tensor(value, x)
    check_writable(x, "the tensor", spec)
    if plain and is_plain(value) and not (is_recording(x) or is_recording(value)):
        checks.broadcast_shape(value.shape, memory.shape_of(x, spec))
        memory.put(x, spec, value)
        return x
    if (target := native.view(x, spec)) is not None:
        # A copy, here and below, since the value may be a view of `x`.
        target.copy_(value.reshape(checks.broadcast_shape(value.shape, target.shape)).clone())
        return x
    box = box_of(spec, x.shape)
    shape = checks.broadcast_shape(value.shape, box.shape)
    if box.empty:  # nothing is written, but autograd still links the two
        lowered.unflipped(x, box).view(box.shape).copy_(value.reshape(shape))
    else:
        lowered.unflipped(x, box).copy_(copy(value.reshape(box.by_input_axis(shape)), box.flips))
    return x


def grad(dy: Tensor, spec: Spec, shape: Iterable[int], out: Array = None) -> Tensor:
    direct = check_readable(dy, "dy") and not is_recording(dy)
    sizes = read_shape(shape)
    box = box_of(spec, sizes)
    checks.check_gradient(dy, box.shape)
    if out is None:
        return autograd.spread([dy], [box], sizes)
    if check_out(out, sizes, dy.dtype, dy) and direct:
        return memory.spread(dy, spec, sizes, out)
    result: Tensor = out.copy_(autograd.spread([dy], [box], sizes))
    return result


def _as_tensor(value: object, like: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        check_readable(value, "the value")
        if like.is_cpu or value.ndim or not value.is_cpu or is_recording(value) or is_traced():
            checks.check_same_device("the value", value.device, like.device)
            return value.to(like.dtype)
    elif getattr(value, "ndim", 0):
        checks.check_same_device("the value", device_of(value), str(like.device))
    with checks.converting_value(like.dtype):
        if isinstance(value, Tensor | np.ndarray | np.generic) and not like.is_cpu:
            # One number. Filling a tensor with it, unlike sending it, does not wait for a GPU.
            value = _as_tensor(value, like.new_empty((), device="cpu")).item()
        if isinstance(value, np.ndarray) and value.dtype.name == str(like.dtype)[len("torch.") :]:
            # By its bytes, since PyTorch reads no negative stride, byte order or ml_dtypes type.
            raw = np.array(value, value.dtype.newbyteorder("="), order="C").reshape(-1).view("u1")
            return torch.from_numpy(raw).view(like.dtype).reshape(value.shape)
        if isinstance(value, np.ndarray | np.generic):
            value = np.array(value, value.dtype.newbyteorder("="))
        elif isinstance(value, int | float | complex | torch.SymInt | torch.SymFloat):
            return like.new_full((), value)
        return torch.as_tensor(value, dtype=like.dtype, device=like.device)
