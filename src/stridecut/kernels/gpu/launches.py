"""A call of a kernel, in a form that compiles once for all sizes, and queueing it."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from types import ModuleType
from typing import NamedTuple

from stridecut.extras import require

NARROW_LIMIT = 2**31 - 2**16
"""Word numbers and offsets below this, and a last block's overshoot, fit 32 bits."""
TAG = 2**62 + 1

type Numbers = tuple[int, ...]
type Grid = tuple[int, int, int]


class Launch(NamedTuple):
    """A call of the kernel `program` on `blocks` blocks, but for its addresses."""

    program: str
    blocks: int
    places: tuple[Numbers, ...]
    extent: Numbers
    constants: tuple[object, ...]
    """What is compiled in, in the kernel's order."""


def tagged(*numbers: int) -> Numbers:
    """Return integers as odd 64-bit ones, which a kernel turns back.

    Triton compiles anew when an integer in a tuple becomes 1, a multiple of 16 or wider than 32
    bits, and cannot be told not to. These never do.
    """
    return tuple([2 * number + TAG for number in numbers])


@lru_cache(maxsize=4096)
def divider(divisor: int, long: bool) -> Numbers:
    """Return a divisor with the multiplier and shift that divide by it, tagged.

    For `n < 2**bits`, `n // divisor == n * multiplier >> bits + shift` (Granlund and Montgomery).
    """
    bits, shift = 48 if long else 31, (divisor - 1).bit_length()
    return tagged(divisor, (1 << bits + shift) // divisor + 1, shift)


_compiled: dict[object, Mapping[Grid, Callable[..., None]] | None] = {}


def queue(launch: Launch, addresses: tuple[object, ...], device: int | None) -> None:
    """Queue a launch on the current stream of the current device, which is `device`."""
    program, blocks, places, extent, constants = launch
    key = (device, program, len(addresses), len(places), constants)
    if kernel := _compiled.get(key):  # skips Triton's own look-up, which reads every argument
        kernel[blocks, 1, 1](addresses, places, extent, *constants)
    else:
        call = getattr(_programs(), program)[blocks, 1, 1]
        # A fused multiply-add would round once, where NumPy rounds twice.
        _compiled[key] = call(addresses, places, extent, *constants, enable_fp_fusion=False)


@cache
def _programs() -> ModuleType:
    require("triton", "gpu")
    from stridecut.kernels.gpu import programs

    return programs
