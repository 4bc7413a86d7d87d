"""The checks on tensors that come before any write."""

from collections.abc import Sequence

import torch
from torch import Tensor

from stridecut.arrays import checks
from stridecut.arrays.adapters import cuda
from stridecut.arrays.adapters.torch import memory, native
from stridecut.arrays.adapters.torch.plain import has_memory, is_as_stored, is_leaf, is_recording
from stridecut.errors import SliceError


def check_readable(x: Tensor, role: str) -> bool:
    """Refuse a tensor that cannot be sliced, and tell whether the kernels may work on it."""
    if x.layout is not torch.strided or x.is_nested or x.is_quantized:
        kind = "nested" if x.is_nested else "quantized" if x.is_quantized else x.layout
        raise SliceError(f"{role} is a {kind} tensor; only dense, strided tensors can be sliced")
    if not has_memory(x):
        return False
    reach = x.nbytes if x.is_contiguous() else native.span(x)
    if reach and not native.fits_storage(x, reach):
        raise SliceError(f"{role} has elements outside its storage, which was freed or shrunk")
    return is_as_stored(x)


def check_out(out: object, shape: checks.Sizes, dtype: torch.dtype, source: Tensor) -> bool:
    """Refuse an `out` that cannot take the result, and tell whether the kernels may write it."""
    if not isinstance(out, Tensor):
        raise SliceError(f"out must be a tensor, as the input is, not a {checks.kind_of(out)}")
    plain = check_readable(out, "out")
    checks.check_same_device("out", out.device, source.device)
    checks.check_out(out, shape, dtype)
    check_writable(out, "out")
    return plain and not is_recording(out)


def check_apart(outs: Sequence[Tensor]) -> None:
    if len(outs) > 1 and all(map(has_memory, outs)):
        cuda.check_apart([memory.region_of(out) for out in outs])


def check_writable(x: Tensor, role: str, spec: object = ...) -> None:
    if is_recording(x) and is_leaf(x):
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
        _, shape, strides, itemsize = cuda.sliced(memory.region_of(x), spec)  # type: ignore[arg-type]
        checks.check_distinct_elements(role, shape, [step // itemsize for step in strides])
