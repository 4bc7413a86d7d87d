"""Writing the true shapes into a model."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from stridecut.core.scope import Shape
from stridecut.models.onnx.io import ModelLike, bodies, load_to_change, save, subgraphs
from stridecut.models.onnx.shapes.analysis import analyse
from stridecut.models.onnx.shapes.results import OPAQUE, Analysis, Body, NodeRequirement, Tensor
from stridecut.models.onnx.shapes.size_facts import FreshSymbols, SizeFacts, is_cheap
from stridecut.models.onnx.shapes.symbols import Symbols
from stridecut.symbolic import Assumptions, Expr

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, TypeProto, ValueInfoProto


class Counts(NamedTuple):
    """Over the tensors that the main graph computes."""

    tensors: int
    unknown_rank: int
    dimensions: int
    resolved: int
    """Dimensions that are integers, or expressions in the inputs' symbols alone."""


@dataclass(frozen=True)
class Shapes:
    """An annotated model, and what was found. It prints as a summary."""

    model: ModelProto
    tensors: dict[str, Shape | None]
    """The shape of each tensor of the main graph, or `None` for unknown rank."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    counts: Counts
    requirements: tuple[str, ...]
    """Conditions on the input sizes without which the model does not run."""
    limits: tuple[str, ...]
    """Conditions under which sizes fit the int32 or float32 that the model puts them in."""
    hints: tuple[str, ...]
    """Such conditions that a real run could break. Assuming them resolves more sizes."""

    def _sizes(self, name: str) -> list[int | str] | None:
        shape = self.tensors[name]
        return None if shape is None else [n if isinstance(n, int) else str(n) for n in shape]

    def to_json(self) -> dict[str, Any]:
        return {
            "inputs": {name: self._sizes(name) for name in self.inputs},
            "outputs": {name: self._sizes(name) for name in self.outputs},
            "counts": self.counts._asdict(),
            "requirements": list(self.requirements),
            "limits": list(self.limits),
            "hints": list(self.hints),
            "tensors": {name: self._sizes(name) for name in self.tensors},
        }

    def lines(self) -> Iterator[str]:
        for role, names in (("input ", self.inputs), ("output", self.outputs)):
            for name in names:
                sizes = self._sizes(name)
                shown = "unknown rank" if sizes is None else f"[{', '.join(map(str, sizes))}]"
                yield f"{role} {name}: {shown}"
        yield from (f"needs  {condition}" for condition in self.requirements)
        yield from (f"exact while {condition}" for condition in self.limits)
        yield from (f"more with --assume '{condition}'" for condition in self.hints)
        tensors, unknown_rank, dimensions, resolved = self.counts
        rest = f"; {unknown_rank:,} of unknown rank" if unknown_rank else ""
        yield f"resolved {resolved:,} of {dimensions:,} dimensions in {tensors:,} tensors{rest}"

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def shapes(
    model: ModelLike, output: str | os.PathLike[str] | None = None, assume: Assumptions = ()
) -> Shapes:
    """Annotate every tensor with sizes that hold on every input on which the model runs.

    `model` is a path or a `ModelProto`, and is left as it is. Its annotations are replaced,
    never read. The result is written to `output`, if given. Raises `SliceError` for a file
    that is no ONNX model, and for an output that would replace an input.

    >>> from onnx.parser import parse_model
    >>> shapes(parse_model('''<ir_version: 8, opset_import: ["": 9]>
    ...     head (float[n] x) => (float[4] y) { y = Slice<starts=[0], ends=[4]>(x) }'''))
    input  x: [n]
    output y: [min(n, 4)]
    resolved 1 of 1 dimensions in 1 tensors
    """
    loaded = load_to_change(model)
    analysis = analyse(loaded, assume, trust=True)
    annotate(analysis)
    if output is not None:
        save(loaded.proto, output, loaded.path)
    return _report(analysis)


def _report(analysis: Analysis) -> Shapes:
    proto, symbols, main = analysis.model.proto, analysis.symbols, analysis.main
    inputs = [value.name for value in proto.graph.input]
    stored = {tensor.name for tensor in proto.graph.initializer}
    outputs = [value.name for value in proto.graph.output]
    found = {name: tensor.shape for name, tensor in main.tensors.items()}
    given = stored.union(inputs)
    computed = [shape for name, shape in found.items() if name not in given]
    sizes = [size for shape in computed for size in shape or ()]
    resolved = sum(map(cache(symbols.determine), sizes))

    return Shapes(
        proto,
        # A damaged file's names may be no valid text, and then arrive as bytes.
        {str(name): shape for name, shape in (dict.fromkeys(outputs) | found).items()},
        tuple([str(name) for name in inputs if name not in stored]),
        tuple(map(str, outputs)),
        Counts(len(computed), computed.count(None), len(sizes), resolved),
        _conditions(analysis, [r for r in analysis.requirements if r.body.guard is True]),
        _conditions(analysis, analysis.limits),
        _conditions(analysis, analysis.reachable_limits),
    )


def _conditions(analysis: Analysis, requirements: Sequence[NodeRequirement]) -> tuple[str, ...]:
    """Return those on input sizes as text, but for the ones that later ones imply."""
    later, shown = SizeFacts(analysis.assumed, FreshSymbols(analysis.symbols)), []
    for requirement in reversed(requirements):
        condition = requirement.condition
        if condition is False:
            shown.append(f"False ({requirement.reason})")
        elif not analysis.symbols.determine(condition):
            continue
        elif not is_cheap(condition):
            shown.append(str(condition))
        elif not later.facts.proves(condition):
            shown.append(str(condition))
            later.learn(condition)
    return tuple(dict.fromkeys(reversed(shown)))


def annotate(analysis: Analysis) -> None:
    """Replace the annotations of the analysed model, in place."""
    proto = analysis.model.proto
    writer = _Writer(analysis.symbols)
    uses: dict[int, list[Body]] = {}
    for body in analysis.bodies:
        uses.setdefault(id(body.proto), []).append(body)
    writer.name_inputs(proto.graph)
    holders = list(bodies(proto)) if len(uses) > 1 or proto.functions else [proto.graph]
    # A vendor's op, such as a beam search, reads its settings from its graphs' declarations.
    vendors = [node for holder in holders for node in holder.node if node.domain]
    kept = {id(graph) for node in vendors for _, graph in subgraphs(node)}
    for holder in holders:
        found = uses.get(id(holder), [])
        if hasattr(holder, "domain"):
            if proto.ir_version >= 10:  # functions hold no annotations before
                writer.write_inside(holder, found, ())
            continue
        if id(holder) not in kept:
            for value in holder.input if holder is not proto.graph else ():
                writer.restate(value, found)
            # ONNX's checker wants a rank, so an output loses its own only for a reason.
            varying = _of_varying_rank(holder, found, proto.functions)
            for value in holder.output:
                writer.restate(value, found, keep_rank=value.name not in varying)
        writer.write_inside(holder, found, [value.name for value in holder.output])


def _of_varying_rank(graph: Any, uses: Sequence[Body], functions: Iterable[Any]) -> set[str]:
    """Return the tensors whose rank rests on sizes or data, as after a Squeeze without axes."""

    def unranked(name: str) -> bool:
        return bool(name) and _shared(uses, name).shape is None

    varying: set[str] = set()
    if not any(unranked(value.name) for value in graph.output):
        return varying
    domains = {"", "ai.onnx", *[function.domain for function in functions]}
    for node in graph.node:
        followed = node.domain in domains and node.op_type not in ("Loop", "Scan")
        if (followed and not any(map(unranked, node.input))) or not varying.isdisjoint(node.input):
            varying.update(
                name for name in node.output if unranked(name) and _shared(uses, name).dtype
            )
    return varying


def _shared(uses: Sequence[Body], name: str) -> Tensor:
    """Return what holds of a tensor in every call of its function. `None` is any size."""
    if len(uses) == 1:
        return uses[0].tensor(name)
    tensors = [body.tensor(name) for body in uses]
    if len({tensor.dtype for tensor in tensors}) != 1:
        return OPAQUE
    found = [tensor.shape for tensor in tensors if tensor.shape is not None]
    if len(found) < len(tensors) or len(set(map(len, found))) > 1:
        return Tensor(tensors[0].dtype)
    sizes: Any = [axis[0] if len(set(axis)) == 1 else None for axis in zip(*found, strict=True)]
    return Tensor(tensors[0].dtype, tuple(sizes))


class _Writer:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.type_of = cache(self._type_of)
        self.text_of = cache(symbols.write)

    def _type_of(self, dtype: int, shape: Shape | None) -> TypeProto:
        from onnx import helper

        sizes: Any = shape and [self.text_of(n) if isinstance(n, Expr) else n for n in shape]
        return helper.make_tensor_type_proto(dtype, sizes)

    def name_inputs(self, graph: GraphProto) -> None:
        """Give each unnamed input axis its symbol, since annotations speak of it."""
        for value in graph.input:
            shape = self.symbols.shapes.get(value.name) or ()
            for dim, size in zip(value.type.tensor_type.shape.dim, shape, strict=False):
                if not isinstance(size, int) and str(size) not in self.symbols.labels:
                    dim.dim_param = str(size)

    def write_inside(self, holder: Any, uses: Sequence[Body], outputs: Iterable[str]) -> None:
        done = {"", *outputs}
        for value in holder.value_info:
            self.restate(value, uses)
            done.add(value.name)
        add = holder.value_info.add
        for node in holder.node:
            for name in node.output:
                if name not in done and isinstance(name, str):
                    tensor = _shared(uses, name)
                    if tensor.dtype:
                        add(name=name, type=self.type_of(tensor.dtype, tensor.shape))

    def restate(self, value: ValueInfoProto, uses: Sequence[Body], keep_rank: bool = False) -> None:
        """Replace a declared shape. The element type stays: runtimes refuse a wrong one."""
        kind, tensor = value.type, _shared(uses, value.name)
        if tensor.shape is not None and (dtype := kind.tensor_type.elem_type or tensor.dtype):
            kind.tensor_type.CopyFrom(self.type_of(dtype, tensor.shape).tensor_type)
            return
        while (field := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
            kind = getattr(kind, field).elem_type
        for dim in kind.tensor_type.shape.dim:
            dim.ClearField("value")
        if not keep_rank and kind.HasField("tensor_type"):
            kind.tensor_type.ClearField("shape")
