"""The limits of a model's slices and branches: where each starts to behave in another way.

A limit is a *distance*, which is at most 0 on one side and positive on the other. That of
`x[:100]` is `n - 100`. It is an expression in the inputs' sizes where the analysis knows them,
and is otherwise worked out from what probes show on each run.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from onnx import NodeProto

from stridecut.core.index import Bound
from stridecut.dialects.base.op import is_opaque, items
from stridecut.models.onnx.check.running import Route, Session
from stridecut.models.onnx.check.runtime import LAST_ROUND, Readings
from stridecut.models.onnx.check.slices import node_name
from stridecut.models.onnx.graph import reads
from stridecut.models.onnx.io import in_order, subgraphs
from stridecut.models.onnx.shapes.results import Analysis, Body, OnnxSlice
from stridecut.symbolic import INT32_MAX, Bool, Int, maximum, minimum, substitute, symbols_of, where

RESIDUE = "residue"
UNRUNNABLE = "a custom op or absent weights"
OPEN = INT32_MAX - 2**16  # exporters write a bound this vast for none at all
_IN_A_LOOP = "it is in a loop, of which only the first and last rounds are watched"
_COMPARISONS = frozenset(
    {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min"}
)
_ARITHMETIC = _COMPARISONS | {
    "Abs", "Add", "Cast", "Ceil", "Clip", "Concat", "Div", "Floor", "Gather", "Identity", "Mod",
    "Mul", "Neg", "ReduceProd", "Reshape", "Slice", "Split", "Squeeze", "Sub", "Unsqueeze", "Where",
}  # fmt: skip


@dataclass(eq=False)
class Limited:
    """A slice, a branch or a comparison of sizes, with its limits."""

    name: str
    op: str
    guard: Bool = True
    """The sizes at which it runs, as far as sizes decide that."""
    distances: list[Int] = field(default_factory=list)
    lengths: list[Int] = field(default_factory=list)
    """Those of the distances that are positive where a slice is not empty."""
    observe: Callable[[Readings], Mapping[str, int]] | None = None
    """Gives the distances on a run, by name, where the analysis does not know them all."""
    doubt: str | None = None
    """Why no run can settle it."""
    guesses: list[int] = field(default_factory=list)
    """Sizes worth trying where nothing can be observed: its constant bounds."""

    def seen(self, all_readings: Sequence[Readings]) -> dict[str, int]:
        """Return each distance as the first readings that show it have it."""
        shown = map(self.observe, reversed(all_readings)) if self.observe else ()
        return {key: distance for distances in shown for key, distance in distances.items()}


def slice_distances(size: Int, start: Int, end: Int, step: int) -> dict[str, Int]:
    """Return the limits of one axis of a slice, for integers and expressions alike.

    >>> slice_distances(101, 1, 100, 1)
    {'start': 100, 'start sign': 2, 'end': 1, 'end sign': 101, 'length': 99}
    """
    distances: dict[str, Int] = {}
    places: list[Int] = []
    for role, bound in (("start", start), ("end", end)):
        if isinstance(bound, int) and abs(bound) >= OPEN:
            places.append(size if bound > 0 else -(step < 0))
        else:
            distances |= {role: size - maximum(bound, -bound), f"{role} sign": bound + 1}
            places.append(where(bound < 0, bound + size, bound))
    sign = 1 if step > 0 else -1
    distances["length"] = sign * (places[1] - places[0])
    if 1 < abs(step) < OPEN:
        first, last = (minimum(maximum(place, -(step < 0)), size - (step < 0)) for place in places)
        distances[RESIDUE] = sign * (last - first) % abs(step)
    return distances


class LimitFinder:
    """Lists a model's limits, and puts probes in its session for those that need them.

    `rename` restates its sizes in the symbols that the runs go by.
    """

    def __init__(self, analysis: Analysis, session: Session, rename: Mapping[str, Int]) -> None:
        self.analysis, self.session = analysis, session
        self.restate = partial(substitute, values=rename)
        self.from_data, self.from_sizes = _origins(analysis)
        self._routes: dict[Body, Route | None] = {}

    def slices(self) -> list[Limited]:
        return list(map(self._slice, self.analysis.slices))

    def branches(self) -> Iterator[Limited]:
        """Yield the If nodes, and the comparisons of sizes that the analysis could not follow."""
        main, determine = self.analysis.main, self.analysis.symbols.determine
        for body in self.analysis.bodies:
            for node in body.proto.node if body.guard is not False else ():
                if node.op_type == "If" and node.input:
                    yield self._branch(node, body)
        for node in main.proto.node:
            if node.op_type in _COMPARISONS and len(node.input) == 2 and node.output:
                values = main.tensor(node.output[0]).values or (None,)
                known = None not in values and all(map(determine, values))
                if not known and node.output[0] in self.from_sizes:
                    left, right = (self.session.probe("Cast", name) for name in node.input)
                    observe = partial(_gaps_between, left, right)
                    yield Limited(node_name(node, main), node.op_type, observe=observe)

    def _start(self, node: NodeProto, body: Body) -> Limited:
        found = Limited(node_name(node, body), node.op_type)
        outer: Body | None = body
        while outer and (outer.guard is None or not self.analysis.symbols.determine(outer.guard)):
            found.doubt, outer = "whether it runs depends on data", outer.parent
        found.guard = self.restate(outer.guard) if outer else True
        return found

    def _branch(self, node: NodeProto, body: Body) -> Limited:
        found, test = self._start(node, body), (body.tensor(node.input[0]).values or (None,))[0]
        if test is not None and self.analysis.symbols.determine(test):
            found.distances = [where(self.restate(test), 1, 0)]
        elif not (doubt := self._blindness(node, body)):
            found.observe, found.doubt = partial(_truth, self._probe("Cast", node, 0, body)), None
        else:
            found.doubt = doubt
        return found

    def _slice(self, sliced: OnnxSlice) -> Limited:
        node, body, op = sliced.node, sliced.body, sliced.op
        found = self._start(node, body)
        if sliced.error is not None or not node.input or body.guard is False:
            return found
        rows = rows_of(sliced, self.analysis)
        for row in rows or ():
            distances = slice_distances(*row)
            found.distances += map(self.restate, distances.values())
            found.lengths.append(self.restate(distances["length"]))
        if rows is not None and not found.doubt:
            return found
        if doubt := self._blindness(node, body):
            found.doubt = found.doubt if rows is not None else doubt
            bounds = [*items(op.starts, 0), *items(op.ends, 0)] if rows is None else []
            found.guesses = [abs(b) for b in bounds if isinstance(b, int) and 1 < abs(b) < OPEN]
            return found
        found.doubt = _IN_A_LOOP if self._is_loop(body) else None
        lists: list[Sequence[int] | str] = []
        for position, values in enumerate((op.starts, op.ends, op.axes, op.steps), 1):
            written = items(values, 0 if values is None else 1)
            numbers = [value for value in written if isinstance(value, int)]
            if len(numbers) == len(written) or not any(node.input[position : position + 1]):
                lists.append(numbers)
            else:
                lists.append(self._probe("Cast", node, position, body))
                if node.input[position] in self.from_data:
                    found.doubt = "its bounds depend on the values of the inputs"
        found.observe = partial(_observed, self._probe("Shape", node, 0, body), lists)
        return found

    def _probe(self, op: str, node: NodeProto, position: int, body: Body) -> str:
        return self.session.probe(op, node.input[position], self._route(body) or ())

    def _blindness(self, node: NodeProto, body: Body) -> str | None:
        """Return why no probe can show what a node gets."""
        route, lost = self._route(body), self.session.lost
        holder = self.analysis.main.proto.node[route[0][0]] if route else node
        if not lost.isdisjoint([*node.input, *holder.output]):
            return f"it rests on {UNRUNNABLE}"
        # A loop stacks what it shows, which must then have one shape in every round.
        data, *bounds = [body.tensor(name).shape for name in node.input if name] or [None]
        steady = data is not None and all(s and not symbols_of(s[0]) for s in bounds)
        if route is None or (self._is_loop(body) and not (steady and node.op_type == "Slice")):
            return "its sizes are unknown, and runs cannot see into its loop or function"
        return None

    def _is_loop(self, body: Body) -> bool:
        return any(attribute == "body" for _, attribute in self._route(body) or ())

    def _route(self, body: Body) -> Route | None:
        """Return the way from the main graph to a body, if only its last step can be a loop."""
        if body.parent is None:
            return () if body is self.analysis.main else None
        if body not in self._routes:
            before = None if self._is_loop(body.parent) else self._route(body.parent)
            steps = (
                (position, attribute)
                for position, node in enumerate(body.parent.proto.node)
                if node.op_type == "If" or _stacks(node, body.opset)
                for attribute, graph in subgraphs(node)
                if graph is body.proto
            )
            step = next(steps, None)
            self._routes[body] = None if before is None or step is None else (*before, step)
        return self._routes[body]


def _stacks(node: NodeProto, opset: int) -> bool:
    """Whether a node is a loop that stacks one more output of its body along axis 0."""
    plain = not any(str(each.name).startswith("scan_output") for each in node.attribute)
    return node.op_type == "Loop" or (node.op_type == "Scan" and plain and opset >= 9)


def rows_of(sliced: OnnxSlice, analysis: Analysis) -> list[tuple[Int, Int, Int, int]] | None:
    """Return each axis's size, start, end and step, if the inputs' sizes decide them all."""
    op, shape, rows = sliced.op, sliced.shape_in, []
    if sliced.error or shape is None or op.has_unknowns or is_opaque(axes := op.entry_axes()):
        return None
    lists: list[Sequence[Bound]] = [items(v, len(axes)) for v in (op.starts, op.ends, op.steps)]
    for axis, start, end, step in zip(axes, *lists, strict=True):
        row = shape[axis], start, end, step
        if not isinstance(step, int) or not all(map(analysis.symbols.determine, row)):
            return None
        rows.append(row)
    return rows


def _origins(analysis: Analysis) -> tuple[set[str], set[str]]:
    """Return the tensors that depend on data, and the few integers made of sizes."""
    graph = analysis.model.proto.graph
    from_data = analysis.symbols.shapes.keys() - {tensor.name for tensor in graph.initializer}
    from_sizes: set[str] = set()
    for node in (node for body in analysis.bodies for node in in_order(body.proto.node[:])):
        if node.op_type in ("Shape", "Size"):
            from_sizes.update(node.output)
        elif not from_data.isdisjoint(reads(node)):
            from_data.update(filter(None, node.output))
        elif node.op_type in _ARITHMETIC and not from_sizes.isdisjoint(node.input):
            from_sizes.update(node.output)
    return from_data, from_sizes


def _observed(
    probe: str, lists: Sequence[Sequence[int] | str], readings: Readings
) -> dict[str, int]:
    found: dict[str, int] = {}
    for when in ("", LAST_ROUND):
        shape = readings.get(probe + when, ())
        starts, ends, axes, steps = (
            readings.get(v + when, ()) if isinstance(v, str) else v for v in lists
        )
        count = len(starts)
        rows = zip(axes or range(count), starts, ends, steps or [1] * count, strict=False)
        found |= {
            f"{kind} {axis}{when}": distance
            for axis, start, end, step in rows
            if -len(shape) <= axis < len(shape)
            for kind, distance in slice_distances(shape[axis], start, end, step).items()
            if isinstance(distance, int)
        }
    return found


def _truth(probe: str, readings: Readings) -> dict[str, int]:
    return {"condition": readings[probe][0]} if readings.get(probe) else {}


def _gaps_between(left: str, right: str, readings: Readings) -> dict[str, int]:
    a, b = readings.get(left, ()), readings.get(right, ())
    return {"above": a[0] - b[0], "below": b[0] - a[0]} if len(a) == len(b) == 1 else {}
