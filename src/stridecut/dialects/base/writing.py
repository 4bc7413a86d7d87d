"""What a framework states so that slices can be converted to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Literal, NamedTuple

from stridecut.core.index import MAX_RANK
from stridecut.dialects.base.op import Op
from stridecut.symbolic import INT64_MAX, INT64_MIN, Bool, Int, maximum, where


class AxisRange(NamedTuple):
    """A Python range on one axis. With `pick`, it holds one element and the axis is removed."""

    axis: int  # negative if it is counted from the back of an unknown rank
    size: Int
    start: Int | None = None
    stop: Int | None = None
    step: Int = 1
    pick: bool = False
    forward: Bool = True

    @property
    def whole(self) -> bool:
        return self.start is None and self.stop is None and self.step == 1

    def closed(self, limit: int) -> tuple[Int, Int, Int]:
        """Return start, stop and step, with numbers up to `limit` in place of absent bounds."""
        start, stop = self.start, self.stop
        if start is None:
            start = where(self.forward, 0, -1)
        if stop is None:
            end = self.size if isinstance(self.size, int) else limit
            stop = where(self.forward, end, ~end)
        return start, stop, self.step

    def counted(self) -> tuple[Int, Int, Int]:
        """Return first, count and step, for a pick or for bounds that are inside the axis."""
        _, size, start, stop, step, pick, forward = self
        if start is None and stop is None and step == 1:
            return 0, size, 1
        if pick:
            first = start or 0
            return where(first >= 0, first, first + size), 1, 1
        if forward is True:
            first = start or 0
            return first, ((size if stop is None else stop) - first + step - 1) // step, step
        first = size - 1 if start is None else start
        return maximum(first, 0), (first - (-1 if stop is None else stop) - step - 1) // -step, step


type Wish = AxisRange | EllipsisType | None
"""A range on one axis, the axes of unknown number, or a new axis."""


class Plan(NamedTuple):
    """The work of one slice op, axis by axis."""

    entries: Sequence[Wish]

    @property
    def parts(self) -> list[AxisRange]:
        return [entry for entry in self.entries if type(entry) is AxisRange]

    @property
    def changed(self) -> list[AxisRange]:
        return [entry for entry in self.entries if type(entry) is AxisRange and not entry.whole]

    def trimmed(self) -> Plan:
        """Return the plan without the whole axes at its end, unless they place others."""
        entries = list(self.entries)
        while entries and (entries[-1] is ... or (entries[-1] and entries[-1].whole)):
            entries.pop()
        return self if ... in entries else Plan(entries)

    def columns(self, limit: int) -> tuple[list[int], list[Int], list[Int], list[Int]]:
        """Return the axes, starts, stops and steps of the changed parts."""
        axes, starts, stops, steps = [], [], [], []
        for part in self.entries:
            if type(part) is AxisRange:
                axis, _, start, stop, step, _, _ = part
                if start is None or stop is None:
                    if part.whole:
                        continue
                    start, stop, step = part.closed(limit)
                axes.append(axis)
                starts.append(start)
                stops.append(stop)
                steps.append(step)
        return axes, starts, stops, steps


@dataclass(frozen=True, eq=False, kw_only=True)
class Limits:
    """What a slice op can do. A profile is the same op under narrower limits."""

    steps: Literal["unit", "forward", "any"] = "any"
    flips: bool = False
    """Whether the framework has `flip`, to go backward where the op cannot."""
    subsamples: bool = False
    """Whether steps are left to `subsample`, since no op of the target has any."""
    clamps: bool = True
    """Whether bounds wrap and clamp much as Python's do. If not, they are kept in range."""
    wraps: bool = False
    """Whether a bound may count from the end even though it does not clamp."""
    picks: Literal["never", "in range", "checked"] = "never"
    """Whether it removes axes, and whether it then refuses an index that is out of range."""
    unchecked: bool = False
    """Whether a range outside its axis may be a fault, and so cannot stand for a refused index."""
    new_axes: Literal["never", "beside a cut", "always"] = "never"
    open_rank: Literal["never", "front", "nonempty gap", "both ends"] = "never"
    """Which axes it can name without knowing the rank."""
    min_rank: int = 0
    max_rank: int = MAX_RANK
    whole_first_axis: tuple[int, ...] = ()
    """The ranks at which it cannot slice axis 0."""
    max_size: int = INT64_MAX
    max_batch: int = INT64_MAX
    """The most that axis 0 may hold at `max_rank`."""
    safe_steps: range = range(INT64_MIN, INT64_MAX + 1)
    """The constant steps that it takes on a symbolic or vast size."""
    expressions: bool = True
    """Whether a bound may be other than a constant."""
    dynamic: bool = True
    """Whether a size may be other than a constant."""
    empty: bool = True
    """Whether it takes and gives tensors with no elements."""
    empty_input: bool = True
    """Whether it takes one, if it gives them."""
    empty_steps: bool = True
    """Whether a range with a step may be empty."""
    helpers_too: bool = False
    """Whether `min_rank`, `max_rank` and `empty` hold for every tensor, and so for helper ops."""
    drops_leading_ones: bool = False


@dataclass(frozen=True, eq=False)
class Writer(Limits):
    """How to write one op. It is never given a plan beyond its limits.

    Where bounds are safe need not be stated: the lowering asks the op's own reader.
    """

    op: type[Op]
    write: Callable[[Plan], Sequence[Op]]
    always_right: bool = False
    """Whether `write` is right for every range inside its axis, so the reader need not be asked.

    For an op that counts its elements, each such proof would divide and multiply by the step.
    """


def python_function(names: list[str], sizes: list[str], lines: list[str], rank: int | None) -> str:
    """Return `apply`, given its parameters, the sizes that it reads, and its statements."""
    body = "\n".join([*sizes, *lines, "return x"]).replace("\n", "\n    ")
    return f"\ndef apply({', '.join(['x', *names])}):\n    {body}"


class Source(NamedTuple):
    """How to print ops as a function of `x`."""

    header: str
    statements: Mapping[str, str]
    """For each op's name, lines that update `x`.

    `{key}` stands for an attribute, and `{arguments}` for `key=value, ...` of all that are given.
    """
    size: str = "x.shape[{}]"
    definitions: Sequence[str] = ()
    """Python functions, each printed only if the code calls it. The last of a name counts."""
    show: Callable[[object], str] = repr
    """Writes an attribute in the source's language."""
    function: Callable[[list[str], list[str], list[str], int | None], str] = python_function
    reserved: Sequence[str] = ()
    """Names that no symbol may take, beside Python's own and those in the text above."""


class Target(NamedTuple):
    """A framework's writers, the plainest first. The registry fills in its name."""

    writers: tuple[Writer, ...]
    source: Source
    name: str = ""

    @property
    def limits(self) -> Limits:
        return most_able(self.writers)


def most_able(writers: Sequence[Writer]) -> Writer:
    """Return the writer that takes the most steps."""
    return max(writers, key=lambda writer: ("unit", "forward", "any").index(writer.steps))


BY_RESHAPING = {
    "squeeze": "x = squeeze(x, {axes})",
    "unsqueeze": "x = unsqueeze(x, {axes})",
    "subsample": "for axis, step in zip({axes}, {steps}):\n"
    "    x = subsample(x, axis % len(x.shape), step)",
}
"""Statements for a source that has `RESHAPING` among its definitions."""

RESHAPING = (
    """\
def squeeze(x, axes):
    assert all(x.shape[axis] == 1 for axis in axes), "index out of range"
    gone = [axis % len(x.shape) for axis in axes]
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in gone])""",
    """\
def unsqueeze(x, axes):
    shape = list(x.shape)
    for axis in sorted(axis % (len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return reshape(x, shape)""",
    '''\
def subsample(x, axis, step):
    """Fold the axis into blocks of `step` elements, and keep the first of each."""
    shape, size = list(x.shape), x.shape[axis]
    shape[axis] = -(-size // step)
    if size <= step or 0 in shape:
        return head(x, axis, shape[axis])
    if size % step:  # fill the last block, with elements that are then dropped
        x = concat(x, head(x, axis, -size % step), axis)
    outer, inner = math.prod(shape[1 : axis + 1]), math.prod(shape[axis + 1 :])
    sizes, place = fold(shape[0], outer, step, inner)
    return reshape(head(reshape(x, sizes), place, 1), shape)''',
    "def fold(batch, outer, step, inner):\n    return [batch, outer, step, inner], 2",
)
"""The helper ops, for a source that imports `math` and defines `reshape(x, shape)`.

`subsample` also needs `head(x, axis, count)` and `concat(x, y, axis)`.
"""


def one_axis_at_a_time(statement: str) -> str:
    """Return `unsqueeze` for a framework whose `statement` inserts the single `axis`."""
    axes = "sorted(axis % (len(x.shape) + len({axes})) for axis in {axes})"
    return f"for axis in {axes}:\n    {statement}"


def checked_squeeze(statement: str, test: str = "x.shape[axis] == 1") -> str:
    """Return `squeeze` for a framework whose `statement` skips longer axes silently."""
    return f'assert all({test} for axis in {{axes}}), "index out of range"\n{statement}'
