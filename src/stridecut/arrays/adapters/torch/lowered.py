"""Slices in PyTorch's own ops, which its compiler can fuse and its transforms can follow."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor
from torch.fx.traceback import annotate

from stridecut.arrays.adapter import Spec
from stridecut.arrays.adapters.box import Box
from stridecut.arrays.adapters.torch import native
from stridecut.arrays.adapters.torch.plain import is_traced
from stridecut.arrays.adapters.torch.sizes import box_of
from stridecut.arrays.checks import Sizes

MARK = "stridecut.copy"
"""What a graph's node for one of our copies is annotated with."""

_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_WELL_SUPPORTED = {
    *_SIGNED.values(),
    *(torch.bool, torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
}


def copy(x: Tensor, spec: Spec) -> Tensor:
    taken = native.view(x, spec)
    if taken is None:
        box = box_of(spec, x.shape)
        taken = _flip(unflipped(x, box), box).reshape(box.shape)
        if box.flipped:
            return taken.contiguous()
    with annotate({MARK: True}) if is_traced() else nullcontext():
        return taken.clone(memory_format=torch.contiguous_format)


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
    return on_any_dtype(lambda x: x.flip(box.flipped), x) if box.flipped else x


def windows(x: Tensor, starts: Tensor, axes: Sequence[int], shape: Sizes) -> tuple[Tensor, Tensor]:
    """Return windows that repeat the edge where they leave `x`, and which elements are inside."""
    index, inside = _coordinates(starts, axes, shape, x.shape)
    if not axes or any([x.shape[axis] == 0 for axis in axes]):
        whole = x.sum(tuple(axes), keepdim=True).to(x.dtype) if axes else x
        return whole.expand(starts.shape[0], *shape).clone(), inside
    front = x.movedim(tuple(axes), tuple(range(len(axes))))
    taken = on_any_dtype(lambda x: x[index], front)
    return taken.movedim(tuple(range(1, len(axes) + 1)), tuple([a + 1 for a in axes])), inside


def spread_windows(dy: Tensor, starts: Tensor, axes: Sequence[int], shape: Sizes) -> Tensor:
    """Return the gradient of `windows`, for an input of `shape`."""
    if not axes:
        return dy.sum(0)
    index, inside = _coordinates(starts, axes, dy.shape[1:], shape)
    front = tuple(range(len(axes)))
    values = dy.where(inside, 0).movedim(
        tuple([a + 1 for a in axes]), tuple([a + 1 for a in front])
    )
    result = dy.new_zeros(shape)
    result.movedim(tuple(axes), front).index_put_(index, values, accumulate=True)
    return result


def _coordinates(
    starts: Tensor, axes: Sequence[int], window: Sizes, shape: Sizes
) -> tuple[tuple[Tensor, ...], Tensor]:
    """Return a clamped index for `axes`, once moved to the front, and where none was clamped."""
    index, inside = [], torch.ones((), dtype=torch.bool, device=starts.device)
    for column, axis in enumerate(axes):
        at = starts[:, column, None] + torch.arange(window[axis], device=starts.device)
        near = at.clamp(0, shape[axis] - 1)
        index.append(near[:, *[slice(None) if a == axis else None for a in axes]])
        within = (at >= 0) & (at < shape[axis])
        inside = (
            inside & within[:, *[slice(None) if a == axis else None for a in range(len(shape))]]
        )
    return tuple(index), inside


def on_any_dtype(move: Callable[..., Tensor], x: Tensor, *alike: Tensor) -> Tensor:
    """Apply an op that only moves elements, even if PyTorch lacks it for their dtype."""
    if x.dtype in _WELL_SUPPORTED:
        return move(x, *alike)
    if x.is_complex() or x.requires_grad:  # a wider type holds the values, and the gradient
        wider = torch.complex64 if x.is_complex() else torch.float32
        return move(*[each.to(wider) for each in (x, *alike)]).to(x.dtype)
    return move(*[each.view(_SIGNED[x.itemsize]) for each in (x, *alike)]).view(x.dtype)
