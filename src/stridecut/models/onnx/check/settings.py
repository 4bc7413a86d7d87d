"""Values for the inputs that hold one integer or flag, as these choose branches and set sizes."""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from stridecut.models.onnx.check.feeds import Feeder
from stridecut.models.onnx.check.runtime import Feeds
from stridecut.models.onnx.shapes.results import Analysis

_MAX_COMBINATIONS = 32
_MAX_CONSTANTS = 16
_LARGEST = 2**16
_SMALL = 100


class Setting(NamedTuple):
    feeds: Feeds
    costly: bool = False
    """Whether it may multiply the work, as a number of rounds does."""


def settings_to_try(feeder: Feeder, models: Sequence[Analysis]) -> Iterator[Setting]:
    """Yield each combination of flags, and then each integer at and past the models' constants."""
    shapes = {
        name: [1] * len(shape)
        for name in feeder.wanted
        if (shape := feeder.analysis.symbols.shapes[name]) is not None
        and set(shape) <= {1}
        and name in feeder.dtypes.keys() - feeder.ranges.keys()
    }
    flags = [name for name in shapes if feeder.dtypes[name].kind == "b"]
    combinations = product((False, True), repeat=len(flags)) if len(flags) > 1 else ()
    for values in islice(combinations, _MAX_COMBINATIONS):
        yield Setting({n: np.full(shapes[n], on) for n, on in zip(flags, values, strict=True)})
    for name, ones in shapes.items():
        dtype, kinds = feeder.dtypes[name], {role.kind for role in feeder.roles[name]}
        if dtype.kind in "iu" and kinds <= {"count", "start", "end"}:
            for value in (n for n in _around_constants(models) if n <= np.iinfo(dtype).max):
                costly = value > _SMALL and kinds <= {"count"}
                yield Setting({name: np.full(ones, value, dtype)}, costly)


def _around_constants(models: Sequence[Analysis]) -> list[int]:
    """Return 0, and each constant and the number after it. One that a model lacks is kept first."""
    found = [
        {
            abs(value)
            for body in model.bodies
            for tensor in body.tensors.values()
            for value in tensor.values or ()
            if type(value) is int and abs(value) <= _LARGEST
        }
        for model in models
    ]
    ranked = sorted(set().union(*found), key=lambda n: (all(n in each for each in found), n))
    return sorted({0} | {n + more for n in ranked[:_MAX_CONSTANTS] for more in (0, 1)})
