"""Converting a vector of elements, to the same bits that NumPy and ml_dtypes give."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from stridecut.kernels.cpu.code import I32, Code, Word
from stridecut.kernels.cpu.pattern import ITEM_SIZES, ElementCast
from stridecut.kernels.cpu.shuffles import Addresser, Source, vector_type

_FLOAT, _HALF, _I16 = ir.FloatType(), ir.HalfType(), ir.IntType(16)
_QUIET_BIT = 1 << 22


def _numpy_keeps_signals() -> bool:
    """Whether NumPy's float16 casts keep a signalling NaN as it is. A processor's make it quiet."""
    with np.errstate(all="ignore"):
        widened = np.full(64, 0x7D00, np.uint16).view(np.float16).astype(np.float32)
    return not widened.view(np.uint32)[0] & _QUIET_BIT


def _picks(lanes: Sequence[int]) -> ir.Value:
    return ir.VectorType(I32, len(lanes))(list(lanes))


class Caster:
    """Converts through float32. A term is a scale's place; its shift lies `shift` bytes on."""

    def __init__(self, code: Code, cast: ElementCast, at: Addresser, shift: Word) -> None:
        self.builder, self.cast, self.at, self.shift = code.builder, cast, at, shift
        self.loaded: dict[tuple[Source, ...], list[ir.Value]] = {}
        # After a product or a sum, every NaN is quiet anyway.
        self.keeps_signals = not (cast.scaled or cast.shifted) and _numpy_keeps_signals()

    def convert(self, raw: ir.Value, terms: Sequence[Source]) -> ir.Value:
        """Return the result's bytes for the source's, with one term for each element."""
        if len(terms) == 1:  # LLVM aborts on AArch64 at a cast from two bytes to one float16
            size, whole = raw.type.count, ITEM_SIZES[self.cast.target]
            twice = self.builder.shuffle_vector(raw, raw, _picks([*range(size)] * 2))
            pair = self.convert(twice, [*terms, *terms])
            return self.builder.shuffle_vector(pair, pair, _picks(range(whole)))
        value = self._widened(raw, len(terms))
        operations = [self.builder.fmul] * self.cast.scaled + [
            self.builder.fadd
        ] * self.cast.shifted
        for operation, operand in zip(operations, self.load(terms), strict=True):
            value = operation(value, operand)
        size = len(terms) * ITEM_SIZES[self.cast.target]
        return self.builder.bitcast(self._narrowed(value), vector_type(size))

    def load(self, terms: Sequence[Source]) -> list[ir.Value]:
        """Return the vector of these scales and that of their shifts, of those that there are."""
        key = tuple(terms)
        if key not in self.loaded:
            distances = (0, self.shift)[: self.cast.scaled + self.cast.shifted]
            places = [term for term in terms if term]
            self.loaded[key] = [self._vector(places, distance) for distance in distances]
        return self.loaded[key]

    def _vector(self, places: list[tuple[Hashable, int]], distance: Word | int) -> ir.Value:
        builder, kind = self.builder, ir.VectorType(_FLOAT, len(places))

        def load(base: Hashable, offset: int, of: ir.Type) -> ir.Value:
            return builder.load((self.at(base) + distance + offset).pointer(of), align=4)

        base, first = places[0]
        if places == [(base, first + 4 * i) for i in range(len(places))]:
            return load(base, first, kind)
        distinct = list(dict.fromkeys(places))
        vector = kind(ir.Undefined)
        for position, place in enumerate(distinct):
            vector = builder.insert_element(vector, load(*place, _FLOAT), I32(position))
        return builder.shuffle_vector(vector, vector, _picks([*map(distinct.index, places)]))

    def _widened(self, raw: ir.Value, count: int) -> ir.Value:
        builder, source = self.builder, self.cast.source
        floats, words = ir.VectorType(_FLOAT, count), ir.VectorType(I32, count)
        bits = builder.bitcast(raw, ir.VectorType(ir.IntType(8 * ITEM_SIZES[source]), count))
        bits = (builder.sext if source.startswith("int") else builder.zext)(bits, words)
        if "int" in source:
            return builder.sitofp(bits, floats)
        if source == "float16":
            value = builder.fpext(builder.bitcast(raw, ir.VectorType(_HALF, count)), floats)
            if not self.keeps_signals:
                return value
            sign = self._apply(bits, "and_", 0x8000, "shl", 16)
            nan = builder.or_(sign, self._apply(bits, "shl", 13, "or_", 0x7F800000))
            return self._unless_nan(value, value, builder.bitcast(nan, floats))
        return builder.bitcast(
            self._apply(bits, "shl", 16) if source == "bfloat16" else bits, floats
        )

    def _narrowed(self, value: ir.Value) -> ir.Value:
        builder, count = self.builder, value.type.count
        if self.cast.target == "float32":
            return value
        bits, halves = builder.bitcast(value, ir.VectorType(I32, count)), ir.VectorType(_I16, count)
        sign = self._apply(bits, "lshr", 16, "and_", 0x8000)
        if (
            self.cast.target == "bfloat16"
        ):  # to the nearest, ties to even; a NaN keeps only its sign
            bias = self._apply(bits, "lshr", 16, "and_", 1, "add", 0x7FFF)
            rounded = self._apply(builder.add(bits, bias), "lshr", 16)
            nan = self._apply(sign, "or_", 0x7FC0)
            return builder.trunc(self._unless_nan(value, rounded, nan), halves)
        narrow = builder.bitcast(builder.fptrunc(value, ir.VectorType(_HALF, count)), halves)
        if not self.keeps_signals or "int" in self.cast.source:
            return narrow
        payload = self._apply(bits, "lshr", 13, "and_", 0x3FF)
        lost = builder.icmp_unsigned("==", payload, payload.type(None))  # it would be an infinity
        payload = self._apply(builder.or_(payload, builder.zext(lost, payload.type)), "or_", 0x7C00)
        return self._unless_nan(value, narrow, builder.trunc(builder.or_(sign, payload), halves))

    def _apply(self, vector: ir.Value, *steps: Any) -> ir.Value:
        """Apply operations in turn, each given as its name and a constant for every element."""
        for name, constant in zip(steps[::2], steps[1::2], strict=True):
            vector = getattr(self.builder, name)(
                vector, vector.type([constant] * vector.type.count)
            )
        return vector

    def _unless_nan(self, value: ir.Value, usual: ir.Value, for_nan: ir.Value) -> ir.Value:
        return self.builder.select(self.builder.fcmp_unordered("uno", value, value), for_nan, usual)
