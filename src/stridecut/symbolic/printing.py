"""Expressions and conditions as the Python that a person would write."""

from stridecut.symbolic.node import (
    ALL_OF,
    COMPARE,
    FLOOR_DIV,
    MAX,
    MIN,
    NONNEGATIVE,
    PRODUCT,
    SELECT,
    SUM,
    SYMBOL,
    ZERO,
    Linear,
    Node,
    linear_form,
)

AS_CHOICE, AS_SUM, AS_PRODUCT, AS_ATOM = range(4)  # how tightly a text binds

type Text = tuple[str, int]  # with its binding
type Term = tuple[int, str, int]  # coefficient, text, binding


def to_text(value: Node | int) -> str:
    return _text(value)[0]


def _wrap(text: Text, binding: int) -> str:
    return text[0] if text[1] >= binding else f"({text[0]})"


def _text(value: Node | int) -> Text:
    if isinstance(value, int):
        return str(value), AS_ATOM if value >= 0 else AS_SUM
    tag, args = value.tag, value.args
    if tag == SYMBOL:
        return args[0], AS_ATOM
    if tag == SUM:
        return _sum(linear_form(value))
    if tag == COMPARE:
        return _comparison(*args), AS_SUM
    if tag in (MIN, MAX):
        ordered = sorted((isinstance(arg, int), to_text(arg)) for arg in args)
        return f"{'min' if tag == MIN else 'max'}({', '.join(t for _, t in ordered)})", AS_ATOM
    texts = [_text(arg) for arg in args]
    if tag == PRODUCT:
        return "*".join(sorted(_wrap(text, AS_ATOM) for text in texts)), AS_PRODUCT
    if tag == FLOOR_DIV:
        return f"{_wrap(texts[0], AS_PRODUCT)} // {_wrap(texts[1], AS_ATOM)}", AS_PRODUCT
    if tag == SELECT:
        return f"{_wrap(texts[1], AS_SUM)} if {texts[0][0]} else {texts[2][0]}", AS_CHOICE
    word = " and " if tag == ALL_OF else " or "
    return word.join(_wrap(text, AS_SUM) for text in texts), AS_CHOICE


def _terms(form: Linear) -> tuple[list[Term], int]:
    """Return the terms to print, with each `a - d*(a // d)` folded back to `a % d`."""
    left, constant = dict(form[0]), form[1]
    remainders: list[Term] = []
    for atom, coefficient in form[0]:
        if atom.tag != FLOOR_DIV or not isinstance(divisor := atom.args[1], int):
            continue
        factor, (inner, offset) = -coefficient // divisor, linear_form(atom.args[0])
        if coefficient % divisor == 0 and all(left.get(a) == c * factor for a, c in inner):
            left |= {a: 0 for a, _ in inner} | {atom: left[atom] - coefficient}
            constant -= factor * offset
            text = f"{_wrap(_text(atom.args[0]), AS_PRODUCT)} % {divisor}"
            remainders.append((factor, text, AS_PRODUCT))
    return [(c, *_text(atom)) for atom, c in left.items() if c] + remainders, constant


def _join(terms: list[Term], constant: int) -> Text:
    pieces: list[tuple[bool, str]] = []
    binding = AS_ATOM
    for coefficient, text, binding in sorted(terms, key=lambda t: (t[0] < 0, -t[2], t[1])):
        leads_with_minus = coefficient < 0 and not pieces and constant <= 0
        divides = binding == AS_PRODUCT and (" // " in text or " % " in text)
        if binding < AS_PRODUCT or (divides and (abs(coefficient) != 1 or leads_with_minus)):
            text = f"({text})"
        if abs(coefficient) != 1:
            text, binding = f"{abs(coefficient)}*{text}", AS_PRODUCT
        pieces.append((coefficient < 0, text))
    if constant or not pieces:
        leads = constant > 0 and pieces and pieces[0][0]
        pieces.insert(0 if leads else len(pieces), (constant < 0, str(abs(constant))))
    (negative, text), *rest = pieces
    if not rest and not negative:
        return text, max(binding, AS_PRODUCT)
    tail = "".join(f" {'-' if minus else '+'} {piece}" for minus, piece in rest)
    return ("-" if negative else "") + text + tail, AS_SUM


def _sum(form: Linear) -> Text:
    ((atom, coefficient), *others), constant = form
    if not others and coefficient == 1:
        if not constant:
            return _text(atom)
        if atom.tag == FLOOR_DIV and type(divisor := atom.args[1]) is int and abs(constant) <= 16:
            terms, offset = linear_form(atom.args[0])  # n // 2 + 1 reads as (n + 2) // 2
            numerator = _sum((terms, offset + constant * divisor))
            return f"{_wrap(numerator, AS_PRODUCT)} // {divisor}", AS_PRODUCT
    return _join(*_terms(form))


def _comparison(value: Node, relation: int) -> str:
    terms, constant = _terms(linear_form(value))
    left = [term for term in terms if term[0] > 0]
    right = [(-c, text, binding) for c, text, binding in terms if c < 0]
    sign = {NONNEGATIVE: ">=", ZERO: "=="}.get(relation, "!=")
    if not left or (right and len(right) > len(left)):
        left, right, constant, sign = right, left, -constant, sign.replace(">", "<")
    if right and (sign, constant) in ((">=", -1), ("<=", 1)):
        sign, constant = sign[0], 0
    return f"{_join(left, 0)[0]} {sign} {_join(right, -constant)[0]}"
