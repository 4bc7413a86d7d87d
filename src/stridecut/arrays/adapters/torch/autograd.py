"""Taking slices and spreading them back, each of which is the other's gradient."""

import sys
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import torch
from torch import Tensor
from torch.compiler import disable

from stridecut.arrays.adapter import Spec
from stridecut.arrays.adapters.box import Box
from stridecut.arrays.adapters.items import each_item
from stridecut.arrays.adapters.torch import lowered, memory
from stridecut.arrays.adapters.torch.plain import is_plain, is_recording
from stridecut.arrays.adapters.torch.sizes import box_of

type PullBack = Callable[[Tensor], Sequence[Tensor | None]]
"""From the gradient of a result to those of its inputs."""

_MOST_COMPARED = 32
"""Past this many slices, adding their gradients is cheaper than proving them apart."""


def untraced[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Keep `torch.compile` out of a function, without paying to import the compiler."""

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        compiler_loaded = "torch._dynamo" in sys.modules
        chosen: Callable[P, R] = disable(function) if compiler_loaded else function  # type: ignore[no-untyped-call]
        return chosen(*args, **kwargs)

    return call


def take(x: Tensor, specs: list[Spec]) -> list[Tensor]:
    """Return copies of slices of `x`."""
    if not is_plain(x):
        return each_item(lowered.copy, [x] * len(specs), specs)
    if is_recording(x) and specs:
        return list(_Take.apply(x, [box_of(spec, x.shape) for spec in specs]))
    return memory.take(x, specs)


def record(result: Tensor, inputs: Sequence[Tensor], pull_back: PullBack) -> Tensor:
    """Tell autograd of a result that the kernels made, with a gradient that is linear."""
    return _Recorded.apply([result], pull_back, *inputs)  # type: ignore[no-any-return]


def spread(values: Sequence[Tensor], boxes: Sequence[Box], shape: Sequence[int]) -> Tensor:
    """Return the sum, over the values, of zeros of `shape` with the value in its slice."""
    if all(map(is_plain, values)) and _are_apart(boxes):
        if any(map(is_recording, values)):
            return _Spread.apply(boxes, shape, *values)  # type: ignore[no-any-return]
        return memory.spread_apart(values, [box.spec for box in boxes], shape)
    return lowered.spread(values, boxes, shape)


def _are_apart(boxes: Sequence[Box]) -> bool:
    return len(boxes) <= _MOST_COMPARED and all(a.avoids(b) for a, b in combinations(boxes, 2))


class _Take(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, boxes: Sequence[Box]) -> tuple[Tensor, ...]:
        ctx.boxes, ctx.shape = boxes, tuple(x.shape)
        ctx.set_materialize_grads(False)
        return tuple(memory.take(x, [box.spec for box in boxes]))

    @staticmethod
    @untraced
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, None]:
        used = [(dy, box) for dy, box in zip(gradients, ctx.boxes, strict=True) if dy is not None]
        if not used:
            return None, None
        values, boxes = zip(*used, strict=True)
        # A later op, such as a sparse embedding, may hand back a sparse gradient.
        return spread([dy.to_dense() for dy in values], boxes, ctx.shape), None


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, boxes: Sequence[Box], shape: Sequence[int], *values: Tensor) -> Tensor:
        ctx.boxes = boxes
        return memory.spread_apart(values, [box.spec for box in boxes], shape)

    @staticmethod
    @untraced
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *take(gradients[0].to_dense(), [box.spec for box in ctx.boxes])


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: list[Tensor], pull_back: PullBack, *inputs: Tensor) -> Tensor:
        ctx.pull_back = pull_back
        return result[0]  # in a list, or autograd would take it for an input

    @staticmethod
    @untraced
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.pull_back(gradients[0].to_dense())
