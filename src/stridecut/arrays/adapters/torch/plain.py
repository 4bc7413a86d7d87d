"""Whether a tensor's memory may be used directly. PyTorch says much of that only privately."""

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _has_storage,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext


def is_watched() -> bool:
    """Whether a tracer, a transform or a mode has to see each op."""
    return bool(
        _len_torch_dispatch_stack()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or forward_ad._current_level >= 0
        or (
            _is_torch_function_mode_enabled()  # a default device is one, but changes no values
            and any(type(mode) is not DeviceContext for mode in _get_current_function_mode_stack())  # type: ignore[no-untyped-call]
        )
    )


def has_memory(x: Tensor) -> bool:
    """Whether a strided tensor has real elements, on the CPU or CUDA, and nothing watches it."""
    return (
        not is_watched()
        and type(x).__torch_dispatch__ is Tensor.__torch_dispatch__
        and (x.is_cpu or x.is_cuda)
        and _has_storage(x)
        and not x._is_zerotensor()
    )


def is_plain(x: Tensor) -> bool:
    """Whether a strided tensor's memory holds its values, and they are all there is to it."""
    return (
        (type(x) is Tensor or type(x) is torch.nn.Parameter)
        and has_memory(x)
        and not (x.is_conj() or x.is_neg())
        and x.data_ptr() != 0
    )


def is_recording(x: Tensor) -> bool:
    return x.requires_grad and torch.is_grad_enabled()


def fits_storage(x: Tensor) -> bool:
    """Whether every element is in the storage, which sharded training frees and shrinks."""
    if x.is_contiguous():
        reach = x.numel()
    else:
        reach = 1 + sum([(size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True)])
    return not reach or (x.storage_offset() + reach) * x.itemsize <= x.untyped_storage().nbytes()


is_plain(torch.empty(0, device="cpu"))  # a private name that has gone fails here, and not mid-write
