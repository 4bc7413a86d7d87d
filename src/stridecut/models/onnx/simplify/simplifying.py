"""Proved rewrites of an ONNX model's slices."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import onnx

from stridecut.models.conditions import as_assumptions
from stridecut.models.onnx import io
from stridecut.models.onnx.check.slices import model_slice
from stridecut.models.onnx.shapes.analysis import MAX_SIZE, analyse
from stridecut.models.onnx.shapes.annotate import shapes
from stridecut.models.onnx.simplify import fitting
from stridecut.models.onnx.simplify.branches import inline_decided
from stridecut.models.onnx.simplify.editing import read_names, unused_names
from stridecut.models.onnx.simplify.functions import inline_slicing_functions
from stridecut.models.onnx.simplify.plain import rewrite_slices
from stridecut.models.onnx.simplify.refusals import Refusals, unfit_error
from stridecut.models.report import counted
from stridecut.models.targets import TargetRules
from stridecut.symbolic import Assumptions, Bool, read_assumptions

REWRITES = {
    "identities": "identities dropped",
    "repeats": "repeats merged",
    "fused": "fused into the next slice",
    "folded": "replaced by their constant value",
    "constant_bounds": "given constant bounds",
    "respelled": "respelled without a hazard",
    "branches": "If nodes replaced by the branch that runs",
    "clamped": "given bounds inside the axis",
    "reshaped": "rewritten for the target",
    "emptied": "removed as empty",
}


@dataclass(frozen=True)
class Simplification:
    """The new model, and how many slices each kind of rewrite touched."""

    model: onnx.ModelProto
    slices_before: int
    slices_after: int
    nodes_before: int
    nodes_after: int
    rewrites: dict[str, int]
    fixed_sizes: dict[str, int]
    """The input sizes that the new model has as numbers, by their former names."""

    def to_json(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "model"}

    def lines(self) -> Iterator[str]:
        yield (
            f"{counted(self.slices_before, 'slice')} -> {self.slices_after:,}, "
            f"{counted(self.nodes_before, 'node')} -> {self.nodes_after:,}"
        )
        yield from (f"  {REWRITES[kind]}: {n:,}" for kind, n in self.rewrites.items() if n)
        yield from (f"  {name} is now fixed at {size}" for name, size in self.fixed_sizes.items())

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def simplify(
    model: io.ModelLike,
    output: str | os.PathLike[str] | None = None,
    assume: Assumptions = (),
    *,
    target: str | None = None,
) -> Simplification:
    """Return the model with fewer and plainer slices, and write it to `output` if that is given.

    Outputs are bit-identical on every input that the original accepts and `assume` allows, and
    inputs and outputs keep their names. The given model is never changed. With a `target`, as
    in `convert`, every slice left is one that it takes, and an input size that `assume` fixes
    becomes a number. If that cannot be done, `UnfitSlicesError` names the slices, and nothing is
    written. Raises `SliceError` for a file that cannot be read, or an output that is the input.

    >>> model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 9]>
    ...     g (float[n] x) => (float[?] y) {
    ...         t = Slice<starts=[1], ends=[-1]>(x)  y = Slice<starts=[1], ends=[-1]>(t) }''')
    >>> simplify(model).slices_after
    1
    """
    facts = read_assumptions(assume, MAX_SIZE)
    assumed = as_assumptions(facts, facts.symbols)
    loaded = io.load_to_change(model)
    before, tally, fixed = _op_types(loaded.proto), Counter[str](), dict[str, int]()
    if target is None:
        _rewrite(loaded, assumed, tally)
    else:
        loaded, fixed, refusals = _rewrite_for(target, loaded, assumed, tally)
        if refusals.unfit:
            raise unfit_error(refusals, partial(_refusals_with, target, model, assumed))
        if fixed:  # the old labels speak of sizes that are gone
            loaded = loaded._replace(proto=shapes(loaded).model)
    after = _op_types(loaded.proto)
    if output is not None:
        io.save(loaded.proto, output, loaded.path)
    counts = before.count("Slice"), after.count("Slice"), len(before), len(after)
    return Simplification(loaded.proto, *counts, {kind: tally[kind] for kind in REWRITES}, fixed)


def _op_types(proto: onnx.ModelProto) -> list[str]:
    return [node.op_type for body in io.bodies(proto) for node in body.node]


def _rewrite(model: io.Model, assumed: list[str | Bool], tally: Counter[str]) -> None:
    was_read, names = read_names(model.proto), unused_names(model.proto)
    analysis = analyse(model, assumed, proved_only=True)
    if inlined := inline_decided(analysis, names):
        tally["branches"] += inlined
        analysis = analyse(model, assumed, proved_only=True)
    rewrite_slices(analysis, was_read, names, tally)


def _rewrite_for(
    target: str, model: io.Model, assumed: list[str | Bool], tally: Counter[str]
) -> tuple[io.Model, dict[str, int], Refusals]:
    TargetRules(target)  # refuses a misspelt name before any work is done
    model = model._replace(proto=inline_slicing_functions(model.proto))
    fixed = fitting.fix_sizes(model, read_assumptions(assumed, MAX_SIZE))
    _rewrite(model, assumed, tally)
    analysis = analyse(model, assumed, proved_only=True)
    rules = TargetRules(target, analysis.symbols.axes)

    @cache
    def passing() -> dict[int, onnx.NodeProto]:
        slices = analyse(model, assumed).slices
        return {
            id(sliced.node): sliced.node for sliced in slices if rules.takes(model_slice(sliced))
        }

    unfit = fitting.fit(analysis, rules, passing, tally)
    if not unfit:  # the last word is the one that `check` will have
        analysis = analyse(model, assumed)
        for sliced in analysis.slices:
            if obstacle := rules.obstacle(model_slice(sliced)):
                unfit.append((sliced, obstacle.reason or "it needs more than one op"))
    return model, fixed, Refusals(rules, analysis, unfit)


def _refusals_with(
    target: str, model: io.ModelLike, assumed: list[str | Bool], more: list[Bool]
) -> Refusals:
    return _rewrite_for(target, io.load_to_change(model), [*assumed, *more], Counter())[-1]
