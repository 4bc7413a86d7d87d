"""Integer expressions in a normal form: a sum of products of atoms.

Nothing here knows the range of a symbol, so every rewrite holds for all integers.
Rewrites that need ranges live in `facts`. A constant is always a plain `int`.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib import import_module
from math import gcd
from operator import attrgetter, index
from typing import Any

from stridecut.errors import LimitError, SliceError

MAX_WEIGHT = 100_000
"""The most nodes in one expression, counting shared ones each time they appear."""
MAX_HEIGHT = 100
"""The most levels in one expression, so that recursion over it is safe."""
MAX_PRODUCT_TERMS = 2_000
_MAX_SPREAD_WEIGHT = 8  # spreading repeats the rest of a sum in every argument

type Int = int | Expr
type Terms = tuple[tuple[Expr, int], ...]

_by_hash = attrgetter("_hash")


def _too_large() -> LimitError:
    return LimitError(
        f"an expression grew past the limit of {MAX_WEIGHT:,} nodes or {MAX_HEIGHT} levels"
    )


class Node:
    """An immutable tree, compared by structure.

    Hashes are built from integers alone, so they order terms alike in every process.
    """

    __slots__ = ("_hash", "_symbols", "args", "height", "weight")
    args: tuple[Any, ...]
    weight: int
    height: int
    _hash: int
    _symbols: frozenset[str]

    def _seal(self, tag: int, args: tuple[Any, ...]) -> None:
        weight, height = 1, 0
        for arg in args:
            if type(arg) is int:
                weight += 1
            else:
                weight += arg.weight
                height = arg.height if arg.height > height else height
        if weight > MAX_WEIGHT or height >= MAX_HEIGHT:
            raise _too_large()
        self.args, self.weight, self.height = args, weight, height + 1
        self._hash = hash((tag, args))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        return self is other or (
            type(other) is type(self) and self._hash == other._hash and self.args == other.args
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args

    def __repr__(self) -> str:
        from stridecut.symbolic.printing import to_text

        return to_text(self)

    @property
    def children(self) -> Iterable[Node]:
        return [arg for arg in self.args if isinstance(arg, Node)]

    @property
    def symbols(self) -> frozenset[str]:
        """The names of the symbols that appear."""
        try:
            return self._symbols
        except AttributeError:
            self._symbols = frozenset().union(*[child.symbols for child in self.children])
            return self._symbols

    def substitute(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Any:
        """Replace symbols by integers, expressions or expression text; others stay."""
        from stridecut.symbolic.parsing import as_int
        from stridecut.symbolic.rewriting import substitute

        given = {**(values or {}), **named}
        return substitute(self, {s: as_int(given[s], s) for s in self.symbols if s in given})

    def evaluate(self, values: Mapping[str, int] | None = None, /, **named: int) -> int:
        """Return the value for the given symbols. Raises `SliceError` if one is missing.

        >>> (Symbol("n") // 2).evaluate(n=7)
        3
        """
        result = self.substitute(values, **named)
        if isinstance(result, Node):
            raise SliceError(f"{self} needs a value for {', '.join(sorted(result.symbols))}")
        return result  # type: ignore[no-any-return]


def _operator(function: Callable[[Any, Any], Any]) -> Callable[[Expr, Int], Any]:
    def method(self: Expr, other: Int) -> Any:
        if type(other) is not int and not isinstance(other, Expr):
            if not hasattr(other, "__index__"):
                return NotImplemented
            other = index(other)
        return function(self, other)

    return method


@cache
def _conditions() -> Any:
    return import_module("stridecut.symbolic.conditions")  # which imports this module


def _at_least(left: Int, right: Int) -> Any:
    return _conditions().nonnegative(add(left, right, -1))


class Expr(Node):
    """An integer expression. `str` gives valid Python, and `==` compares structure.

    The operators `+ - * // %` build expressions, and `< <= > >=` build conditions.

    >>> (Symbol("n") + 3) // 2 - 1
    (n + 1) // 2
    """

    __slots__ = ()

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

    def to_sympy(self) -> Any:
        """Return the same expression in SymPy, over integer symbols."""
        from stridecut.symbolic.sympy_bridge import to_sympy

        return to_sympy(self)

    _sympy_ = to_sympy


class Symbol(Expr):
    """A named integer."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name, self.args, self.weight, self.height = name, (name,), 1, 1
        self._hash = hash((int.from_bytes(name.encode(errors="replace")),))
        self._symbols = frozenset(self.args)


class Sum(Expr):
    """`constant + coefficient * atom + ...`, with atoms in hash order."""

    __slots__ = ("constant", "terms")

    def __init__(self, terms: Terms, constant: int) -> None:
        weight, height = 1 if constant else 0, 0
        for atom, _ in terms:
            weight += atom.weight + 1
            height = atom.height if atom.height > height else height
        if weight > MAX_WEIGHT:
            raise _too_large()
        self.terms, self.constant, self.weight = terms, constant, weight
        self.args, self.height = (terms, constant), height + 1
        self._hash = hash((terms, 2 * constant))  # doubled, since hash(-1) == hash(-2)

    @property
    def children(self) -> Iterable[Node]:
        return [atom for atom, _ in self.terms]


class _Atom(Expr):
    __slots__ = ()
    tag: int

    def __init__(self, *args: Any) -> None:
        self._seal(self.tag, args)


class Product(_Atom):
    """Two or more atoms multiplied, in hash order."""

    __slots__ = ()
    tag = 1


class FloorDiv(_Atom):
    """`numerator // denominator`. A constant denominator is at least 2."""

    __slots__ = ()
    tag = 2


class Min(_Atom):
    """The least of its arguments. A constant comes last."""

    __slots__ = ()
    tag = 3


class Max(_Atom):
    """The greatest of its arguments. A constant comes last."""

    __slots__ = ()
    tag = 4


class Select(_Atom):
    """`(comparison, a, b)` stands for `a if comparison else b`."""

    __slots__ = ()
    tag = 5


type Extreme = type[Min] | type[Max]


def opposite(kind: Extreme) -> Extreme:
    return Max if kind is Min else Min


def weight_of(value: Int) -> int:
    return 0 if isinstance(value, int) else value.weight


def symbols_of(value: object) -> frozenset[str]:
    """Return the symbols of an expression or condition, and none for anything else."""
    return value.symbols if isinstance(value, Node) else frozenset()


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
    if len(terms) == 1 and terms[0][1] == 1:
        atom = terms[0][0]
        if type(atom) is FloorDiv and isinstance(inner := atom.args[1], int):
            return floordiv(atom.args[0] + constant * inner, inner * denominator)
        if isinstance(atom, Min | Max):
            return floordiv(numerator, denominator)
    return FloorDiv(numerator, denominator)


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
    return assemble(kind, candidates(kind, values))


def minimum(*values: Int) -> Int:
    return extreme(Min, values)


def maximum(*values: Int) -> Int:
    return extreme(Max, values)
