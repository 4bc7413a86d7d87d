"""Slices in PyTorch's own ops, which its compiler can fuse and its transforms can follow."""

from collections.abc import Sequence

import torch
from torch import Tensor

from stridecut.arrays.adapters.box import Box

_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_FLIPPABLE = {
    *_SIGNED.values(),
    *(torch.bool, torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
}


def view(x: Tensor, box: Box) -> Tensor:
    """Return the slice as a view, with its flips left out."""
    return unflipped(x, box).view(box.shape)


def copy(x: Tensor, box: Box) -> Tensor:
    taken = unflipped(x, box)
    if box.flipped:
        return _flip(taken, box).reshape(box.shape).contiguous()
    return taken.reshape(box.shape).clone(memory_format=torch.contiguous_format)


def spread(values: Sequence[Tensor], boxes: Sequence[Box], shape: Sequence[int]) -> Tensor:
    """Return the sum, over the values, of zeros of `shape` with the value in its slice."""
    result = values[0].new_zeros(shape)
    write = Tensor.copy_
    for value, box in zip(values, boxes, strict=True):
        target = unflipped(result, box)
        write(target, _flip(value.reshape(target.shape), box))
        write = Tensor.add_  # type: ignore[assignment]
    return result


def unflipped(x: Tensor, box: Box) -> Tensor:
    """Return the slice's elements as a view, in the input's order and at its rank."""
    if box.empty:
        return x.unsqueeze(0)[:0]
    # Indexing that takes everything is an alias, which batched gradients have no rule for.
    whole = all([(count == size) is True for count, size in zip(box.counts, x.shape, strict=True)])
    return x if whole else x[box.ranges]


def _flip(x: Tensor, box: Box) -> Tensor:
    if not box.flipped:
        return x
    if x.dtype in _FLIPPABLE:
        return x.flip(box.flipped)
    if x.is_complex() or x.requires_grad:  # a wider type holds the values, and the gradient
        wider = torch.complex64 if x.is_complex() else torch.float32
        return x.to(wider).flip(box.flipped).to(x.dtype)
    return x.view(_SIGNED[x.itemsize]).flip(box.flipped).view(x.dtype)
