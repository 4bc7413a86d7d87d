"""Integer expressions in a normal form: a sum of products of atoms.

Nothing here knows the range of a symbol, so every rewrite holds for all integers.
Rewrites that need ranges live in `decide/`. A constant is always a plain `int`.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from math import gcd
from operator import attrgetter, index

from stridecut.errors import InvalidSliceError, LimitError, SliceError, quoted
from stridecut.symbolic.logic import AllOf, Bool, Condition, all_of, any_of
from stridecut.symbolic.node import (
    COMPARE,
    FLOOR_DIV,
    MAX,
    MAX_WEIGHT,
    MIN,
    NONNEGATIVE,
    NONZERO,
    PRODUCT,
    SELECT,
    SUM,
    SYMBOL,
    ZERO,
    Node,
    Visit,
    too_large,
)
from stridecut.symbolic.printing import to_text
from stridecut.symbolic.reader import Reader, checked
from stridecut.symbolic.sympy_forms import read_sympy, to_sympy
from stridecut.symbolic.text import clean, syntax_tree, without_comments

MAX_PRODUCT_TERMS = 2_000
_MAX_SPREAD_WEIGHT = 8  # spreading repeats the rest of a sum in every argument

type Int = int | Expr
type Terms = tuple[tuple[Expr, int], ...]

_by_hash = attrgetter("_hash")


def _operator[T](function: Callable[[Expr, Int], T]) -> Callable[[Expr, Int], T]:
    def method(self: Expr, other: Int) -> T:
        if type(other) is not int and not isinstance(other, Expr):
            if not hasattr(other, "__index__"):
                return NotImplemented  # type: ignore[no-any-return]
            other = index(other)
        return function(self, other)

    return method


def _at_least(left: Int, right: Int) -> Bool:
    if type(left) is Symbol and type(right) is int:  # the commonest two need no normalising
        return Compare(Sum(((left, 1),), -right) if right else left, NONNEGATIVE)
    if type(left) is int and type(right) is Symbol:
        return Compare(Sum(((right, -1),), left), NONNEGATIVE)
    return compare(add(left, right, -1), NONNEGATIVE)


class Expr(Node):
    """An integer expression. `str` gives valid Python, and `==` compares structure.

    The operators `+ - * // %` build expressions, and `< <= > >=` build conditions.

    >>> (Symbol("n") + 3) // 2 - 1
    (n + 1) // 2
    """

    __slots__ = ()

    __repr__ = to_text
    to_sympy = _sympy_ = to_sympy
    __add__ = __radd__ = _operator(lambda a, b: add(a, b))
    __sub__ = _operator(lambda a, b: add(a, b, -1))
    __rsub__ = _operator(lambda a, b: add(b, a, -1))
    __mul__ = __rmul__ = _operator(lambda a, b: multiply(a, b))
    __floordiv__ = _operator(lambda a, b: floordiv(a, b))
    __rfloordiv__ = _operator(lambda a, b: floordiv(b, a))
    __mod__ = _operator(lambda a, b: a - b * floordiv(a, b))
    __rmod__ = _operator(lambda a, b: b - a * floordiv(b, a))
    __ge__ = _operator(_at_least)
    __le__ = _operator(lambda a, b: _at_least(b, a))
    __gt__ = _operator(lambda a, b: _at_least(a, b + 1))
    __lt__ = _operator(lambda a, b: _at_least(b, a + 1))

    def __neg__(self) -> Int:
        return scale(self, -1)

    def __invert__(self) -> Int:
        return add(-1, self, -1)

    def _read(self, value: object, role: str) -> Int:
        return as_int(value, role)


class Symbol(Expr):
    """A named integer."""

    __slots__ = ("name",)
    tag = SYMBOL

    def __init__(self, name: str) -> None:
        self.name, self.args, self.weight, self.height = name, (name,), 1, 1
        self._hash = hash((int.from_bytes(name.encode(errors="replace")),))
        self._symbols = frozenset(self.args)


class Sum(Expr):
    """`constant + coefficient * atom + ...`, with atoms in hash order."""

    __slots__ = ("constant", "terms")
    tag = SUM

    def __init__(self, terms: Terms, constant: int) -> None:
        weight, height = 1 if constant else 0, 0
        for atom, _ in terms:
            weight += atom.weight + 1
            height = atom.height if atom.height > height else height
        if weight > MAX_WEIGHT:
            raise too_large()
        self.terms, self.constant, self.weight = terms, constant, weight
        self.args, self.height = (terms, constant), height + 1
        self._symbols = atom._symbols if len(terms) == 1 else None
        self._hash = hash((terms, 2 * constant))  # doubled, since hash(-1) == hash(-2)

    @property
    def children(self) -> Iterable[Node]:
        return [atom for atom, _ in self.terms]

    def rebuilt(self, visit: Visit) -> Int:
        return combine([(visit(atom), c) for atom, c in self.terms], self.constant)


class Product(Expr):
    """Two or more atoms multiplied, in hash order."""

    __slots__ = ()
    tag = PRODUCT

    def rebuilt(self, visit: Visit) -> Int:
        factors: Iterable[Int] = map(visit, self.args)
        return reduce(multiply, factors)


class FloorDiv(Expr):
    """`numerator // denominator`. A constant denominator is at least 2."""

    __slots__ = ()
    tag = FLOOR_DIV

    def rebuilt(self, visit: Visit) -> Int:
        return floordiv(*map(visit, self.args))


class Min(Expr):
    """The least of its arguments. A constant comes last."""

    __slots__ = ()
    tag = MIN

    def rebuilt(self, visit: Visit) -> Int:
        return extreme(Min, map(visit, self.args))


class Max(Expr):
    """The greatest of its arguments. A constant comes last."""

    __slots__ = ()
    tag = MAX

    def rebuilt(self, visit: Visit) -> Int:
        return extreme(Max, map(visit, self.args))


class Select(Expr):
    """`(comparison, a, b)` stands for `a if comparison else b`."""

    __slots__ = ()
    tag = SELECT

    def rebuilt(self, visit: Visit) -> Int:
        test = visit(self.args[0])
        # An arm that the test rules out is not visited: it may divide by zero.
        then = 0 if test is False else visit(self.args[1])
        return where(test, then, 0 if test is True else visit(self.args[2]))


class Compare(Condition):
    """`value >= 0`, `value == 0` or `value != 0`, with coprime coefficients."""

    __slots__ = ("relation", "value")
    tag = COMPARE

    def __init__(self, value: Expr, relation: int) -> None:
        self.value, self.relation = value, relation
        Node.__init__(self, value, relation)
        self._symbols = value._symbols

    def rebuilt(self, visit: Visit) -> Bool:
        return compare(visit(self.value), self.relation)


type Extreme = type[Min] | type[Max]


def opposite(kind: Extreme) -> Extreme:
    return Max if kind is Min else Min


def split(value: Int) -> tuple[Terms, int]:
    """Return the `(atom, coefficient)` terms and the constant."""
    if isinstance(value, int):
        return (), value
    if type(value) is Sum:
        return value.terms, value.constant
    return ((value, 1),), 0


def join(terms: Terms, constant: int) -> Int:
    """Undo `split`. The terms must be in hash order, with no zero coefficient."""
    if not terms:
        return constant
    if not constant and len(terms) == 1 and terms[0][1] == 1:
        return terms[0][0]
    return Sum(terms, constant)


def combine(parts: Iterable[tuple[Int, int]], constant: int = 0) -> Int:
    """Return `constant + sum(value * factor)` in one pass."""
    total: dict[Expr, int] = {}
    for value, factor in parts:
        terms, offset = split(value)
        constant += offset * factor
        for atom, coefficient in terms:
            total[atom] = total.get(atom, 0) + coefficient * factor
    atoms = sorted(total, key=_by_hash)
    return join(tuple([(atom, c) for atom in atoms if (c := total[atom])]), constant)


def add(left: Int, right: Int, factor: int = 1) -> Int:
    """Return `left + factor * right`."""
    if isinstance(right, int):
        if not right:
            return left
        terms, constant = split(left)
        return join(terms, constant + factor * right)
    if isinstance(left, int):
        terms, constant = split(right)
        return join(tuple([(atom, c * factor) for atom, c in terms]), left + factor * constant)
    return combine(((left, 1), (right, factor)))


def scale(value: Int, factor: int) -> Int:
    if factor in (0, 1):
        return value if factor else 0
    terms, constant = split(value)
    return join(tuple([(atom, c * factor) for atom, c in terms]), constant * factor)


def factors_of(atom: Expr) -> tuple[Expr, ...]:
    return atom.args if type(atom) is Product else (atom,)


def _product(factors: Iterable[Expr]) -> Int:
    ordered = sorted(factors, key=_by_hash)
    return Product(*ordered) if len(ordered) > 1 else ordered[0] if ordered else 1


def multiply(left: Int, right: Int) -> Int:
    if isinstance(right, int):
        return scale(left, right)
    if isinstance(left, int):
        return scale(right, left)
    (left_terms, left_constant), (right_terms, right_constant) = split(left), split(right)
    if len(left_terms) * len(right_terms) > MAX_PRODUCT_TERMS:
        raise LimitError(f"a product has more than the limit of {MAX_PRODUCT_TERMS:,} terms")
    parts = [
        (_product(factors_of(a) + factors_of(b)), c * d)
        for a, c in left_terms
        for b, d in right_terms
    ]
    parts += [(left, right_constant), (right, left_constant)]
    return combine(parts, -left_constant * right_constant)


def _divide_term(atom: Expr, divisor: Expr) -> Int | None:
    remaining = list(factors_of(atom))
    for factor in factors_of(divisor):
        if factor not in remaining:
            return None
        remaining.remove(factor)
    return _product(remaining)


def exact_quotient(numerator: Int, denominator: Int) -> Int | None:
    """Return the polynomial `q` with `q * denominator == numerator`, if there is one."""
    if isinstance(denominator, int):
        terms, constant = split(numerator)
        if not denominator or gcd(constant, *[c for _, c in terms]) % denominator:
            return None
        return join(tuple([(a, c // denominator) for a, c in terms]), constant // denominator)

    def degree(term: tuple[Expr, int]) -> tuple[int, list[int]]:
        factors = factors_of(term[0])
        return len(factors), [factor._hash for factor in reversed(factors)]

    lead, lead_coefficient = max(split(denominator)[0], key=degree)
    quotient: Int = 0
    for _ in range(MAX_PRODUCT_TERMS):
        if isinstance(numerator, int):
            return None if numerator else quotient
        atom, coefficient = max(split(numerator)[0], key=degree)
        part = _divide_term(atom, lead)
        if part is None or coefficient % lead_coefficient:
            break
        part = scale(part, coefficient // lead_coefficient)
        quotient, numerator = quotient + part, numerator - part * denominator
    return None


def floordiv(numerator: Int, denominator: Int) -> Int:
    """Return `numerator // denominator`, wherever the denominator is not zero."""
    if not isinstance(denominator, int):
        quotient = exact_quotient(numerator, denominator)
        return FloorDiv(numerator, denominator) if quotient is None else quotient
    if denominator <= 1:
        if denominator == 0:
            raise SliceError("an expression divides by zero")
        return numerator if denominator == 1 else floordiv(scale(numerator, -1), -denominator)
    if isinstance(numerator, int):
        return numerator // denominator
    if spread := distribute(numerator):
        return extreme(spread[0], [floordiv(arg, denominator) for arg in spread[1]])
    terms, constant = split(numerator)
    whole = join(
        tuple([(atom, c // denominator) for atom, c in terms if c % denominator == 0]),
        constant // denominator,
    )
    rest = tuple([term for term in terms if term[1] % denominator])
    return add(_divide_rest(rest, constant % denominator, denominator), whole) if rest else whole


def _divide_rest(terms: Terms, constant: int, denominator: int) -> Int:
    common = gcd(denominator, *[c for _, c in terms])
    if common > 1:
        reduced = join(tuple([(atom, c // common) for atom, c in terms]), constant // common)
        return floordiv(reduced, denominator // common)
    numerator = join(terms, constant)
    if all(c < 0 for _, c in terms):
        return -floordiv(denominator - 1 - numerator, denominator)
    if (nested := as_division(numerator)) and isinstance(nested[1], int):
        return floordiv(nested[0], nested[1] * denominator)
    if len(terms) == 1 and terms[0][1] == 1 and isinstance(terms[0][0], Min | Max):
        return floordiv(numerator, denominator)
    return FloorDiv(numerator, denominator)


def as_division(value: Int) -> tuple[Int, Int] | None:
    """Read `a // d + k` as the numerator and divisor of `(a + k*d) // d`."""
    terms, constant = split(value)
    if len(terms) == 1 and terms[0][1] == 1 and type(atom := terms[0][0]) is FloorDiv:
        return atom.args[0] + constant * atom.args[1], atom.args[1]
    return None


def distribute(value: Int) -> tuple[Extreme, Iterable[Int]] | None:
    """Read `c * min(a, b) + k` as `min(c*a + k, c*b + k)`, or as a `max` if `c < 0`."""
    if isinstance(value, Min | Max):
        return type(value), value.args
    if type(value) is Sum:
        cases = [term for term in value.terms if isinstance(term[0], (Min, Max))]
        if len(cases) == 1 and value.weight - cases[0][0].weight <= _MAX_SPREAD_WEIGHT:
            atom, factor = cases[0]
            rest = join(
                tuple([term for term in value.terms if term[0] is not atom]), value.constant
            )
            kind: Extreme = Min if (type(atom) is Min) == (factor > 0) else Max
            return kind, [add(scale(arg, factor), rest) for arg in atom.args]
    return None


def candidates(kind: Extreme, values: Iterable[Int]) -> list[Int]:
    """Flatten the arguments of a `min` or `max`; of `a + 1` and `a + 2` keep the winner."""
    pick = min if kind is Min else max
    best: dict[Terms, int] = {}
    pending = list(values)
    while pending:
        value = pending.pop()
        if spread := distribute(value):
            if spread[0] is kind:
                pending.extend(spread[1])
                continue
            if type(value) is Sum:
                pending.append(extreme(*spread))
                continue
        terms, constant = split(value)
        best[terms] = pick(constant, best.get(terms, constant))
    return [join(terms, constant) for terms, constant in best.items()]


def assemble(kind: Extreme, args: list[Int]) -> Int:
    """Build a `min` or `max` from the result of `candidates`."""
    if len(args) == 1:
        return args[0]
    return kind(*sorted(args, key=lambda arg: (isinstance(arg, int), hash(arg))))


def extreme(kind: Extreme, values: Iterable[Int]) -> Int:
    args = list(values)
    numbers = [arg for arg in args if isinstance(arg, int)]
    if len(numbers) == len(args):
        return min(numbers) if kind is Min else max(numbers)
    return assemble(kind, candidates(kind, args))


def minimum(*values: Int) -> Int:
    return extreme(Min, values)


def maximum(*values: Int) -> Int:
    return extreme(Max, values)


def compare(value: Int, relation: int) -> Bool:
    if isinstance(value, int):
        return value >= 0 if relation == NONNEGATIVE else (value == 0) == (relation == ZERO)
    terms, constant = split(value)
    common = gcd(*[c for _, c in terms])
    if relation != NONNEGATIVE:
        if constant % common:
            return relation == NONZERO
        if terms[0][1] < 0:
            common = -common
    if common != 1:
        value = join(tuple([(atom, c // common) for atom, c in terms]), constant // common)
        assert isinstance(value, Expr)
    return Compare(value, relation)


def eq(left: Int, right: Int) -> Bool:
    """The condition that two values are equal; `==` would compare their structure."""
    return compare(add(left, right, -1), ZERO)


def ne(left: Int, right: Int) -> Bool:
    return compare(add(left, right, -1), NONZERO)


def negate(condition: Bool) -> Bool:
    if isinstance(condition, Compare):
        if condition.relation == NONNEGATIVE:
            return compare(~condition.value, NONNEGATIVE)
        return Compare(condition.value, ZERO + NONZERO - condition.relation)
    if isinstance(condition, Condition):
        return (any_of if type(condition) is AllOf else all_of)(map(negate, condition.args))
    return not condition


def where(condition: Bool, then: Int, otherwise: Int) -> Int:
    """Return `then if condition else otherwise`."""
    if not isinstance(condition, Condition):
        return then if condition else otherwise
    if then == otherwise:
        return then
    if isinstance(condition, Compare):
        if condition.relation == NONZERO or (
            condition.relation == NONNEGATIVE and all(c < 0 for _, c in split(condition.value)[0])
        ):
            return Select(negate(condition), otherwise, then)
        return Select(condition, then, otherwise)
    if type(condition) is AllOf:
        return reduce(lambda rest, part: where(part, rest, otherwise), condition.args[::-1], then)
    return reduce(lambda rest, part: where(part, then, rest), condition.args[::-1], otherwise)


_READER = Reader[Expr](
    Symbol, add, multiply, floordiv, exact_quotient, minimum, maximum, where, compare, negate
)
read_int, read_condition = _READER.read_int, _READER.read_condition


@lru_cache(maxsize=4096)
def parse_int(text: str) -> Int:
    """Read an integer expression.

    >>> parse_int("2*(h + 1) - 1")
    2*h + 1
    """
    return read_int(syntax_tree(clean(text), text, "an integer expression"))


def is_boolean(value: object) -> bool:
    """Whether this is a truth value, or an array of them, from any library."""
    dtype = getattr(value, "dtype", "")
    kind = getattr(dtype, "kind", None)  # NumPy takes microseconds to print a dtype
    return isinstance(value, bool) or (kind == "b" if kind else "bool" in str(dtype))


def as_int(value: object, role: str) -> Int:
    """Accept an integer of any library, an expression, its text or its SymPy form."""
    if type(value) is int:
        return checked(value)
    if isinstance(value, Expr):
        return value
    if isinstance(value, str):
        return parse_int(value)
    if hasattr(value, "free_symbols"):
        return from_sympy(value)
    try:
        if is_boolean(value):
            raise TypeError
        number = index(value)  # type: ignore[arg-type]
    except TypeError:
        raise InvalidSliceError(
            f"{role} must be an integer or an integer expression, not {quoted(value)}"
        ) from None
    return checked(int(number))


def expr(value: object) -> Int:
    """Return an integer expression from its text or SymPy form. A constant is an `int`.

    >>> expr("min(n, 5) + 1").evaluate(n=9)
    6
    """
    return as_int(without_comments(value) if isinstance(value, str) else value, "an expression")


def from_sympy(value: object) -> Int:
    """Return a SymPy expression as ours. Raises `SliceError` unless it is an integer one."""
    return read_sympy(value, _READER)
