"""Doing away with the cases in sizes, by requirements too costly to carry from node to node."""

from contextlib import suppress

from stridecut.errors import SliceError
from stridecut.models.onnx.shapes.number_limits import computed_shapes
from stridecut.models.onnx.shapes.results import Analysis, Body, NodeRequirement
from stridecut.models.onnx.shapes.size_facts import divides, has_cases
from stridecut.symbolic import (
    QUICK,
    Bool,
    Facts,
    Int,
    Node,
    Select,
    Symbol,
    Undecided,
    eq,
    negate,
    simplify,
    substitute,
    symbols_of,
    transform,
    walk,
    weight_of,
    where,
)

_MAX_SYMBOLS = 16
_MAX_REQUIREMENTS = 12
_MAX_WEIGHT = 300
_MAX_SHORTENED = 64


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


def shorten_cases(body: Body) -> None:
    """Restate a body's sizes without the cases that its facts rule out, or that change nothing."""
    sizes = {size for t in body.tensors.values() if not t.trusted for size in t.shape or ()}
    longest = sorted(filter(has_cases, sizes), key=lambda size: (-weight_of(size), hash(size)))
    shorter = {}
    for size in longest[:_MAX_SHORTENED]:
        with suppress(SliceError):  # a case that divides by 0
            shorter[size] = min(size, _pruned(body.facts.rationed(), size), key=weight_of)
    for name, tensor in body.tensors.items() if shorter else ():
        if tensor.shape:
            body.tensors[name] = tensor._replace(
                shape=tuple([shorter.get(n, n) for n in tensor.shape])
            )


def _pruned(facts: Facts, size: Int) -> Int:
    def prune(node: Node) -> Int | None:
        if type(node) is not Select:
            return None
        test, then, otherwise = node.args
        if (holds := facts.decide(test)) is not None:
            return _pruned(facts, then if holds else otherwise)
        inside, outside = facts.assume(test), facts.assume(negate(test))
        a, b = _pruned(inside, then), _pruned(outside, otherwise)
        # A division may be undefined outside its own case.
        for size, elsewhere in sorted([(a, outside), (b, inside)], key=lambda p: weight_of(p[0])):
            if not any(map(divides, walk(size))) and elsewhere.proves(eq(a, b)):
                return size
        return where(transform(test, prune), a, b)

    result: Int = transform(size, prune)
    return result if has_cases(result) else simplify(facts, result)
