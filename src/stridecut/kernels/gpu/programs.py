# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"
"""The Triton kernels. `gather` and `transpose` move words, so each serves every dtype.

Every integer arrives as `launches.tagged` wrote it. `targets` holds `(destination, source)`
addresses. `places` holds, for each loop, `(divisor, multiplier, shift, count, *strides)`. `LONG`
asks for 64-bit word numbers, and `FAR` for 64-bit offsets. Triton reads annotations, so only
constants have them.
"""

import triton
import triton.language as tl


@triton.jit
def _number(tagged, WIDE: tl.constexpr):
    return ((tl.cast(tagged, tl.int64) >> 1) - (1 << 61)).to(tl.int64 if WIDE else tl.int32)


@triton.jit
def _split(rest, place, LONG: tl.constexpr, LAST: tl.constexpr):
    """Return `divmod(rest, divisor)`, as `launches.divider` explains. The last divisor is 1."""
    if LAST:
        digit = rest
    else:
        unsigned: tl.constexpr = tl.uint64 if LONG else tl.uint32
        raised = rest.to(unsigned) << (16 if LONG else 1)
        high = tl.umulhi(raised, _number(place[1], LONG).to(unsigned))
        digit = (high >> _number(place[2], LONG).to(unsigned)).to(rest.dtype)
        rest -= digit * _number(place[0], LONG)
    return digit, rest


@triton.jit
def _locate(number, places, LONG: tl.constexpr, FAR: tl.constexpr, SPREAD: tl.constexpr):
    """Return a word's offsets in both operands, and whether the loops reach it."""
    dst = tl.full(number.shape, 0, tl.int64 if FAR else tl.int32)
    src = dst
    reached = number >= 0
    rest = number.to(tl.int64 if LONG else tl.int32)
    for at in tl.static_range(len(places)):
        place = places[at]
        digit, rest = _split(rest, place, LONG, at == len(places) - 1 and not SPREAD)
        reached &= digit < _number(place[3], LONG)
        dst += digit * _number(place[4], FAR)
        src += digit * _number(place[5], FAR)
    if SPREAD:
        reached &= rest == 0
    return dst, src, reached


@triton.jit
def _words(address, offsets, WORD: tl.constexpr):
    """Return pointers to a column of words. One of 16 bytes is two lanes, moved as a vector."""
    start = _number(address, True)
    if WORD == 16:
        lanes = tl.multiple_of(start.to(tl.pointer_type(tl.uint64)), 16)
        pointers = lanes + offsets.to(tl.int64) * 2 + tl.arange(0, 2)[None, :]
    else:
        pointers = start.to(tl.pointer_type(tl.core.get_int_dtype(8 * WORD, False))) + offsets
    return pointers


@triton.constexpr_function
def _stored_as(name):
    """Return a dtype's Triton type. Booleans and bfloat16 are handled by their bits."""
    return getattr(tl, {"bool": "uint8", "bfloat16": "uint16"}.get(name, name))


@triton.jit
def gather(
    targets,
    places,
    extent,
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
    total = _number(extent[0], LONG)
    first = _number(extent[1], LONG) if SPREAD else 0
    start = tl.program_id(0).to(tl.int64 if LONG else tl.int32) * BLOCK
    stores = start + tl.arange(0, BLOCK)[:, None]
    if PACK > 1 and (start + BLOCK) * PACK <= total:
        for at in tl.static_range(len(targets)):
            packed = tl.full(stores.shape, 0, tl.uint32)
            for lane in tl.static_range(PACK):
                _, src, reached = _locate(stores * PACK + lane - first, places, LONG, FAR, SPREAD)
                if SPREAD:
                    word = tl.load(_words(targets[at][1], src, WORD), reached, other=0)
                else:
                    word = tl.load(_words(targets[at][1], src, WORD))
                packed |= word.to(tl.uint32) << (8 * WORD * lane)
            tl.store(_words(targets[at][0], stores, 4), packed)
    else:
        for lane in tl.static_range(PACK):
            number = stores + start * (PACK - 1) + lane * BLOCK
            dst, src, reached = _locate(number - first, places, LONG, FAR, SPREAD)
            wanted = number < total
            for at in tl.static_range(len(targets)):
                present = wanted & reached if SPREAD else wanted
                word = tl.load(_words(targets[at][1], src, WORD), present, other=0)
                tl.store(_words(targets[at][0], number if DENSE else dst, WORD), word, wanted)


@triton.jit
def transpose(
    targets,
    places,
    extent,
    WORD: tl.constexpr,
    LONG: tl.constexpr,
    FAR: tl.constexpr,
    ADJACENT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Copy in tiles, read along one loop of `count` turns and written along `total` other words.

    `ADJACENT` says that the loop reads neighbouring words, from which Triton lays out the tile.
    """
    total, count = _number(extent[0], FAR), _number(extent[1], FAR)
    block = tl.program_id(0).to(tl.int64 if FAR else tl.int32)
    bands = (count - 1) // ROWS + 1
    row = (block % bands * ROWS + tl.arange(0, ROWS))[:, None]
    number = (block // bands * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    dst, src, _ = _locate(number, places, LONG, FAR, False)
    src += row if ADJACENT else row * _number(extent[3], FAR)
    dst += row * _number(extent[2], FAR)
    wanted = (row < count) & (number < total)
    for at in tl.static_range(len(targets)):
        tile = tl.load(_words(targets[at][1], src, WORD), wanted)
        tl.store(_words(targets[at][0], dst, WORD), tile, wanted)


@triton.jit
def _elements(address, offsets, DTYPE: tl.constexpr):
    """Return pointers to elements. The offsets are in bytes."""
    return (_number(address, True) + offsets).to(tl.pointer_type(_stored_as(DTYPE)))


@triton.jit
def _convert(value, SOURCE: tl.constexpr, RESULT: tl.constexpr):
    """Cast as NumPy does. bfloat16 is the top of a float32, rounded to even, and NaN stays NaN."""
    if SOURCE != RESULT:
        if SOURCE == "bfloat16":
            value = (value.to(tl.uint32) << 16).to(tl.float32, bitcast=True)
        if RESULT == "bfloat16":
            value = value.to(tl.float32)
            bits = value.to(tl.uint32, bitcast=True)
            rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
            value = tl.where(value == value, rounded, bits >> 16 & 0x8000 | 0x7FC0)
        elif RESULT == "bool":
            value = ~(value == 0)
        value = value.to(_stored_as(RESULT))
    return value


@triton.jit
def batch(
    addresses,
    places,
    extent,
    SOURCE: tl.constexpr,
    WORKING: tl.constexpr,
    RESULT: tl.constexpr,
    COLUMNS: tl.constexpr,
    TABLE: tl.constexpr,
    SCALE: tl.constexpr,
    SHIFT: tl.constexpr,
    FILL: tl.constexpr,
    LONG: tl.constexpr,
    FAR: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Write a batch of `total` elements: fetch, cast, scale, shift and pad each.

    The first loop is over the items, each with a row of `width` integers in a table. With
    `TABLE`, a row is the item's address and strides. Otherwise it is a window's starts.
    `COLUMNS` has each loop's position in it, or -1. The addresses, and a place's strides, are
    those of the result, source, scale, shift and fill. A place ends in its axis's length.
    """
    number = tl.program_id(0).to(tl.int64 if LONG else tl.int32) * BLOCK + tl.arange(0, BLOCK)
    wanted = number < _number(extent[0], LONG)
    item, rest = _split(number, places[0], LONG, len(places) == 1)
    row = _elements(addresses[5], item.to(tl.int64) * _number(extent[1], True) * 8, "int64")
    dst = item * _number(places[0][4], FAR)
    src = tl.zeros_like(dst)
    scale, shift, fill, inside = src, src, src, wanted
    for at in tl.static_range(1, len(places)):
        place = places[at]
        digit, rest = _split(rest, place, LONG, at == len(places) - 1)
        dst += digit * _number(place[4], FAR)
        scale += digit * _number(place[6], FAR)
        shift += digit * _number(place[7], FAR)
        fill += digit * _number(place[8], FAR)
        if COLUMNS[at] < 0:
            src += digit * _number(place[5], FAR)
        elif TABLE:
            src += digit * tl.load(row + COLUMNS[at], wanted).to(src.dtype)
        else:
            coordinate = tl.load(row + COLUMNS[at], wanted) + digit
            inside &= (coordinate >= 0) & (coordinate < _number(place[9], True))
            src += coordinate.to(src.dtype) * _number(place[5], FAR)
    if TABLE:
        src = tl.load(row, wanted) + src
    value = _convert(tl.load(_elements(addresses[1], src, SOURCE), inside), SOURCE, WORKING)
    if SCALE:
        value *= tl.load(_elements(addresses[2], scale, WORKING), wanted)
    if SHIFT:
        value += tl.load(_elements(addresses[3], shift, WORKING), wanted)
    value = _convert(value, WORKING, RESULT)
    if FILL:
        value = tl.where(inside, value, tl.load(_elements(addresses[4], fill, RESULT), wanted))
    tl.store(_elements(addresses[0], dst, RESULT), value, wanted)
