"""Rewriting the slices of one graph or function."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from stridecut.models.onnx.graph import keep_only, output_names, reads
from stridecut.models.onnx.simplify.proofs import Prover, SliceNode

_MAX_PASSES = 8


class Rewriter:
    """Holds a body's nodes by position while cuts are merged and fused, then writes them back."""

    def __init__(self, body: Any, prover: Prover, was_read: set[str], tally: Counter[str]) -> None:
        self.body, self.prover, self.was_read, self.tally = body, prover, was_read, tally
        self.nodes: dict[int, NodeProto] = dict(enumerate(body.node))
        self.cuts: dict[int, SliceNode] = {}
        self.changed: set[int] = set()
        """The cuts that their nodes no longer spell."""
        self.values: dict[int, object] = {}
        """For a cut whose few elements are all known, those elements."""
        self.twins: dict[str, str] = {}
        """For a sliced weight, the first one with the same content."""
        self._gone: set[str] = set()

    def replace(self, position: int, op_type: str, inputs: list[str], **attributes: Any) -> None:
        node = self.nodes[position]
        node.op_type = op_type
        node.input[:] = inputs
        del node.attribute[:]
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.cuts.pop(position, None)

    def run(self) -> None:
        for _ in range(_MAX_PASSES):
            self._merge()
            self._sweep()
            if not self._fuse():
                return
        self._merge()
        self._sweep()

    def _reads(self, position: int) -> list[str]:
        if position in self.changed and position in self.cuts:
            return self.cuts[position].reads
        return reads(self.nodes[position])

    def _merge(self) -> None:
        """Bypass identities and repeats. An Identity keeps a name that is still needed."""
        aliases: dict[str, str] = {}
        first: dict[object, str] = {}
        for position, node in self.nodes.items():
            if aliases and not aliases.keys().isdisjoint(node.input):
                node.input[:] = [aliases.get(name, name) for name in node.input]
            if position not in self.cuts:
                continue
            cut = self.cuts[position] = self.cuts[position].renamed(lambda n: aliases.get(n, n))
            key = self.values.get(position) or (self.twins.get(cut.source, cut.source), cut.meaning)
            same = first.setdefault(key, node.output[0]) if cut.pieces else cut.source
            if same != node.output[0]:
                self.tally["repeats" if cut.pieces else "identities"] += 1
                aliases[node.output[0]] = same
                self.replace(position, "Identity", [same])

    def _readers(self) -> Counter[str]:
        counts = Counter(output_names(self.body))
        for position in self.nodes:
            counts.update(self._reads(position))
        return counts

    def _sweep(self) -> None:
        """Remove the nodes that were read once and are not now."""
        counts = self._readers()
        producers = {name: at for at, node in self.nodes.items() for name in node.output if name}
        pending = [name for name in self.was_read if not counts[name]]
        while pending:
            self._gone.add(name := pending.pop())
            position = producers.get(name, -1)
            outputs = self.nodes[position].output if position in self.nodes else ()
            if outputs and not any(counts[output] for output in outputs if output):
                for source in self._reads(position):
                    counts[source] -= 1
                    if not counts[source]:
                        pending.append(source)
                self._gone.update(outputs)
                del self.nodes[position]
                self.cuts.pop(position, None)

    def _fuse(self) -> bool:
        """Fold a slice into its readers, where all of them are slices that can take it."""
        counts = self._readers()
        followers: dict[str, list[int]] = {}
        for position, cut in self.cuts.items():
            followers.setdefault(cut.source, []).append(position)
        before = len(self.cuts)
        for position in list(self.cuts):
            name = self.nodes[position].output[0]
            readers = followers.get(name, [])
            if not readers or len(readers) != counts[name] or min(readers) <= position:
                continue
            if fused := self._fused(self.cuts[position], readers):
                self.cuts.update(fused)
                self.changed.update(fused)
                self.tally["fused"] += 1
                self._gone.add(name)
                del self.nodes[position], self.cuts[position]
        return len(self.cuts) < before

    def _fused(self, inner: SliceNode, readers: list[int]) -> dict[int, SliceNode] | None:
        fused = {}
        for position in readers:
            if (cut := self.prover.fuse(inner, self.cuts[position])) is None:
                return None
            fused[position] = cut
        added = sum(cut.joins - self.cuts[at].joins for at, cut in fused.items()) - inner.joins
        return fused if added <= 1 else None  # one node goes, so the graph never grows

    def write(self, fresh_name: Callable[[], str], use_initializers: bool) -> None:
        """Put the nodes back in the body, with the constants that they need."""
        writer = _Writer(
            self.body, fresh_name, use_initializers and isinstance(self.body, GraphProto)
        )
        order: list[NodeProto] = []
        for position, node in self.nodes.items():
            if position in self.changed and position in self.cuts:
                cut = self.cuts[position]
                if self.prover.has_steps:
                    self.replace(position, "Slice", writer.inputs(cut))
                else:
                    self.replace(position, "Slice", [cut.source], **_attributes(cut))
                order += writer.take_nodes()
            order.append(node)
        ranks = {id(node): rank for rank, node in enumerate(order)}
        self.body.node.sort(key=lambda node: ranks.get(id(node), len(order)))
        del self.body.node[len(order) :]
        alive = {name for node in self.body.node for name in node.output}
        alive.update(getattr(value, "name", value) for value in self.body.input)
        dead = self._gone - alive
        for values in (self.body.value_info, getattr(self.body, "initializer", [])):
            keep_only(values, lambda value: value.name not in dead)


def _attributes(cut: SliceNode) -> dict[str, list[Any]]:
    starts, ends, _ = zip(*[piece.triples[0] for piece in cut.pieces], strict=True)
    return {"starts": list(starts), "ends": list(ends), "axes": [p.axes[0] for p in cut.pieces]}


class _Writer:
    """Adds the tensors that hold a cut's bounds. Equal constants are shared."""

    def __init__(self, body: Any, fresh_name: Callable[[], str], use_initializers: bool) -> None:
        self.body, self.fresh_name, self.use_initializers = body, fresh_name, use_initializers
        self._constants: dict[tuple[Any, ...], str] = {}
        self._nodes: list[NodeProto] = []

    def inputs(self, cut: SliceNode) -> list[str]:
        starts, ends, steps = (self._joined(list(self._parts(cut, role))) for role in range(3))
        axes = self._constant(tuple([axis for piece in cut.pieces for axis in piece.axes]))
        return [cut.source, starts, ends, axes, steps]

    def take_nodes(self) -> list[NodeProto]:
        """Return the nodes added since the last call."""
        nodes, self._nodes = self._nodes, []
        return nodes

    def _parts(self, cut: SliceNode, role: int) -> Iterator[str]:
        for tensor, pieces in groupby(cut.pieces, key=lambda piece: piece.tensors[role]):
            if tensor:
                yield from (tensor for _ in pieces)
            else:
                yield self._constant(tuple([t[role] for piece in pieces for t in piece.triples]))

    def _joined(self, parts: list[str]) -> str:
        return parts[0] if len(parts) == 1 else self._add("Concat", parts, axis=0)

    def _constant(self, values: tuple[Any, ...]) -> str:
        if values not in self._constants:
            tensor = numpy_helper.from_array(np.array(values, np.int64))
            if self.use_initializers:
                self._constants[values] = tensor.name = self.fresh_name()
                self.body.initializer.append(tensor)
            else:
                self._constants[values] = self._add("Constant", [], value=tensor)
        return self._constants[values]

    def _add(self, op_type: str, inputs: list[str], **attributes: Any) -> str:
        name = self.fresh_name()
        self.body.node.append(helper.make_node(op_type, inputs, [name], **attributes))
        self._nodes.append(self.body.node[-1])
        return name
