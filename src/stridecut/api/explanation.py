"""An explanation of a slice, and how it prints."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, NamedTuple

from stridecut.api.infer import PublicShape
from stridecut.core.scope import Shape
from stridecut.core.selection import Selection
from stridecut.dialects.base.attributes import to_json
from stridecut.symbolic import Expr

MAX_PICTURE_CELLS = 256
MAX_PICTURE_COLUMNS = 24


class AxisRow(NamedTuple):
    """What happens to one input axis, or where a new axis comes in. Fields are text."""

    axis: str
    size: str
    first: str
    step: str
    count: str  # type: ignore[assignment]
    output_axis: str


class Panel(NamedTuple):
    """The last two axes of the input at `position`. A chosen cell holds its place in the output."""

    position: tuple[int, ...]
    rows: list[list[int | None]]


@dataclass(frozen=True)
class Explanation:
    """What a slice does. `python` is `None` if it cannot be spelled without more of the shape."""

    python: str | None
    input_shape: PublicShape
    shape: PublicShape
    axes: tuple[AxisRow, ...]
    conditions: tuple[str, ...]
    hazards: tuple[str, ...]
    picture: tuple[Panel, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "python": self.python,
            "input_shape": to_json(self.input_shape),
            "shape": to_json(self.shape),
            "axes": [row._asdict() for row in self.axes],
            "conditions": list(self.conditions),
            "hazards": list(self.hazards),
        }

    def lines(self, highlight: Callable[[str], str] = str) -> Iterator[str]:
        """Yield the printed form. `highlight` styles the picture's chosen cells."""
        yield f"python  {self.python or 'cannot be told without more of the shape'}"
        yield f"input   {format_shape(self.input_shape)}"
        yield f"output  {format_shape(self.shape)}"
        if self.axes:
            yield ""
            yield from _table([[name.replace("_", " ") for name in AxisRow._fields], *self.axes])
        for title, items in (("conditions", self.conditions), ("hazards", self.hazards)):
            if items:
                yield from ("", title, *[f"  {item}" for item in items])
        cells = [cell or 0 for panel in self.picture for row in panel.rows for cell in row]
        width = len(str(max(cells, default=0))) + 1
        for position, rows in self.picture:
            yield ""
            if position:
                yield f"x[{', '.join(map(str, position))}]"
            for row in rows:
                yield "".join(
                    f"{'.':>{width}}" if cell is None else highlight(f"{cell:>{width}}")
                    for cell in row
                )

    def __str__(self) -> str:
        return "\n".join(self.lines())

    __repr__ = __str__


def format_shape(shape: Sequence[object] | None) -> str:
    if shape is None:
        return "unknown rank"
    sizes = ["?" if size is None else str(size) for size in shape]
    return f"({', '.join(sizes)}{',' * (len(sizes) == 1)})"


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths, strict=False)).rstrip()


def draw(sizes: Shape, selection: Selection) -> tuple[Panel, ...]:
    """Return the picture of a small selection in integers, and nothing for any other."""
    numbers = [*sizes, *selection.firsts, *[part for axis in selection.axes for part in axis[1:]]]
    if any(isinstance(number, Expr) for number in numbers):
        return ()
    shape, counts = ([n for n in ns if isinstance(n, int)] for ns in (sizes, selection.shape))
    if not shape or not 0 < prod(shape) <= MAX_PICTURE_CELLS or shape[-1] > MAX_PICTURE_COLUMNS:
        return ()
    places = {}
    for place, steps in enumerate(product(*map(range, counts))):
        element = list(selection.firsts)
        for taken, axis in zip(steps, selection.axes, strict=True):
            if axis.source is not None:
                element[axis.source] += taken * axis.step
        places[tuple(element)] = place
    *outer, rows, columns = shape if len(shape) > 1 else (1, *shape)
    return tuple(
        Panel(
            position,
            [
                [places.get((*position, row, column)[-len(shape) :]) for column in range(columns)]
                for row in range(rows)
            ],
        )
        for position in product(*map(range, outer))
    )
