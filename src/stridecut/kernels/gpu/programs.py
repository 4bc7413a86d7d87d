# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"
"""The Triton kernels. They move words, so one kernel serves every dtype.

`targets` holds `(destination, source)` addresses. `places` holds, for each loop, `(count, dst
stride, src stride, divisor, multiplier, shift)`. `LONG` asks for 64-bit word numbers, and `FAR`
for 64-bit offsets. Triton reads annotations, so only constants have them.
"""

import triton
import triton.language as tl


@triton.jit
def _locate(number, places, DIVISORS: tl.constexpr, LONG: tl.constexpr, FAR: tl.constexpr):
    """Return a word's offsets in both operands, and whether the loops reach it."""
    unsigned: tl.constexpr = tl.uint64 if LONG else tl.uint32
    offset: tl.constexpr = tl.int64 if FAR else tl.int32
    rest = number.to(unsigned)
    dst = tl.full(number.shape, 0, offset)
    src = tl.full(number.shape, 0, offset)
    reached = number >= 0
    for at in tl.static_range(len(places)):
        place = places[at]
        if DIVISORS[at] > 0:
            digit = rest // DIVISORS[at]
            rest -= digit * DIVISORS[at]
        else:
            high = tl.umulhi(rest, tl.cast(place[4], unsigned))
            digit = (high + rest) >> tl.cast(place[5], unsigned)
            rest -= digit * tl.cast(place[3], unsigned)
        reached &= digit < tl.cast(place[0], unsigned)
        dst += digit.to(offset) * tl.cast(place[1], offset)
        src += digit.to(offset) * tl.cast(place[2], offset)
    return dst, src, reached


@triton.jit
def _words(address, offsets, WORD: tl.constexpr):
    """Return pointers to a column of words. One of 16 bytes is two lanes, moved as a vector."""
    start = tl.cast(address, tl.int64)
    if WORD == 16:
        lanes = tl.multiple_of(start.to(tl.pointer_type(tl.uint64)), 16)
        pointers = lanes + offsets.to(tl.int64) * 2 + tl.arange(0, 2)[None, :]
    elif WORD == 8:
        pointers = start.to(tl.pointer_type(tl.uint64)) + offsets
    elif WORD == 4:
        pointers = start.to(tl.pointer_type(tl.uint32)) + offsets
    elif WORD == 2:
        pointers = start.to(tl.pointer_type(tl.uint16)) + offsets
    else:
        pointers = start.to(tl.pointer_type(tl.uint8)) + offsets
    return pointers


@triton.jit(do_not_specialize=["total", "first"])
def gather(
    targets,
    places,
    total,
    first,
    DIVISORS: tl.constexpr,
    WORD: tl.constexpr,
    LONG: tl.constexpr,
    FAR: tl.constexpr,
    DENSE: tl.constexpr,
    SPREAD: tl.constexpr,
    PACK: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Write `total` words in order, `PACK` to a store. `DENSE` means that they have no gaps.

    With `SPREAD`, the loops start at word `first`, and words that they miss become zero.
    """
    start = tl.program_id(0).to(tl.int64 if LONG else tl.int32) * BLOCK
    stores = start + tl.arange(0, BLOCK)[:, None]
    if PACK > 1 and (start + BLOCK) * PACK <= total:
        for at in tl.static_range(len(targets)):
            packed = tl.full(stores.shape, 0, tl.uint32)
            for lane in tl.static_range(PACK):
                number = stores * PACK + lane
                if SPREAD:
                    _, src, reached = _locate(number - first, places, DIVISORS, LONG, FAR)
                    word = tl.load(_words(targets[at][1], src, WORD), reached, other=0)
                else:
                    _, src, reached = _locate(number, places, DIVISORS, LONG, FAR)
                    word = tl.load(_words(targets[at][1], src, WORD))
                packed |= word.to(tl.uint32) << (8 * WORD * lane)
            tl.store(_words(targets[at][0], stores, 4), packed)
    else:
        for lane in tl.static_range(PACK):
            number = stores + start * (PACK - 1) + lane * BLOCK
            dst, src, reached = _locate(number - first, places, DIVISORS, LONG, FAR)
            wanted = number < total
            for at in tl.static_range(len(targets)):
                present = wanted & reached if SPREAD else wanted
                word = tl.load(_words(targets[at][1], src, WORD), present, other=0)
                tl.store(_words(targets[at][0], number if DENSE else dst, WORD), word, wanted)


@triton.jit(do_not_specialize=["total"])
def transpose(
    targets,
    places,
    total,
    across,
    DIVISORS: tl.constexpr,
    WORD: tl.constexpr,
    LONG: tl.constexpr,
    FAR: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Copy in tiles, read along the loop `across` and written along the `total` other words."""
    block = tl.program_id(0).to(tl.int64 if FAR else tl.int32)
    bands = (across[0] - 1) // ROWS + 1
    row = (block % bands * ROWS + tl.arange(0, ROWS))[:, None]
    number = (block // bands * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    dst, src, _ = _locate(number, places, DIVISORS, LONG, FAR)
    wanted = (row < across[0]) & (number < total)
    for at in tl.static_range(len(targets)):
        tile = tl.load(_words(targets[at][1], src + row * across[2], WORD), wanted)
        tl.store(_words(targets[at][0], dst + row * across[1], WORD), tile, wanted)
