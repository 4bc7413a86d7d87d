"""Recorded cases, and running a spec on `arange` through the readers alone."""

import gzip
import json
from functools import cache
from math import prod
from pathlib import Path

import numpy as np
import pytest

import stridecut as sc
from stridecut.api.convert import profiles, targets
from stridecut.api.reading import open_scope, read, select_known
from stridecut.core.index import to_python
from stridecut.core.selection import resolve

CASES = Path(__file__).parent / "cases"
OP_NAMES = sorted(path.name.removesuffix(".jsonl.gz") for path in CASES.glob("*.gz"))
HELPERS = {"squeeze", "unsqueeze", "flip", "subsample"}
TARGETS = [*targets(), "onnx:9", *profiles()]
REFUSALS = (sc.InvalidSliceError, sc.UndefinedSliceError)


@cache
def recorded(name):
    with gzip.open(CASES / f"{name}.jsonl.gz", "rt") as lines:
        return [json.loads(line) for line in lines]


def arange(shape):
    return np.arange(prod(shape), dtype=np.int32).reshape(shape)


def run(spec, shape, hazards=None):
    """Return the result as `{"shape", "values"}`, or the kind of refusal."""
    x = arange(shape)
    try:
        for op in sc.chain(spec):
            scope = open_scope([op])
            index = read(op, x.shape, scope)
            selection = resolve(index, x.shape, scope)
            if hazards is not None:
                hazards += [h.message for h in op.hazards(x.shape, scope) if h.when]
            for stage in selection.stages() if op.symbols else [index]:
                x = np.asarray(x[to_python(stage)])
    except sc.InvalidSliceError:
        return "invalid"
    except sc.UndefinedSliceError:
        return "undefined"
    return {"shape": list(x.shape), "values": x.ravel().tolist()}


_NO_EMPTY = {"acl", "ncnn", "tosa", "webnn", "tflite:gpu", "tensorrt:dla"}
_NO_EMPTY |= {"onnx:coreml", "onnx:qnn", "onnx:webnn"}
_RANKS = {"ncnn": range(1, 5), "coreml": range(6), "tosa": range(7), "webnn": range(6)}


def limits_passed(spec, target, sizes):
    """Return what keeps a target from a slice of rank 4 at most, as a refusal must word it.

    This restates the frameworks' limits, apart from the rows that the lowering goes by.
    """
    taken = select_known(spec, sizes)
    counts = {axis.source: axis.count for axis in taken.axes if axis.source is not None}
    steps = [axis.step for axis in taken.axes if axis.count > 1]
    cut = [axis for axis, size in enumerate(sizes) if counts.get(axis, 1) != size]
    emptied = any(axis.source is None and not axis.count for axis in taken.axes)
    slices = bool(cut) or emptied or min(steps, default=1) < 0
    reshapes = [axis.source for axis in taken.axes] != list(range(len(sizes)))
    needs_an_op = slices or (reshapes and target in _RANKS)
    found = []
    if needs_an_op and 0 in taken.shape and target in _NO_EMPTY:
        found.append("no elements")
    if slices and 0 in taken.shape and target == "tflite:nnapi" and set(steps) - {1}:
        found.append("no elements")
    if slices and 0 in sizes and target == "mlir":
        found.append("no elements")
    if min(steps, default=1) < 0 and target in ("tflite:gpu", "tensorrt:dla"):
        found.append("cannot go backward")
    if target == "tensorrt:dla" and (emptied or (len(sizes) == 4 and 0 in cut)):
        found.append("cannot slice axis 0")
    if needs_an_op and not {len(sizes), len(taken.axes)} <= set(_RANKS.get(target, range(9))):
        found.append("has rank")
    if emptied and len(sizes) + sum(axis.source is None for axis in taken.axes) > 4:
        found += ["has rank|no elements"] * (target in ("tensorrt:dla", "tflite:nnapi"))
    return found


def convert_within_limits(spec, target, sizes):
    """Return the conversion; or `None`, once it is refused for a limit that it passes."""
    if not (reasons := limits_passed(spec, target, sizes)):
        return sc.convert(spec, target, sizes)
    with pytest.raises(sc.NotExpressibleError, match="|".join(reasons)):
        sc.convert(spec, target, sizes)
    return None
