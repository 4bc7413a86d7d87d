"""Explaining a slice: its Python spelling, its shape, its conditions and its hazards."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from stridecut.api.explanation import AxisRow, Explanation, draw
from stridecut.api.infer import shape_after
from stridecut.api.reading import open_scope, read
from stridecut.api.spec import Spec, ops_of
from stridecut.core.index import (
    AXIS_SIZE,
    Index,
    Range,
    Reach,
    abbreviate,
    expand,
    format_index,
    map_bounds,
)
from stridecut.core.scope import Indeterminate, Scope, Shape, ShapeLike, mentions_placeholder
from stridecut.core.selection import Selection, resolve
from stridecut.dialects.base.op import Hazard, Op
from stridecut.dialects.numpy import BasicIndex
from stridecut.errors import InvalidSliceError, UndefinedSliceError
from stridecut.symbolic import Assumptions, Symbol, Undecided, simplify, substitute

_PLACEHOLDER = re.compile(r"\?\d+")
_RANKS_TRIED = 10


def explain(spec: Spec, shape: ShapeLike = None, assume: Assumptions = ()) -> Explanation:
    """Return the Python spelling, output shape, conditions on sizes and hazards of a spec.

    Raises as `infer_shape` does. In the text, an unknown size on axis 2 is called `size_2`.

    >>> found = explain("tf.Slice(begin=[1], size=[2])", ("n",))
    >>> found.python, found.shape, found.conditions
    ('x[1:3]', (2,), ('n >= 3',))
    """
    ops = ops_of(spec)
    scope = open_scope(ops, assume)
    if shape is None:
        return _explain_unranked(ops, scope)
    sizes = scope.shape(shape)
    inferring = scope.fork()
    output = shape_after(ops, sizes, inferring)
    reading = _Reading(ops, sizes, scope, [str(axis) for axis in range(len(sizes))])
    selection = reading.selection
    indices = [
        index if isinstance(op, BasicIndex) else abbreviate(index)
        for op, index in zip(ops, reading.indices, strict=False)
    ]
    return Explanation(
        python=None if selection is None else "x" + "".join(map(reading.spell, indices)),
        input_shape=tuple([None if mentions_placeholder(size) else size for size in sizes]),
        shape=None if output is None else tuple(map(inferring.public, output)),
        axes=tuple(reading.rows()),
        conditions=tuple(reading.conditions()),
        hazards=tuple(reading.hazards()),
        picture=() if selection is None else draw(sizes, selection),
    )


class _Reading:
    """Ops read on one shape, whose axes have the given labels."""

    def __init__(self, ops: Sequence[Op], shape: Shape, scope: Scope, labels: list[str]) -> None:
        self.shape, self.scope, self.labels = shape, scope, labels
        self.assumed = scope.facts
        self.indices: list[Index] = []
        self.possible: list[Hazard] = []
        self.selection: Selection | None = Selection.whole(shape)
        self.names = {
            size.name: f"size_{label.replace('-', 'back_')}"
            for size, label in zip(shape, labels, strict=True)
            if isinstance(size, Symbol) and mentions_placeholder(size)
        }
        for op in ops:
            try:
                index = read(op, shape, scope)
                step = resolve(index, shape, scope)
            except Indeterminate:
                self.selection = None
                with suppress(Indeterminate):  # ACL's are known even where its rank is not
                    self._note_hazards(op, shape)
                return
            self._note_hazards(op, shape)
            self.indices.append(
                index if isinstance(op, BasicIndex) else _plain(index, shape, scope)
            )
            self.selection, shape = self.selection.then(step), step.shape

    def _note_hazards(self, op: Op, shape: Shape) -> None:
        for when, text in op.hazards(shape, self.scope):
            self.possible.append(Hazard(when, f"{op.name}: {text}"))

    def text(self, value: object) -> str:
        return _PLACEHOLDER.sub(lambda match: self.names.get(match[0], "?"), str(value))

    def spell(self, index: Index) -> str:
        return self.text(format_index(index))

    def conditions(self) -> Iterator[str]:
        """Yield the requirements that users can act on, less those that later ones imply."""
        listed = [r.condition for r in self.scope.requirements if "?" not in self.text(r.condition)]
        for position, condition in enumerate(listed):
            if not any(
                self.assumed.assume(later).proves(condition) for later in listed[position + 1 :][:8]
            ):
                yield self.text(condition)

    def hazards(self) -> Iterator[str]:
        for when, message in self.possible:
            with suppress(Undecided):
                if self.scope.facts.example(when) is None:
                    continue
            when = simplify(self.scope.facts, when)
            yield self.text(message if when is True else f"{message} (where {when})")

    def rows(self) -> Iterator[AxisRow]:
        if self.selection is None:
            return
        firsts, facts, taken = self.selection.firsts, self.scope.facts, 0

        def row(axis: int | None, *values: object) -> AxisRow:
            start = ("new", "") if axis is None else (self.labels[axis], self.shape[axis])
            texts = [self.text(simplify(facts, value)) for value in (*start, *values)]
            return AxisRow(*["?" if "?" in text else text for text in texts])

        def picks(stop: int) -> Iterator[AxisRow]:
            return (row(axis, firsts[axis], "", 1, "dropped") for axis in range(taken, stop))

        rank, from_back = len(self.selection.axes), False
        for position, (source, count, step) in enumerate(self.selection.axes):
            label = position - rank * from_back
            if source is None:
                yield row(None, "", "", count, label)
                continue
            yield from picks(source)
            taken = source + 1
            if self.labels[source] == "...":
                from_back = True
                yield AxisRow("...", "", "", "", "all", "...")
            else:
                yield row(source, "" if count == 0 else firsts[source], step, count, label)
        yield from picks(len(firsts))


def _plain(index: Index, shape: Shape, scope: Scope) -> Index:
    """Return an op's index with one entry per axis, and without bounds that say nothing."""
    limit, sizes, entries = scope.facts.limit, iter(shape), []
    for entry in expand(index, len(shape)):
        size = None if entry is None else next(sizes)
        if isinstance(entry, Range) and isinstance(entry.step, int):
            start, stop, step = entry
            low, high = (0, limit) if entry.step > 0 else (-1, -limit - 1)
            entry = Range(None if start == low else start, None if stop == high else stop, step)
        if isinstance(size, Symbol) and mentions_placeholder(size):
            (entry,) = map_bounds((entry,), partial(substitute, values={size.name: AXIS_SIZE}))
        entries.append(entry)
    return tuple(entries)


def _explain_unranked(ops: Sequence[Op], scope: Scope) -> Explanation:
    """Explain op by op, each on a shape with one axis more than it names."""
    python: str | None = "x"
    conditions: list[str] = []
    hazards: list[str] = []
    rows: tuple[AxisRow, ...] = ()
    for number, op in enumerate(ops, 1):
        op.validate()
        prefix = f"at slice {number}: " if len(ops) > 1 else ""
        reading, reach = _probe(op, scope)
        hazards += [prefix + text for text in reading.hazards()]
        if reading.selection is None:
            python = None
            continue
        if reach.exact:
            caveat = "" if _needs_rank(op) else ", for this spelling"
            conditions.append(f"{prefix}rank == {reach.front}{caveat}")
        conditions += [prefix + text for text in reading.conditions()]
        rows = () if prefix else tuple(reading.rows())
        (index,) = reading.indices
        if not isinstance(op, BasicIndex):
            index = abbreviate(index, reach)
            if op.lists_axes and reach.front and reach.back:
                conditions.append(f"{prefix}rank >= {reach.front + reach.back}, for this spelling")
        python = python and python + reading.spell(index)
    return Explanation(python, None, None, rows, tuple(conditions), tuple(hazards))


def _needs_rank(op: Op) -> bool:
    """Whether an op takes one rank only, rather than meaning something else at each."""
    try:
        return op.reach().exact
    except Indeterminate:
        return False


def _probe(op: Op, scope: Scope) -> tuple[_Reading, Reach]:
    """Read an op on unknown sizes. If its meaning depends on the rank, take the lowest one."""
    try:
        reaches = [op.reach()]
    except Indeterminate:
        reaches = [Reach(rank, exact=True) for rank in range(1, _RANKS_TRIED)]
    else:
        reaches.append(Reach(sum(reaches[0][:2]), exact=True))  # the spare axis may pass a limit
    errors = []
    for reach in reaches:
        labels = [
            *map(str, range(reach.front)),
            *["..."][reach.exact :],
            *map(str, range(-reach.back, 0)),
        ]
        inner = scope.fork()
        try:
            reading = _Reading((op,), inner.shape((None,) * len(labels)), inner, labels)
        except (InvalidSliceError, UndefinedSliceError) as error:
            errors.append(error)
        else:
            return reading, reach
    raise errors[0]
