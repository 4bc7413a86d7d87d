"""Python's wrapping and clamping of bounds, for integers and expressions alike.

A backward range is a forward one on the mirrored axis, with bounds `~start:~stop`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from stridecut.symbolic import Facts, Int, Symbol, branch, choose, greatest, least, quotient
from stridecut.symbolic.expr import FloorDiv, Max, Min, Select, Sum

Forward = Callable[[Facts, "Int | None", "Int | None", Int], Int]


def _by_direction(
    facts: Facts, start: Int | None, stop: Int | None, step: Int, forward: Forward, back: Forward
) -> Int:
    def mirrored(known: Facts) -> Int:
        return back(
            known, None if start is None else ~start, None if stop is None else ~stop, -step
        )

    return branch(facts, step >= 0, lambda known: forward(known, start, stop, step), mirrored)


def _by_sign(facts: Facts, bound: Int, then: Callable[[Facts, bool], Int]) -> Int:
    """Call `then(facts, wraps)` for each sign that the bound can have."""
    if isinstance(bound, int):
        return then(facts, bound < 0)
    return branch(facts, bound >= 0, lambda f: then(f, False), lambda f: then(f, True))


def _open_ends(facts: Facts, start: Int | None, stop: Int | None) -> tuple[Int, Int | None]:
    """No size passes the limit, so a bound at the limit is as good as absent."""
    if start is None or (isinstance(start, int) and start <= -facts.limit):
        start = 0
    return start, None if isinstance(stop, int) and stop >= facts.limit else stop


def general_count(facts: Facts, size: Int, start: Int | None, stop: Int | None, step: Int) -> Int:
    """The definition of `range_count`, with no shortcut."""
    if type(size) is Select:
        test, *arms = size.args
        cases = [
            partial(general_count, size=arm, start=start, stop=stop, step=step) for arm in arms
        ]
        return branch(facts, test, *cases)

    def forward(facts: Facts, start: Int | None, stop: Int | None, step: Int) -> Int:
        begin, end = _open_ends(facts, start, stop)

        def count(facts: Facts, begin_wraps: bool, end_wraps: bool) -> Int:
            # min(stop, size) - max(start, 0), as a minimum of the differences that can be least.
            ends = [size] if end is None else [size + end] if end_wraps else [end, size]
            if end is not None and end_wraps and begin_wraps:
                spans = [end - begin, *ends]
            elif begin_wraps:
                spans = [-begin, *ends] + ([] if end is None else [end - begin - size])
            else:
                spans = [bound - begin for bound in ends]
            span = greatest(facts, least(facts, *spans), 0)
            return quotient(facts, span + step - 1, step)

        def with_begin(facts: Facts, wraps: bool) -> Int:
            return _by_sign(facts, 0 if end is None else end, lambda f, w: count(f, wraps, w))

        return _by_sign(facts, begin, with_begin)

    return _by_direction(facts, start, stop, step, forward, forward)


_SMALL = 2**29  # far enough from every limit that no bound is an open end in disguise


def _symbol_count(size: Symbol, start: int | None, stop: int | None, step: int) -> Int | None:
    """Build `max(min((size + shift) // step, cap), 0)` directly, for the commonest case."""
    if step < 0:
        start, stop, step = (
            None if start is None else ~start,
            None if stop is None else ~stop,
            -step,
        )
    start = start or 0
    if not (-_SMALL < start < _SMALL and step < _SMALL and (not stop or -_SMALL < stop < _SMALL)):
        return None
    shift, cap = (-start, None) if start >= 0 else (0, -start)
    if stop is not None:
        if start < 0 <= stop:
            return None  # rises, then falls
        if stop < 0:
            shift += stop
        if (start < 0) == (stop < 0):
            cap = stop - start
    if cap is not None and cap <= 0:
        return 0
    whole, rest = divmod(shift + step - 1, step)
    count: Int = size
    if step > 1:
        count = FloorDiv(Sum(((size, 1),), rest) if rest else size, step)
    if whole:
        count = Sum(((count, 1),), whole)  # type: ignore[arg-type]
    if cap is not None:
        count = Min(count, (cap + step - 1) // step)
    return Max(count, 0) if whole < 0 else count


def range_count(facts: Facts, size: Int, start: Int | None, stop: Int | None, step: Int) -> Int:
    """Return how many elements `start:stop:step` takes from an axis. The step is not zero.

    >>> range_count(Facts(), Symbol("n"), 1, -1, 1)
    max(n - 2, 0)
    """
    if (
        type(step) is int
        and (start is None or type(start) is int)
        and (stop is None or type(stop) is int)
    ):
        if type(size) is int:
            return len(range(size)[start:stop:step])
        if not start and stop is None and step == 1:
            return size
        if type(size) is Symbol and facts.blank:
            count = _symbol_count(size, start, stop, step)
            if count is not None:
                return count
    return general_count(facts, size, start, stop, step)


def range_first(facts: Facts, size: Int, start: Int | None, step: Int) -> Int:
    """Return the position of a range's first element, wherever it has one."""

    def forward(facts: Facts, start: Int | None, stop: Int | None, step: Int) -> Int:
        begin, _ = _open_ends(facts, start, None)
        return _by_sign(
            facts, begin, lambda f, wraps: greatest(f, size + begin, 0) if wraps else begin
        )

    if type(size) is int and type(step) is int and (start is None or type(start) is int):
        return range(size)[start::step].start
    return _by_direction(facts, start, None, step, forward, lambda *args: size - 1 - forward(*args))


def wrap(facts: Facts, size: Int, position: Int) -> Int:
    """Return a position counted from the front: `size` is added once to a negative one."""
    return choose(facts, position >= 0, position, position + size)
