"""Going through the items of `stack`."""

from collections.abc import Callable

from stridecut.arrays.adapter import Spec
from stridecut.errors import SliceError


def each_item[X, T](take: Callable[[X, Spec], T], xs: list[X], specs: list[Spec]) -> list[T]:
    """Call `take` on each array and its spec. An error names its item."""
    taken: list[T] = []
    try:
        taken.extend(map(take, xs, specs, strict=True))
    except SliceError as error:
        raise type(error)(f"item {len(taken)}: {error}") from None
    return taken
