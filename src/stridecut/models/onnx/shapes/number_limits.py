"""Whether a real run could take a size past the float32 or int32 that a model puts it in."""

from stridecut.models.onnx.check.sizing import computed_shapes, exceeds
from stridecut.models.onnx.shapes.results import Analysis, NodeRequirement
from stridecut.symbolic import Symbol, Undecided, negate

UNRUNNABLE = 2**31
"""A run is out of reach if one of its tensors has this many elements."""

_ORDINARY = 64  # the other sizes in such a run, but for a batch of 1
_MAX_WEIGHED = 64


def within_reach(analysis: Analysis) -> list[NodeRequirement]:
    """Return the premises that an input of a practical size could break."""
    if not analysis.premises:
        return []
    shapes = computed_shapes(analysis)
    usual = {
        name: _ORDINARY if any(axis for _, axis in places) else 1
        for name, places in analysis.symbols.axes.items()
    }

    def reachable(premise: NodeRequirement) -> bool:
        broken, facts = negate(premise.condition), premise.body.facts
        roomy = [Symbol(name) >= size for name, size in usual.items()]
        try:
            sizes = facts.example(broken, *roomy) or facts.example(broken, symbols=usual)
        except Undecided:
            return True
        return sizes is not None and not exceeds(shapes, sizes, UNRUNNABLE - 1)

    premises = analysis.premises
    return [*filter(reachable, premises[:_MAX_WEIGHED]), *premises[_MAX_WEIGHED:]]
