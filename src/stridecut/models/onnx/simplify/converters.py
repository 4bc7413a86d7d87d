"""For converter authors: a model's slices as ops, and any chain of ops as ONNX nodes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

from onnx import NodeProto

from stridecut.api.convert import convert
from stridecut.api.infer import shape_after
from stridecut.api.reading import open_scope
from stridecut.api.spec import Spec, ops_of
from stridecut.core.index import AXIS_SIZE, UNKNOWN, Bound
from stridecut.core.scope import Scope, Shape, ShapeLike, is_placeholder
from stridecut.dialects.base.op import Op, items
from stridecut.dialects.numpy import Flip, Squeeze, Subsample, Unsqueeze
from stridecut.dialects.onnx import Slice
from stridecut.errors import NotExpressibleError, SliceError, quoted
from stridecut.models.onnx.io import ModelLike
from stridecut.models.onnx.shapes.analysis import analyse
from stridecut.models.onnx.shapes.results import Analysis, OnnxSlice
from stridecut.models.onnx.simplify.lowering import Lowering, Value, spans_of, write_slice
from stridecut.models.onnx.simplify.nodes import ItemOf, NodeWriter, SizeOf, Source
from stridecut.models.slices import ModelSlice
from stridecut.models.targets import TargetRules
from stridecut.symbolic import Assumptions, Bool, Expr, Facts, Int, Symbol, substitute, symbols_of

_BOUND_INPUTS = {"starts": 1, "ends": 2, "steps": 4}


@dataclass(frozen=True)
class SliceInModel:
    """A Slice node of an ONNX model, and what is proved about it."""

    op: Slice
    """The slice. A bound that only a run gives is a symbol, such as `ends_0`."""
    shape: Shape | None
    """The shape of its input, or `None` if not even the rank is known."""
    node: NodeProto
    """The node itself, not a copy."""
    opset: int
    dtype: int = field(repr=False)
    facts: Facts = field(repr=False)
    sources: Mapping[Int, Source] = field(repr=False)

    @property
    def assumptions(self) -> list[str | Bool]:
        """What holds of the symbols in `op` and `shape`, as `assume=` takes it."""
        return ModelSlice(self.op, self.shape, self.facts).assumptions

    def to_nodes(self, spec: Spec) -> list[NodeProto]:
        """Return nodes that apply `spec` to this node's input, and give this node's output."""
        writer = _writer_for(self.node.output[0], self.opset)
        writer.sources = self.sources
        ops, scope = ops_of(spec), Scope(self.facts)
        result = _write_chain(writer, ops, self.node.input[0], self.shape, scope, self.dtype)
        return writer.finish(result, self.node.output[0])


def find_slices(model: ModelLike, assume: Assumptions = ()) -> list[SliceInModel]:
    """Return each Slice of an ONNX model with its input's shape, subgraphs included.

    All of it is proved, on every input that the model accepts and `assume` allows. A slice in
    a local function is described in a way that fits every call.

    >>> from onnx.parser import parse_model
    >>> [found] = find_slices(parse_model('''<ir_version: 8, opset_import: ["": 9]>
    ...     g (float[n, 6] x) => (float[?, ?] y) { y = Slice<starts=[1], ends=[3]>(x) }'''))
    >>> found.op, found.shape, found.node.output
    (onnx.Slice(starts=[1], ends=[3]), (n, 6), ['y'])
    >>> [node.op_type for node in found.to_nodes("[None, 1:3]")]
    ['Slice', 'Unsqueeze']
    """
    analysis = analyse(model, assume, proved_only=True)
    calls: dict[int, list[OnnxSlice]] = {}
    for sliced in analysis.slices:
        if sliced.node.input and sliced.node.output:
            calls.setdefault(id(sliced.node), []).append(sliced)
    return [described(_common(group), analysis) for group in calls.values()]


def _common(calls: list[OnnxSlice]) -> OnnxSlice:
    """Forget all that one call of a function says and another need not."""
    sliced = calls[0]
    body = sliced.body
    while body.parent is not None:
        body = body.parent
    if not body.path:
        return sliced
    shapes = [call.shape_in for call in calls if call.shape_in is not None]
    shape = None
    if len(shapes) == len(calls) and len(set(map(len, shapes))) == 1:
        shape = tuple([
            sizes[0] if type(sizes[0]) is int and len(set(sizes)) == 1 else Symbol(f"size_{axis}")
            for axis, sizes in enumerate(zip(*shapes, strict=True))
        ])  # fmt: skip
    lists: dict[str, object] = {}
    for key in ("axes", *_BOUND_INPUTS):
        found = {getattr(call.op, key) for call in calls}
        if any([type(bounds) is not tuple for bounds in found]) or len(set(map(len, found))) > 1:
            lists[key] = None if found == {None} else UNKNOWN
        else:
            columns = [set(column) for column in zip(*found, strict=True)]
            lists[key] = [n if type(n := c.pop()) is int and not c else UNKNOWN for c in columns]
    alone = replace(sliced.body, parent=None, facts=Facts(), tensors={})
    return sliced._replace(op=_with_lists(sliced.op, lists), shape_in=shape, body=alone)


def _with_lists(op: Slice, lists: Mapping[str, object]) -> Slice:
    return replace(op, **lists)  # type: ignore[arg-type]


def described(sliced: OnnxSlice, analysis: Analysis) -> SliceInModel:
    """Give each size and bound a form that new nodes can read or work out beside this one."""
    node, body, op, facts = sliced.node, sliced.body, sliced.op, sliced.body.facts
    sources: dict[Int, Source] = {
        Symbol(name): SizeOf(tensor, axis)
        for name, [(tensor, axis), *_] in analysis.symbols.axes.items()
        if body.tensor(tensor) is analysis.main.tensors[tensor]  # nothing hides it here
    }
    sizes = list(sliced.shape_in or ())
    sources |= {n: SizeOf(node.input[0], axis) for axis, n in enumerate(sizes) if type(n) is Symbol}

    def readable(value: Bound) -> bool:
        return value is not UNKNOWN and all([Symbol(name) in sources for name in symbols_of(value)])

    def named(value: Bound, hint: str, source: Source) -> Symbol:
        nonlocal facts
        symbol = Symbol(analysis.symbols.unused(hint))
        if isinstance(source, ItemOf):
            facts = facts.signed([symbol.name])
        if isinstance(value, Expr) and (low := facts.bounds(value)[0]) >= 0:
            facts = facts.assume(symbol >= low)
        sources[symbol] = source
        return symbol

    for axis, size in enumerate(sizes):
        if not readable(size):
            sizes[axis] = named(size, f"size_{axis}", SizeOf(node.input[0], axis))
        elif isinstance(size, Expr):
            sources[size] = SizeOf(node.input[0], axis)
    lists = [bounds for bounds in (op.starts, op.ends, op.axes, op.steps) if type(bounds) is tuple]
    if lists and not sliced.error:
        steps = items(op.steps, length := len(lists[0]))
        for key, slot in _BOUND_INPUTS.items():
            bounds = list(items(getattr(op, key), length))
            for at, (bound, step) in enumerate(zip(bounds, steps, strict=True)):
                if not readable(bound) and slot < len(node.input):
                    backward = key == "ends" and step is not UNKNOWN and facts.proves(step < 0)
                    bounds[at] = named(bound, f"{key}_{at}", ItemOf(node.input[slot], at, backward))
                    op = _with_lists(op, {key: bounds})
    shape = None if sliced.shape_in is None else tuple(sizes)
    return SliceInModel(
        op, shape, node, body.opset, body.tensor(node.input[0]).dtype, facts, sources
    )


def to_onnx_nodes(
    spec: Spec,
    source: str,
    output: str,
    shape: ShapeLike = None,
    assume: Assumptions = (),
    *,
    opset: int = 18,
    values: Mapping[str, str] | None = None,
) -> list[NodeProto]:
    """Return ONNX nodes that apply any spec or chain to the tensor `source`, giving `output`.

    Each op of a chain is written by itself, and `subsample` with no step. A symbol that is a
    size in `shape` is read from `source`; `values` names a tensor of one integer for each other
    symbol. New tensors are named after `output`. Raises `NotExpressibleError` for a symbol
    with no value, and for a slice that the opset cannot say.

    >>> [node.op_type for node in to_onnx_nodes("[::-1, 2]", "x", "y", ("n", 3), opset=11)]
    ['Constant', 'Constant', 'Constant', 'Constant', 'Slice', 'Squeeze']
    """
    if type(opset) is not int or opset < 1:
        raise SliceError(f"an opset is a number from 1 up, not {quoted(opset)}")
    for name in (source, output, *(values or {}).values()):
        if not (isinstance(name, str) and name):
            raise SliceError(f"expected the name of a tensor, not {quoted(name)}")
    ops = ops_of(spec)
    scope = open_scope((), assume)
    sizes = None if shape is None else scope.shape(shape)
    writer = _writer_for(output, opset)
    writer.sources = {Symbol(name): ItemOf(tensor) for name, tensor in (values or {}).items()}
    return writer.finish(_write_chain(writer, ops, source, sizes, scope, 0), output)


def _writer_for(output: str, opset: int) -> NodeWriter:
    return NodeWriter(opset, (f"{output}/stridecut_{i}" for i in count()))


def _write_chain(
    writer: NodeWriter, ops: tuple[Op, ...], x: str, shape: Shape | None, scope: Scope, dtype: int
) -> str:
    for op in ops:
        if op.has_unknowns:
            raise NotExpressibleError("nodes need a name for each value known only at run time")
        op.validate()
        shape = shape and _readable(shape, writer, x)
        writer.facts = scope.facts  # from before the op, so that a bad index is still refused
        assumptions = ModelSlice(op, shape, scope.facts).assumptions
        target, inner = f"onnx:{writer.opset}", shape
        for part in [op] if type(op) is Subsample else convert(op, target, shape, assumptions):
            x = _write_part(writer, part, x, inner and _readable(inner, writer, x), dtype)
            inner = shape_after([part], inner, scope.fork())
        shape = shape_after([op], shape, scope)
    return x


def _readable(shape: Shape, writer: NodeWriter, x: str) -> Shape:
    """Name the sizes that have no name, and note that each can be read from `x`."""
    unnamed = (Symbol(f"_size{len(writer.sources) + axis}") for axis in count())
    named = tuple([
        next(unnamed) if any(map(is_placeholder, symbols_of(size))) else size for size in shape
    ])  # fmt: skip
    found: dict[Int, Source] = {n: SizeOf(x, a) for a, n in enumerate(named) if type(n) is not int}
    writer.sources = {**found, **writer.sources}
    return named


def _write_part(writer: NodeWriter, op: Op, x: str, shape: Shape | None, dtype: int) -> str:
    """Write one of the ops that `convert` gives for ONNX."""
    if isinstance(op, Squeeze | Unsqueeze):
        return writer.on_axes(type(op).__name__, x, op.axes)
    if isinstance(op, Slice):
        return write_slice(writer, x, _with_sizes(op, writer, x))
    assert isinstance(op, Flip | Subsample)
    if isinstance(op, Subsample) and shape is not None and not op.symbols:
        lowering = Lowering(writer, TargetRules("onnx:9"), dtype)
        spans = spans_of(op, shape, Scope(writer.facts))
        return lowering.tensor(lowering.take(Value(x, (shape,)), spans))
    steps = op.steps if isinstance(op, Subsample) else [-1] * len(op.axes)
    for axis, written in zip(op.axes, steps, strict=True):
        size = _size_of(writer, x, axis) if shape is None else shape[axis]
        if isinstance(op, Flip):
            x = writer.gather(x, axis, size - 1, size, -1)
        else:
            step = Scope(writer.facts).bound(written, size)
            x = writer.gather(x, axis, 0, (size + step - 1) // step, step)
    return x


def _size_of(writer: NodeWriter, x: str, axis: int) -> Symbol:
    size = Symbol(f"_size{len(writer.sources)}")
    writer.sources = {**writer.sources, size: SizeOf(x, axis)}
    return size


def _with_sizes(op: Slice, writer: NodeWriter, x: str) -> Slice:
    """Replace `axis_size` in each bound by the size of that bound's axis."""
    if AXIS_SIZE.name not in op.symbols:
        return op
    sizes = [{AXIS_SIZE.name: _size_of(writer, x, axis)} for axis in op.entry_axes()]

    def resolved(key: str) -> Iterator[Bound]:
        return map(substitute, items(getattr(op, key), len(sizes)), sizes, strict=True)

    return _with_lists(op, {key: list(resolved(key)) for key in _BOUND_INPUTS})
