"""Rules that several frameworks share, for integer and symbolic sizes alike."""

from stridecut.core.clamp import range_count, range_first, wrap
from stridecut.core.index import WHOLE, Range
from stridecut.symbolic import INT64_MAX, Bool, Facts, Int, choose, greatest, least, ne, simplify

type Bounded = tuple[Int | None, Int | None, Int]
"""`start, stop, step` with no unknowns."""


def as_range(bounds: Bounded) -> Range:
    return WHOLE if bounds == (None, None, 1) else Range(*bounds)


def clamp(facts: Facts, size: Int, bound: Int, low: Int, high: Int) -> Int:
    """Wrap a bound, then clamp it. `low` wins if it is above `high`."""
    if type(bound) is int and type(size) is int and type(low) is int and type(high) is int:
        return max(min(bound + size if bound < 0 else bound, high), low)
    return greatest(facts, least(facts, wrap(facts, size, bound), high), low)


def python_clamp(facts: Facts, size: Int, bound: Int, step: Int) -> Int:
    """Return where Python puts a bound: in `[0, size]`, or `[-1, size - 1]` going backward."""
    low = choose(facts, step >= 0, 0, -1)
    return clamp(facts, size, bound, low, size + low)


def start_inside(facts: Facts, size: Int, start: Int, stop: Int | None, step: Int) -> Int:
    """Return the Python start that means what ONNX's does: going backward, never before 0."""
    if type(step) is int and (step > 0 or (type(start) is int and start >= -1)):
        return start
    harmless = (step >= 0) | (start >= -size) | (stop is not None and stop >= -size)
    if start == -1 or facts.proves(harmless):
        return start
    return choose(facts, step >= 0, start, greatest(facts, start, -size))


def starts_before_axis(size: Int, start: Int, stop: Int | None, step: Int) -> Bool:
    """Where ONNX's rule takes element 0 and Python's takes nothing."""
    return (step < 0) & (start < -size) & (stop is None or stop < -size) & (size > 0)


def ranges_differ(facts: Facts, size: Int, a: Bounded, b: Bounded) -> Bool:
    """Where two Python ranges take different elements from an axis."""
    if a == b:
        return False
    count = range_count(facts, size, *a)
    moved = ne(range_first(facts, size, a[0], a[2]), range_first(facts, size, b[0], b[2]))
    return (
        ne(count, range_count(facts, size, *b))
        | ((count > 0) & moved)
        | ((count > 1) & ne(a[2], b[2]))
    )


def where_sound(facts: Facts, sound: Bool, bounds: tuple[Int, Int, Int], count: Int) -> Range:
    """Return the range where it is `sound`, and elsewhere any range of `count` elements.

    A runtime may take bounds that leave the axis, so long as another axis empties the result.
    """
    start, stop, step = bounds
    sound = simplify(facts, sound)
    return Range(*[choose(facts, sound, *pair) for pair in ((start, 0), (stop, count), (step, 1))])


def counted_range(
    facts: Facts, size: Int, first: Int, count: Int, step: Int
) -> tuple[Int, Int, Int]:
    """Return Python's bounds for `count` elements from `first`, all of them inside the axis."""
    last = first + (count - 1) * step
    step = choose(facts, ne(step, 0), step, 1)
    stop = choose(facts, step > 0, last + 1, choose(facts, last > 0, last - 1, -size - 1))
    return first, choose(facts, count > 0, stop, first), step


def length_excess(facts: Facts, size: Int, bounds: Bounded, limit: int = INT64_MAX) -> Int:
    """Return by how much `distance + |step| - 1` passes `limit`: overflow, if above 0.

    With an everyday step that takes an axis of over half the limit, which symbols are
    taken not to reach: `::2` is valid at every size.
    """
    start, stop, step = bounds
    if not isinstance(step, int):
        return 0
    if abs(step) <= limit // 2 + 1 and not (isinstance(size, int) and size > limit // 2):
        return 0
    return range_count(facts, size, start, stop, 1 if step > 0 else -1) + abs(step) - 1 - limit
