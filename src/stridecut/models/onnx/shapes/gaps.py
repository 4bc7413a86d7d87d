"""Nodes that lose the rank of an output: whose fault it is, and what the file says instead."""

from stridecut.core.index import MAX_RANK
from stridecut.models.onnx.shapes.results import OPAQUE, Gap, Tensor
from stridecut.models.onnx.shapes.rules.call import Call


def bridged(call: Call, outputs: list[Tensor]) -> list[Tensor]:
    """Give each output that has no rank its cause, or on trust the shape that the file declares.

    A declaration is trusted only where a missing rule is to blame. After a Squeeze without
    axes, for one, no rank is right at every size.
    """
    node, analysis = call.node, call.analysis
    outputs = outputs + [OPAQUE] * (len(node.output) - len(outputs))
    lost = [i for i, name in enumerate(node.output) if name and outputs[i].basis == "missing"]
    if not lost:
        return outputs
    is_first = not any([tensor.loss for tensor in (*call.operands, *outputs)])
    for position in lost:
        tensor = outputs[position]
        tensor = outputs[position] = tensor._replace(loss=tensor.loss or call.loss())
        kind = call.body.declared.get(node.output[position]) if analysis.trust else None
        if kind is None or not (tensor.loss and tensor.loss.for_want_of_a_rule):
            continue
        if kind.HasField("shape") and len(kind.shape.dim) <= MAX_RANK:
            sizes = tuple(map(call.declared_size, kind.shape.dim))
            outputs[position] = Tensor(kind.elem_type, sizes, trusted=True)
        else:
            outputs[position] = tensor._replace(dtype=kind.elem_type)
    if is_first or not call.has_rule:
        spanned = all([outputs[position].shape is not None for position in lost])
        analysis.gaps.append(Gap(node, call.body, spanned))
    return outputs
