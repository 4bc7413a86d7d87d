"""Limits on the inputs that slices hide: a slice clamps quietly, and a later node fails."""

from collections.abc import Iterable, Iterator
from itertools import islice

from stridecut.errors import quoted
from stridecut.models.conditions import compact, never, plainest, unless_empty
from stridecut.models.onnx.check.slices import node_name
from stridecut.models.onnx.check.thresholds import Threshold, thresholds_of
from stridecut.models.onnx.shapes.results import Analysis, NodeRequirement
from stridecut.models.report import Finding
from stridecut.symbolic import Bool, Condition, Facts, Symbol, all_of, negate, walk

MAX_CONSIDERED = 200
"""How many distinct requirements, and how many thresholds for each, are looked at."""


def hidden_limits(analysis: Analysis) -> Iterator[Finding]:
    """Yield a note for each requirement that is about where a slice clamps or rounds."""
    requirements: dict[Bool, NodeRequirement] = {}
    for requirement in analysis.requirements:
        if requirement.body.guard is True and analysis.symbols.determine(requirement.condition):
            requirements.setdefault(requirement.condition, requirement)
    facts, thresholds = analysis.assumed, thresholds_of(analysis) if requirements else []
    places = {id(node): place for place, node in enumerate(analysis.main.proto.node)}
    for condition, node, body, reason, _ in islice(requirements.values(), MAX_CONSIDERED):
        failing = f"{node.op_type} {quoted(node_name(node, body), 120)}"
        if not isinstance(condition, Condition):
            yield Finding("warning", "run", (), f"{failing} fails at every size ({reason})")
            continue
        filled = [Symbol(name) >= 1 for name in condition.symbols]
        if never(facts, negate(condition), *filled):
            continue  # that an axis must not be empty surprises no one
        place = places.get(id(node), len(places))
        earlier = (t for t in thresholds if places.get(id(t.at.node), -1) < place)
        if cause := _cause(condition, earlier, facts):
            limit = plainest(facts, unless_empty(condition, facts.assume(all_of(filled))))
            message = f"the model needs {limit}; otherwise this slice runs, but {failing} fails"
            yield Finding("note", "limit", (cause,), message, None, compact(limit))
            facts = facts.assume(limit)


def _cause(condition: Condition, thresholds: Iterable[Threshold], facts: Facts) -> str | None:
    """Return the first slice whose clamp or rounding the condition mentions, or settles."""
    parts, within = set(walk(condition)), facts.assume(condition)
    near = (t for t in thresholds if not t.atom.symbols.isdisjoint(condition.symbols))
    for sliced, atom, _, sides in islice(near, MAX_CONSIDERED):
        settled = (within.decide(side) is not None and facts.decide(side) is None for side in sides)
        if atom in parts or any(settled):
            return node_name(sliced.node, sliced.body)
    return None
