"""Whether a real run could take a size past the float32 or int32 that a model puts it in."""

from collections.abc import Iterable, Mapping
from math import prod

from stridecut.core.scope import Shape
from stridecut.errors import SliceError
from stridecut.models.onnx.shapes.results import Analysis, NodeRequirement
from stridecut.symbolic import Symbol, Undecided, negate, substitute

UNRUNNABLE = 2**31
"""A run is out of reach if one of its tensors has this many elements."""

_ORDINARY = 64  # the other sizes in such a run, but for a batch of 1
_MAX_WEIGHED = 64


def within_reach(analysis: Analysis) -> list[NodeRequirement]:
    """Return the limits that an input of a practical size could pass."""
    limits = [limit for limit in analysis.limits if limit.condition not in analysis.firm_limits]
    if not limits:
        return []
    shapes = computed_shapes(analysis)
    usual = {
        name: _ORDINARY if any(axis for _, axis in places) else 1
        for name, places in analysis.symbols.axes.items()
    }

    def reachable(limit: NodeRequirement) -> bool:
        broken, facts = negate(limit.condition), limit.body.facts
        roomy = [Symbol(name) >= size for name, size in usual.items()]
        try:
            sizes = facts.example(broken, *roomy) or facts.example(broken, symbols=usual)
        except Undecided:
            return True
        return sizes is not None and not exceeds(shapes, sizes, UNRUNNABLE - 1)

    return [*filter(reachable, limits[:_MAX_WEIGHED]), *limits[_MAX_WEIGHED:]]


def computed_shapes(analysis: Analysis) -> set[Shape]:
    weights = {tensor.name for tensor in analysis.model.proto.graph.initializer}
    return {
        tensor.shape
        for body in analysis.bodies
        for name, tensor in body.tensors.items()
        if tensor.shape and name not in weights
    }


def exceeds(shapes: Iterable[Shape], sizes: Mapping[str, int], elements: int) -> bool:
    """Whether some shape has more elements at these sizes. An empty axis counts as 1."""
    for shape in shapes:
        numbers = [value_at(size, sizes) for size in shape]
        if prod(max(size, 1) for size in numbers if isinstance(size, int)) > elements:
            return True
    return False


def value_at(value: object, sizes: Mapping[str, int]) -> object:
    """Return an expression or condition at these sizes, or `None` if it divides by zero there."""
    try:
        return substitute(value, sizes)
    except SliceError:
        return None
