"""Sizes as arithmetic that other tools can read: they know no `a if c else b`."""

from stridecut.symbolic import (
    NONNEGATIVE,
    Facts,
    FloorDiv,
    Int,
    Node,
    Select,
    Symbol,
    transform,
)

_SIZES = Facts()


def arithmetic(size: Int) -> str:
    """Return a size with `+ - * // %`, `min` and `max` alone.

    >>> from stridecut.symbolic import parse_int
    >>> arithmetic(parse_int("n if m >= 1 else 4"))
    '(4 - n)*(1 // (m + 1)) + n'
    """
    return str(_without_cases(size, guarded=False))


def _without_cases(size: Int, guarded: bool) -> Int:
    def rewrite(node: Node) -> Int | None:
        if type(node) is Select:
            return _blend(node, guarded)
        if guarded and type(node) is FloorDiv and type(node.args[1]) is not int:
            # Both cases are now computed, so the one that does not apply must not divide by 0.
            top, bottom = (_without_cases(arg, guarded) for arg in node.args)
            return FloorDiv(top, bottom + _is_zero(bottom, _never_negative(node.args[1])))
        return None

    result: Int = transform(size, rewrite)
    return result


def _blend(choice: Select, guarded: bool) -> Int:
    """`a if c else b` is `b + (a - b)*[c]`, where `[c]` is 1 or 0."""
    test, a, b = choice.args
    value = _without_cases(test.value, guarded)
    if test.relation != NONNEGATIVE:
        holds = _is_zero(value, _never_negative(test.value))
    elif _never_negative(test.value + 1):  # it fails only at -1
        holds, a, b = _is_zero(value + 1, True), b, a
    else:
        holds = _is_zero(_verbatim(f"max({-value}, 0)"), True)
    a, b = _without_cases(a, guarded=True), _without_cases(b, guarded=True)
    if isinstance(change := a - b, int):
        return b + change * holds
    # One form repeats a case, and the other the test.
    changed = b + _verbatim(f"{_factor(change)}*{holds}")
    weighed = _times(a, f"{holds}") + _times(b, f"(1 - {holds})")
    return min(changed, weighed, key=lambda form: len(str(form)))


def _times(value: Int, factor: str) -> Int:
    if isinstance(value, int):
        return value * _verbatim(factor)
    return _verbatim(f"{_factor(value)}*{factor}")


def _is_zero(value: Int, nonnegative: bool) -> Int:
    """Return 1 where a value is 0, and 0 elsewhere.

    onnx-ir takes every symbol to be positive, and would reduce `1 - min(n, 1)` to 0.
    """
    text = f"{value + 1}" if nonnegative else f"{_factor(value)}*{_factor(value)} + 1"
    return _verbatim(f"(1 // ({text}))")


def _never_negative(value: Int) -> bool:
    return _SIZES.bounds(value)[0] >= 0


def _factor(value: Int) -> str:
    return text if (text := str(value)).isidentifier() else f"({text})"


def _verbatim(text: str) -> Symbol:
    """Keep a part as it is written: multiplying it out would repeat it."""
    return Symbol(text)
