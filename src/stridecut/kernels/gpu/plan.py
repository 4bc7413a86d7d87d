"""Turning a copy into a launch. Addresses matter only by their alignment, so plans are reused.

A kernel numbers the words that it writes, and finds each word's source by splitting that
number into one digit per loop.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import gcd, prod

from stridecut.kernels.gpu import launches
from stridecut.kernels.gpu.launches import Launch, Numbers, divider, tagged
from stridecut.kernels.loops import plan_loops

WIDEST_WORD = 16
PACKED_WORD = 4
"""Narrower words are packed into one store of this many bytes."""
MAX_TARGETS = 8
"""The most copies that share a launch."""
SHORT_ROW = 32
TILE_WORDS = 2048

type Loops = Sequence[tuple[int, int, int]]
"""Counts, with destination and source strides, outermost first."""
type Plan = tuple[Launch, Sequence[tuple[int, int]]]
"""A launch, and its targets: bytes from the first elements of the destination and source."""


@lru_cache(maxsize=1024)
def plan_copy(
    shape: Numbers, dst_strides: Numbers, src_strides: Numbers, itemsize: int, dst: int, src: int
) -> Plan:
    """Plan a copy that is not empty. `dst` and `src` are addresses, modulo the widest word."""
    nest = plan_loops(shape, dst_strides, src_strides, itemsize)
    outer, run, targets = nest.loops, nest.run, [(nest.dst_offset, nest.src_offset)]
    at = _crossing(outer) if run < WIDEST_WORD else None
    if at is not None and outer[at][0] <= MAX_TARGETS:
        # A few channels, as from HWC to CHW: a copy for each, which read the source together.
        (count, down, across), (to, source) = outer[at], targets[0]
        targets = [(to + turn * down, source + turn * across) for turn in range(count)]
        outer = outer[:at] + outer[at + 1 :]
        at = _crossing(outer)
    written = gcd(*[dst + to for to, _ in targets])
    loops, word = _in_words(outer, run, gcd(written, *[src + source for _, source in targets]))
    if at is not None:
        return _transpose(targets, loops.pop(at), loops, word)
    if len(loops) == 1:  # as if in rows, so that rows which shrink to one word keep their kernel
        loops.insert(0, (1, loops[0][0], 0))
    divisors = _words_per_turn(loops)
    total = loops[0][0] * divisors[0]
    dense = [loop[1] for loop in loops] == divisors
    return _gather(loops, divisors, word, total, None, dense, written), targets


@lru_cache(maxsize=1024)
def plan_spread(
    shape: Numbers, dst_strides: Numbers, src_strides: Numbers, itemsize: int, dst: int, src: int,
    offset: int, nbytes: int,
) -> Plan:  # fmt: skip
    """Plan one pass over `nbytes` at `dst` that writes zeros, and a slice `offset` bytes in."""
    if 0 in shape:
        shape, dst_strides, src_strides, itemsize, offset = (), (), (), 0, 0
    nest = plan_loops(shape, dst_strides, src_strides, itemsize)
    offset += nest.dst_offset
    loops, word = _in_words(nest.loops, nest.run, gcd(dst, offset, nbytes, src + nest.src_offset))
    # A slice's inner loops span less than one turn of an outer one, so its strides divide.
    divisors = [loop[1] for loop in loops]
    launch = _gather(loops, divisors, word, nbytes // word, offset // word, True, dst)
    return launch, [(0, nest.src_offset)]


def _crossing(loops: Loops) -> int | None:
    """Return the outer loop that walks the source most finely, if the copy transposes."""
    moving = [(abs(src), at) for at, (_, _, src) in enumerate(loops) if src]
    finest = min(moving)[1] if moving else len(loops)
    return finest if prod([loop[0] for loop in loops[finest + 1 :]]) > SHORT_ROW else None


def _in_words(outer: Loops, run: int, alignment: int) -> tuple[list[tuple[int, int, int]], int]:
    """Return the loops, the innermost run included, in the widest words that they allow."""
    word = gcd(WIDEST_WORD, run, alignment)
    for _, dst, src in outer:
        word = gcd(word, dst, src)
    loops = [(count, dst // word, src // word) for count, dst, src in outer]
    if run != word or not loops:
        loops.append((run // word, 1, 1))
    return loops, word


def _words_per_turn(loops: Loops) -> list[int]:
    words = [1]
    for count, _, _ in loops[:0:-1]:
        words.append(words[-1] * count)
    return words[::-1]


def _places(
    loops: Loops, divisors: Sequence[int], word: int, total: int, reach: int = 0
) -> tuple[tuple[Numbers, ...], bool, bool]:
    """Return what splits a word's number into digits, and whether it, or an offset, is long."""
    long, places = total >= launches.NARROW_LIMIT, []
    for (count, dst, src), divisor in zip(loops, divisors, strict=True):
        reach += count * max(dst, abs(src))
        places.append(divider(divisor, long) + tagged(count, dst, src))
    return tuple(places), long, long or reach * word >= launches.NARROW_LIMIT


def _gather(
    loops: Loops, divisors: Sequence[int], word: int, total: int, first: int | None, dense: bool,
    written: int,
) -> Launch:  # fmt: skip
    places, long, far = _places(loops, divisors, word, total)
    packs = dense and word < PACKED_WORD and written % PACKED_WORD == 0
    pack = PACKED_WORD // word if packs else 1
    block = 512 if word == WIDEST_WORD or packs else 1024
    constants = (word, long, far, dense, first is not None, pack, block)
    return Launch(
        "gather", -(-total // (block * pack)), places, tagged(total, first or 0), constants
    )


def _transpose(
    targets: list[tuple[int, int]], across: tuple[int, int, int], loops: Loops, word: int
) -> Plan:
    count, dst, src = across
    if src < 0:  # Triton sees that loads are contiguous only if they walk forward
        last = (count - 1) * word
        targets = [(to + last * dst, source + last * src) for to, source in targets]
        dst, src = -dst, -src
    rows = min(1 << (count - 1).bit_length(), 64 if word < PACKED_WORD else 32)
    columns = TILE_WORDS // rows
    divisors = _words_per_turn(loops)
    total = loops[0][0] * divisors[0]
    places, long, far = _places(loops, divisors, word, total, count * max(abs(dst), src))
    blocks = -(-count // rows) * -(-total // columns)
    constants = (word, long, far, src == 1, rows, columns)
    return Launch("transpose", blocks, places, tagged(total, count, dst, src), constants), targets
