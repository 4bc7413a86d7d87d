"""A Slice node as `simplify` sees it, and the proofs that let it be written more simply."""

from collections.abc import Mapping
from typing import NamedTuple

from stridecut.api.equivalence import compare
from stridecut.api.reading import select
from stridecut.core.fusion import single_index
from stridecut.core.index import UNKNOWN, WHOLE, Bound, Range
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.onnx import Slice
from stridecut.errors import SliceError
from stridecut.models.conditions import never
from stridecut.symbolic import INT64_MAX, INT64_MIN, Facts, Int, eq

type Triple = tuple[Bound, Bound, Bound]
"""A start, an end and a step, with ONNX's meaning."""

KEEP_ALL: Triple = (0, INT64_MAX, 1)


class Piece(NamedTuple):
    """Some axes of a slice. Each list of bounds is constant, or is held by the named tensor."""

    axes: tuple[int, ...]
    triples: tuple[Triple, ...]
    tensors: tuple[str | None, ...] = (None, None, None)
    """Where the starts, the ends and the steps are computed."""


class SliceNode(NamedTuple):
    """A slice of `source`. No two pieces share an axis, and a constant piece has one axis."""

    source: str
    shape: Shape | None
    pieces: tuple[Piece, ...]

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple([axis for piece in self.pieces for axis in piece.axes])

    @property
    def reads(self) -> list[str]:
        return [self.source, *[name for piece in self.pieces for name in piece.tensors if name]]

    @property
    def joins(self) -> int:
        """How many Concat nodes it takes to build the bounds."""
        roles = zip(*[piece.tensors for piece in self.pieces], strict=True)
        return sum(map(any, roles)) if len(self.pieces) > 1 else 0

    @property
    def meaning(self) -> object:
        """Equal for two slices that are sure to take the same elements."""
        return frozenset(
            (axis, triple, piece if UNKNOWN in triple else None)
            for piece in self.pieces
            for axis, triple in zip(piece.axes, piece.triples, strict=True)
        )

    def renamed(self, names: Mapping[str, str]) -> SliceNode:
        pieces = [
            piece._replace(tensors=tuple([n and names.get(n, n) for n in piece.tensors]))
            for piece in self.pieces
        ]
        return SliceNode(names.get(self.source, self.source), self.shape, tuple(pieces))


def constant_pieces(triples: dict[int, Triple]) -> list[Piece]:
    return [Piece((axis,), (triple,)) for axis, triple in triples.items() if triple != KEEP_ALL]


class Prover:
    """Finds constant bounds that equal given ones wherever the facts hold."""

    def __init__(self, facts: Facts, has_steps: bool) -> None:
        self.facts, self.has_steps = facts, has_steps
        self._found: dict[tuple[tuple[Triple, ...], Int | None], Triple | None] = {}

    def constant(self, triples: tuple[Triple, ...], size: Int | None) -> Triple | None:
        """Return one safe constant range for ranges applied in turn to an axis, or `None`."""
        if (triples, size) not in self._found:
            try:
                self._found[triples, size] = self._search(triples, size)
            except SliceError:
                self._found[triples, size] = None
        return self._found[triples, size]

    def fuse(self, inner: SliceNode, outer: SliceNode) -> SliceNode | None:
        """Return the one slice that does `inner` and then `outer`, or `None`."""
        owners = {axis: piece for piece in inner.pieces for axis in piece.axes}
        if len({axis < 0 for axis in inner.axes + outer.axes}) > 1:
            return None  # the rank is unknown, so axes from both ends might be the same
        pieces = dict.fromkeys(inner.pieces)
        for piece in outer.pieces:
            if owners.keys().isdisjoint(piece.axes):
                pieces[piece] = None
                continue
            if len(piece.axes) > 1 or len(owners[axis := piece.axes[0]].axes) > 1:
                return None
            size = None if inner.shape is None else inner.shape[axis]
            both = self.constant(owners[axis].triples + piece.triples, size)
            if both is None:
                return None
            del pieces[owners[axis]]
            pieces.update(dict.fromkeys(constant_pieces({axis: both})))
        return SliceNode(inner.source, inner.shape, tuple(sorted(pieces, key=lambda p: p.axes)))

    def _search(self, triples: tuple[Triple, ...], axis_size: Int | None) -> Triple | None:
        if any(UNKNOWN in triple for triple in triples):
            return None
        if len(triples) > 1 and (joined := _joined(triples)):
            return joined
        scope = Scope(self.facts)
        shape = scope.shape([axis_size])
        ops, reading = list(map(_as_op, triples)), scope.fork()
        selection = select(ops, shape, reading)
        if reading.requirements:
            return None
        (_, count, step), [size] = selection.axes[0], shape
        if scope.facts.proves(eq(count, size) & ((step > 0) | (size <= 1))):
            return KEEP_ALL
        if len(ops) == 1 and not ops[0].symbols and _is_safe(ops[0], shape, scope):
            return triples[0]
        index = single_index(selection, shape, scope.facts, frozenset())
        if index is None or not isinstance(found := index[0], Range):
            return None
        if found == WHOLE:
            return KEEP_ALL
        op = _as_op(triple := _as_triple(found))
        usable = (self.has_steps or found.step == 1) and _is_safe(op, shape, scope)
        return triple if usable and compare(ops, [op], shape, scope) else None


def _joined(triples: tuple[Triple, ...]) -> Triple | None:
    """The commonest chains need no search, since at every size:

    `x[a:-b][c:-d:t]` is `x[a+c:-(b+d):t]`, and `x[a:-b:s][c::t]` is `x[a+s*c:-b:s*t]`.
    """
    front, back, stride = 0, 0, 1
    for start, end, step in triples:
        if not (type(start) is int and type(end) is int and type(step) is int):
            return None
        if start < 0 or step < 1 or not (end == INT64_MAX or (end < 0 and stride == 1)):
            return None
        front, back, stride = front + stride * start, back + min(end, 0), stride * step
    return (front, back or INT64_MAX, stride) if max(front, -back, stride) < INT64_MAX else None


def _as_op(triple: Triple) -> Slice:
    return Slice(starts=triple[:1], ends=triple[1:2], steps=triple[2:])


def _as_triple(found: Range) -> Triple:
    """Spell a constant range, saturating its bounds."""
    absent = KEEP_ALL if type(found.step) is int and found.step > 0 else (-1, INT64_MIN, -1)
    start, end, step = (
        max(min(bound, INT64_MAX), INT64_MIN) if type(bound) is int else default
        for bound, default in zip(found, absent, strict=True)
    )
    return start, end, step


def _is_safe(op: Slice, shape: Shape, scope: Scope) -> bool:
    return all(never(scope.facts, hazard.when) for hazard in op.hazards(shape, scope.fork()))
