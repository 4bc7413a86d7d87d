"""What is known about symbols, and the questions that it answers."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import gcd

from stridecut.symbolic.decide.budget import Budget, Undecided
from stridecut.symbolic.decide.propagate import least_solution
from stridecut.symbolic.decide.solver import QUICK, THOROUGH, nearest_zero, solve
from stridecut.symbolic.evaluation import satisfied
from stridecut.symbolic.expr import (
    Compare,
    Expr,
    FloorDiv,
    Int,
    Max,
    Min,
    Product,
    Select,
    Sum,
    Symbol,
    Terms,
    negate,
    split,
)
from stridecut.symbolic.logic import AllOf, Bool, Condition, all_of, conjuncts
from stridecut.symbolic.node import NONNEGATIVE, NONZERO, ZERO, Node, symbols_of, weight_of

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1

Interval = tuple[int, int]

_ALLOWANCE = 8 * QUICK
_MEMO_SIZE = 4096
_WITNESSES = 4
_PROBED_SYMBOLS = 4
_MAX_QUICK_WEIGHT = 200
_MAX_QUICK_RELATIONS = 24


class Facts:
    """An immutable set of assumptions. Every symbol is in `[0, limit]` unless said otherwise.

    >>> n = Symbol("n")
    >>> Facts().assume(n >= 4).proves(n // 2 > 1)
    True
    """

    __slots__ = (
        "_forms",
        "_memo",
        "_mentions",
        "_ranges",
        "_related",
        "_tied",
        "_witnesses",
        "allowance",
        "limit",
        "relations",
    )

    def __init__(self, limit: int = INT64_MAX) -> None:
        self.limit = limit
        self.allowance: Budget | None = None  # for quick searches, shared with derived facts
        self.relations: tuple[Condition, ...] = ()  # all that a symbol's range does not say
        self._related: frozenset[str] = frozenset()
        self._tied: frozenset[str] = frozenset()  # those in a relation that may shorten a ramp
        self._mentions: dict[str, list[int]] = {}  # each symbol's relations, found when needed
        self._ranges: dict[str, Interval] = {}
        self._forms: dict[Terms, Interval] = {}  # bounds that relations put on linear forms
        self._memo: dict[Node, Interval | bool] = {}
        self._witnesses: tuple[dict[str, int], ...] = ()  # values that spoilt recent proofs

    def _copy(self) -> Facts:
        facts = Facts(self.limit)
        facts.relations, facts._related, facts._tied = self.relations, self._related, self._tied
        facts._ranges, facts._forms = dict(self._ranges), self._forms
        facts.allowance, facts._witnesses = self.allowance, self._witnesses
        return facts

    def rationed(self) -> Facts:
        """Return facts whose quick searches, with those of facts derived from them, have an end.

        Case splits nest, so a budget for each search alone would not bound their total.
        """
        if self.allowance is not None:
            return self
        facts = self._copy()
        facts.allowance = Budget(_ALLOWANCE)
        return facts

    def afford(self, steps: int) -> bool:
        if self.allowance is None:
            return True
        self.allowance.left -= steps
        return self.allowance.left > 0

    def _remember(self, key: Node, answer: Interval | bool) -> None:
        if len(self._memo) >= _MEMO_SIZE:
            self._memo.clear()
        self._memo[key] = answer

    @property
    def blank(self) -> bool:
        """Whether nothing is assumed beyond the default range."""
        return not self._ranges and not self.relations

    @property
    def symbols(self) -> frozenset[str]:
        """The symbols that something is assumed about."""
        return self._related.union(self._ranges)

    def unrelated(self, node: Node) -> bool:
        """Whether ranges are all that is known of a node's symbols."""
        return not self._related or self._related.isdisjoint(node.symbols)

    def signed(self, names: Iterable[str]) -> Facts:
        """Let these symbols be negative. Call it before assuming anything about them."""
        facts = self._copy()
        facts._ranges.update(dict.fromkeys(names, (-self.limit - 1, self.limit)))
        return facts

    def assume(self, condition: Bool) -> Facts:
        """Return the facts with one more. The caller makes sure that it is possible."""
        if isinstance(condition, bool):
            return self
        facts = self._copy()
        for part in conjuncts(condition):
            assert isinstance(part, Condition)
            if not (isinstance(part, Compare) and facts._narrow(part)):
                facts.relations += (part,)
                facts._related |= part.symbols
                if type(part) is Compare and part.relation != NONZERO:
                    facts._tied |= part.symbols
            facts._memo.clear()
        return facts

    def _narrow(self, fact: Compare) -> bool:
        """Tighten an interval. Returns whether a symbol's range now says all of `fact`."""
        terms, constant = split(fact.value)
        form, sign = _primitive(terms)
        low, high = self.bounds(fact.value)
        if fact.relation == NONZERO:
            if 0 not in (low, high):
                return False
            low, high = low + (low == 0), high - (high == 0)
        else:
            low, high = max(low, 0), min(high, 0) if fact.relation == ZERO else high
        low, high = low - constant, high - constant
        interval = (low, high) if sign > 0 else (-high, -low)
        if low > high:
            return False
        if len(form) == 1 and type(symbol := form[0][0]) is Symbol:
            self._ranges[symbol.name] = interval
            return True
        self._forms = {**self._forms, form: interval}
        return False

    def bounds(self, value: Int) -> Interval:
        """Return an interval that holds every value. It need not be the tightest."""
        if isinstance(value, int):
            return value, value
        if type(value) is Symbol:
            return self._ranges.get(value.name) or (0, self.limit)
        recalled = self._memo.get(value)
        if isinstance(recalled, tuple):
            return recalled
        low, high = self._interval(value)
        if self._forms:
            terms, constant = split(value)
            form, factor = _primitive(terms)
            if form in self._forms:
                ends = [end * factor + constant for end in self._forms[form]]
                low, high = max(low, min(ends)), min(high, max(ends))
        self._remember(value, (low, high))
        return low, high

    def settled_bounds(self, value: object) -> Interval | None:
        """Return the bounds of a plain ramp of one symbol that the facts cannot shorten.

        That is the commonest expression by far, and needs no search. Others give `None`.
        """
        if type(value) is Symbol:
            span = self._ranges.get(value.name) or (0, self.limit)
            return None if span[0] == span[1] or value.name in self._tied else span
        if type(value) is Sum and len(value.terms) == 1:
            atom, factor = value.terms[0]
            inner = None if type(atom) in (Min, Max) else self.settled_bounds(atom)
            if inner is None:
                return None
            low, high = inner[0] * factor + value.constant, inner[1] * factor + value.constant
            return (low, high) if factor > 0 else (high, low)
        if not isinstance(value, (FloorDiv, Min, Max)) or type(edge := value.args[1]) is not int:
            return None
        if (inner := self.settled_bounds(value.args[0])) is None:
            return None
        low, high = inner
        if type(value) is FloorDiv:
            return (low // edge, high // edge) if high // edge - low // edge > 1 else None
        if not low < edge < high:
            return None
        return (low, edge) if type(value) is Min else (edge, high)

    def _interval(self, value: Expr) -> Interval:
        if type(value) is Sum:
            low = high = value.constant
            for atom, c in value.terms:
                a, b = self.bounds(atom)
                low, high = (low + c * a, high + c * b) if c > 0 else (low + c * b, high + c * a)
            return low, high
        parts = [self.bounds(arg) for arg in value.args[type(value) is Select :]]
        if type(value) is FloorDiv:
            (a, b), (c, d) = parts
            divisors = [x for x in (c, d, 1, -1) if x and c <= x <= d] or [1]
            ends = [x // divisor for x in (a, b) for divisor in divisors]
            return min(ends), max(ends)
        if type(value) is Product:
            low = high = 1
            for a, b in parts:
                ends = [low * a, low * b, high * a, high * b]
                low, high = min(ends), max(ends)
            return low, high
        lows, highs = zip(*parts, strict=True)
        low = max(lows) if type(value) is Max else min(lows)
        return low, min(highs) if type(value) is Min else max(highs)

    def _by_intervals(self, condition: Condition) -> bool | None:
        if not isinstance(condition, Compare):
            answers = {self._by_intervals(part) for part in condition.args}
            decisive = type(condition) is not AllOf
            return decisive if decisive in answers else None if None in answers else not decisive
        low, high = self.bounds(condition.value)
        if condition.relation == NONNEGATIVE:
            return True if low >= 0 else False if high < 0 else None
        if low > 0 or high < 0 or low == high:
            return (low == high == 0) == (condition.relation == ZERO)
        return None

    def _bearing_on(self, symbols: frozenset[str]) -> list[Condition]:
        """Return the relations that reach these symbols, the nearest first."""
        if symbols.isdisjoint(self._related):
            return []
        if not self._mentions:
            mentions: dict[str, list[int]] = {}
            for position, relation in enumerate(self.relations):
                for name in relation.symbols:
                    mentions.setdefault(name, []).append(position)
            self._mentions = mentions
        found: dict[int, Condition] = {}
        seen, fresh = set(symbols), set(symbols)
        while fresh:
            near = sorted({i for s in fresh for i in self._mentions.get(s, ()) if i not in found})
            found |= {i: self.relations[i] for i in near}
            fresh = {name for i in near for name in found[i].symbols} - seen
            seen |= fresh
        return list(found.values())

    def proves(self, condition: Bool) -> bool:
        """Whether a quick search shows that the condition always holds. `False` proves nothing."""
        if isinstance(condition, bool):
            return condition
        answer = self._by_intervals(condition)
        if answer is not None:
            return answer
        if (
            type(condition) is Compare
            and condition.relation == NONNEGATIVE
            and self.unrelated(condition)
            and _read_once(condition.value)
        ):
            return False  # the interval was exact
        recalled = self._memo.get(condition)
        if not isinstance(recalled, bool):
            recalled = condition.weight <= _MAX_QUICK_WEIGHT and self._refutes(negate(condition))
            self._remember(condition, recalled)
        return recalled

    def _refutes(self, condition: Bool) -> bool:
        relations = self._bearing_on(symbols_of(condition))
        relations, further = relations[:_MAX_QUICK_RELATIONS], relations[_MAX_QUICK_RELATIONS:]
        chained = further and further[-1].symbols.isdisjoint(relations[0].symbols)
        if chained and type(condition) is Compare and condition.height <= 3:
            with suppress(Undecided):
                parts = [condition, *relations, *further]
                return least_solution(parts, self.bounds, THOROUGH) is None
        if not self.afford(4 * sum(map(weight_of, (condition, *relations)))):
            return False
        whole = all_of([condition, *relations])
        several = len(symbols_of(whole)) > 1
        if several and any(satisfied(whole, values) for values in self._probes(symbols_of(whole))):
            return False
        try:
            found = solve([whole], self.bounds, QUICK)
        except Undecided:
            self.afford(QUICK)
            return False
        if found and several:
            self._witnesses = (found, *self._witnesses[: _WITNESSES - 1])
        return found is None

    def _probes(self, symbols: frozenset[str]) -> Iterator[dict[str, int]]:
        """Yield points that often spoil a proof. Trying one costs far less than a search."""
        ranges = {name: self._ranges.get(name) or (0, self.limit) for name in sorted(symbols)}
        usual = {name: max(low, 0) + 2 + i for i, (name, (low, _)) in enumerate(ranges.items())}
        edges = [{name: edge} for edge in (0, 1) for name in list(ranges)[:_PROBED_SYMBOLS]]
        for change in (*self._witnesses, {}, *edges, *[dict.fromkeys(ranges, v) for v in (0, 1)]):
            yield {
                name: min(max(change.get(name, usual[name]), low), high)
                for name, (low, high) in ranges.items()
            }

    def decide(self, condition: Bool) -> bool | None:
        """Return `True` if it always holds, `False` if it never does, and otherwise `None`."""
        if isinstance(condition, bool):
            return condition
        return True if self.proves(condition) else False if self.proves(negate(condition)) else None

    def example(
        self, *conditions: Bool, symbols: Iterable[str] = (), effort: int = THOROUGH
    ) -> dict[str, int] | None:
        """Return small values that satisfy the facts and conditions, or `None` if none do.

        The values cover the conditions' symbols, those that facts tie to them, and `symbols`.
        Raises `Undecided` past the budget.
        """
        names = frozenset(symbols).union(*map(symbols_of, conditions))
        relations = self._bearing_on(names)
        found = solve([*conditions, *relations], self.bounds, effort)
        if found is None:
            return None
        names = names.union(*[relation.symbols for relation in relations])
        return nearest_zero(sorted(names), self.bounds) | found

    def possible(self, condition: Bool) -> bool:
        """Whether the condition may hold. Only `False` is a proof."""
        return not self.proves(negate(condition))


def _primitive(terms: Terms) -> tuple[Terms, int]:
    """Return a form and a factor, such that all multiples of a sum share the form."""
    factor = gcd(*[c for _, c in terms]) * (1 if terms[0][1] > 0 else -1)
    return terms if factor == 1 else tuple([(atom, c // factor) for atom, c in terms]), factor


def _read_once(value: Expr) -> bool:
    """Whether no symbol appears twice and nothing is chosen, so interval ends are reached."""
    seen = 0
    pending: list[Node] = [value]
    while pending:
        node = pending.pop()
        if type(node) is Symbol:
            seen += 1
            if seen > len(value.symbols):
                return False
        elif type(node) is Select:
            return False
        else:
            pending += node.children
    return True
