"""ncnn's Crop, which has no step and no empty tensors. Shapes leave out the batch."""

from collections.abc import Iterator, Sequence

from stridecut.core.clamp import wrap
from stridecut.core.index import WHOLE, Index, Range, Reach
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.dialects.base.attributes import Axes, Bounds
from stridecut.dialects.base.op import Hazard, Op, is_opaque, items
from stridecut.dialects.base.rules import Bounded, ranges_differ
from stridecut.dialects.base.writing import BY_RESHAPING, RESHAPING, Plan, Source, Target, Writer
from stridecut.symbolic import INT32_MAX, Facts, Int, choose, eq, least, ne

MAX_RANK = 4
_OPEN = -233  # ncnn's mark for an absent number
_LETTERS = ("", "w", "hw", "chw", "cdhw")
_NUMBERS = [key.format(letter) for key in ("{}offset", "out{}", "{}offset2") for letter in "whdc"]


class Crop(Op, name="ncnn.Crop"):
    """A box, given by `starts`, `ends` and `axes`, or else by three numbers for each axis.

    In the lists -233 is an absent bound, and so is an end of 0. A start is never clamped.
    The numbers are a margin in front, a length (-233 for the rest), and a margin behind.
    """

    starts: Bounds | None = None
    ends: Bounds | None = None
    axes: Axes | None = None
    woffset: int | None = None
    hoffset: int | None = None
    doffset: int | None = None
    coffset: int | None = None
    outw: int | None = None
    outh: int | None = None
    outd: int | None = None
    outc: int | None = None
    woffset2: int | None = None
    hoffset2: int | None = None
    doffset2: int | None = None
    coffset2: int | None = None

    size_limit = INT32_MAX
    lists_axes = True

    def _length(self) -> int | None:
        return self.common_length("starts", "ends", *(["axes"] if self.axes else []))

    def validate(self) -> None:
        self.check_width("starts", "ends", *_NUMBERS)
        if not bool(self.starts) == bool(self.ends) >= bool(self.axes):
            raise self.invalid("starts and ends must be given together, and axes only with them")
        if (length := self._length() or 0) > MAX_RANK:
            raise self.invalid(f"starts has {length} entries; it may have {MAX_RANK} at most")
        for axis in items(self.axes, 0):
            if type(axis) is int and not -MAX_RANK <= axis < MAX_RANK:
                raise self.invalid(f"axes has {axis}; it must be in [{-MAX_RANK}, {MAX_RANK})")

    def reach(self) -> Reach:
        raise Indeterminate(None, f"{self.name}: no axis may be empty, so it needs a shape")

    def entry_axes(self) -> Sequence[int]:
        return self.axes or range(MAX_RANK)

    def _listed(self, shape: Shape, scope: Scope) -> dict[int, tuple[Int, Int]]:
        """Return the start and end on each listed axis. The last entry for an axis wins."""
        rank, length = len(shape), self._length()
        if is_opaque(axes := self.axes or range(rank)):
            raise Indeterminate(rank, f"{self.name}: axes is known only at run time")
        scope.require_defined(
            length in (None, len(axes)),
            "without axes, the {} entries of starts are read as one for each of {} axes; give axes",
            length, rank,
        )  # fmt: skip
        listed = {}
        lists = items(self.starts, len(axes)), items(self.ends, len(axes))
        for axis, start, end in zip(axes, *lists, strict=True):
            scope.require_defined(
                -rank <= axis < rank,
                "axes has {}, which rank {} lacks, so it is ignored or taken for another; "
                "keep it in [{}, {})",
                axis, rank, -rank, rank,
            )  # fmt: skip
            listed[axis % rank] = scope.bound(start, shape[axis]), scope.bound(end, shape[axis])
        return listed

    def _by_numbers(self, shape: Shape, scope: Scope) -> Iterator[tuple[Int, Int]]:
        scope.require_defined(
            any([getattr(self, key) for key in _NUMBERS[MAX_RANK:]]),
            "with no lists, lengths or rear margins, it takes its sizes from a second input, "
            "and there is none; give starts and ends",
        )
        for letter, size in zip(_LETTERS[len(shape)], shape, strict=True):
            keys = f"{letter}offset", f"out{letter}", f"{letter}offset2"
            first, length, margin = [getattr(self, key) or 0 for key in keys]
            stop = size - margin
            yield first, stop if length == _OPEN else least(scope.facts, first + length, stop)

    def read(self, shape: Shape, scope: Scope) -> Index:
        self.check_rank(len(shape), MAX_RANK, scalars=False)
        for axis, size in enumerate(shape):
            scope.require(size > 0, "axis {} of the input is empty; ncnn has no such tensor", axis)
        if self.starts:
            listed = self._listed(shape, scope)
            box = {axis: _resolved(scope.facts, shape[axis], *listed[axis]) for axis in listed}
        else:
            box = dict(enumerate(self._by_numbers(shape, scope)))
        index = [WHOLE] * len(shape)
        for axis, (first, stop) in box.items():
            reason = "axis {} runs from {} to {}, which is empty; ncnn has no such tensor"
            scope.require(ne(first, stop), reason, axis, first, stop)
        for axis, (first, stop) in box.items():
            scope.require_defined(
                (first >= 0) & (first < stop) & (stop <= shape[axis]),
                "axis {0} runs from {1} to {2}, which reads foreign memory or allocates a negative "
                "length; keep 0 <= start < end <= {3}",
                axis, first, stop, shape[axis],
            )  # fmt: skip
            index[axis] = Range(first, None if stop == shape[axis] else stop)
        return tuple(index)

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        for axis, (start, end) in self._listed(shape, scope).items() if self.starts else ():
            size = shape[axis]
            if (marked := eq(start, _OPEN) | eq(end, _OPEN) | eq(end, 0)) is not False:
                taken: Bounded = *_resolved(scope.facts, size, start, end), 1
                yield Hazard(
                    marked & ranges_differ(scope.facts, size, taken, (start, end, 1)),
                    f"axis {axis}: in {start}:{end}, ncnn reads -233, and an end of 0, as an "
                    "absent bound, while NumPy reads them as positions",
                )


def _resolved(facts: Facts, size: Int, start: Int, end: Int) -> tuple[Int, Int]:
    first = choose(facts, eq(start, _OPEN), 0, wrap(facts, size, start))
    stop = size if end == INT32_MAX else least(facts, wrap(facts, size, end), size)
    return first, choose(facts, eq(end, _OPEN) | eq(end, 0), size, stop)


def _write(plan: Plan) -> list[Op]:
    axes, starts, ends, _ = plan.columns(INT32_MAX)
    return [Crop.trusted(starts, ends, axes)]


_HEADER = '''\
import math

import ncnn
import numpy as np


def run(layer, parameters, *inputs):
    """Run one layer on NumPy arrays of float32, as a network of its own."""
    names = [f"x{i}" for i in range(len(inputs))]
    words = [layer, "y", len(names), 1, *names, "y"]
    for key, value in parameters.items():
        if isinstance(value, list):
            key, value = -23300 - key, ",".join(map(str, [len(value), *value]))
        words.append(f"{key}={value}")
    lines = [*[f"Input {name} 0 1 {name}" for name in names], " ".join(map(str, words))]
    net = ncnn.Net()
    net.opt.use_fp16_storage = net.opt.use_bf16_storage = False
    net.load_param_mem("\\n".join(["7767517", f"{len(lines)} {len(lines)}", *lines, ""]))
    net.load_model(ncnn.DataReaderFromEmpty())
    extractor = net.create_extractor()
    for name, x in zip(names, inputs):
        dense = np.ascontiguousarray(x, np.float32)
        extractor.input(name, ncnn.Mat(dense).clone())
    status, y = extractor.extract("y")
    assert status == 0, f"{layer} failed with status {status}"
    return np.array(y)'''

_DEFINITIONS = (
    """\
def crop(x, **given):
    ids = dict(starts=9, ends=10, axes=11, woffset=0, hoffset=1, doffset=13, coffset=2, outw=3)
    ids.update(outh=4, outd=14, outc=5, woffset2=6, hoffset2=7, doffset2=15, coffset2=8)
    return run("Crop", {ids[key]: value for key, value in given.items() if value != []}, x)""",
    """\
def reshape(x, shape):
    ids = [[0], [1, 0], [2, 1, 0], [2, 11, 1, 0]][len(shape) - 1]
    return run("Reshape", dict(zip(ids, shape)), x)""",
    "def head(x, axis, count):\n    return crop(x, starts=[0], ends=[count], axes=[axis])",
    'def concat(x, y, axis):\n    return run("Concat", {0: axis}, x, y)',
    *RESHAPING,
)

TARGET = Target(
    (
        Writer(
            Crop,
            _write,
            steps="unit",
            flips=True,
            subsamples=True,
            min_rank=1,
            max_rank=MAX_RANK,
            empty=False,
            helpers_too=True,
        ),
    ),
    Source(
        _HEADER,
        {
            "ncnn.Crop": "x = crop(x, {arguments})",
            "flip": 'x = run("Flip", {{0: {axes}}}, x)',
            **BY_RESHAPING,
        },
        definitions=_DEFINITIONS,
    ),
)
