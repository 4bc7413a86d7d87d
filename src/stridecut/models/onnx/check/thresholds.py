"""The sizes at which a model's slices change their behaviour."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from stridecut.api.reading import select
from stridecut.core.scope import Indeterminate, Scope
from stridecut.errors import InvalidSliceError, UndefinedSliceError
from stridecut.models.onnx.shapes.results import Analysis, OnnxSlice
from stridecut.symbolic import Bool, Compare, FloorDiv, Int, Max, Min, Node, eq, walk

MAX_THRESHOLDS = 1_000


class Threshold(NamedTuple):
    """A clamp, choice or rounding in what a slice takes, in terms of the inputs' sizes."""

    at: OnnxSlice
    atom: Node
    distance: Int
    """Zero where it changes sides."""
    sides: tuple[Bool, ...]


def thresholds_of(analysis: Analysis) -> list[Threshold]:
    """Return the distinct thresholds, worked out from the assumptions alone."""
    thresholds: dict[tuple[Node, Int], Threshold] = {}
    distinct = {(sliced.op, sliced.shape_in): sliced for sliced in reversed(analysis.slices)}
    for sliced in analysis.slices:
        if len(thresholds) >= MAX_THRESHOLDS:
            break
        if sliced.shape_in is None or distinct[sliced.op, sliced.shape_in] is not sliced:
            continue
        try:
            selection = select([sliced.op], sliced.shape_in, Scope(analysis.assumed))
        except Indeterminate, InvalidSliceError, UndefinedSliceError:
            continue
        inherited = {part for size in sliced.shape_in for part in walk(size)}
        for value in (*selection.shape, *selection.firsts):
            for atom in walk(value):
                if atom not in inherited and analysis.symbols.determine(atom):
                    for distance, sides in changes(atom):
                        found = Threshold(sliced, atom, distance, sides)
                        thresholds.setdefault((atom, distance), found)
    return list(thresholds.values())


def changes(atom: Node) -> Iterator[tuple[Int, tuple[Bool, ...]]]:
    """Yield the distance to each size at which an atom changes sides, and those sides."""
    if isinstance(atom, Min | Max):
        yield from ((a - b, (a <= b, a >= b)) for a, b in combinations(atom.args, 2))
    elif type(atom) is Compare:
        yield atom.value, (atom,)
    elif type(atom) is FloorDiv:
        numerator, divisor = atom.args
        yield numerator - 2 * divisor, (eq(numerator % divisor, 0),)
