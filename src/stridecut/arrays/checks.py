"""The checks that every adapter makes before it writes anything."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
from numpy.lib.stride_tricks import as_strided

from stridecut.arrays.adapter import Array
from stridecut.errors import NotExpressibleError, SliceError
from stridecut.lazy import load

type Sizes = Sequence[Array]
"""A shape, whose sizes a tracer may keep symbolic."""

_OVERLAP_WORK: Array = 100_000


def check_out(out: Array, shape: Sizes, dtype: object) -> None:
    if tuple(out.shape) != tuple(shape):
        raise SliceError(f"out has shape {tuple(out.shape)}, but the result has {tuple(shape)}")
    if out.dtype != dtype:
        raise SliceError(f"out has dtype {out.dtype}, but the result has {dtype}")


def check_gradient(dy: Array, shape: Sizes) -> None:
    if tuple(dy.shape) != tuple(shape):
        raise SliceError(f"dy has shape {tuple(dy.shape)}, but the slice has {tuple(shape)}")


def known_shape(shape: Iterable[int]) -> tuple[int, ...]:
    """Read the shape that `grad` is given, which has integers only."""
    if type(shape) is tuple:
        for size in shape:
            if type(size) is not int or size < 0:
                break
        else:
            return shape
    attributes = load("dialects.base.attributes")
    sizes: tuple[int, ...] = attributes.list_of(attributes.read_int)(shape, "shape")
    if sizes and min(sizes) < 0:
        raise SliceError(f"shape {sizes} has a negative size")
    return sizes


def kind_of(x: object) -> str:
    """Name a value's type for a message."""
    kind = type(x)
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")


def has_mask(x: object) -> bool:
    """Whether it is a masked array. NumPy's module for those is loaded only for a subclass."""
    return type(x) is not np.ndarray and isinstance(x, np.ndarray) and np.ma.isMaskedArray(x)


def refuse_out(out: object, reason: str) -> None:
    if out is not None:
        raise NotExpressibleError(f"out cannot be used: {reason}")


def check_same_device(role: str, found: object, expected: object) -> None:
    if found != expected:
        raise SliceError(
            f"{role} is on {found}, but the input is on {expected}; move one of them first"
        )


def check_distinct_elements(
    role: str, shape: Sequence[int], strides: Sequence[int], itemsize: int = 1
) -> None:
    """Refuse a destination in which two elements share memory."""
    if overlaps_itself(shape, strides, itemsize):
        raise SliceError(
            f"{role} has elements that share memory (shape {tuple(shape)}, strides "
            f"{tuple(strides)}), as an expanded array has; write to a copy of it"
        )


def overlap(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays share a byte, or it would take too long to show that they do not."""
    if (a.flags.owndata and b.flags.owndata and a is not b) or not np.may_share_memory(a, b):
        return False
    with suppress(np.exceptions.TooHardError):
        return np.shares_memory(a, b, _OVERLAP_WORK)
    return True


def overlaps_itself(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> bool:
    if 0 in shape:
        return False
    axes = sorted([axis for axis in zip(map(abs, strides), shape, strict=True) if axis[1] > 1])
    elements, span = 1, itemsize
    for depth, (stride, count) in enumerate(axes):
        reach = span + (count - 1) * stride
        elements *= count
        if elements * itemsize > reach:
            return True
        if stride < span:
            # The axes interleave. If two elements meet, so do two that are as far apart and of
            # which one is first on this axis: so compare that first plane with all the others.
            steps, sizes = zip(*axes[: depth + 1], strict=True)
            block = as_strided(np.empty(1, f"V{itemsize}"), sizes, steps)  # never read
            if overlap(block[..., :1], block[..., 1:]):
                return True
        span = reach
    return False


def broadcast_shape(given: Sizes, shape: Sizes, role: str = "the value") -> tuple[Array, ...]:
    """Return a value's shape at the slice's rank, if it broadcasts to the slice."""
    spare = max(len(given) - len(shape), 0)
    padded = (1,) * (len(shape) - len(given)) + tuple(given)
    if any(size != 1 for size in padded[:spare]) or any(
        size != 1 and size != count for size, count in zip(padded[spare:], shape, strict=True)
    ):
        raise SliceError(
            f"{role} has shape {tuple(given)}, which does not broadcast to the slice's "
            f"{tuple(shape)}"
        )
    return padded[spare:]


@contextmanager
def converting_value(dtype: object, role: str = "the value") -> Iterator[None]:
    """Report a library's refusal to convert a value as bad input."""
    try:
        yield
    except (TypeError, ValueError, ArithmeticError, RuntimeError, Warning) as error:
        raise SliceError(f"{role} cannot be converted to {dtype}: {error}") from None
