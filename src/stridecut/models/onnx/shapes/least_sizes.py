"""Small sizes that no one node refuses, but several do together."""

from contextlib import suppress

from stridecut.errors import SliceError
from stridecut.models.onnx.shapes.number_limits import computed_shapes
from stridecut.models.onnx.shapes.results import Analysis, NodeRequirement
from stridecut.models.onnx.shapes.size_facts import has_cases
from stridecut.symbolic import QUICK, Bool, Facts, Symbol, Undecided, substitute, symbols_of

_MAX_SYMBOLS = 16
_MAX_REQUIREMENTS = 12
_MAX_WEIGHT = 300


def least_sizes(analysis: Analysis) -> list[NodeRequirement]:
    """Return `size >= 1` or `size >= 2` for each input size with which the model needs that.

    Sizes by cases come from what 0 and 1 do. The requirements that rule those out are often
    too costly to carry as facts, but become easy once the number is put in.
    """
    binding = [r for r in analysis.requirements if r.enforced and r.body.guard is True]
    sizes = {size for shape in computed_shapes(analysis) for size in shape}
    tested = {name for size in sizes if has_cases(size) for name in symbols_of(size)}
    facts, found = analysis.facts, []
    for name in [name for name in analysis.symbols.axes if name in tested][:_MAX_SYMBOLS]:
        symbol = Symbol(name)
        bearing = [r for r in binding if name in symbols_of(r.condition)]
        bearing = [r for r in bearing if getattr(r.condition, "weight", 0) <= _MAX_WEIGHT]
        bearing, (least, most) = bearing[:_MAX_REQUIREMENTS], facts.bounds(symbol)
        low = least
        while low < min(2, most) and bearing and _refuse(facts, bearing, name, low):
            low += 1
        if low > least:
            facts, last = facts.assume(symbol >= low), bearing[-1]
            reason = f"{last.node.op_type}: with the nodes before it, it needs {name} >= {low}"
            found.append(last._replace(condition=symbol >= low, reason=reason))
    return found


def _refuse(facts: Facts, requirements: list[NodeRequirement], name: str, size: int) -> bool:
    conditions: list[Bool] = []
    for requirement in requirements:
        with suppress(SliceError):  # it divides by zero there
            conditions.append(substitute(requirement.condition, {name: size}))
    try:
        return facts.example(*conditions, effort=QUICK) is None
    except Undecided:
        return False
