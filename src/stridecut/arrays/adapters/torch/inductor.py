"""Dropping a copy that only attention or a matrix product reads. Loaded when inductor is.

Inductor fuses a copy into the loops that it writes, but makes it before it calls a library,
although those take strided operands. Its public setting for a graph pass is the user's, so this
joins its own list of patterns. It touches only copies that `lowered.copy` has marked, and runs
while the graph has no writes in it, so the slice holds the same values as its copy.
"""

import torch
from torch._inductor.fx_passes.post_grad import pass_patterns
from torch._inductor.pattern_matcher import CallFunctionVarArgs, Match, register_graph_pattern
from torch.fx import Node

from stridecut.arrays.adapters.torch.lowered import MARK

aten = torch.ops.aten
_VIEWS = (aten.permute, aten.expand, aten.reshape, aten.unsqueeze, aten.slice, aten.select)
_READERS = (aten.mm, aten.bmm, aten.addmm, aten.baddbmm, aten.sym_size)


def _is_needless(match: Match) -> bool:
    copy = match.output_node()
    return MARK in copy.meta.get("custom", ()) and _takes_any_strides(copy)


def _takes_any_strides(node: Node) -> bool:
    """Whether all that uses a value only reads it, and gives a result of a layout of its own."""
    for user in node.users:
        op = getattr(user.target, "overloadpacket", None)
        if "scaled_dot_product" in str(op) and "backward" not in str(op):
            if node is user.args[0]:  # the result is laid out as the query is
                return False
        elif op not in _READERS and not (op in _VIEWS and _takes_any_strides(user)):
            return False
    return True


def _drop(match: Match, source: Node, **_: object) -> None:
    match.output_node().replace_all_uses_with(source)
    match.erase_nodes()


register_graph_pattern(
    CallFunctionVarArgs(aten.clone.default), _is_needless, pass_dict=pass_patterns[0]
)(_drop)
