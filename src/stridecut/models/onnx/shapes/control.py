"""Nodes that hold graphs: If, Loop and Scan. What is learnt inside one stays inside."""

from collections.abc import Callable, Sequence
from typing import Protocol

from onnx import GraphProto, ValueInfoProto

from stridecut.models.onnx.shapes.constants import BOOL, INT64
from stridecut.models.onnx.shapes.results import OPAQUE, Tensor
from stridecut.models.onnx.shapes.rules.call import Call, wrapped
from stridecut.models.onnx.shapes.rules.integers import decided, select
from stridecut.symbolic import Bool, Int, negate, symbols_of

_MAX_ROUNDS = 4


class Walker(Protocol):
    def enter(
        self, call: Call, attribute: str, inputs: Sequence[Tensor], when: Bool | None
    ) -> list[Tensor]:
        """Analyse a subgraph that runs where `when` holds, and return its outputs."""

    def checkpoint(self) -> Callable[[], None]:
        """Return a function that forgets all that is recorded from now on."""


def _truth(call: Call, tensor: Tensor) -> Bool | None:
    if tensor.trusted or tensor.dtype != BOOL or not tensor.values or tensor.values[0] is None:
        return None
    return decided(call, tensor.values[0])


def _either(call: Call, test: Bool | None, a: Tensor, b: Tensor) -> Tensor:
    if a == b:
        return a
    dtype = a.dtype or b.dtype
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return Tensor(dtype, loss=a.loss or b.loss, ranks_vary=None not in (a.shape, b.shape))
    sizes = [select(call, test, x, y, INT64) for x, y in zip(a.shape, b.shape, strict=True)]
    shape = tuple([call.fresh() if size is None else size for size in sizes])
    if a.values is None or b.values is None or a[:2] != b[:2]:
        return Tensor(dtype, shape)
    values = [select(call, test, x, y, dtype) for x, y in zip(a.values, b.values, strict=True)]
    return Tensor(dtype, shape, tuple(values))


def _branch(walker: Walker, call: Call) -> list[Tensor]:
    test = _truth(call, call[0])
    then = walker.enter(call, "then_branch", (), test)
    otherwise = walker.enter(call, "else_branch", (), None if test is None else negate(test))
    if isinstance(test, bool):
        return then if test else otherwise
    return [_either(call, test, a, b) for a, b in zip(then, otherwise, strict=False)]


class _Iteration:
    """Finds shapes for the carried tensors that hold on every round of a loop."""

    def __init__(self, walker: Walker, call: Call, start: Sequence[Tensor]) -> None:
        self.walker, self.call = walker, call
        self.first_local = len(call.size_facts.fresh.order)
        self.carried = [Tensor(tensor.dtype, tensor.shape) for tensor in start]

    def varies(self, size: Int) -> bool:
        order = self.call.size_facts.fresh.order
        return any([order.get(name, -1) >= self.first_local for name in symbols_of(size)])

    def outside(self, tensor: Tensor) -> Tensor:
        """Return a tensor of the body as it is known after the loop."""
        sizes = [self.call.fresh() if self.varies(size) else size for size in tensor.shape or ()]
        return Tensor(tensor.dtype, tensor.shape and tuple(sizes))

    def _widened(self, before: Tensor, after: Tensor) -> Tensor:
        if before.shape is None or after.shape is None or len(before.shape) != len(after.shape):
            return Tensor(before.dtype)
        same = self.call.size_facts.settled
        sizes = [
            a if self.varies(a) or a == b or same(a) == same(b) else self.call.fresh()
            for a, b in zip(before.shape, after.shape, strict=True)
        ]
        return Tensor(before.dtype, tuple(sizes))

    def run(self, lead: Sequence[Tensor]) -> list[Tensor]:
        """Return a Loop body's outputs: its condition, the carried ones, and the scanned ones."""
        rounds = 0
        while True:
            forget = self.walker.checkpoint()
            outputs = self.walker.enter(self.call, "body", [*lead, *self.carried], None)
            results = outputs[1:] + [OPAQUE] * len(self.carried)
            widened = list(map(self._widened, self.carried, results, strict=False))
            if widened == self.carried:
                return outputs
            forget()
            rounds += 1
            self.carried = widened if rounds < _MAX_ROUNDS else [Tensor(t.dtype) for t in widened]

    def stacked(self, tensor: Tensor, count: Int, axis: int = 0) -> Tensor:
        shape = self.outside(tensor).shape
        if shape is None or not -len(shape) - 1 <= axis <= len(shape):
            return Tensor(tensor.dtype)
        axis = wrapped(axis, len(shape) + 1)
        return Tensor(tensor.dtype, (*shape[:axis], count, *shape[axis:]))

    def perhaps_stacked(self, tensor: Tensor, declared: ValueInfoProto) -> Tensor:
        """After no rounds, onnxruntime makes up even the rank from the body's declaration."""
        call, kind = self.call, declared.type.tensor_type
        if tensor.shape is None or not kind.HasField("shape"):
            return Tensor(tensor.dtype)
        if len(tensor.shape) != len(kind.shape.dim):
            return Tensor(tensor.dtype)
        sizes: list[Int] = [call.fresh()]
        for size, dim in zip(tensor.shape, kind.shape.dim, strict=True):
            stated = dim.HasField("dim_value")
            if stated and call.analysis.trust and self.varies(size):
                size, call.trusted = dim.dim_value, True
            sizes.append(size if stated and size == dim.dim_value else call.fresh())
        return Tensor(tensor.dtype, tuple(sizes))


def _counter(graph: GraphProto, position: int, dtype: int) -> Tensor:
    """onnxruntime passes the round and the condition in whichever rank the body declares."""
    if position >= len(graph.input) or not graph.input[position].type.tensor_type.HasField("shape"):
        return Tensor(dtype)
    return Tensor(dtype, (1,) if graph.input[position].type.tensor_type.shape.dim else ())


def _loop(walker: Walker, call: Call) -> list[Tensor]:
    graph, facts = call.attributes["body"].g, call.facts
    starts = _truth(call, call[1]) is True or not call.has(1)
    trips = call[0].values[0] if call[0].values and call[0].dtype == INT64 else None
    iteration = _Iteration(walker, call, call.operands[2:])
    outputs = iteration.run([_counter(graph, 0, INT64), _counter(graph, 1, BOOL)])
    results = list(map(iteration.outside, iteration.carried))
    scanned = outputs[1 + len(results) :]
    if not starts or (call.has(0) and (trips is None or not facts.proves(trips >= 1))):
        declared = graph.output[1 + len(results) :]
        return results + list(map(iteration.perhaps_stacked, scanned, declared, strict=False))
    if trips is None or not _never_stops(graph, outputs):
        trips = call.fresh()
    return results + [iteration.stacked(tensor, trips) for tensor in scanned]


def _never_stops(graph: GraphProto, outputs: Sequence[Tensor]) -> bool:
    if not outputs or len(graph.input) < 2:
        return False
    source = graph.output[0].name
    for node in reversed(graph.node):
        if node.op_type == "Identity" and node.output[:1] == [source] and node.input:
            source = node.input[0]
    return source == graph.input[1].name or (outputs[0].dtype, outputs[0].values) == (BOOL, (True,))


def _scan(walker: Walker, call: Call) -> list[Tensor]:
    if call.body.opset >= 9:
        return _scanned(walker, call, call.operands)
    # Opset 8 takes the lengths first, and every tensor has a batch axis.
    tensors = call.operands[1:]
    batches = [tensor.shape[0] for tensor in tensors if tensor.shape]
    rows = [Tensor(tensor.dtype, tensor.shape and tensor.shape[1:]) for tensor in tensors]
    batch = call.agree(batches, "the batch sizes") if batches else call.fresh()
    results = _scanned(walker, call, rows)
    return [Tensor(t.dtype, None if t.shape is None else (batch, *t.shape)) for t in results]


def _scanned(walker: Walker, call: Call, inputs: Sequence[Tensor]) -> list[Tensor]:
    states = len(inputs) - call.number("num_scan_inputs")
    if not 0 <= states < len(inputs):
        walker.enter(call, "body", (), None)
        return []
    input_axes, output_axes = call.numbers("scan_input_axes"), call.numbers("scan_output_axes")
    lengths, rows = [], []
    for position, tensor in enumerate(inputs[states:]):
        sizes, axis = list(tensor.shape or ()), (input_axes[position:] or [0])[0]
        if -len(sizes) <= axis < len(sizes):
            lengths.append(sizes.pop(axis))
            rows.append(Tensor(tensor.dtype, tuple(sizes)))
        else:
            rows.append(Tensor(tensor.dtype))
    length = call.agree(lengths, "the scanned lengths") if lengths else call.fresh()
    iteration = _Iteration(walker, call, inputs[:states])
    # Unlike a Loop, a Scan fails if a round changes the shape of its state.
    scanned = walker.enter(call, "body", [*iteration.carried, *rows], None)[states:]
    return iteration.carried + [
        iteration.stacked(tensor, length, (output_axes[position:] or [0])[0])
        for position, tensor in enumerate(scanned)
    ]


CONTROL_FLOW: dict[str, tuple[Callable[[Walker, Call], list[Tensor]], set[str]]] = {
    "If": (_branch, {"then_branch", "else_branch"}),
    "Loop": (_loop, {"body"}),
    "Scan": (_scan, {"body"}),
}
"""For each op, its rule and the graphs that it holds."""
