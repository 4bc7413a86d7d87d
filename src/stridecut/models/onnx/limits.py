"""Limits on the inputs that slices hide: a slice clamps quietly, and a later node fails."""

from __future__ import annotations

from collections.abc import Iterator

from stridecut.models.findings import Finding
from stridecut.models.onnx.records import Analysis
from stridecut.models.onnx.sites import node_name
from stridecut.models.plain_conditions import compact, never, plainest
from stridecut.symbolic import Bool, Expr, negate
from stridecut.symbolic.expr import FloorDiv, Max, Min, Node, Select
from stridecut.symbolic.rewriting import walk

_MAX_NOTES = 20


def hidden_limits(analysis: Analysis) -> Iterator[Finding]:
    """Yield a note for each requirement that is about the length of a slice."""
    causes = _clamps(analysis)
    facts, notes = analysis.assumed, 0
    seen: set[Bool] = set()
    for condition, node, body, reason in analysis.requirements:
        if condition in seen or body.guard is not True:
            continue
        seen.add(condition)
        failing = f"{node.op_type} {node_name(node, body)!r}"
        if condition is False and node.op_type != "Slice":
            yield Finding("warning", "run", (), f"{failing} fails at every size: {reason}")
        cause = next((causes[part] for part in walk(condition) if part in causes), None)
        if cause is None or not analysis.symbols.determine(condition):
            continue
        if notes < _MAX_NOTES and not never(facts, negate(condition)):
            limit = plainest(facts, condition)
            message = f"the model needs {limit}; otherwise the slice runs, and {failing} fails"
            yield Finding("note", "limit", (cause,), message, None, compact(limit))
            facts, notes = facts.assume(limit), notes + 1


def _clamps(analysis: Analysis) -> dict[Node, str]:
    """Return the clamps and roundings that slices bring into sizes, each with its first slice."""
    causes: dict[Node, str] = {}
    seen: set[Expr] = set()
    for site in analysis.slices:
        for before, after in zip(site.shape_in or (), site.shape_out or (), strict=False):
            if isinstance(after, Expr) and after != before and after not in seen:
                seen.add(after)
                for part in set(walk(after)) - set(walk(before)):
                    if isinstance(part, Min | Max | FloorDiv | Select):
                        causes.setdefault(part, node_name(site.node, site.body))
    return causes
