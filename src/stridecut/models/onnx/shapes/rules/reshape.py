"""Reshape, whose target means something else where it is 0 or -1."""

from collections.abc import Sequence
from contextlib import suppress
from math import gcd, prod

from stridecut.core.scope import Shape
from stridecut.errors import SliceError
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import Call, is_small, numbers, rule
from stridecut.symbolic import (
    Bool,
    Facts,
    Int,
    Symbol,
    any_of,
    eq,
    exact_quotient,
    greatest,
    negate,
    quotient,
    substitute,
    where,
)


def reshaped(data: Tensor, shape: Sequence[Int]) -> Tensor:
    """Return the same elements in another shape."""
    shape = tuple(shape)
    kept = data.values is not None and is_small(shape) and prod(shape) == len(data.values)
    return Tensor(data.dtype, shape, data.values if kept else None, largest=data.largest)


@rule("Reshape")
def _reshape(call: Call) -> Tensor:
    data, target, size_facts = call[0], call.integers(1, "shape"), call.size_facts
    if data.shape is None:
        return reshaped(data, [_without_source(call, size) for size in target])
    for size in data.shape:
        size_facts.note_size(size)
    if -1 in target:
        target = [t if t in (-1, None) else call.sized(t, "a size beside -1") for t in target]
    stated = {i: t for i, t in enumerate(target) if t is not None and size_facts.nonnegative(t)}
    missing = [axis for axis in range(len(target)) if axis not in stated]
    written = stated
    if not call.number("allowzero"):
        stated = _with_copies(call, data.shape, stated, target)
    if not missing:
        _keep_count(call, data.shape, list(stated.values()))
    elif len(missing) == 1:
        (axis,) = missing
        stated[axis] = _remaining(call, data.shape, written, stated, target[axis])
    return reshaped(data, [stated[i] if i in stated else call.fresh() for i in range(len(target))])


def _without_source(call: Call, size: Int | None) -> Int:
    least = 0 if call.number("allowzero") else 1
    return size if size is not None and call.facts.proves(size >= least) else call.fresh()


def _with_copies(
    call: Call, shape: Shape, stated: dict[int, Int], target: Sequence[Int | None]
) -> dict[int, Int]:
    """Return the sizes that result where each 0 copies the input's size on that axis."""
    size_facts = call.size_facts
    for axis, size in stated.items():
        if axis >= len(shape):
            reason = "{} must not be 0, since the input has no axis {} to copy"
            call.require(negate(size_facts.is_empty(size)), reason, size, axis)
    if size_facts.is_empty(*stated.values(), *shape) is False:
        return stated
    copied = {axis: size for axis, size in stated.items() if axis < len(shape)}

    def vanishes(axis: int) -> Bool:
        return size_facts.is_empty(copied[axis]) & size_facts.is_empty(shape[axis])

    empty = any_of(map(vanishes, copied))
    if -1 in target:
        call.require(negate(empty), "the sizes beside -1 must not be 0")
    facts = call.facts
    if len(stated) == len(target):
        stays_empty = negate(size_facts.is_empty(*shape)) | empty
        call.require(stays_empty, "an empty input needs an empty output, and a 0 copies a size")
        facts = call.facts.assume(stays_empty)
    return stated | {axis: _copy(call, facts, size, shape[axis]) for axis, size in copied.items()}


def _copy(call: Call, facts: Facts, size: Int, source: Int) -> Int:
    if size in (0, source):
        return source
    if size in call.size_facts.operands.get(source, ()):
        return size  # a 0 broadcasts to 0
    zero = call.size_facts.is_empty(size)
    if facts.proves(negate(zero) | call.size_facts.is_empty(source)):
        return size
    if type(size) is Symbol:  # the source is copied only where that is 0
        with suppress(SliceError):
            source = substitute(source, {size.name: 0})
    return where(eq(size, 0), source, size) if source != 0 else size


def _without_common(above: Sequence[Int], below: Sequence[Int]) -> list[list[Int]]:
    """Return both sides without the expressions that they share, and the shared ones."""
    top, bottom, shared = list(above), [], []
    for size in below:
        if isinstance(size, int) or size not in top:
            bottom.append(size)
        else:
            top.remove(size)
            shared.append(size)
    return [top, bottom, list(shared)]


def _cancel(call: Call, above: Sequence[Int], below: Sequence[Int]) -> list[list[Int]]:
    """The same for the sizes' factors, with the numbers reduced as well."""
    factors = call.size_facts.factors
    sides = [[factor for size in side for factor in factors(size)] for side in (above, below)]
    top, bottom, shared = _without_common(*sides)
    constants = [prod(numbers(side)) for side in (top, bottom)]
    common = gcd(*constants) if all(constants) else 1
    rests: list[list[Int]] = [
        [constant // common, *[f for f in side if not isinstance(f, int)]]
        for constant, side in zip(constants, (top, bottom), strict=True)
    ]
    return [*rests, shared]


def _keep_count(call: Call, shape: Shape, sizes: Sequence[Int]) -> None:
    size_facts = call.size_facts
    top, bottom, shared = _cancel(call, shape, sizes)
    before, after = size_facts.product(top), size_facts.product(bottom)
    empty = size_facts.is_empty(*shared)
    if empty is False:
        call.agree((before, after), "the element counts, less their common factors,")
    else:
        call.require(empty | eq(before, after), "the number of elements must stay the same")


def _remaining(
    call: Call, shape: Shape, written: dict[int, Int], stated: dict[int, Int], entry: Int | None
) -> Int:
    """Return `_inferred`, case by case if only an empty input has its sizes copied."""
    is_empty = call.size_facts.is_empty
    copying = is_empty(*[size for i, size in written.items() if size not in (0, stated[i])])
    if entry == -1 and call.facts.proves(negate(copying) | is_empty(*shape)):
        others = [stated[i] if size == 0 else size for i, size in written.items()]
        return where(copying, 0, _inferred(call, shape, others, entry))
    return _inferred(call, shape, list(stated.values()), entry)


def _inferred(call: Call, shape: Shape, others: Sequence[Int], written: Int | None) -> Int:
    """Return the size that the element count leaves for the one axis that may be -1."""
    size_facts = call.size_facts
    empty = size_facts.is_empty(*others)
    if written != -1 and empty is not False:
        return call.fresh()
    top, bottom, _ = _cancel(call, shape, others)
    count, divisor = size_facts.product(top), size_facts.product(bottom)
    size = 0 if divisor == 0 else exact_quotient(count, divisor)
    if size is None:
        size = quotient(call.facts, count, divisor)
        if isinstance(divisor, int) and empty is False:
            call.require(eq(count % divisor, 0), "{} must be a multiple of {}", count, divisor)
    if empty is False or not call.number("allowzero"):
        return size
    # With a 0 beside the -1, onnxruntime divides the products of the sizes that are not 0.
    above, below, _ = _without_common(shape, others)
    if size_facts.is_empty(*above, *below) is False:
        return size
    top, bottom, _ = _cancel(call, *[[_or_one(call, n) for n in side] for side in (above, below)])
    return size_facts.choose(empty, quotient(call.facts, prod(top), prod(bottom)), size)


def _or_one(call: Call, size: Int) -> Int:
    return size if call.size_facts.is_empty(size) is False else greatest(call.facts, size, 1)
