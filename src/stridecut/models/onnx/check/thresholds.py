"""The sizes at which a model's slices change their behaviour."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from stridecut.api.reading import select
from stridecut.core.scope import Indeterminate, Scope
from stridecut.errors import InvalidSliceError, UndefinedSliceError
from stridecut.models.onnx.shapes.results import Analysis, OnnxSlice
from stridecut.symbolic import Bool, Int, eq
from stridecut.symbolic.conditions import Compare
from stridecut.symbolic.expr import FloorDiv, Max, Min, Node
from stridecut.symbolic.rewriting import walk

MAX_TURNS = 1_000


class Threshold(NamedTuple):
    """A clamp, choice or rounding in what a slice takes, in terms of the inputs' sizes."""

    site: OnnxSlice
    atom: Node
    distance: Int
    """Zero where it changes sides."""
    sides: tuple[Bool, ...]


def thresholds_of(analysis: Analysis) -> list[Threshold]:
    """Return the distinct turns, worked out from the assumptions alone."""
    turns: dict[tuple[Node, Int], Threshold] = {}
    seen = set()
    for site in analysis.slices:
        if site.shape_in is None or (site.op, site.shape_in) in seen or len(turns) >= MAX_TURNS:
            continue
        seen.add((site.op, site.shape_in))
        try:
            selection = select([site.op], site.shape_in, Scope(analysis.assumed))
        except Indeterminate, InvalidSliceError, UndefinedSliceError:
            continue
        inherited = {part for size in site.shape_in for part in walk(size)}
        for value in (*selection.shape, *selection.firsts):
            for atom in walk(value):
                if atom not in inherited and analysis.symbols.determine(atom):
                    for distance, sides in _changes(atom):
                        turns.setdefault((atom, distance), Threshold(site, atom, distance, sides))
    return list(turns.values())


def _changes(atom: Node) -> Iterator[tuple[Int, tuple[Bool, ...]]]:
    if isinstance(atom, Min | Max):
        yield from ((a - b, (a <= b, a >= b)) for a, b in combinations(atom.args, 2))
    elif type(atom) is Compare:
        yield atom.value, (atom,)
    elif type(atom) is FloorDiv:
        numerator, divisor = atom.args
        yield numerator - 2 * divisor, (eq(numerator % divisor, 0),)
