"""Recorded cases, and running a spec on `arange` through the readers alone."""

import gzip
import json
from functools import cache
from math import prod
from pathlib import Path

import numpy as np

import stridecut as sc
from stridecut.api.reading import open_scope, read
from stridecut.core.index import to_python
from stridecut.core.selection import resolve

CASES = Path(__file__).parent / "cases"
OP_NAMES = sorted(path.name.removesuffix(".jsonl.gz") for path in CASES.glob("*.gz"))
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
