"""Going through the items of `stack`."""

from collections.abc import Callable

from stridecut.arrays.adapter import Array, Spec
from stridecut.errors import SliceError


def each_item[T](take: Callable[[Array, Spec], T], xs: list[Array], specs: list[Spec]) -> list[T]:
    """Call `take` on each array and its spec. An error names its item."""
    taken: list[T] = []
    try:
        taken.extend(map(take, xs, specs, strict=True))
    except SliceError as error:
        raise type(error)(f"item {len(taken)}: {error}") from None
    return taken
