"""The checks that every adapter makes before it writes anything."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from stridecut.dialects.common.attributes import READERS
from stridecut.errors import SliceError


def check_out(out: Any, shape: Sequence[Any], dtype: object) -> None:
    if tuple(out.shape) != tuple(shape):
        raise SliceError(f"out has shape {tuple(out.shape)}, but the result has {tuple(shape)}")
    if out.dtype != dtype:
        raise SliceError(f"out has dtype {out.dtype}, but the result has {dtype}")


def check_gradient(dy: Any, shape: Sequence[Any]) -> None:
    if tuple(dy.shape) != tuple(shape):
        raise SliceError(f"dy has shape {tuple(dy.shape)}, but the slice has {tuple(shape)}")


def known_shape(shape: Iterable[int]) -> tuple[int, ...]:
    """Read the shape that `grad` is given, which has integers only."""
    sizes: tuple[int, ...] = READERS["Ints"](shape, "shape")
    if sizes and min(sizes) < 0:
        raise SliceError(f"shape {sizes} has a negative size")
    return sizes
