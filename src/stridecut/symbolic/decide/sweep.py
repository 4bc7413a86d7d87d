"""Deciding a condition on one symbol, by splitting its range until everything is affine.

A piece is the progression `base + stride*t` for `0 <= t <= last`. On a piece, a value is
the pair `(a, b)` for `a + b*t`. A comparison that changes sign cuts the piece short, and
a division that is not affine splits it into residue classes.
"""

from heapq import heappop, heappush
from math import gcd

from stridecut.symbolic.decide.budget import Budget, Undecided
from stridecut.symbolic.expr import Compare, Expr, FloorDiv, Int, Max, Min, Product, Sum, Symbol
from stridecut.symbolic.logic import AllOf, Condition
from stridecut.symbolic.node import NONNEGATIVE, ZERO

Line = tuple[int, int]

_MAX_CLASSES = 100_000


class _Split(Exception):
    def __init__(self, classes: int) -> None:
        self.classes = classes


class _Piece:
    def __init__(self, base: int, stride: int, last: int) -> None:
        self.base, self.stride, self.last = base, stride, last
        self.lines: dict[Expr, Line] = {}

    def nonnegative(self, a: int, b: int) -> bool:
        """Return whether `a + b*t >= 0` at `t = 0`, and end the piece where that changes."""
        if (a >= 0) != (a + b * self.last >= 0):
            self.last = a // -b if a >= 0 else (-a - 1) // b
        return a >= 0

    def holds(self, condition: Condition) -> bool:
        if not isinstance(condition, Compare):
            return (all if type(condition) is AllOf else any)(map(self.holds, condition.args))
        a, b = self.line(condition.value)
        if condition.relation == NONNEGATIVE:
            return self.nonnegative(a, b)
        return (self.nonnegative(a, b) and self.nonnegative(-a, -b)) == (condition.relation == ZERO)

    def line(self, value: Int) -> Line:
        if isinstance(value, int):
            return value, 0
        if type(value) is Symbol:
            return self.base, self.stride
        line = self.lines.get(value)
        if line is None:
            line = self.lines[value] = self._compute(value)
        return line

    def _compute(self, value: Expr) -> Line:
        if type(value) is Sum:
            a, b = value.constant, 0
            for atom, coefficient in value.terms:
                c, d = self.line(atom)
                a, b = a + coefficient * c, b + coefficient * d
            return a, b
        if type(value) is FloorDiv:
            return self._divide(self.line(value.args[0]), self.line(value.args[1]))
        if not isinstance(value, Min | Max | Product):
            return self.line(value.args[1 if self.holds(value.args[0]) else 2])
        (a, b), *others = map(self.line, value.args)
        for c, d in others:
            if type(value) is Product:
                if b and d:
                    self.last = 0
                a, b = a * c, a * d + b * c
            elif self.nonnegative(c - a, d - b) == (type(value) is Max):
                a, b = c, d
        return a, b

    def _divide(self, numerator: Line, denominator: Line) -> Line:
        (a, b), (divisor, slope) = numerator, denominator
        if slope:
            self.last = 0
        if divisor == 0:
            raise Undecided
        if divisor < 0:
            a, b, divisor = -a, -b, -divisor
        if b % divisor == 0:
            return a // divisor, b // divisor
        classes = divisor // gcd(b, divisor)
        if classes < min(abs(b) * self.last // divisor, _MAX_CLASSES, self.last):
            raise _Split(classes)
        remainder = a % divisor  # few quotients occur, so take them one at a time
        self.nonnegative(remainder, b)
        self.nonnegative(divisor - 1 - remainder, -b)
        return a // divisor, 0


def nearest_solution(condition: Condition, low: int, high: int, budget: Budget) -> int | None:
    """Return the least solution from 0 up, or else the negative one nearest 0, or `None`."""
    for sign, near, far in ((1, max(low, 0), high), (-1, max(-high, 1), -low)):
        pending = [(near, 1, far - near)] if near <= far else []
        while pending:
            base, stride, last = heappop(pending)
            piece = _Piece(sign * base, sign * stride, last)
            try:
                if piece.holds(condition):
                    return sign * base
            except _Split as split:
                budget.spend(split.classes)
                for residue in range(split.classes):
                    rest = (piece.last - residue) // split.classes
                    heappush(pending, (base + stride * residue, stride * split.classes, rest))
            if piece.last < last:
                done = piece.last + 1
                heappush(pending, (base + stride * done, stride, last - done))
            budget.spend(len(piece.lines) + 2)
    return None
