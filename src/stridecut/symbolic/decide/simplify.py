"""Shorter expressions that are equal wherever the facts hold."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from math import lcm
from typing import Any

from stridecut.errors import SliceError
from stridecut.symbolic.decide.budget import Undecided
from stridecut.symbolic.decide.facts import Facts
from stridecut.symbolic.decide.prune import greatest, least, prune, quotient
from stridecut.symbolic.decide.solver import QUICK
from stridecut.symbolic.expr import (
    Compare,
    Expr,
    FloorDiv,
    Int,
    Max,
    Min,
    Select,
    Sum,
    Symbol,
    as_division,
    assemble,
    combine,
    distribute,
    eq,
    exact_quotient,
    extreme,
    floordiv,
    ne,
    negate,
    split,
    where,
)
from stridecut.symbolic.logic import AnyOf, Bool, Condition, all_of, any_of
from stridecut.symbolic.node import NONNEGATIVE, ZERO, Node, substitute, transform, walk, weight_of

_MAX_TIDY_WEIGHT = 80
_MAX_TIDY_CASES = 3
_CASE_COST = 100


def branch(
    facts: Facts, condition: Bool, then: Callable[[Facts], Int], otherwise: Callable[[Facts], Int]
) -> Int:
    """Return `then if condition else otherwise`, each built knowing which side it is on."""
    condition = plain_condition(facts, condition)
    if isinstance(condition, bool):
        return (then if condition else otherwise)(facts)
    facts = facts.rationed()
    inside, outside = facts.assume(condition), facts.assume(negate(condition))

    def merges(a: Int, b: Int) -> Iterator[Int]:
        if a == b or outside.proves(eq(a, b)):
            yield a
        if inside.proves(eq(a, b)):
            yield b
        if inside.proves(a <= b) and outside.proves(b <= a):
            yield least(facts, a, b)
        if inside.proves(a >= b) and outside.proves(b >= a):
            yield greatest(facts, a, b)
        if isinstance(condition, Compare) and condition.relation == NONNEGATIVE:
            # A case for the edge of a range may be a clamp: `1 if n >= 1 else 0` is `min(n, 1)`.
            for test, usual, edge in ((condition.value, a, b), (~condition.value, b, a)):
                if facts.bounds(test)[0] == -1 and isinstance(edge, int):
                    clamp = least(facts, usual, test + 1 + edge)
                    if inside.proves(eq(clamp, a)) and outside.proves(eq(clamp, b)):
                        yield clamp

    arms = then(inside), otherwise(outside)
    if sum(map(weight_of, arms)) > _MAX_TIDY_WEIGHT or not facts.afford(_CASE_COST):
        return where(condition, *arms)
    reduced = _reduce(inside, arms[0]), _reduce(outside, arms[1])
    for pair in dict.fromkeys((reduced, arms)):
        for merged in merges(*pair):
            if _always_defined(facts, merged):
                return merged
    return where(condition, *reduced)


def _always_defined(facts: Facts, value: Int) -> bool:
    """Whether no division in a value needs a condition to keep it from a zero divisor."""
    divisors = [node.args[1] for node in walk(value) if type(node) is FloorDiv]
    return all(facts.proves(ne(divisor, 0)) for divisor in divisors)


def plain_condition(facts: Facts, condition: Bool) -> Bool:
    """Decide a condition, or state it on symbols: `max(n - 2, 0) // 3 >= 1` is `n >= 5`."""
    if (answer := facts.decide(condition)) is not None:
        return answer
    assert isinstance(condition, Condition)
    if not isinstance(condition, Compare):
        return condition.rebuilt(lambda part: plain_condition(facts, part))
    value = condition.value
    terms, constant = split(value)
    atom, sign = terms[0]
    if len(terms) == 1 and type(atom) is Select:
        return _as_threshold(facts, condition)
    if len(terms) > 1 or not isinstance(atom, Min | Max | FloorDiv):
        return condition
    if condition.relation != NONNEGATIVE:
        result = plain_condition(facts, (value >= 0) & (value <= 0))
        result = result if condition.relation == ZERO else negate(result)
        return (
            condition if isinstance(result, Condition) and type(result) is not Compare else result
        )
    if spread := distribute(value):
        connect = all_of if spread[0] is Min else any_of
        return connect([plain_condition(facts, arg >= 0) for arg in spread[1]])
    numerator, divisor = atom.args
    if not isinstance(divisor, int):
        return condition
    if sign > 0:
        return plain_condition(facts, numerator >= -constant * divisor)
    return plain_condition(facts, numerator < (constant + 1) * divisor)


def _as_threshold(facts: Facts, condition: Compare) -> Bool:
    """Return `n >= k` or `n < k`, if that is what a condition on the one symbol `n` says."""
    name, *others = condition.symbols
    for side in () if others else (condition, negate(condition)):
        with suppress(Undecided):
            if first := facts.example(side, effort=QUICK):
                above = Symbol(name) >= first[name]
                if facts.proves(side | negate(above)) and facts.proves(negate(side) | above):
                    return above if side is condition else negate(above)
    return condition


def choose(facts: Facts, condition: Bool, then: Int, otherwise: Int) -> Int:
    """Return `then if condition else otherwise`, in its shortest form."""
    if isinstance(condition, bool):
        return then if condition else otherwise
    return branch(facts, condition, lambda f: _reduce(f, then), lambda f: _reduce(f, otherwise))


def simplify(facts: Facts, value: object) -> Any:
    """Return an expression or condition, as short as the facts can make it.

    >>> n = Symbol("n")
    >>> simplify(Facts(), extreme(Min, [n, 2]) + extreme(Max, [n - 2, 0]))
    n
    """
    if not isinstance(value, Node) or _is_settled(facts, value):
        return value
    if value.weight > _MAX_TIDY_WEIGHT // 4:
        facts = facts.rationed()
    value = _reduce(facts, value)
    if isinstance(value, Expr) and value.weight <= _MAX_TIDY_WEIGHT:
        for rewritten in _by_equalities(facts, value):
            if weight_of(shorter := _reduce(facts, rewritten)) < weight_of(value):
                value = shorter
    return value


def _is_settled(facts: Facts, node: Node) -> bool:
    """Whether this is a plain ramp, or an open question about a symbol's range."""
    if not isinstance(node, Condition):
        return facts.settled_bounds(node) is not None
    if type(node) is AnyOf and len(node.args) == 2:
        # `n <= 0 or n >= 3`, say: either may hold, and some value meets neither.
        a, b = _open_bound(facts, node.args[0]), _open_bound(facts, node.args[1])
        return bool(a and b and a[0] == b[0] and a[1] == -b[1] and a[2] + b[2] < -1)
    return _open_bound(facts, node) is not None


def _open_bound(facts: Facts, node: Condition) -> tuple[str, int, int] | None:
    """Return the name, factor and constant of `c*n + k >= 0`, if only its range bears on `n`."""
    if type(node) is not Compare or node.relation != NONNEGATIVE or not facts.unrelated(node):
        return None
    ((atom, factor), *others), constant = split(node.value)
    if others or type(atom) is not Symbol:
        return None
    low, high = facts.bounds(atom)
    undecided = (factor * low + constant < 0) != (factor * high + constant < 0)
    return (atom.name, factor, constant) if undecided else None


def _reduce(facts: Facts, value: Node | int) -> Any:
    done: dict[Node, Node | int] = {}

    def visit(node: Node | int) -> Any:
        if not isinstance(node, Node):
            return node
        if node not in done:
            done[node] = step(node)
        return done[node]

    def step(node: Node) -> Node | int:
        if isinstance(node, Condition):
            answer = facts.decide(node)
            return plain_condition(facts, node.rebuilt(visit)) if answer is None else answer
        assert isinstance(node, Expr)
        low, high = facts.bounds(node)
        if low == high:
            return low
        if isinstance(node, Min | Max):
            return prune(facts, type(node), map(visit, node.args))
        if type(node) is FloorDiv:
            numerator, denominator = map(visit, node.args)
            if denominator == 0:
                return node
            return quotient(
                facts, numerator - _remainder(facts, numerator, denominator), denominator
            )
        if type(node) is Select:
            if not facts.afford(_CASE_COST) or (
                node.weight > _MAX_TIDY_WEIGHT and facts.decide(node.args[0]) is None
            ):
                return node
            return choose(facts, *node.args)
        result = node.rebuilt(visit)
        if type(result) is Sum and result.weight <= _MAX_TIDY_WEIGHT and facts.afford(0):
            forms = [result, *_shorter_sums(facts, result)]
            return min(forms, key=lambda form: (weight_of(form), not as_division(form)))
        return result

    return visit(value)


def _equalities(facts: Facts, value: Expr) -> list[Expr]:
    return [
        fact.value
        for fact in facts.relations
        if type(fact) is Compare and fact.relation == ZERO and fact.symbols & value.symbols
    ]


def _known_remainder(facts: Facts, value: Int, divisor: Int) -> int | None:
    if isinstance(value, int) or not isinstance(divisor, int) or not _equalities(facts, value):
        return None
    try:
        sample = facts.example(symbols=value.symbols, effort=QUICK)
        remainder = substitute(value % divisor, sample or {})
    except Undecided, SliceError:
        return None
    proved = isinstance(remainder, int) and facts.proves(eq(value % divisor, remainder))
    return remainder if proved else None


def _remainder(facts: Facts, value: Int, divisor: Int) -> int:
    """Return what can come off a numerator: `(h + 1) // 2` is `h // 2` for even `h`."""
    if not isinstance(divisor, int) or not (constant := split(value)[1] % divisor):
        return 0
    remainder = _known_remainder(facts, value, divisor)
    return constant if remainder is not None and 0 < constant <= remainder else 0


def _by_equalities(facts: Facts, value: Expr) -> Iterator[Int]:
    """Yield the value with one symbol replaced by what an equality says it is."""
    for zero in _equalities(facts, value):
        for atom, coefficient in split(zero)[0]:
            if type(atom) is Symbol and abs(coefficient) == 1 and atom.name in value.symbols:
                equal = atom - coefficient * zero
                if isinstance(equal, int) or atom.name not in equal.symbols:
                    yield substitute(value, {atom.name: equal})


def _shorter_sums(facts: Facts, value: Sum) -> Iterator[Int]:
    divisions = [
        (atom, c) for atom, c in value.terms if type(atom) is FloorDiv and type(atom.args[1]) is int
    ]
    for atom, c in divisions:
        numerator, divisor = atom.args
        rest = value - c * atom
        if c % divisor == 0:
            # 2*(h // 2) is h for even h.
            if (remainder := _known_remainder(facts, numerator, divisor)) is not None:
                yield _reduce(facts, rest + c // divisor * (numerator - remainder))
        elif abs(c) == 1:
            # n - n // 2 is (n + 1) // 2, also where n is `m // p` and `n // 2` is `m // (2*p)`.
            inner = {other.args[1] for other, _ in divisions if other is not atom} or {1}
            for p in [p for p in sorted(inner) if p < divisor and divisor % p == 0]:
                q = divisor // p
                yield floordiv(q * rest + c * (numerator // p) + (q - 1) * (c < 0), q)
    if len(divisions) > 1:
        # n // 2 + (n + 1) // 2 is n: guess that the roundings cancel, then prove it.
        common = lcm(*[atom.args[1] for atom, _ in divisions])
        exact = [
            (atom.args[0] - split(atom.args[0])[1], c * common // atom.args[1])
            for atom, c in divisions
        ]
        whole = exact_quotient(combine(exact), common)
        if whole is not None:
            guess = value - combine(divisions) + whole
            if facts.proves(eq(value, guess)):
                yield guess
    cases = [atom for atom, _ in value.terms if isinstance(atom, Min | Max | Select)]
    if len(value.terms) == 1 and (spread := distribute(value)):
        yield extreme(*spread)
    elif 0 < len(cases) <= _MAX_TIDY_CASES:
        yield _by_cases(facts, value, cases[0])


def _by_cases(facts: Facts, value: Sum, atom: Expr) -> Int:
    """Split on one `min`, `max` or choice, and see whether the two sides merge."""
    if isinstance(atom, Min | Max):
        a, b = atom.args[0], assemble(type(atom), list(atom.args[1:]))
        test = a <= b if type(atom) is Min else a >= b
    else:
        test, a, b = atom.args
    then, otherwise = (
        transform(value, lambda node, arm=arm: arm if node == atom else None)  # type: ignore[misc]
        for arm in (a, b)
    )
    merged = choose(facts, test, then, otherwise)
    return value if type(merged) is Select and type(atom) is not Select else merged
