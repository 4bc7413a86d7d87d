"""ONNX's arithmetic on single integers and booleans, which may be symbolic."""

from collections.abc import Callable
from functools import partial, reduce

from stridecut.models.onnx.shapes.constants import INT32, INT64, INTEGER_RANGES
from stridecut.models.onnx.shapes.rules.call import Call
from stridecut.symbolic import (
    INT64_MAX,
    INT64_MIN,
    Bool,
    Expr,
    Facts,
    Int,
    Symbol,
    all_of,
    branch,
    choose,
    eq,
    exact_quotient,
    greatest,
    least,
    ne,
    negate,
    quotient,
)

# Sizes have no bound but their type's, so no sum of them can be proved to fit. A value that
# fits at these sizes is presumed to; one that overflows sooner is not followed.
_ORDINARY: dict[int, Facts] = {INT32: Facts(2**24), INT64: Facts(2**10)}
_IN_MEMORY = Facts(2**40)


def fitted(call: Call, value: Int | None, dtype: int) -> Int | None:
    """Return what an integer type holds after `value` is stored in it."""
    if value is None:
        return None
    low, high = INTEGER_RANGES[dtype]
    smallest, largest = call.facts.bounds(value)
    if low <= smallest and largest <= high:
        return value
    if isinstance(value, int) or dtype not in _ORDINARY:
        return (value - low) % (high - low + 1) + low
    smallest, largest = _ORDINARY[dtype].bounds(value)
    if smallest < low or largest > high:
        return None
    if dtype == INT64:
        return None if call.analysis.proved_only and _can_overflow(value) else value
    fits = (value >= low) & (value <= high)
    return value if call.presume(fits, f"{value} passes through int32") else None


def _can_overflow(value: Expr) -> bool:
    """Whether one axis that still fits in memory could take a value out of int64."""
    for name in value.symbols:
        others = all_of([Symbol(other) <= 16 for other in value.symbols - {name}])
        smallest, largest = _IN_MEMORY.assume(others).bounds(value)
        if smallest < INT64_MIN or largest > INT64_MAX:
            return True
    return False


def decided(call: Call, condition: Bool) -> Bool:
    return condition if (answer := call.facts.decide(condition)) is None else answer


def _equal(call: Call, a: Int, b: Int) -> Bool:
    for size, marker in ((a, b), (b, a)):
        if isinstance(marker, int) and marker < 0 and call.size_facts.nonnegative(size):
            return False
    return decided(call, eq(a, b))


def _multiply(call: Call, a: Int, b: Int) -> Int:
    are_sizes = all(map(call.size_facts.nonnegative, (a, b)))
    return call.size_facts.product((a, b)) if are_sizes else a * b


def _divisible(call: Call, divisor: Int) -> bool:
    is_size = call.size_facts.nonnegative(divisor)
    nonzero = negate(call.size_facts.is_empty(divisor)) if is_size else ne(divisor, 0)
    call.require(nonzero, "the divisor {} must not be 0", divisor)
    return divisor != 0


def truncated(facts: Facts, a: Int, b: Int) -> Int:
    """Divide by a positive number, rounding towards zero."""
    return branch(facts, a >= 0, lambda f: quotient(f, a, b), lambda f: -quotient(f, -a, b))


def divide(call: Call, a: Int, b: Int) -> Int | None:
    """Divide, rounding towards zero."""
    if not _divisible(call, b):
        return None
    if (whole := exact_quotient(a, b)) is not None:
        return whole
    if call.size_facts.nonnegative(a) and call.size_facts.nonnegative(b):
        return quotient(call.facts, a, b)
    return branch(call.facts, b >= 0, lambda f: truncated(f, a, b), lambda f: truncated(f, -a, -b))


def _remainder(call: Call, a: Int, b: Int) -> Int | None:
    if not call.number("fmod"):
        return a - b * quotient(call.facts, a, b) if _divisible(call, b) else None
    if isinstance(a, int) and abs(a) > 2**53:
        return None  # onnxruntime may take it through a double
    whole = divide(call, a, b)
    return None if whole is None else a - b * whole


def _power(call: Call, base: Int, exponent: Int) -> Int | None:
    if not isinstance(exponent, int) or not 0 <= exponent <= 3:
        return None  # onnxruntime multiplies for 2 and 3, and takes the rest through a double
    if exponent == 1 and isinstance(base, int) and abs(base) > 2**53:
        return None
    factors: list[Int] = [1, *[base] * exponent]
    return reduce(partial(_multiply, call), factors)


INTEGER_OPS: dict[str, Callable[..., Int | None]] = {
    "Add": lambda call, a, b: a + b,
    "Sub": lambda call, a, b: a - b,
    "Mul": _multiply,
    "Div": divide,
    "Mod": _remainder,
    "Pow": _power,
    "Neg": lambda call, a: -a,
    "Abs": lambda call, a: greatest(call.facts, a, -a),
    "Relu": lambda call, a: greatest(call.facts, a, 0),
    "Sign": lambda call, a: greatest(call.facts, least(call.facts, a, 1), -1),
    "Min": lambda call, *values: least(call.facts, *values),
    "Max": lambda call, *values: greatest(call.facts, *values),
}
COMPARISONS: dict[str, Callable[..., Bool]] = {
    "Equal": _equal,
    "Less": lambda call, a, b: decided(call, a < b),
    "LessOrEqual": lambda call, a, b: decided(call, a <= b),
    "Greater": lambda call, a, b: decided(call, a > b),
    "GreaterOrEqual": lambda call, a, b: decided(call, a >= b),
}


def _differ(a: Bool, b: Bool) -> Bool:
    return (a & negate(b)) | (negate(a) & b)


BOOLEAN_OPS: dict[str, Callable[..., Bool]] = {
    "Not": lambda call, a: negate(a),
    "And": lambda call, a, b: decided(call, a & b),
    "Or": lambda call, a, b: decided(call, a | b),
    "Xor": lambda call, a, b: decided(call, _differ(a, b)),
    "Equal": lambda call, a, b: decided(call, negate(_differ(a, b))),
}


def select[T](
    call: Call, condition: Bool | None, then: T, otherwise: T, dtype: int
) -> T | Int | None:
    """Return one element of a Where, or `None` if it cannot be told."""
    if isinstance(condition, bool):
        return then if condition else otherwise
    if then == otherwise:
        return then
    if condition is None or dtype not in INTEGER_RANGES:
        return None
    if isinstance(then, int | Expr) and isinstance(otherwise, int | Expr):
        return choose(call.facts, condition, then, otherwise)
    return None
