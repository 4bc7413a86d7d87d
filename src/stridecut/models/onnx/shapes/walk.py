"""One pass over a model, node by node, through its subgraphs and function calls."""

from collections.abc import Callable, Iterable, MutableSequence, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import chain, repeat, zip_longest
from typing import Any, NamedTuple

from onnx import AttributeProto, FunctionProto, NodeProto, OperatorSetIdProto, ValueInfoProto

from stridecut.core.index import MAX_RANK
from stridecut.core.scope import Shape
from stridecut.errors import LimitError
from stridecut.models.onnx.io import BodyProto, in_order
from stridecut.models.onnx.shapes import constants
from stridecut.models.onnx.shapes.cases import least_sizes, shorten_cases
from stridecut.models.onnx.shapes.control import CONTROL_FLOW
from stridecut.models.onnx.shapes.gaps import bridged
from stridecut.models.onnx.shapes.results import (
    OPAQUE,
    Analysis,
    Body,
    Loss,
    NodeRequirement,
    Tensor,
)
from stridecut.models.onnx.shapes.rules import fallback
from stridecut.models.onnx.shapes.rules.call import RULES, Call, Unreadable, outputs_of
from stridecut.models.onnx.shapes.size_facts import FreshSymbols, Result, SizeFacts, has_cases
from stridecut.models.onnx.shapes.user_rules import USER_RULES
from stridecut.symbolic import INT64_MAX, Bool, Condition, Int, Select, Symbol

MAX_DEPTH = 64
"""The most subgraphs and function calls inside one another."""
MAX_REPEATS = 1_000_000
"""The most nodes analysed in subgraphs and functions, counting each call and loop round."""
MAX_SIZE_WEIGHT = 1_000
"""A size whose expression outgrows this many nodes becomes a fresh symbol."""
_MAX_VALUE_WEIGHT = 300
_GRAPH = AttributeProto.GRAPH

# What a rule may raise on a node that breaks its op's contract, or on a vast expression.
_MALFORMED = (Unreadable, LookupError, ValueError, TypeError, ArithmeticError, RecursionError)


class _Frame(NamedTuple):
    """What a function call gives to its body and to the graphs in it."""

    opsets: dict[str, int]
    arguments: dict[str, AttributeProto] | None = None
    absent: frozenset[str] = frozenset()


class _Restart(Exception):
    """A size's range has narrowed, and earlier nodes would have used that."""


def _opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _is_range(call: Call, fact: Bool) -> bool:
    plain = isinstance(fact, Condition) and fact.weight <= 5 and len(fact.symbols) == 1
    return plain and call.analysis.symbols.determine(fact) and call.facts.proves(fact)


class Walk:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        proto = analysis.model.proto
        self.functions = {(_domain(f.domain), f.name, f.overload): f for f in proto.functions}
        self.fresh = FreshSymbols(analysis.symbols)
        self.frames = [_Frame(_opsets(proto.opset_import))]
        self.repeats = 0
        self.intern: Callable[[Tensor, Tensor], Tensor] = dict[Tensor, Tensor]().setdefault
        """Makes equal tensors one object, so that a repeated node is known by identities."""
        self.ranges: list[NodeRequirement] = []
        self.may_restart = False
        self.has_cases = False  # whether some size or value came out as a choice between cases

    def run(
        self, ranges: Sequence[NodeRequirement], may_restart: bool
    ) -> list[NodeRequirement] | None:
        """Fill the analysis, given ranges of symbols that an earlier pass found.

        Returns narrower ranges if it stopped to start again with them.
        """
        analysis, graph = self.analysis, self.analysis.model.proto.graph
        self.may_restart = may_restart
        self.root = size_facts = SizeFacts(analysis.assumed, self.fresh)
        main = self._open(graph, "", None, True, size_facts)
        self.ranges = [requirement._replace(body=main) for requirement in ranges]
        analysis.requirements += self.ranges
        for requirement in ranges:
            size_facts.learn(requirement.condition)
        for value in graph.input:
            if value.name in analysis.symbols.shapes:
                shape = analysis.symbols.shapes[value.name]
                tensor = self._input(value, shape)
                main.tensors[value.name] = self.intern(tensor, tensor)
        try:
            self._nodes(main, size_facts)
        except _Restart:
            return self.ranges
        self._close(size_facts, 0)
        if may_restart and self.has_cases and (narrower := least_sizes(analysis)):
            return self.ranges + narrower
        for requirement in analysis.requirements:
            if requirement.body.guard is True and requirement.enforced:
                size_facts.learn(requirement.condition)  # the costly ones too, now
        for body in size_facts.bodies:
            body.facts = size_facts.facts
        if self.has_cases:
            shorten_cases(main)
        return None

    def _input(self, value: ValueInfoProto, shape: Shape | None) -> Tensor:
        loss = Loss("input", str(value.name), False)
        content = value.type.optional_type.elem_type.tensor_type
        if content.HasField("shape"):
            sizes = map(self.analysis.symbols.read, content.shape.dim)
            shape = tuple([self.fresh.make() if size is None else size for size in sizes])
            self.analysis.origins |= dict.fromkeys(self.fresh.order, loss)
            return Tensor(items=(Tensor(content.elem_type, shape),), optional=True)
        return Tensor(value.type.tensor_type.elem_type, shape, loss=loss if shape is None else None)

    def _open(
        self,
        proto: BodyProto,
        path: str,
        parent: Body | None,
        guard: Bool | None,
        shared: SizeFacts,
    ) -> Body:
        body = Body(proto, path, parent, self.frames[-1].opsets.get("", 0), guard, shared.facts)
        if len(self.frames) > MAX_DEPTH:
            raise LimitError(
                f"the model nests graphs and functions past the limit of {MAX_DEPTH}, "
                "or a function calls itself"
            )
        self.repeats += len(proto.node) + 1 if path else 0
        if self.repeats > MAX_REPEATS:
            raise LimitError(f"the model's calls and loops unfold past {MAX_REPEATS:,} nodes")
        if not isinstance(proto, FunctionProto):
            for stored in proto.initializer:
                tensor = constants.stored(self.analysis.model, stored)
                body.tensors[stored.name] = self.intern(tensor, tensor)
            for sparse in proto.sparse_initializer:
                body.tensors[sparse.values.name] = constants.sparse(sparse)
        self.analysis.bodies.append(body)
        shared.bodies.append(body)
        return body

    def _close(self, size_facts: SizeFacts, first_slice: int) -> None:
        """Restate what was found along the way in the light of all that is known at the end."""
        for body in size_facts.bodies:
            body.facts = size_facts.facts
            settled = {
                key: tensor.map((size_facts.on_trust() if tensor.trusted else size_facts).settled)
                for key, tensor in {id(t): t for t in body.tensors.values()}.items()
            }
            body.tensors = {name: settled[id(tensor)] for name, tensor in body.tensors.items()}
        slices, own = self.analysis.slices, set(size_facts.bodies)
        for position in range(first_slice, len(slices)):
            record = slices[position]
            if record.body in own:
                value = (size_facts.on_trust() if record.trusted else size_facts).settled
                shape_in = record.shape_in and tuple(map(value, record.shape_in))
                shape_out = record.body.tensor([*record.node.output, ""][0]).shape
                op = record.op.map_bounds(value) if record.op.symbols else record.op
                slices[position] = record._replace(op=op, shape_in=shape_in, shape_out=shape_out)

    def checkpoint(self) -> Callable[[], None]:
        found = self.analysis
        lists: Iterable[MutableSequence[Any]]
        lists = (found.bodies, found.slices, found.requirements, found.limits, found.gaps)
        lengths = [(records, len(records)) for records in lists]

        def forget() -> None:
            for records, length in lengths:
                del records[length:]

        return forget

    def enter(
        self, call: Call, attribute: str, inputs: Sequence[Tensor], when: Bool | None
    ) -> list[Tensor]:
        graph, outer = call.attributes[attribute].g, call.body
        size_facts = call.size_facts if when is True else call.size_facts.child(when)
        guard: Bool | None = False
        if when is not False and outer.guard is not False:
            guard = None if when is None or outer.guard is None else outer.guard & when
        body = self._open(graph, _path(call, attribute), outer, guard, size_facts)
        names = [value.name for value in graph.input]
        given = _marked(inputs) if call.trusted else inputs
        body.tensors.update(zip(names, chain(given, repeat(OPAQUE)), strict=False))
        first_slice = len(self.analysis.slices)
        self.frames.append(self.frames[-1])
        self._nodes(body, size_facts)
        self.frames.pop()
        outputs = [body.tensor(value.name).map(size_facts.settled) for value in graph.output]
        call.trusted |= any([tensor.trusted for tensor in outputs])
        if size_facts is not call.size_facts:
            self._close(size_facts, first_slice)
        return outputs

    def _call(self, call: Call, function: FunctionProto) -> list[Tensor]:
        given = dict(zip(function.input, call.inputs, strict=False))
        absent = frozenset([name for name in function.input if given.get(name) is None])
        arguments = {default.name: default for default in function.attribute_proto}
        opsets = self.frames[0].opsets | _opsets(function.opset_import)
        self.frames.append(_Frame(opsets, arguments | call.attributes, absent))
        path = _path(call, function.name)
        body = self._open(function, path, None, call.body.guard, call.size_facts)
        body.tensors.update({name: tensor for name, tensor in given.items() if tensor})
        self._nodes(body, call.size_facts)
        self.frames.pop()
        return [body.tensor(name) for name in function.output]

    def _nodes(self, body: Body, size_facts: SizeFacts, ordered: Sequence[NodeProto] = ()) -> None:
        """Analyse a body's nodes. Most repeat an earlier one, so this loop sets the speed."""
        tensors, model, opset = body.tensors, self.analysis.model, body.opset
        _, arguments, absent = self.frames[-1]
        nodes = iter(ordered or body.proto.node[:])  # protobuf slices faster than it iterates
        for node in nodes:
            op, domain, names = node.op_type, node.domain, node.output[:]
            attributes = node.attribute[:]
            if arguments is not None:
                attributes = _bound(attributes, arguments)
            if op == "Constant" and len(attributes) == 1 and names and not _domain(domain):
                constant = constants.from_attribute(model, attributes[0])
                tensors[names[0]] = self.intern(constant, constant)
                continue
            inputs = [
                tensors.get(name) or body.tensor(name) if name and name not in absent else None
                for name in node.input[:]
            ]
            key, result = None, None
            if not attributes or not any([a.type == _GRAPH for a in attributes]):
                settings = [attribute.SerializeToString() for attribute in attributes]
                key = (op, domain, node.overload, opset, len(names), *settings, *map(id, inputs))
                result = size_facts.results.get(key)
            if result is None:
                if not ordered and (key is None or OPAQUE in inputs):  # it may read a later node
                    return self._nodes(body, size_facts, in_order([node, *nodes]))
                named = {attribute.name: attribute for attribute in attributes}
                call = Call(node, inputs, named, body, size_facts, self.analysis)
                outputs = self._outputs(call, key)
            else:
                outputs = result.outputs
                if result.slice:
                    self.analysis.slices.append(result.slice._replace(node=node, body=body))
            tensors.update(zip(names, outputs, strict=False))
            tensors.pop("", None)
        return None

    def _outputs(self, call: Call, key: object) -> list[Tensor]:
        """Return a tensor for each output. `key` is `None` for a node that holds graphs."""
        node, given, shared = call.node, call.inputs, call.size_facts
        op, domain = node.op_type, _domain(node.domain)
        function = self.functions.get((domain, op, node.overload)) if self.functions else None
        is_users = (domain, op) in USER_RULES  # such a rule may read what the file declares
        if is_users or (domain, op) in RULES:
            function = None
        call.trusted = any([tensor.trusted for tensor in given if tensor])
        if call.trusted and function is None:
            call.size_facts = shared.on_trust()
        made, first = len(self.fresh.order), len(self.analysis.requirements)
        slices = self.analysis.slices
        earlier = len(slices)
        if key is None:
            outputs = self._bounded(call, self._control_flow(call, domain))
        else:
            call.inputs = [tensor and tensor.map(call.size_facts.settled) for tensor in given]
            if function is not None:
                outputs = self._call(call, function)
            else:
                outputs = self._bounded(call, self._apply(call, domain))
                if self.may_restart and call.size_facts is self.root:
                    self._consider_restart(call, self.analysis.requirements[first:])
        if len(outputs) < len(node.output) or any([tensor.shape is None for tensor in outputs]):
            found, outputs = outputs, bridged(call, outputs)
            if outputs != found or not (function or all([t.items for t in outputs])):
                return outputs  # a repeat has a loss and a declaration of its own
        outputs = [self.intern(tensor, tensor) for tensor in outputs]
        is_plain = not is_users and self.analysis.disputed.isdisjoint(node.output[:1])
        if key and len(self.fresh.order) == made and is_plain:
            is_slice = not function and len(slices) > earlier
            shared.results[key] = Result(outputs, slices[-1] if is_slice else None, given)
        return outputs

    def _control_flow(self, call: Call, domain: str) -> list[Tensor]:
        graphs = [name for name, attribute in call.attributes.items() if attribute.type == _GRAPH]
        rule, expected = CONTROL_FLOW.get(call.node.op_type, (None, None))
        if rule and not domain and set(graphs) == expected:
            return rule(self, call)
        for name in graphs:
            self.enter(call, name, (), None)
        key = (domain, call.node.op_type)
        call.has_rule = key in RULES or key in USER_RULES
        return self._apply(call, domain) if call.has_rule else []

    def _apply(self, call: Call, domain: str) -> list[Tensor]:
        key = (domain, call.node.op_type)
        outputs: list[Tensor] = []
        if key in USER_RULES:
            return USER_RULES[key](call)
        if key in RULES:
            with suppress(*_MALFORMED):
                outputs = outputs_of(RULES[key], call)
            if len(outputs) >= len(call.node.output):
                return outputs
        elif not fallback.knows(*key):
            call.has_rule = False
            return []
        version, made = self.frames[-1].opsets.get(domain, 1), len(self.fresh.order)
        # An op has a rule here because ONNX's sizes for it are missing or not always true.
        outputs += fallback.infer(call, domain, version, key not in RULES)[len(outputs) :]
        whole = outputs and len(self.fresh.order) == made and None not in [t.shape for t in outputs]
        if whole or key in RULES or not (body := fallback.function_body(call, domain, version)):
            return outputs
        defined = self._expand(call, body)
        return [_plainer(call, *pair) for pair in zip_longest(outputs, defined, fillvalue=OPAQUE)]

    def _expand(self, call: Call, function: FunctionProto) -> list[Tensor]:
        """Walk the body that defines a standard op, and forget it: it is no part of the model."""
        forget, limits = self.checkpoint(), len(self.analysis.limits)
        size_facts = call.size_facts.child()
        outputs = self._call(replace(call, size_facts=size_facts), function)
        presumed = self.analysis.limits[limits:]
        forget()
        self.analysis.limits += [limit._replace(body=call.body) for limit in presumed]
        return [tensor.map(size_facts.settled)._replace(loss=None) for tensor in outputs]

    def _bounded(self, call: Call, outputs: list[Tensor]) -> list[Tensor]:
        """Give up on what has outgrown the limits, so that each node takes bounded time."""

        def size(value: Int) -> Int:
            if isinstance(value, int):
                return value if 0 <= value <= INT64_MAX else call.fresh()
            if value.weight > MAX_SIZE_WEIGHT:
                return call.fresh()
            if not self.has_cases and type(value) is not Symbol:
                self.has_cases = has_cases(value)
            return value

        def bounded(tensor: Tensor) -> Tensor:
            dtype, shape, values = tensor[:3]
            if shape is None or len(shape) > MAX_RANK:
                return tensor._replace(shape=None, values=None)
            if values:
                heavy = _MAX_VALUE_WEIGHT
                values = tuple([None if getattr(v, "weight", 0) > heavy else v for v in values])
                self.has_cases |= type(values[0]) is Select
            return Tensor(dtype, tuple(map(size, shape)), values, largest=tensor.largest)

        outputs = list(map(bounded, outputs))
        return _marked(outputs) if call.trusted else outputs

    def _consider_restart(self, call: Call, stated: list[NodeRequirement]) -> None:
        found = [r for r in stated if _is_range(call, r.condition)]
        self.ranges += found
        if found and self.has_cases:
            raise _Restart


def _bound(
    attributes: list[AttributeProto], given: dict[str, AttributeProto]
) -> list[AttributeProto]:
    """Return a node's attributes inside a function, with the caller's in place of references."""
    bound = []
    for attribute in attributes:
        if not (reference := attribute.ref_attr_name):
            bound.append(attribute)
        elif reference in given:
            bound.append(copy(given[reference]))
            bound[-1].name = attribute.name
    return bound


def _plainer(call: Call, a: Tensor, b: Tensor) -> Tensor:
    """Merge two accounts of one tensor."""
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return b if a.shape is None and b.basis != "missing" else a
    return Tensor(a.dtype, tuple(map(call.size_facts.plainest, zip(a.shape, b.shape, strict=True))))


def _marked(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [tensor._replace(trusted=True) for tensor in tensors]


def _path(call: Call, part: str) -> str:
    steps = (call.body.path, call.node.name or call.node.op_type, part)
    return "/".join([str(step) for step in steps if step])
