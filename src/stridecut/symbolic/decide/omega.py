"""Integer solutions of linear inequalities, by Pugh's Omega test.

A row `(c1, ..., cn, k)` stands for `c1*x1 + ... + cn*xn + k >= 0`.
"""

from collections.abc import Iterable
from math import gcd
from operator import mul

from stridecut.symbolic.decide.budget import Budget

Row = tuple[int, ...]


def value_at(row: Row, point: list[int]) -> int:
    return sum(map(mul, row, point, strict=False)) + row[-1]


def integer_point(rows: Iterable[Row], width: int, budget: Budget) -> list[int] | None:
    """Return values near zero for `width` variables that satisfy every row, or `None`."""
    tightest: dict[Row, int] = {}
    for row in rows:
        coefficients, constant = row[:-1], row[-1]
        common = gcd(*coefficients)
        if common == 0:
            if constant < 0:
                return None
            continue
        if common > 1:
            coefficients, constant = tuple([c // common for c in coefficients]), constant // common
        tightest[coefficients] = min(constant, tightest.get(coefficients, constant))
    if not tightest:
        return [0] * width
    budget.spend(len(tightest) * (1 + width // 8))
    system = [(*coefficients, constant) for coefficients, constant in tightest.items()]
    equality = None
    for coefficients, constant in tightest.items():
        reverse = tightest.get(tuple([-c for c in coefficients]))
        if reverse is not None and constant + reverse <= 0:
            if constant + reverse < 0:
                return None
            equality = (*coefficients, constant)
    if equality:
        return _eliminate_equality(system, equality, width, budget)
    return _eliminate_variable(system, width, budget)


def _eliminate_equality(
    rows: list[Row], equality: Row, width: int, budget: Budget
) -> list[int] | None:
    """Solve for a variable with coefficient 1, or take one step of Euclid towards one."""
    column = min((i for i in range(width) if equality[i]), key=lambda i: abs(equality[i]))
    pivot = equality[column]
    change = [c // pivot for c in equality]  # the old variable is the new one less `change`
    if abs(pivot) != 1:
        change[column] = 0
    changed = [
        tuple([c - row[column] * d for c, d in zip(row, change, strict=True)]) for row in rows
    ]
    point = integer_point(changed, width, budget)
    if point is not None:
        point[column] -= value_at(tuple(change), point)
    return point


def _eliminate_variable(rows: list[Row], width: int, budget: Budget) -> list[int] | None:
    def cost(column: tuple[int, ...]) -> tuple[bool, int]:
        inexact = max(column) > 1 and min(column) < -1
        return inexact, sum(c > 0 for c in column) * sum(c < 0 for c in column)

    columns = list(zip(*rows, strict=True))[:-1]
    (_, pairs), column = min((cost(c), -i) for i, c in enumerate(columns) if any(c))
    column = -column
    budget.spend(pairs)
    lower = [row for row in rows if row[column] > 0]
    upper = [row for row in rows if row[column] < 0]
    others = [row for row in rows if row[column] == 0]

    # The real shadow holds every solution; over the dark shadow an integer always fits.
    for dark in (False, True):
        shadow = list(others)
        for low in lower:
            for high in upper:
                a, b = low[column], -high[column]
                row = [b * c + a * d for c, d in zip(low, high, strict=True)]
                row[-1] -= dark * (a - 1) * (b - 1)
                shadow.append(tuple(row))
        point = integer_point(shadow, width, budget)
        if point is None:
            if dark:
                break
            return None
        point[column] = 0
        least = max((-(value_at(row, point) // row[column]) for row in lower), default=None)
        most = min((value_at(row, point) // -row[column] for row in upper), default=None)
        if least is None or most is None or least <= most:
            nearest = 0 if least is None else max(least, 0)
            point[column] = nearest if most is None else min(nearest, most)
            return point

    # A solution that is left lies close to one of the lower bounds.
    steepest = max(-row[column] for row in upper)
    for low in lower:
        for gap in range((low[column] * steepest - low[column] - steepest) // steepest + 1):
            plane = (*low[:-1], low[-1] - gap)
            point = integer_point([*rows, plane, tuple([-c for c in plane])], width, budget)
            if point is not None:
                return point
    return None
