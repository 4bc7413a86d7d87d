"""Expressions and conditions as the Python that a person would write."""

from stridecut.symbolic.conditions import NONNEGATIVE, ZERO, AllOf, AnyOf, Compare
from stridecut.symbolic.expr import (
    FloorDiv,
    Int,
    Max,
    Min,
    Node,
    Product,
    Select,
    Sum,
    Symbol,
    split,
)

CHOICE, SUM, PRODUCT, ATOM = range(4)  # how tightly a text binds

Term = tuple[int, str, int]  # coefficient, text, binding


def to_text(value: Node | int) -> str:
    return _text(value)[0]


def _wrap(value: Node | int, binding: int) -> str:
    text, own = _text(value)
    return text if own >= binding else f"({text})"


def _text(value: Node | int) -> tuple[str, int]:
    if isinstance(value, int):
        return str(value), ATOM if value >= 0 else SUM
    if type(value) is Symbol:
        return value.name, ATOM
    args = value.args
    if type(value) is Sum:
        return _sum(value)
    if type(value) is Product:
        return "*".join(sorted(_wrap(arg, ATOM) for arg in args)), PRODUCT
    if type(value) is FloorDiv:
        return f"{_wrap(args[0], PRODUCT)} // {_wrap(args[1], ATOM)}", PRODUCT
    if isinstance(value, Min | Max):
        texts = sorted((isinstance(arg, int), to_text(arg)) for arg in args)
        name = "min" if type(value) is Min else "max"
        return f"{name}({', '.join(text for _, text in texts)})", ATOM
    if type(value) is Select:
        return f"{_wrap(args[1], SUM)} if {args[0]} else {to_text(args[2])}", CHOICE
    if type(value) is Compare:
        return _comparison(value), SUM
    assert isinstance(value, AllOf | AnyOf)
    word = " and " if type(value) is AllOf else " or "
    return word.join(_wrap(arg, SUM) for arg in args), CHOICE


def _terms(value: Int) -> tuple[list[Term], int]:
    """Return the terms to print, with each `a - d*(a // d)` folded back to `a % d`."""
    remainders: list[Term] = []
    for atom, coefficient in split(value)[0]:
        if type(atom) is not FloorDiv or not isinstance(divisor := atom.args[1], int):
            continue
        factor, present = -coefficient // divisor, dict(split(value)[0])
        inner = split(atom.args[0])[0]
        if coefficient % divisor == 0 and all(present.get(a) == c * factor for a, c in inner):
            value = value - factor * atom.args[0] - coefficient * atom
            remainders.append((factor, f"{_wrap(atom.args[0], PRODUCT)} % {divisor}", PRODUCT))
    terms, constant = split(value)
    plain: list[Term] = [(c, *_text(atom)) for atom, c in terms]
    return plain + remainders, constant


def _join(terms: list[Term], constant: int) -> tuple[str, int]:
    pieces: list[tuple[bool, str]] = []
    binding = ATOM
    for coefficient, text, binding in sorted(terms, key=lambda t: (t[0] < 0, -t[2], t[1])):
        leads_with_minus = coefficient < 0 and not pieces and constant <= 0
        divides = binding == PRODUCT and (" // " in text or " % " in text)
        if binding < PRODUCT or (divides and (abs(coefficient) != 1 or leads_with_minus)):
            text = f"({text})"
        if abs(coefficient) != 1:
            text, binding = f"{abs(coefficient)}*{text}", PRODUCT
        pieces.append((coefficient < 0, text))
    if constant or not pieces:
        leads = constant > 0 and pieces and pieces[0][0]
        pieces.insert(0 if leads else len(pieces), (constant < 0, str(abs(constant))))
    (negative, text), *rest = pieces
    if not rest and not negative:
        return text, max(binding, PRODUCT)
    tail = "".join(f" {'-' if minus else '+'} {piece}" for minus, piece in rest)
    return ("-" if negative else "") + text + tail, SUM


def _sum(value: Sum) -> tuple[str, int]:
    atom, coefficient = value.terms[0]
    if len(value.terms) == 1 and coefficient == 1 and type(atom) is FloorDiv:
        numerator, divisor = atom.args
        if isinstance(divisor, int) and abs(value.constant) <= 16:
            return _text(FloorDiv(numerator + value.constant * divisor, divisor))
    return _join(*_terms(value))


def _comparison(condition: Compare) -> str:
    value: Int = condition.value
    terms, constant = _terms(value)
    left = [term for term in terms if term[0] > 0]
    right = [(-c, text, binding) for c, text, binding in terms if c < 0]
    sign = {NONNEGATIVE: ">=", ZERO: "=="}.get(condition.relation, "!=")
    if not left or (right and len(right) > len(left)):
        left, right, constant, sign = right, left, -constant, sign.replace(">", "<")
    if right and (sign, constant) in ((">=", -1), ("<=", 1)):
        sign, constant = sign[0], 0
    return f"{_join(left, 0)[0]} {sign} {_join(right, -constant)[0]}"
