"""`shapes`: annotating a model, and the report of what was found."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from onnx import ModelProto

from stridecut.core.scope import Shape
from stridecut.errors import quoted
from stridecut.models.onnx.graph import op_name
from stridecut.models.onnx.io import ModelLike, load, load_copy, save
from stridecut.models.onnx.shapes.analysis import analyse
from stridecut.models.onnx.shapes.loading import kept_loadable
from stridecut.models.onnx.shapes.results import Analysis, Loss, NodeRequirement, Tensor
from stridecut.models.onnx.shapes.size_facts import FreshSymbols, SizeFacts, is_cheap
from stridecut.models.onnx.shapes.writing import Writer
from stridecut.symbolic import Assumptions, symbols_of


class LostShapes(NamedTuple):
    """The nodes of one op at which ranks or sizes ceased to be known."""

    op: str
    nodes: tuple[str, ...]
    has_rule: bool
    tensors: int
    """How many of the main graph's tensors have an unknown rank or size because of them."""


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
    losses: tuple[LostShapes, ...]
    trusted: tuple[str, ...]
    """The tensors whose annotations rest on what the file declared, and are not proved."""
    trusted_ops: tuple[str, ...]
    """The ops without a rule, from whose declared shapes the analysis went on."""

    def _sizes(self, name: str) -> list[int | str] | None:
        shape = self.tensors[name]
        return None if shape is None else [n if isinstance(n, int) else str(n) for n in shape]

    def to_json(self) -> dict[str, object]:
        return {
            "inputs": {name: self._sizes(name) for name in self.inputs},
            "outputs": {name: self._sizes(name) for name in self.outputs},
            "counts": self.counts._asdict(),
            "requirements": list(self.requirements),
            "limits": list(self.limits),
            "hints": list(self.hints),
            "losses": [loss._asdict() for loss in self.losses],
            "trusted": list(self.trusted),
            "trusted_ops": list(self.trusted_ops),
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
        for op, (first, *others), has_rule, cost in self.losses:
            where = quoted(first, 120) + (f" and {len(others):,} more" if others else "")
            why = "" if has_rule else ", which has no rule"
            yield f"lost   {_counted(cost, 'tensor')} at {op}{why}: {where}"
        yield from (f"taken on trust: the declared shapes after {op}" for op in self.trusted_ops)
        tensors, unknown_rank, dimensions, resolved = self.counts
        total = f"resolved {resolved:,} of {dimensions:,} dimensions in {tensors:,} tensors"
        if unknown_rank:
            total = (
                f"unknown rank for {unknown_rank:,} of {tensors:,} tensors; "
                f"{resolved:,} of the other {_counted(dimensions, 'dimension')} resolved"
            )
        trust = f"; {_counted(len(self.trusted), 'tensor')} taken on trust from the file"
        yield total + (trust if self.trusted else "")

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shapes(
    model: ModelLike,
    output: str | os.PathLike[str] | None = None,
    assume: Assumptions = (),
    *,
    in_place: bool = False,
) -> Shapes:
    """Annotate every tensor with sizes that hold on every input on which the model runs.

    `model` is a path or a `ModelProto`, which is copied unless `in_place` is set. Its
    annotations are corrected; those that cannot be proved are kept, and listed in `trusted`.
    The result is written to `output`, if given. Raises `SliceError` for a file that is no ONNX
    model, and for an output that would replace an input or could not reach its weights.

    >>> from onnx.parser import parse_model
    >>> shapes(parse_model('''<ir_version: 8, opset_import: ["": 9]>
    ...     head (float[n] x) => (float[4] y) { y = Slice<starts=[0], ends=[4]>(x) }'''))
    input  x: [n]
    output y: [min(n, 4)]
    resolved 1 of 1 dimensions in 1 tensors
    """
    loaded = load(model) if in_place else load_copy(model)
    analysis = analyse(loaded, assume, trust=True)
    writer = Writer(analysis)
    with kept_loadable(analysis):
        writer.write()
    if output is not None:
        save(loaded.proto, output, loaded.path)
    return _report(analysis, writer)


def _report(analysis: Analysis, writer: Writer) -> Shapes:
    proto, symbols, main = analysis.model.proto, analysis.symbols, analysis.main
    inputs = [value.name for value in proto.graph.input]
    stored = {tensor.name for tensor in proto.graph.initializer}
    outputs = [value.name for value in proto.graph.output]
    found = {name: tensor.shape for name, tensor in main.tensors.items()}
    if writer.labels:
        found = {name: shape and tuple(map(writer.named, shape)) for name, shape in found.items()}
    given = stored.union(inputs)
    computed = {name: t for name, t in main.tensors.items() if name not in given and not t.items}
    ranked = [tensor.shape for tensor in computed.values() if tensor.shape is not None]
    sizes = [size for shape in ranked for size in shape]
    resolved = sum(map(cache(symbols.determine), sizes)) if analysis.origins else len(sizes)
    counts = Counts(len(computed), len(computed) - len(ranked), len(sizes), resolved)
    return Shapes(
        proto,
        # A damaged file's names may be no valid text, and then arrive as bytes.
        {str(name): shape for name, shape in (dict.fromkeys(outputs) | found).items()},
        tuple([str(name) for name in inputs if name not in stored]),
        tuple(map(str, outputs)),
        counts,
        _conditions(analysis, [r for r in analysis.requirements if r.body.guard is True]),
        _conditions(analysis, analysis.limits),
        _conditions(analysis, analysis.reachable_limits),
        _losses(analysis, [*computed.values()]) if counts.unknown_rank or analysis.origins else (),
        tuple([str(name) for name, t in computed.items() if t.trusted or name in writer.kept]),
        tuple(dict.fromkeys([op_name(gap.node) for gap in analysis.gaps if gap.bridged])),
    )


def _losses(analysis: Analysis, tensors: Sequence[Tensor]) -> tuple[LostShapes, ...]:
    """Return the ops to blame for what is unknown, the costliest first."""
    costs: Counter[tuple[str, bool]] = Counter()
    nodes: dict[tuple[str, bool], dict[str, None]] = {}
    for tensor, count in Counter(tensors).items():
        fresh = sorted({name for size in tensor.shape or () for name in symbols_of(size)})
        losses: list[Loss] = [analysis.origins[name] for name in fresh if name in analysis.origins]
        blamed = set()
        for op, node, no_rule in [tensor.loss] if tensor.loss else losses:
            nodes.setdefault((op, not no_rule), {})[node] = None
            blamed.add((op, not no_rule))
        costs.update(dict.fromkeys(sorted(blamed), count))
    return tuple([LostShapes(k[0], tuple(nodes[k]), k[1], cost) for k, cost in costs.most_common()])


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
