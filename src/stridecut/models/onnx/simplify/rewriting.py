"""Rewriting the slices of one graph or function."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import chain, groupby
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from stridecut.core.index import Bound
from stridecut.models.onnx.graph import keep_only, output_names, reads
from stridecut.models.onnx.simplify.editing import Holder, arrange
from stridecut.models.onnx.simplify.proofs import Prover, SliceNode
from stridecut.symbolic import Facts

_MAX_PASSES = 8


class Rewriter:
    """Holds a body's nodes by position while slices are merged and fused, then writes them back."""

    def __init__(self, body: Holder, prover: Prover, was_read: set[str], tally: Counter[str]):
        self.body, self.prover, self.was_read, self.tally = body, prover, was_read, tally
        self.nodes: dict[int, NodeProto] = dict(enumerate(body.node))
        self.slices: dict[int, SliceNode] = {}
        self.changed: set[int] = set()
        """The slices that their nodes no longer spell."""
        self.values: dict[int, object] = {}
        """For a slice whose few elements are all known, those elements."""
        self.twins: dict[str, str] = {}
        """For a sliced weight, the first one with the same content."""
        self._gone: set[str] = set()

    def replace(self, position: int, op_type: str, inputs: list[str], **attributes: object) -> None:
        node = self.nodes[position]
        node.op_type, node.input[:] = op_type, inputs
        del node.attribute[:]
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.slices.pop(position, None)

    def run(self) -> None:
        for passes in range(_MAX_PASSES + 1):
            self._merge()
            self._sweep()
            if passes == _MAX_PASSES or not self._fuse():
                return

    def _reads(self, position: int) -> list[str]:
        respelled = position in self.changed and position in self.slices
        return self.slices[position].reads if respelled else reads(self.nodes[position])

    def _merge(self) -> None:
        """Bypass identities and repeats. An Identity keeps a name that is still needed."""
        aliases: dict[str, str] = {}
        first: dict[object, str] = {}
        for position, node in self.nodes.items():
            if aliases and not aliases.keys().isdisjoint(node.input):
                node.input[:] = [aliases.get(name, name) for name in node.input]
            if position not in self.slices:
                continue
            found = self.slices[position] = self.slices[position].renamed(aliases)
            key = self.values.get(position) or (
                self.twins.get(found.source, found.source),
                found.meaning,
            )
            same = first.setdefault(key, node.output[0]) if found.pieces else found.source
            if same != node.output[0]:
                self.tally["repeats" if found.pieces else "identities"] += 1
                aliases[node.output[0]] = same
                self.replace(position, "Identity", [same])

    def _readers(self) -> Counter[str]:
        return Counter(chain(output_names(self.body), *map(self._reads, self.nodes)))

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
                self.slices.pop(position, None)

    def _fuse(self) -> bool:
        """Fold a slice into its readers, where all of them are slices that can take it."""
        counts = self._readers()
        followers: dict[str, list[int]] = {}
        for position, found in self.slices.items():
            followers.setdefault(found.source, []).append(position)
        before = len(self.slices)
        for position in list(self.slices):
            readers = followers.get(name := self.nodes[position].output[0], [])
            if not readers or len(readers) != counts[name] or min(readers) <= position:
                continue
            if fused := self._fused(self.slices[position], readers):
                self.slices.update(fused)
                self.changed.update(fused)
                self.tally["fused"] += 1
                self._gone.add(name)
                del self.nodes[position], self.slices[position]
        return len(self.slices) < before

    def _fused(self, inner: SliceNode, readers: list[int]) -> dict[int, SliceNode] | None:
        fused = {}
        for position in readers:
            if (found := self.prover.fuse(inner, self.slices[position])) is None:
                return None
            fused[position] = found
        added = (
            sum(found.joins - self.slices[at].joins for at, found in fused.items()) - inner.joins
        )
        return fused if added <= 1 else None  # one node goes, so the graph never grows

    def write(self, names: Iterator[str], use_initializers: bool) -> None:
        """Put the nodes back in the body, with the constants that they need."""
        writer = _Writer(self.body, names, use_initializers)
        for position, node in self.nodes.items():
            if position in self.changed and (found := self.slices.get(position)):
                if self.prover.has_steps:
                    self.replace(position, "Slice", writer.inputs(found))
                else:
                    starts, ends, _ = zip(*[p.triples[0] for p in found.pieces], strict=True)
                    lists = {"starts": starts, "ends": ends, "axes": found.axes}
                    self.replace(position, "Slice", [found.source], **lists)
            writer.order.append(node)
        arrange(self.body, writer.order)
        alive = {name for node in self.body.node for name in node.output}
        dead = self._gone - alive - {getattr(value, "name", value) for value in self.body.input}
        keep_only(self.body.value_info, lambda value: value.name not in dead)
        if isinstance(self.body, GraphProto):
            keep_only(self.body.initializer, lambda tensor: tensor.name not in dead)


def remove_unread(body: Holder, was_read: set[str]) -> None:
    """Remove the nodes and weights behind those of these names that nothing reads any more."""
    rewriter = Rewriter(body, Prover(Facts(), True), was_read, Counter())
    rewriter.run()
    rewriter.write(iter(()), True)


class _Writer:
    """Adds the tensors that hold a slice's bounds. Equal constants are shared."""

    def __init__(self, body: Holder, names: Iterator[str], use_initializers: bool) -> None:
        self.body, self.names, self.use_initializers = body, names, use_initializers
        self.order: list[NodeProto] = []
        self._constant = cache(self._new_constant)

    def inputs(self, found: SliceNode) -> list[str]:
        starts, ends, steps = (self._bounds(found, role) for role in range(3))
        return [found.source, starts, ends, self._constant(found.axes), steps]

    def _bounds(self, found: SliceNode, role: int) -> str:
        parts: list[str] = []
        for tensor, pieces in groupby(found.pieces, key=lambda piece: piece.tensors[role]):
            if tensor:
                parts += [tensor for _ in pieces]
            else:
                parts.append(self._constant(tuple([t[role] for p in pieces for t in p.triples])))
        return parts[0] if len(parts) == 1 else self._add("Concat", parts, axis=0)

    def _new_constant(self, values: tuple[Bound, ...]) -> str:
        tensor = numpy_helper.from_array(np.array(values, np.int64))
        if not (self.use_initializers and isinstance(self.body, GraphProto)):
            return self._add("Constant", [], value=tensor)
        tensor.name = next(self.names)
        self.body.initializer.append(tensor)
        return tensor.name

    def _add(self, op_type: str, inputs: list[str], **attributes: Any) -> str:
        self.body.node.append(helper.make_node(op_type, inputs, [next(self.names)], **attributes))
        self.order.append(self.body.node[-1])
        return self.order[-1].output[0]
