"""Python's wrapping and clamping of bounds, for integers and expressions alike.

A backward range is a forward one on the mirrored axis, with bounds `~start:~stop`.
"""

from collections.abc import Callable
from functools import partial

from stridecut.symbolic import Bool, Facts, Int, branch, choose, greatest, least, quotient
from stridecut.symbolic.expr import FloorDiv, Max, Min, Select, Sum, Symbol, add, assemble, floordiv

_MAX_RAMP_STEP = 2**20

type Forward = Callable[[Facts, Int | None, Int | None, Int], Int]


def _mirror[T: (int, Int)](bound: T | None) -> T | None:
    return None if bound is None else ~bound


def _by_direction(
    facts: Facts, start: Int | None, stop: Int | None, step: Int, forward: Forward, back: Forward
) -> Int:
    def mirrored(inside: Facts) -> Int:
        return back(inside, _mirror(start), _mirror(stop), -step)

    return branch(facts, step >= 0, lambda inside: forward(inside, start, stop, step), mirrored)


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


def _spans(size: Int, begin: Int, end: Int | None, begin_wraps: bool, end_wraps: bool) -> list[Int]:
    """Return `min(stop, size) - max(start, 0)` as the differences whose least it is."""
    ends = [size] if end is None else [size + end] if end_wraps else [end, size]
    if not begin_wraps:
        return [bound - begin for bound in ends]
    if end is None:
        return [-begin, size]
    return [end - begin, *ends] if end_wraps else [-begin, *ends, end - begin - size]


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
            span = greatest(
                facts, least(facts, *_spans(size, begin, end, begin_wraps, end_wraps)), 0
            )
            return quotient(facts, span + step - 1, step)

        def with_begin(facts: Facts, wraps: bool) -> Int:
            return _by_sign(facts, 0 if end is None else end, lambda f, w: count(f, wraps, w))

        return _by_sign(facts, begin, with_begin)

    return _by_direction(facts, start, stop, step, forward, forward)


def _ramp_count(
    facts: Facts, size: Int, start: int | None, stop: int | None, step: int
) -> Int | None:
    """Shortcut for constant bounds on `max(min(core, cap), 0)`, which is what they give too."""
    if step < 0:
        start, stop, step = _mirror(start), _mirror(stop), -step
    start, core, cap = start or 0, size, facts.limit
    if type(core) is not Symbol:
        if type(core) is Max and core.args[1:] == (0,):
            core = core.args[0]
        if type(core) is Min and type(core.args[1]) is int:
            core, cap = core.args
    span = facts.settled_bounds(core)
    if (
        span is None
        or isinstance(core, (int, Min, Max))
        or step > _MAX_RAMP_STEP
        or core.weight > 6
    ):
        return None
    low, high = span[0], min(span[1], facts.limit)
    shift, falling = -start if start > 0 else 0, None
    cap = cap + shift if stop is None or stop >= 0 else cap + shift + stop
    if start < 0:
        cap = min(cap, -start if stop is None or stop >= 0 else stop - start)
    if stop is not None and stop < 0:
        shift += stop
    elif stop is not None:
        cap = min(cap, stop + shift)
        if start < 0 and stop - start - high < cap:  # the window slides past the stop
            if core is not size or low > 0:
                return None
            falling = floordiv(add(stop - start + step - 1, size, -1), step)
    shift += step - 1
    low, high, cap = (low + shift) // step, (high + shift) // step, (cap + step - 1) // step
    if min(high, cap) <= max(low, 0):
        return max(min(low, cap), 0)
    if type(core) is Symbol and step > 1:
        count: Int = FloorDiv(Sum(((core, 1),), shift % step) if shift % step else core, step)
        count = add(count, shift // step)
    else:
        count = floordiv(add(core, shift), step)
        if type(count) is not Symbol and facts.settled_bounds(count) is None:
            return None
    if falling is not None and stop is not None:
        caps = [cap] if cap < min(high, (stop - start + step - 1) // step) else []
        return Max(assemble(Min, [count, falling, *caps]), 0)
    count = Min(count, cap) if cap < high else count
    return Max(count, 0) if low < 0 else count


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
        count = _ramp_count(facts, size, start, stop, step)
        if count is not None:
            return count
    return general_count(facts, size, start, stop, step)


def range_is_empty(facts: Facts, size: Int, start: Int, stop: Int, step: Int) -> Bool:
    """Return the condition that `start:stop:step` takes nothing."""
    if type(start) is int and type(stop) is int and type(step) is int:
        begin, end = (start, stop) if step > 0 else (~start, ~stop)
        # Where one of `_spans` is 0 or less, without building those that are constants.
        if begin >= 0 > end:
            return size <= begin - end
        if end <= begin or end == 0:
            return True
        if begin < 0 <= end:
            return (size <= 0) | (size >= end - begin)
        return size <= (begin if begin >= 0 else -end)
    return range_count(facts, size, start, stop, step) <= 0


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
