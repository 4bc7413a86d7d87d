"""Comparing a model with the one that it was made from, where the original's slices clamp.

An optimiser that folds a wrong size into a constant leaves no declared shape to check.
"""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import onnx

from stridecut.errors import SliceError, quoted
from stridecut.models.conditions import as_assumptions
from stridecut.models.onnx.check.running import Feeds, RunFailed, Session, feeds_at, undeclared
from stridecut.models.onnx.check.sizing import FLOORS, Sizer, Sizes
from stridecut.models.onnx.check.thresholds import thresholds_of
from stridecut.models.onnx.graph import keep_only, output_names
from stridecut.models.onnx.io import Model, ModelLike, bodies, load
from stridecut.models.onnx.shapes.analysis import MAX_SIZE, analyse, input_symbols
from stridecut.models.onnx.shapes.results import Analysis
from stridecut.models.onnx.shapes.symbols import Symbols
from stridecut.models.report import Finding, counted, format_sizes
from stridecut.symbolic import Assumptions, Bool, Condition, eq, read_assumptions, substitute

MAX_EDGES = 200
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-3, 1e-4
"""Optimisers reorder arithmetic. Half precision gets ten times as much."""

_NOISE = {"RandomNormal": {"mean": 0.0, "scale": 1.0}, "RandomUniform": {"low": 0.0, "high": 1.0}}


def analyse_pair(
    model: ModelLike, original: ModelLike, assume: Assumptions
) -> tuple[Analysis, Analysis]:
    """Analyse both under one set of assumptions, which may use the symbols of either."""
    loaded = load(model), load(original)
    ours, theirs = map(input_symbols, loaded)
    facts = read_assumptions(assume, MAX_SIZE)
    stated = as_assumptions(facts, facts.symbols)
    conditions = [condition for condition in stated if not isinstance(condition, str)]
    analysis = analyse(loaded[0], _translated(conditions, theirs, ours))
    return analysis, analyse(loaded[1], _translated(conditions, ours, theirs))


def _translated(conditions: list[Bool], source: Symbols, target: Symbols) -> list[Bool]:
    """Restate conditions in the sizes that the target has on the same axes of its inputs."""
    foreign = source.axes.keys() - target.axes.keys()
    sizes = {
        name: shape[axis]
        for name in foreign
        for tensor, axis in source.axes[name]
        if axis < len(shape := target.shapes.get(tensor) or ())
    }
    restated = [substitute(condition, sizes) for condition in conditions]
    return [c for c in restated if isinstance(c, Condition) and foreign.isdisjoint(c.symbols)]


def differences(model: Analysis, original: Analysis) -> Iterator[Finding]:
    """Yield an error for the first size at which the outputs differ, or else a note."""
    _require_same_interface(model, original)
    compared, failure = 0, "no size meets the requirements of both"
    with (
        Session(_repeatable(original.model), original.model) as reference,
        Session(_repeatable(model.model), model.model) as session,
    ):
        telling, roomy = _sizes_to_try(original, model)
        for sizes in chain(telling, roomy):
            if compared and sizes not in telling:
                break
            try:
                feeds, expected = reference.run_first(feeds_at(original, sizes))
                found = _difference(session, reference, feeds, expected)
            except RunFailed as error:
                failure = str(error)
                continue
            if found is not None:
                names, message = found
                at = f"at {format_sizes(sizes)}, " if sizes else ""
                yield Finding("error", "differs", names, at + message, sizes)
                return
            compared += 1
    if not compared:
        raise SliceError(f"--against compared nothing, since the original did not run: {failure}")
    yield Finding("note", "run", (), f"outputs match the original's at {counted(compared, 'size')}")


def _require_same_interface(model: Analysis, original: Analysis) -> None:
    graph, first = model.model.proto.graph, original.model.proto.graph
    given = {tensor.name for tensor in graph.initializer}
    for role, extra in (
        ("input", model.symbols.shapes.keys() - original.symbols.shapes.keys() - given),
        ("output", set(output_names(graph)) - set(output_names(first))),
    ):
        if extra:
            raise SliceError(f"the original has no {role} named {quoted(min(extra, key=str))}")


def _repeatable(model: Model) -> onnx.ModelProto:
    """Return a copy to run, in which noise is one fixed value from its distribution."""
    proto = undeclared(model)
    for body in bodies(proto):
        for node in body.node:
            defaults = _NOISE.get(str(node.op_type).removesuffix("Like"))
            if defaults and not any(a.ref_attr_name for a in node.attribute):
                given = defaults | {a.name: a.f for a in node.attribute if a.name in defaults}
                if "mean" in given:
                    # A scale of exactly 0 aborts onnxruntime.
                    fixed = {"mean": given["mean"] + given["scale"] / 2, "scale": 1e-30}
                else:
                    fixed = dict.fromkeys(given, (given["low"] + given["high"]) / 2)
                keep_only(node.attribute, lambda a, names=fixed: a.name not in names)
                node.attribute.extend(onnx.helper.make_attribute(*item) for item in fixed.items())
    return proto


def _sizes_to_try(original: Analysis, model: Analysis) -> tuple[list[Sizes], Iterator[Sizes]]:
    """Return the sizes to compare, and larger ones in case the original runs at none of those.

    The smallest come first, and those with an empty axis last.
    """
    fixed = [
        eq(before, after)
        for name, shape in model.symbols.shapes.items()
        for before, after in zip(original.symbols.shapes.get(name) or (), shape or (), strict=False)
        if isinstance(after, int)
    ]
    sizer = Sizer(original, fixed)
    small_floors = [floor for floor in FLOORS if floor <= 8]
    found = list(sizer.candidates(True, small_floors))
    small = [eq(symbol, size) for symbol in sizer.symbols for size in (0, 1, 3)]
    edges = [eq(t.distance, offset) for t in thresholds_of(original) for offset in (-1, 0, 1)]
    for edge in islice(dict.fromkeys(edges + small), MAX_EDGES):
        found += sizer.candidates(edge, FLOORS[:1])
    distinct = {tuple(sizes.values()): sizes for sizes in found}
    order = sorted(distinct, key=lambda sizes: (0 in sizes, sum(sizes), sizes))
    return [distinct[key] for key in order], sizer.candidates(True, FLOORS[len(small_floors) :])


def _difference(
    session: Session, reference: Session, feeds: Feeds, expected: dict[str, Any]
) -> tuple[tuple[str, ...], str] | None:
    try:
        outputs = session.run(feeds)
    except RunFailed as error:
        if session.unusable:
            raise SliceError(f"--against cannot run the model: {error}") from None
        return (), f"the original runs, but this model fails: {error}"
    for name, output in outputs.items():
        if message := _mismatch(output, expected[name]):
            if _mismatch(reference.run(feeds)[name], expected[name]):
                raise SliceError(f"--against cannot compare {quoted(name)}, which is random")
            return (name,), message
    return None


def _mismatch(output: Any, expected: Any) -> str | None:
    if isinstance(output, list) and isinstance(expected, list):
        if len(output) != len(expected):
            return f"it has {len(output)} items, but the original has {len(expected)}"
        return next(filter(None, map(_mismatch, output, expected, strict=False)), None)
    if isinstance(output, dict) and isinstance(expected, dict):
        return _mismatch(*[[table[key] for key in sorted(table)] for table in (output, expected)])
    output, expected = np.asarray(output), np.asarray(expected)
    if output.shape != expected.shape:
        return f"its shape is {output.shape}, but the original gives {expected.shape}"
    if output.dtype.kind == expected.dtype.kind == "f":
        slack = 10 if min(output.itemsize, expected.itemsize) <= 2 else 1
        tolerances = slack * RELATIVE_TOLERANCE, slack * ABSOLUTE_TOLERANCE
        same = np.isclose(output, expected, *tolerances, equal_nan=True)
    else:
        same = np.asarray(output == expected)
    if same.all():
        return None
    place = tuple(map(int, np.unravel_index(same.argmin(), same.shape)))
    return f"element {list(place)} is {output[place]!s}, but the original gives {expected[place]!s}"
