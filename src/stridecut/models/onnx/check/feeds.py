"""Inputs for a run: made up to suit the graph, or read from the user's files."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper

from stridecut.api.explanation import format_shape
from stridecut.errors import SliceError, quoted, unknown_name
from stridecut.models.files import ModelPath, shown
from stridecut.models.onnx.check.roles import Role, roles_of
from stridecut.models.onnx.check.runtime import Feeds
from stridecut.models.onnx.check.sizing import Sizes
from stridecut.models.onnx.check.slices import disputed_places
from stridecut.models.onnx.check.worker import RunFailed
from stridecut.models.onnx.shapes.number_limits import value_at
from stridecut.models.onnx.shapes.results import Analysis
from stridecut.models.options import RunOptions
from stridecut.symbolic import INT64_MAX, Int, Symbol

NOISE, RISING, FALLING, SPIKED, DIPPED = range(5)
"""A slice that is one element off hides in a maximum or a mean of noise. So two patterns climb
or fall along the longest axis, most steeply at its ends, and also pad masks. The last two are
near 0 but for the elements that the slices of only one model take."""

_PEAK = 16.0
_FEW = 8  # a fixed input of up to this many floats holds settings, such as scales
_SMALL_INTEGERS = (1, 100)


class Style(NamedTuple):
    """A way to choose values. A model gets the first that it runs on."""

    signed: bool = False
    integers: tuple[Int, Int] | None = None
    """The range of every integer input but the masks, whatever its role."""
    example: Feeds | None = None
    """The user's values, to be repeated up to the size."""


class Sample(NamedTuple):
    """Inputs from the user."""

    source: str
    feeds: Feeds
    sizes: Sizes


class Feeder:
    """Makes inputs for a model. `other`, which gets them too, can tell more of their roles."""

    def __init__(
        self,
        analysis: Analysis,
        options: RunOptions,
        other: Analysis | None = None,
        mild: bool = False,
    ) -> None:
        self.analysis, self.ranges, self.peak = analysis, options.ranges, 1.0 if mild else _PEAK
        graph = analysis.model.proto.graph
        self.dtypes = {
            value.name: helper.tensor_dtype_to_np_dtype(kind)
            for value in graph.input
            if (kind := value.type.tensor_type.elem_type) in helper.get_all_tensor_dtypes()
        }
        defaults = {tensor.name for tensor in graph.initializer}
        self.wanted = [value.name for value in graph.input if value.name not in defaults]
        self._other = other
        self._marks = disputed_places(analysis, other) if other else []
        for name, (low, high) in self.ranges.items():
            self._check_range(name, low, high)
        self.samples = [self._sample(given) for given in options.inputs]

    @cached_property
    def roles(self) -> dict[str, list[Role]]:
        roles = roles_of(self.analysis)
        # The other model's sizes are in its own symbols, and its tables may be the fault.
        for name, more in roles_of(self._other).items() if self._other else ():
            roles[name] = roles.get(name) or [Role(r.kind) for r in more if r.kind != "index"]
        return roles

    @cached_property
    def masks_are_lengths(self) -> bool:
        """Fused attention reads a mask as a length, so it may have zeros only at the end."""
        bodies = [*self.analysis.bodies, *(self._other.bodies if self._other else ())]
        ops = {str(node.op_type) for body in bodies for node in body.proto.node if node.domain}
        return any(op.endswith(("Attention", "EmbedLayerNormalization")) for op in ops)

    def _check_range(self, name: str, low: float, high: float) -> None:
        if name not in self.wanted or name not in self.dtypes:
            raise SliceError(unknown_name("input", name, map(str, self.wanted)))
        dtype = self.dtypes[name]
        if dtype.kind in "iub":
            least, most = (
                (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            )
            if not (least <= low <= high <= most and low == int(low) and high == int(high)):
                raise SliceError(f"{quoted(name)} holds {dtype}, so not all of {low:g} to {high:g}")

    def bytes_at(self, sizes: Sizes) -> int:
        """Return about how much memory it takes to draw the inputs."""
        shapes = (self.analysis.symbols.shapes[name] or () for name in self.wanted)
        return sum(4 * prod(_number(size, sizes) or 1 for size in shape) for shape in shapes)

    def patterns(self, sizes: Sizes) -> list[int]:
        """Return the patterns other than noise that are worth a run."""
        shapes = (self.analysis.symbols.shapes[name] or () for name in self.wanted)
        longest = max((_number(size, sizes) or 0 for shape in shapes for size in shape), default=0)
        marked = any(-longest <= place < longest for place in self._marks)
        return [RISING, FALLING, SPIKED, DIPPED] if marked else [RISING, FALLING]

    def styles(self) -> Iterator[Style]:
        yield Style(signed=True)
        if any(self.dtypes[name].kind not in "iubO" for name in self.wanted if name in self.dtypes):
            yield Style()
        if self.samples:
            yield Style(example=self.samples[0].feeds)
        if any(self.dtypes[name].kind in "iu" for name in self.wanted if name in self.dtypes):
            lengths: list[Int] = [Symbol(name) for name in list(self.analysis.symbols.axes)[-2:]]
            yield Style(integers=(0, 1))
            yield from (Style(integers=(value, value)) for value in [1, 0, *lengths])

    def made_up(self, sizes: Sizes, style: Style, pattern: int, given: Feeds) -> Feeds:
        """Return `given`, with values for the other inputs. The same arguments give the same."""
        feeds = dict(given)
        for position, name in enumerate(self.wanted):
            if name in given:
                continue
            declared = self.analysis.symbols.shapes[name]
            if declared is None or name not in self.dtypes or self.dtypes[name].kind == "V":
                raise RunFailed(f"no values can be made up for {quoted(name)}; give --inputs")
            shape = [_number(size, sizes) or 0 for size in declared]
            axes = [axis for axis, size in enumerate(declared) if not isinstance(size, int)]
            random = np.random.default_rng([position, pattern])
            draw = _Draw(shape, axes, sizes, pattern, random, self._marks)
            try:
                feeds[name] = np.asarray(self._values(name, draw, style)).astype(self.dtypes[name])
            except ValueError as error:  # more axes, or longer empty ones, than NumPy allows
                raise RunFailed(str(error)) from None
        return feeds

    def _values(self, name: str, draw: _Draw, style: Style) -> ArrayLike:
        dtype, roles = self.dtypes[name], self.roles[name]
        kinds, is_float = {role.kind for role in roles}, dtype.kind not in "iubO"
        if name in self.ranges:
            low, high = self.ranges[name]
            if is_float:
                return np.asarray(low + (high - low) * (draw.floats(1.0) + 1) / 2)
            return draw.integers(int(low), int(high))
        if style.example and name in style.example and style.example[name].size:
            return np.resize(style.example[name], draw.shape)
        if dtype.kind == "b" or ("mask" in kinds and "index" not in kinds):
            return draw.mask(holes=not self.masks_are_lengths)
        if dtype.kind == "O":
            return np.asarray(draw.integers(*_SMALL_INTEGERS), str)
        if is_float:
            if not draw.dynamic and prod(draw.shape) <= _FEW and draw.sizes:
                return draw.random.uniform(0.5, 1.5, draw.shape)
            values = draw.floats(self.peak)
            return (
                values if style.signed else np.where(values < 0, 1 / (1 + abs(values)), 1 + values)
            )
        if style.integers:
            return draw.integers(*[_number(bound, draw.sizes) or 0 for bound in style.integers])
        if roles:
            return draw.for_roles(roles).clip(max=min(np.iinfo(dtype).max, INT64_MAX))
        if dtype.itemsize == 1:  # pixels, or quantised numbers
            return draw.integers(np.iinfo(dtype).min, np.iinfo(dtype).max)
        return draw.integers(*_SMALL_INTEGERS)

    def _sample(self, given: ModelPath | Mapping[str, ArrayLike]) -> Sample:
        source = "the given inputs" if isinstance(given, Mapping) else shown(given)
        arrays = given if isinstance(given, Mapping) else _read(given)
        if not arrays:
            raise SliceError(f"there are no arrays in {source}")
        feeds: Feeds = {}
        sizes: Sizes = {}
        for name, values in arrays.items():
            if name not in self.dtypes:
                raise SliceError(f"{source}: {unknown_name('input', name, map(str, self.dtypes))}")
            array, dtype = np.asarray(values), self.dtypes[name]
            declared = self.analysis.symbols.shapes.get(name)
            fixed = zip(declared or (), array.shape, strict=False)
            if declared is not None and (
                len(declared) != array.ndim or any(type(a) is int and a != b for a, b in fixed)
            ):
                wanted = f"but the model takes {format_shape(declared)}"
                raise SliceError(f"{source}: {quoted(name)} has shape {array.shape}, {wanted}")
            for size, length in zip(declared or (), array.shape, strict=False):
                if isinstance(size, Symbol) and sizes.setdefault(size.name, length) != length:
                    raise SliceError(f"{source}: {size} is both {sizes[size.name]} and {length}")
            is_text = array.dtype.kind in "OSU"
            with np.errstate(all="ignore"):
                cast = None if is_text != (dtype.kind == "O") else array.astype(dtype)
            if cast is None or (dtype.kind in "iub" and not np.array_equal(cast, array)):
                raise SliceError(f"{source}: {quoted(name)} has values that are not {dtype}")
            feeds[name] = cast
        for name in self.analysis.symbols.axes.keys() - sizes.keys():
            missing = quoted(self.analysis.symbols.axes[name][0][0])
            raise SliceError(f"{source}: {missing} is missing, and no other input gives its size")
        return Sample(source, feeds, {name: sizes[name] for name in self.analysis.symbols.axes})


def _read(path: ModelPath) -> Mapping[str, ArrayLike]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return dict(archive)
    except FileNotFoundError:
        raise SliceError(f"the inputs {shown(path)} do not exist") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        advice = "write one with numpy.savez(path, name=array)"
        raise SliceError(
            f"{shown(path)} is not an .npz file of arrays ({error}); {advice}"
        ) from None


def _number(size: Int | None, sizes: Sizes) -> int | None:
    value = value_at(size, sizes)
    return value if isinstance(value, int) else None


class _Draw(NamedTuple):
    """The random values of one input."""

    shape: list[int]
    dynamic: list[int]
    """The axes whose size is not fixed."""
    sizes: Sizes
    pattern: int
    random: np.random.Generator
    marks: Sequence[int]

    def integers(self, low: int, high: int) -> NDArray[np.int64]:
        if self.pattern == NOISE or not 1 < high - low < 2**24:
            return np.asarray(self.random.integers(low, max(low, high), self.shape, endpoint=True))
        return np.asarray(low + np.rint((high - low) * (self.floats(1.0) + 1) / 2).astype(np.int64))

    def floats(self, peak: float) -> NDArray[np.floating]:
        """Return noise in `[-1, 1]`, or a slope within `[-peak, peak]`."""
        noise = np.asarray(self.random.random(self.shape, np.float32)) * 2 - 1
        if self.pattern == NOISE or not noise.size or not self.shape:
            return noise
        if self.pattern in (SPIKED, DIPPED):
            spiked = noise / 200
            for rows in (np.moveaxis(spiked, axis, 0) for axis in range(spiked.ndim)):
                places = [place for place in self.marks if -len(rows) <= place < len(rows)]
                rows[places] = peak if self.pattern == SPIKED else -peak
            return spiked
        axis = max(self.dynamic or range(len(self.shape)), key=lambda at: (self.shape[at], at))
        along = [length if at == axis else 1 for at, length in enumerate(self.shape)]
        across = [1 if at == axis else length for at, length in enumerate(self.shape)]
        ends = 1 / np.sqrt(np.arange(1, self.shape[axis] + 1, dtype=np.float32))
        # The ends are unlike, so that a sum does not cancel and leave only its rounding errors.
        slope = (ends[::-1] - ends**2 / 2)[:: 1 if self.pattern == RISING else -1].reshape(along)
        heights = self.random.uniform(0.5, 0.99, across).astype(np.float32)
        values: NDArray[np.floating] = (slope * heights + noise / 200) * peak
        return values

    def mask(self, holes: bool) -> NDArray[np.bool]:
        """Return all ones, or ones and then padding, or ones with holes. Rows start with a one."""
        if prod(self.shape) == 1 and not self.dynamic:  # a switch
            return np.full(self.shape, self.pattern != RISING)
        if self.pattern == NOISE:
            return np.ones(self.shape, bool)
        places = np.arange(self.shape[-1])
        if self.pattern == FALLING and holes:
            return (self.random.random(self.shape) < 0.7) | (places == 0)
        longest = max(len(places) - 1, 1)
        return places < self.random.integers(1, longest, [*self.shape[:-1], 1], endpoint=True)

    def for_roles(self, roles: Sequence[Role]) -> NDArray[np.int64]:
        """An index stays inside every table. Other roles are tried at their greatest first."""
        kinds = [role.kind for role in roles]
        kind = "index" if "index" in kinds else kinds[0]
        known = [_number(role.size, self.sizes) for role in roles if role.kind == kind]
        size = min([size for size in known if size is not None], default=None)
        if kind == "index":
            return self.integers(0, _SMALL_INTEGERS[1] if size is None else size - 1)
        if kind == "count":
            return self.integers(self.pattern + 1, self.pattern + 1)
        if size is None:
            size = max(self.sizes.values(), default=_FEW)
        if kind == "length":
            lengths = self.integers(size if self.pattern == NOISE else min(size, 1), size)
            lengths.flat[:1] = size
            return lengths
        starts, ends = (0, size // 3, -size // 2), (size, size - size // 3, size + 1)
        bound = (starts if kind == "start" else ends)[self.pattern % 3]
        return self.integers(bound, bound)


def is_coarse(analysis: Analysis) -> bool:
    """Whether a model computes in half precision anywhere."""
    halves = TensorProto.FLOAT16, TensorProto.BFLOAT16
    return any(t.dtype in halves for body in analysis.bodies for t in body.tensors.values())
