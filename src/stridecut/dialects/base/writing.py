"""What a framework states so that slices can be converted to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Literal, NamedTuple

from stridecut.core.index import MAX_RANK
from stridecut.dialects.base.op import Op
from stridecut.symbolic import INT64_MAX, INT64_MIN, Bool, Int, where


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


@dataclass(frozen=True, eq=False)
class Writer:
    """How to write one op, and what that op can do. It is never given a plan beyond that.

    Where bounds are safe need not be stated: the lowering asks the op's own reader.
    """

    op: type[Op]
    write: Callable[[Plan], Sequence[Op]]
    steps: Literal["unit", "forward", "any"] = "any"
    flips: bool = False
    """Whether the framework goes backward with `flip`, having no negative step."""
    clamps: bool = True
    """Whether bounds wrap and clamp much as Python's do. If not, they are kept in range."""
    picks: Literal["never", "in range", "checked"] = "never"
    """Whether it removes axes, and whether it then refuses an index that is out of range."""
    new_axes: Literal["never", "beside a cut", "always"] = "never"
    open_rank: Literal["never", "front", "nonempty gap", "both ends"] = "never"
    """Which axes it can name without knowing the rank."""
    max_rank: int = MAX_RANK
    safe_steps: range = range(INT64_MIN, INT64_MAX + 1)
    """The constant steps that it takes on a symbolic or vast size."""
    expressions: bool = True
    empty: bool = True
    """Whether it takes and gives tensors with no elements."""
    drops_leading_ones: bool = False


def python_function(names: list[str], sizes: list[str], lines: list[str], rank: int | None) -> str:
    """Return `apply`, given its parameters, the sizes that it reads, and its statements."""
    body = "\n".join([*sizes, *lines, "return x"]).replace("\n", "\n    ")
    return f"\ndef apply({', '.join(['x', *names])}):\n    {body}"


class Source(NamedTuple):
    """How to print ops as a function of `x`."""

    header: str
    statements: Mapping[str, str]
    """For each op's name, lines that update `x`. `{key}` stands for an attribute."""
    size: str = "x.shape[{}]"
    show: Callable[[object], str] = repr
    """Writes an attribute in the source's language."""
    function: Callable[[list[str], list[str], list[str], int | None], str] = python_function
    reserved: Sequence[str] = ()
    """Names that no symbol may take, beside Python's own and those in the text above."""


class Target(NamedTuple):
    """A framework's writers, the plainest first."""

    writers: tuple[Writer, ...]
    source: Source


def one_axis_at_a_time(statement: str) -> str:
    """Return `unsqueeze` for a framework whose `statement` inserts the single `axis`."""
    axes = "sorted(axis % (len(x.shape) + len({axes})) for axis in {axes})"
    return f"for axis in {axes}:\n    {statement}"


def checked_squeeze(statement: str, test: str = "x.shape[axis] == 1") -> str:
    """Return `squeeze` for a framework whose `statement` skips longer axes silently."""
    return f'assert all({test} for axis in {{axes}}), "index out of range"\n{statement}'
