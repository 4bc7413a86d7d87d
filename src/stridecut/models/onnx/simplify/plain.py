"""The rewrites that need no target: finding each slice's plainest bounds, body by body."""

from collections import Counter
from collections.abc import Iterator
from hashlib import sha256

import onnx
from onnx import TensorProto

from stridecut.core.index import UNKNOWN
from stridecut.dialects.base.op import is_opaque, items
from stridecut.models.onnx import io
from stridecut.models.onnx.shapes.results import Analysis, OnnxSlice
from stridecut.models.onnx.simplify.editing import Holder, defined_names
from stridecut.models.onnx.simplify.nodes import STEPS_SINCE
from stridecut.models.onnx.simplify.proofs import Piece, Prover, SliceNode, Triple, constant_pieces
from stridecut.models.onnx.simplify.rewriting import Rewriter
from stridecut.symbolic import INT64_MAX, Facts, symbols_of

_FOLDED = (TensorProto.INT32, TensorProto.INT64)
_BOUND_INPUTS = (1, 2, 4)  # starts, ends and steps
_FIRST_WITH_INTEGER_CONSTANTS, _FIRST_IR_WITH_FREE_INITIALIZERS = 9, 4


def rewrite_slices(
    analysis: Analysis, was_read: set[str], names: Iterator[str], tally: Counter[str]
) -> None:
    """Rewrite the analysed model. What is in `was_read`, and is then read no more, is removed."""
    proto = analysis.model.proto
    bodies = list(io.bodies(proto))  # each before those nested in it
    # Constant bounds could show ONNX's inference that a branch is doomed, and stop the loading.
    doomed = any([n.condition is False and n.body.guard is not True for n in analysis.requirements])
    literals = set().union(*map(_literals, bodies))
    in_function = {id(body) for body in io.nested(proto.functions)}
    by_node: dict[int, list[OnnxSlice]] = {}
    for sliced in analysis.slices:
        by_node.setdefault(id(sliced.node), []).append(sliced)
    for body in reversed(bodies):
        found = {at: by_node[id(node)] for at, node in enumerate(body.node) if id(node) in by_node}
        shared = id(body) in in_function or any(len(group) > 1 for group in found.values())
        context = next((group[0].body for group in found.values()), analysis.main)
        prover = Prover(Facts() if shared else context.facts, context.opset >= STEPS_SINCE)
        rewriter = Rewriter(body, prover, was_read & defined_names(body), tally)
        own_literals = set(_literals(body))
        for position, (sliced, *_) in found.items():
            unclear = len(sliced.node.output) != 1 or is_opaque(sliced.op.axes or ())
            if unclear or sliced.error or sliced.requirements or sliced.body.guard is False:
                continue
            if doomed and not _is_literal(sliced.node, literals):
                continue
            if not shared and not _fold(rewriter, position, sliced):
                _admit(rewriter, position, sliced, literals)
            elif shared and _is_literal(sliced.node, own_literals):
                # Each call has its own shapes, so only what holds for every shape is done.
                _admit(rewriter, position, sliced._replace(shape_in=None), literals)
        rewriter.twins = _twins(body, {s.source for s in rewriter.slices.values()} & own_literals)
        rewriter.run()
        rewriter.write(names, proto.ir_version >= _FIRST_IR_WITH_FREE_INITIALIZERS)


def _twins(body: Holder, names: set[str]) -> dict[str, str]:
    """Map each named initializer to the first with the same content, as each layer's mask has."""
    first: dict[object, str] = {}
    return {
        t.name: first.setdefault((t.data_type, *t.dims, sha256(data).digest()), t.name)
        for t in getattr(body, "initializer", ())
        if t.name in names and not io.is_external(t) and (data := t.raw_data)
    }


def _literals(body: Holder) -> Iterator[str]:
    if isinstance(body, onnx.GraphProto):
        inputs = {value.name for value in body.input}
        yield from (tensor.name for tensor in body.initializer if tensor.name not in inputs)
    for node in body.node:
        if node.op_type == "Constant" and _is_literal(node, set()):
            yield from node.output


def _is_literal(node: onnx.NodeProto, literals: set[str]) -> bool:
    """Whether a node's bounds or value are written out, and so are the same on every call."""
    return not any(attribute.ref_attr_name for attribute in node.attribute) and all(
        name in literals for name in node.input[1:] if name
    )


def _fold(rewriter: Rewriter, position: int, sliced: OnnxSlice) -> bool:
    """Replace a slice of known integers by its value. Returns whether it did."""
    dtype, shape, values = (result := sliced.body.tensor(sliced.node.output[0]))[:3]
    if dtype not in _FOLDED or shape is None or values is None or None in values:
        return False
    rewriter.values[position] = result
    dims = [size for size in shape if type(size) is int]  # all, since the elements are listed
    if sliced.body.opset < _FIRST_WITH_INTEGER_CONSTANTS or any(map(symbols_of, shape + values)):
        return False
    tensor = onnx.helper.make_tensor("", dtype, dims, values)
    rewriter.replace(position, "Constant", [], value=tensor)
    rewriter.tally["folded"] += 1
    return True


def _admit(rewriter: Rewriter, position: int, sliced: OnnxSlice, literals: set[str]) -> None:
    """Hand a slice to the rewriter, with bounds as constant as they can be proved."""
    node, op, shape, tally = sliced.node, sliced.op, sliced.shape_in, rewriter.tally
    length = op.common_length("starts", "ends", "axes", "steps")
    if length is None:
        return
    axes = [axis % len(shape) if shape else axis for axis in op.axes or range(length)]
    lists = [items(bounds, length) for bounds in (op.starts, op.ends, op.steps)]
    written: dict[int, Triple] = dict(zip(axes, zip(*lists, strict=True), strict=True))
    plain = {
        axis: rewriter.prover.constant((triple,), shape[axis] if shape else None)
        or (triple if all(type(bound) is int for bound in triple) else None)
        for axis, triple in written.items()
    }
    computed = {name for name in node.input[1:] if name and name not in literals}
    if all(plain.values()):
        pieces = constant_pieces(plain)  # type: ignore[arg-type]
        respelled = not computed and any(written[p.axes[0]] != p.triples[0] for p in pieces)
    elif (piece := _computed_piece(sliced, written, rewriter.prover.facts)) is not None:
        pieces, respelled = [piece], False
    else:
        return
    found = rewriter.slices[position] = SliceNode(node.input[0], shape, tuple(pieces))
    if pieces and (respelled or not computed <= set(found.reads)):
        rewriter.changed.add(position)
        tally["respelled" if respelled else "constant_bounds"] += 1


def _computed_piece(sliced: OnnxSlice, written: dict[int, Triple], facts: Facts) -> Piece | None:
    """Keep the lists that vary as tensors, and make the others constant."""
    lists = [list(bounds) for bounds in zip(*written.values(), strict=True)]
    if (shape := sliced.shape_in) and all(
        end is not UNKNOWN and step is not UNKNOWN and facts.proves((end >= shape[a]) & (step > 0))
        for a, (_, end, step) in written.items()
    ):
        lists[1] = [INT64_MAX] * len(written)
    tensors = [
        None if all(type(bound) is int for bound in listed) else sliced.node.input[slot]
        for listed, slot in zip(lists, _BOUND_INPUTS, strict=True)
    ]
    if any(name and sliced.body.tensor(name).dtype != TensorProto.INT64 for name in tensors):
        return None  # all lists of one node have one type, and constants are written as int64
    return Piece(tuple(written), tuple(zip(*lists, strict=True)), tuple(tensors))
