"""Sizes that pass through floats, followed only as far as no rounding can change them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite
from typing import SupportsFloat

import numpy as np

from stridecut.models.onnx.shapes.constants import FLOATS
from stridecut.models.onnx.shapes.rules.integers import truncated
from stridecut.symbolic import Bool, Facts, Int, greatest, quotient, simplify, weight_of

_MAX_DENOMINATOR = 2**10  # 0.1 is stored as n / 2**27, whose multiples round at once


@dataclass(frozen=True)
class Ratio:
    """The float nearest to `numerator / denominator`, wherever `valid` holds.

    While the numerator fits the mantissa, a division by a power of two is exact, and any
    other never rounds across an integer.
    """

    numerator: Int
    denominator: int
    valid: Bool

    @property
    def weight(self) -> int:
        return weight_of(self.numerator) + int(getattr(self.valid, "weight", 0))

    @property
    def exact(self) -> bool:
        return self.denominator.bit_count() == 1


type Real = float | Ratio


def ratio(numerator: Int, denominator: int, dtype: int, valid: Bool = True) -> Ratio:
    limit = 2 ** (int(np.finfo(FLOATS[dtype]).nmant) + 1)
    return Ratio(numerator, denominator, valid & (numerator <= limit) & (numerator >= -limit))


def as_exact(value: Real | None) -> Ratio | None:
    if isinstance(value, float) and isfinite(value):
        numerator, denominator = value.as_integer_ratio()
        return Ratio(numerator, denominator, True) if denominator <= _MAX_DENOMINATOR else None
    return value if isinstance(value, Ratio) and value.exact else None


def to_integer(facts: Facts, value: Real) -> Int | None:
    if isinstance(value, Ratio):
        whole = truncated(facts, value.numerator, value.denominator)
        return whole if facts.proves(value.valid) else None
    return int(value) if isfinite(value) else None


FLOAT_OPS: dict[str, Callable[..., SupportsFloat]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Neg": np.negative,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Relu": partial(np.maximum, 0),
}


def compute(facts: Facts, op: str, dtype: int, *operands: Real) -> Real | None:
    """Return one element of an op in `FLOAT_OPS`, or `None` if rounding might matter."""
    if all([isinstance(operand, float) for operand in operands]):
        with np.errstate(all="ignore"):
            return float(FLOAT_OPS[op](*map(FLOATS[dtype], operands)))
    if len(operands) == 1:
        (value,) = operands
        assert isinstance(value, Ratio)
        if op == "Relu":
            return replace(value, numerator=greatest(facts, value.numerator, 0))
        if op == "Neg":
            return replace(value, numerator=-value.numerator)
        top = value.numerator + (value.denominator - 1 if op == "Ceil" else 0)
        return Ratio(quotient(facts, top, value.denominator), 1, value.valid)
    a, b = map(as_exact, operands)
    if a is None or b is None:
        return None
    bottom = a.denominator * b.denominator
    if op == "Mul":
        top = a.numerator * b.numerator
    elif op != "Div":
        top = a.numerator * b.denominator + (1 if op == "Add" else -1) * b.numerator * a.denominator
    elif isinstance(b.numerator, int) and b.numerator > 0:
        top, bottom = a.numerator * b.denominator, a.denominator * b.numerator
    else:
        return None
    if bottom > _MAX_DENOMINATOR**2:
        return None
    result = ratio(top, bottom, dtype, a.valid & b.valid)
    return replace(result, valid=simplify(facts, result.valid))
