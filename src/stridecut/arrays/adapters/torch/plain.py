"""Whether a tensor's memory may be used directly. PyTorch says much of that only privately."""

from collections.abc import Callable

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

from stridecut.raw_memory import SOUND

ORDINARY = frozenset((Tensor, torch.nn.Parameter))
increment_version = torch._C._increment_version  # of a tuple; the public one takes twice as long


def is_traced() -> bool:
    """Whether a tracer or a mode is recording each op, so that no value may be read."""
    if _len_torch_dispatch_stack() or _is_tracing():
        return True
    # A default device is such a mode too, but records nothing.
    return _is_torch_function_mode_enabled() and any(
        type(mode) is not DeviceContext
        for mode in _get_current_function_mode_stack()  # type: ignore[no-untyped-call]
    )


def is_watched() -> bool:
    """Whether anything, a transform included, has to see each op."""
    return is_traced() or _are_functorch_transforms_active() or forward_ad._current_level >= 0


def has_memory(x: Tensor) -> bool:
    """Whether a strided tensor has real elements, on the CPU or CUDA, and nothing watches it."""
    return (
        not is_watched()
        and (type(x) is Tensor or type(x).__torch_dispatch__ is Tensor.__torch_dispatch__)
        and (x.is_cpu or x.is_cuda)
        and _has_storage(x)
        and not x._is_zerotensor()
    )


def is_as_stored(x: Tensor) -> bool:
    """Whether a tensor's memory, which it has, holds its values, and they are all there is."""
    return SOUND and type(x) in ORDINARY and not (x.is_conj() or x.is_neg()) and x.data_ptr() != 0


def is_plain(x: Tensor) -> bool:
    """Whether the kernels may work on a strided tensor."""
    return has_memory(x) and is_as_stored(x)


def is_recording(x: Tensor) -> bool:
    return x.requires_grad and torch.is_grad_enabled()


def is_leaf(x: Tensor) -> bool:
    """Whether it is a leaf of autograd's graph, or a view of one."""
    return (x if x._base is None else x._base).is_leaf


def matcher(*tensors: Tensor) -> Callable[..., bool] | None:
    """Return a quick test that other tensors differ from these only in where their memory is.

    It is the one that `torch.compile` guards its inputs with: of type, dtype, device, shape,
    strides, `requires_grad` and dispatch keys, which cover lazy conjugation.
    """
    try:
        guards = torch._C._dynamo.guards.TensorGuards
        return guards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check  # type: ignore[arg-type, no-any-return, unused-ignore]
    except AttributeError, TypeError:
        return None


is_plain(torch.empty(0, device="cpu"))  # a private name that has gone fails here, and not mid-write
