"""The checks that every adapter makes before it writes anything."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from stridecut.dialects.base.attributes import Ints, reader_for
from stridecut.errors import NotExpressibleError, SliceError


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
    if type(shape) is tuple:
        for size in shape:
            if type(size) is not int or size < 0:
                break
        else:
            return shape
    sizes: tuple[int, ...] = reader_for(Ints)[0](shape, "shape")
    if sizes and min(sizes) < 0:
        raise SliceError(f"shape {sizes} has a negative size")
    return sizes


def kind_of(x: object) -> str:
    """Name a value's type for a message."""
    kind = type(x)
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")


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
    """Refuse a destination that has less memory than elements, along any of its axes."""
    if 0 in shape:
        return
    elements, span = 1, itemsize
    for stride, count in sorted(zip(map(abs, strides), shape, strict=True)):
        elements *= count
        span += (count - 1) * stride
        if elements * itemsize > span:
            raise SliceError(
                f"{role} has elements that share memory (shape {tuple(shape)}, strides "
                f"{tuple(strides)}), as an expanded array has; write to a copy of it"
            )


def broadcast_shape(given: Sequence[Any], shape: Sequence[Any]) -> tuple[Any, ...]:
    """Return an assigned value's shape at the slice's rank, if it broadcasts to the slice."""
    spare = max(len(given) - len(shape), 0)
    padded = (1,) * (len(shape) - len(given)) + tuple(given)
    if any(size != 1 for size in padded[:spare]) or any(
        size != 1 and size != count for size, count in zip(padded[spare:], shape, strict=True)
    ):
        raise SliceError(
            f"the value has shape {tuple(given)}, which does not broadcast to the slice's "
            f"{tuple(shape)}"
        )
    return padded[spare:]


@contextmanager
def converting_value(dtype: object) -> Iterator[None]:
    """Report a library's refusal to convert an assigned value as bad input."""
    try:
        yield
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise SliceError(f"the value cannot be converted to {dtype}: {error}") from None
