"""Turning copies into kernel launches.

A kernel numbers the words that it writes, and finds each word's source by splitting that
number into one digit per loop.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import gcd, prod
from typing import Any, NamedTuple

from stridecut.kernels.gpu.region import Region
from stridecut.kernels.loops import Loop, Nest, plan_loops

WIDEST_WORD = 16
PACKED_WORD = 4
"""Narrower words are packed into one store of this many bytes."""
MAX_TARGETS = 8
"""The most copies that share a launch."""
NARROW_LIMIT = 2**31 - 2**16
"""Word numbers and offsets below this, and a last block's overshoot, fit 32 bits."""
SMALL_DIVISOR = 32
TILE_WORDS = 2048


class Launch(NamedTuple):
    """A call of the kernel `program` on `blocks` blocks. `constants` are compiled in."""

    program: str
    blocks: int
    arguments: tuple[Any, ...]
    constants: dict[str, Any]


class _Move(NamedTuple):
    """A loop nest, innermost run included, whose strides are in words of `word` bytes."""

    loops: tuple[Loop, ...]
    word: int


def plan_copies(pairs: Iterable[tuple[Region, Region]]) -> list[Launch]:
    """Return the launches that copy each `(destination, source)`. None of them may overlap.

    Copies with the same loops share a launch, in which a block takes the same part of each,
    so interleaved slices fetch their source from memory once.
    """
    groups: dict[_Move, list[tuple[int, int]]] = defaultdict(list)
    for dst, src in pairs:
        if dst.nbytes:
            for nest, addresses in _planes(*_nest(dst, src)):
                groups[_in_words(nest, *addresses)].append(addresses)
    return [
        _copy_launch(move, targets[first : first + MAX_TARGETS])
        for move, targets in groups.items()
        for first in range(0, len(targets), MAX_TARGETS)
    ]


def plan_spread(whole: Region, part: Region, src: Region) -> Launch:
    """Return the launch that writes `src` to `part` and zeros to the rest of `whole`, in one pass.

    `whole` is row-major and not empty, and `part` is a slice of it.
    """
    if not part.nbytes:
        part = src = Region(whole.address, (), (), 0)
    nest, (start, source) = _nest(part, src)
    loops, word = _in_words(nest, start, source, whole.address, whole.nbytes)
    total = whole.nbytes // word
    # A slice's inner loops span less than one turn of an outer one, so its strides divide.
    places, constants = _digits(loops, [loop.dst for loop in loops], word, total)
    first = (start - whole.address) // word
    return _gather([(whole.address, source)], places, constants, total, first, dense=True)


def _nest(dst: Region, src: Region) -> tuple[Nest, tuple[int, int]]:
    nest = plan_loops(dst.shape, dst.strides, src.strides, dst.itemsize)
    return nest, (dst.address + nest.dst_offset, src.address + nest.src_offset)


def _crossing(loops: Sequence[Loop]) -> int | None:
    """Return the outer loop that walks the source most finely, if the copy transposes."""
    moving = [at for at, loop in enumerate(loops) if loop.src and loop.count > 1]
    finest = min(moving, key=lambda at: abs(loops[at].src), default=None)
    if finest is None or prod(loop.count for loop in loops[finest + 1 :]) <= SMALL_DIVISOR:
        return None
    return finest


def _planes(nest: Nest, addresses: tuple[int, int]) -> Iterator[tuple[Nest, tuple[int, int]]]:
    """Split a transposition of a few channels, such as HWC to CHW, into one copy for each."""
    at = _crossing(nest.loops) if nest.run < WIDEST_WORD else None
    if at is None or nest.loops[at].count > MAX_TARGETS:
        yield nest, addresses
        return
    count, dst, src = nest.loops[at]
    plane = nest._replace(loops=nest.loops[:at] + nest.loops[at + 1 :])
    for turn in range(count):
        yield plane, (addresses[0] + turn * dst, addresses[1] + turn * src)


def _in_words(nest: Nest, *aligned: int) -> _Move:
    strides = [stride for loop in nest.loops for stride in loop[1:]]
    word = gcd(WIDEST_WORD, nest.run, *strides, *aligned)
    loops = [Loop(count, dst // word, src // word) for count, dst, src in nest.loops]
    return _Move((*loops, Loop(nest.run // word, 1, 1)), word)


def _words_per_turn(loops: Sequence[Loop]) -> list[int]:
    return [prod(loop.count for loop in loops[at + 1 :]) for at in range(len(loops))]


def _digits(
    loops: Sequence[Loop], divisors: Sequence[int], word: int, total: int, reach: int = 0
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the arguments and the constants that split a word's number into digits.

    Divisors that recur are compiled in. Any other is passed as a multiplier and a shift, so
    that a new size, such as a growing cache's, needs no new kernel.
    """
    long = total >= NARROW_LIMIT
    reach += sum((count - 1) * max(abs(dst), abs(src)) for count, dst, src in loops)
    places, fixed = [], []
    for loop, divisor in zip(loops, divisors, strict=True):
        shift = (divisor - 1).bit_length()
        compiled = long or divisor <= SMALL_DIVISOR or divisor == 1 << shift
        # n // d == (mulhi(n, m) + n) >> s for n < 2**31 (Granlund and Montgomery).
        multiplier = ((1 << 32 + shift) // divisor + 1) - (1 << 32)
        signed = (multiplier + 2**31) % 2**32 - 2**31
        places.append((*loop, 0, 0, 0) if compiled else (*loop, divisor, signed, shift))
        fixed.append(divisor if compiled else 0)
    far = long or reach * word >= NARROW_LIMIT
    return tuple(places), {"DIVISORS": tuple(fixed), "WORD": word, "LONG": long, "FAR": far}


def _copy_launch(move: _Move, targets: list[tuple[int, int]]) -> Launch:
    loops, word = move
    if loops[-1].count == 1 and len(loops) > 1:
        loops = loops[:-1]
    at = _crossing(loops) if word < WIDEST_WORD else None
    if at is not None:
        return _transpose(targets, loops[at], loops[:at] + loops[at + 1 :], word)
    divisors = _words_per_turn(loops)
    total = loops[0].count * divisors[0]
    dense = [loop.dst for loop in loops] == divisors
    return _gather(targets, *_digits(loops, divisors, word, total), total, None, dense)


def _gather(
    targets: list[tuple[int, int]],
    places: tuple[Any, ...],
    constants: dict[str, Any],
    total: int,
    first: int | None,
    dense: bool,
) -> Launch:
    word = constants["WORD"]
    packs = dense and word < PACKED_WORD and all(dst % PACKED_WORD == 0 for dst, _ in targets)
    pack = PACKED_WORD // word if packs else 1
    block = 512 if word == WIDEST_WORD or packs else 1024
    constants |= {"DENSE": dense, "SPREAD": first is not None, "PACK": pack, "BLOCK": block}
    arguments = (tuple(targets), places, total, first or 0)
    return Launch("gather", -(-total // (block * pack)), arguments, constants)


def _transpose(
    targets: list[tuple[int, int]], across: Loop, loops: Sequence[Loop], word: int
) -> Launch:
    count, dst, src = across
    if src < 0:  # Triton sees that loads are contiguous only if they walk forward
        last = (count - 1) * word
        targets = [(to + last * dst, source + last * src) for to, source in targets]
        dst, src = -dst, -src
    rows = min(1 << (count - 1).bit_length(), 64 if word < PACKED_WORD else 32)
    columns = TILE_WORDS // rows
    divisors = _words_per_turn(loops)
    total = loops[0].count * divisors[0]
    places, constants = _digits(loops, divisors, word, total, count * max(abs(dst), src))
    blocks = -(-count // rows) * -(-total // columns)
    arguments = (tuple(targets), places, total, (count, dst, src))
    return Launch("transpose", blocks, arguments, constants | {"ROWS": rows, "COLUMNS": columns})
