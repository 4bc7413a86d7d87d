"""TFLite's StridedSlice and Slice, as LiteRT's builtin kernels and XNNPACK run them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from stridecut.core.clamp import range_count, wrap
from stridecut.core.index import WHOLE, Bound, Entry, Index, Range, Reach
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.dialects.base.listed import BoxSlice
from stridecut.dialects.base.op import Hazard, Op, items
from stridecut.dialects.base.rules import python_clamp, ranges_differ
from stridecut.dialects.base.sparse import MaskedSlice
from stridecut.dialects.base.writing import (
    AxisRange,
    Plan,
    Source,
    Target,
    Writer,
    one_axis_at_a_time,
)
from stridecut.dialects.numpy import Squeeze
from stridecut.symbolic import (
    INT32_MAX,
    INT32_MIN,
    Bool,
    Int,
    all_of,
    choose,
    eq,
    greatest,
    ne,
    negate,
    where,
)

_XNNPACK_RANKS = range(1, 7)
_MASK_BITS = 31

_Slot = tuple[int | None, int | None]
"""An input axis, or `None` for a new one, and the entry that slices it, if one does."""


class StridedSlice(MaskedSlice, name="tflite.StridedSlice"):
    """TensorFlow's parameters under other rules. With `offset`, each end is a distance."""

    offset: bool = False

    size_limit = INT32_MAX

    def length(self) -> int | None:
        length = self.common_length("begin", "end")
        return self.common_length("strides") if length is None else length

    def validate(self) -> None:
        self.length()
        self.check_width("begin", "end", "strides")

    def reach(self) -> Reach:
        raise Indeterminate(None, f"{self.name}: which entries it uses depends on the rank")

    def _slots(self, rank: int, length: int) -> list[_Slot]:
        ellipsis, new_axis = self.ellipsis_mask, self.new_axis_mask
        total = rank + (new_axis & ~ellipsis & (2**length - 1)).bit_count()
        slots: list[_Slot] = []
        axis = shift = 0
        while (slot := len(slots)) < total:
            if ellipsis >> slot & 1:
                width = max(1, min(total - length + 1, total - slot))
                slots += [(axis + i, None) for i in range(width)]
                axis, shift = axis + width, width - 1
            elif new_axis >> (slot - shift) & 1:
                slots.append((None, None))
            else:
                slots.append((axis, slot - shift if slot - shift < length else None))
                axis += 1
        return slots

    def _used(self, shape: Shape, scope: Scope) -> list[_Slot]:
        self.rows(len(shape))
        slots = self._slots(len(shape), self.length() or 0)
        strides = items(self.strides, len(slots))
        for axis, entry in slots:
            if entry is not None and entry < len(strides):
                size = shape[axis] if axis is not None and axis < len(shape) else 1
                stride = scope.bound(strides[entry], size)
                scope.require(
                    ne(stride, 0) & (stride != INT32_MIN),
                    "strides[{}] is {}; it must not be 0 or {}", entry, stride, INT32_MIN,
                )  # fmt: skip
        acting = self.ellipsis_mask & (2 ** len(slots) - 1)
        scope.require_defined(
            acting.bit_count() < 2 and not acting >> (self.length() or 0),
            "ellipsis_mask {} has several bits, or one past the last entry, so the kernel pairs "
            "entries with other axes or reads past the lists; set one bit at most",
            self.ellipsis_mask,
        )  # fmt: skip
        needed = sum(axis is not None for axis, _ in slots)
        scope.require_defined(
            needed == len(shape),
            "ellipsis_mask {} and new_axis_mask {} make the kernel read {} axes of an input that "
            "has {}; write one entry per axis, with no ellipsis and no bits past the last entry",
            self.ellipsis_mask, self.new_axis_mask, needed, len(shape),
        )  # fmt: skip
        scope.require_defined(
            all([entry is None or entry < len(strides) for _, entry in slots]),
            "strides has {} entries, so the kernel reads past its end; give one per entry of begin",
            len(strides),
        )  # fmt: skip
        return slots

    def read(self, shape: Shape, scope: Scope) -> Index:
        slots = self._used(shape, scope)
        rows = list(self.rows())
        index: list[Entry] = []
        shrinks: list[tuple[int, int, Int, Int, Int]] = []
        for axis, entry in slots:
            if axis is None or entry is None:
                index.append(None if axis is None else WHOLE)
                continue
            size = shape[axis]
            begin, end, stride = [scope.bound(value, size) for value in rows[entry]]
            start = None if self.begin_mask >> entry & 1 else begin
            if self.shrink_axis_mask >> entry & 1:
                shrinks.append((len(index), axis, size, start or 0, stride))
                index.append(0)
                continue
            if self.offset:
                end += python_clamp(scope.facts, size, _open_start(start, stride, scope), stride)
            index.append(Range(start, None if self.end_mask >> entry & 1 else end, stride))
        for slot, axis, size, start, stride in shrinks:
            copies = (stride > 0) & (start < size) & (size > 0)
            if copies is False and size != 0 and _is_empty(slots, index, shape, scope):
                continue  # nothing is copied, and nothing was to be
            scope.require_defined(
                copies,
                "shrinking axis {0} of size {1} at {2} with stride {3} copies nothing, and leaves "
                "the output unwritten; use stride 1 and an index below {1}",
                axis, size, start, stride,
            )  # fmt: skip
            index[slot] = greatest(scope.facts, start, -size)
        if self.offset:
            self._check_lengths(slots, index, shape, scope)
        if len(rows) == len(shape) and len(shape) in _XNNPACK_RANKS:
            self._check_xnnpack(rows, index, shape, scope)
        return tuple(index)

    def _check_lengths(
        self, slots: list[_Slot], index: list[Entry], shape: Shape, scope: Scope
    ) -> None:
        """With `offset` the output is sized from `end` alone, and the copy must fill it."""
        ends = items(self.end, self.length() or 0)
        for slot, ((axis, _), entry) in enumerate(zip(slots, index, strict=True)):
            if entry is not None and not isinstance(entry, Range):
                continue
            scope.require_defined(
                slot < len(ends),
                "with offset the kernel reads end[{}], past the end of the list; "
                "write one entry per axis",
                slot,
            )  # fmt: skip
            size = 1 if axis is None else shape[axis]
            bounds: Any = entry or WHOLE
            length = greatest(scope.facts, -(-scope.bound(ends[slot], size) // bounds.step), 0)
            copied = range_count(scope.facts, size, *bounds)
            scope.require_defined(
                eq(length, copied),
                "with offset, end[{}] makes the output {} long, but the kernel copies {}; "
                "keep the window inside the axis, or write absolute ends without offset",
                slot, length, copied,
            )  # fmt: skip

    def _check_xnnpack(
        self, rows: list[tuple[Bound, Bound, Bound]], index: list[Entry], shape: Shape, scope: Scope
    ) -> None:
        """XNNPACK takes over plain boxes, and reads a stop of 0 as the end of the axis."""
        if self.ellipsis_mask or self.new_axis_mask or self.shrink_axis_mask:
            return
        ranges: list[Any] = index
        delegated: Bool = all_of([eq(bounds.step, 1) for bounds in ranges])
        for axis, (size, (start, stop, _)) in enumerate(zip(shape, ranges, strict=True)):
            if delegated is False or stop is None:
                continue
            raw = (start or 0) + scope.bound(rows[axis][1], size) if self.offset else stop
            if raw == stop and scope.facts.proves(ne(stop, 0)):
                continue
            theirs = (start, choose(scope.facts, eq(raw, 0), size, raw), 1)
            scope.require_defined(
                negate(delegated & ranges_differ(scope.facts, size, (start, stop, 1), theirs)),
                "on axis {} XNNPACK stops at {}, with 0 meaning the end of the axis, and takes "
                "other elements than the builtin kernel; write an empty range as 1:1, "
                "and ends without offset",
                axis, raw,
            )  # fmt: skip

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        written = self.written()
        named = len(written) - written.count(None) - written.count(...)
        slots = self._slots(len(shape), self.length() or 0)
        yield Hazard(
            named > len(shape),
            f"begin has {named} range and shrink entries for {len(shape)} axes; TFLite drops the "
            "surplus, while NumPy and TensorFlow refuse it",
        )
        gap = written.index(...) if ... in written else len(written)
        yield Hazard(
            named == len(shape) and any(entry != WHOLE for entry in written[gap + 1 :]),
            "the ellipsis matches no axis; TFLite gives it one and drops the last entry, "
            "while NumPy and TensorFlow use every entry",
        )
        rows = list(self.rows())
        for axis, entry in slots:
            if axis is not None and entry is not None and self.shrink_axis_mask >> entry & 1:
                size = shape[axis]
                begin = scope.bound(rows[entry][0], size)
                masked = bool(self.begin_mask >> entry & 1)
                yield Hazard(
                    ne(wrap(scope.facts, size, begin), 0) if masked else begin < -size,
                    f"axis {axis}: index {begin} is {'masked' if masked else 'before the axis'}; "
                    "TFLite takes element 0, unlike NumPy and TensorFlow",
                )


def _is_empty(slots: list[_Slot], index: list[Entry], shape: Shape, scope: Scope) -> bool:
    return any(
        range_count(scope.facts, shape[axis], *entry) == 0  # type: ignore[arg-type]
        for (axis, _), entry in zip(slots, index, strict=True)
        if axis is not None and isinstance(entry, Range)
    )


def _open_start(start: Int | None, stride: Int, scope: Scope) -> Int:
    return choose(scope.facts, stride > 0, 0, -1) if start is None else start


class Slice(BoxSlice, name="tflite.Slice"):
    """A box inside the input: `size` elements from `begin`, with -1 for the rest."""

    size_limit = INT32_MAX


def _avoid_stop_zero(part: AxisRange) -> AxisRange:
    """XNNPACK reads a forward stop of 0 as the end of the axis."""
    stop = part.stop
    if stop is None or (type(stop) is int and stop) or part.pick or part.forward is False:
        return part
    if stop == 0 and part.forward is True:
        return part._replace(start=1, stop=1)
    return part._replace(stop=where(part.forward & eq(stop, 0), -INT32_MAX, stop))


def _write_strided(plan: Plan) -> list[Op]:
    safe = [_avoid_stop_zero(e) if type(e) is AxisRange else e for e in plan.entries]
    return StridedSlice.write(Plan(safe))


_HEADER = '''\
import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter


def run(name, x, *constants, **options):
    """Run one builtin op on a NumPy array, as a model of its own."""
    kind = getattr(schema.TensorType, x.dtype.name.upper())
    tensors = [schema.TensorT(shape=list(x.shape), type=kind)]
    buffers = [schema.BufferT()]
    for values in constants:
        tensors.append(schema.TensorT([len(values)], schema.TensorType.INT32, len(buffers)))
        buffers.append(schema.BufferT(np.array(values, "<i4").view(np.uint8)))
    node = schema.OperatorT(inputs=list(range(len(tensors))), outputs=[len(tensors)])
    table = name.title().replace("_", "") + "Options"
    node.builtinOptionsType = getattr(schema.BuiltinOptions, table)
    node.builtinOptions = getattr(schema, table + "T")(**options)
    code = getattr(schema.BuiltinOperator, name)
    graph = schema.SubGraphT([*tensors, schema.TensorT([], kind)], [0], node.outputs, [node])
    model = schema.ModelT(3, [schema.OperatorCodeT(code, builtinCode=code)], [graph], None, buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    interpreter = Interpreter(model_content=bytes(builder.Output()))
    interpreter.allocate_tensors()
    if x.size:
        interpreter.set_tensor(0, x)
    interpreter.invoke()
    shape = interpreter.get_output_details()[0]["shape"]
    return interpreter.get_tensor(len(tensors)) if all(shape) else np.empty(shape, x.dtype)'''

TARGET = Target(
    (
        Writer(Slice, Slice.write, steps="unit", clamps=False, max_rank=_MASK_BITS),
        Writer(
            StridedSlice,
            _write_strided,
            picks="in range",
            new_axes="beside a cut",
            open_rank="nonempty gap",
            max_rank=_MASK_BITS,
        ),
    ),
    Source(
        _HEADER,
        {
            "tflite.Slice": 'x = run("SLICE", x, {begin}, {size})',
            "tflite.StridedSlice": """\
x = run(
    "STRIDED_SLICE", x, {begin}, {end}, {strides},
    beginMask={begin_mask}, endMask={end_mask}, ellipsisMask={ellipsis_mask},
    newAxisMask={new_axis_mask}, shrinkAxisMask={shrink_axis_mask}, offset={offset},
)""",
            "squeeze": 'x = run("SQUEEZE", x, squeezeDims={axes})',
            "unsqueeze": one_axis_at_a_time('x = run("EXPAND_DIMS", x, [axis])'),
        },
    ),
)


def _write_for_nnapi(plan: Plan) -> list[Op]:
    """NNAPI's shrink takes a range of one element, which -1:0 is not, and gives no scalar."""
    picks = [part for part in plan.parts if part.pick]
    if len(picks) == len(plan.parts) or not all([type(part.stop) is int for part in picks]):
        kept = Plan([part._replace(pick=False) for part in plan.parts])
        return [*_write_strided(kept), Squeeze.trusted([part.axis for part in picks])]
    return _write_strided(plan)


# Both delegates copy the bounds out of the model, so those are constants.
_gpu = partial(Writer, min_rank=3, max_rank=4, clamps=False, expressions=False, empty=False)
_nnapi = partial(Writer, max_rank=4, expressions=False)
PROFILES = {
    "gpu": Target(
        (
            _gpu(Slice, Slice.write, steps="unit"),
            _gpu(StridedSlice, _write_strided, steps="forward", wraps=True, whole_first_axis=(3,)),
        ),
        TARGET.source,
    ),
    "nnapi": Target(
        (
            _nnapi(Slice, Slice.write, steps="unit", clamps=False),
            _nnapi(StridedSlice, _write_for_nnapi, picks="in range", empty=False),
        ),
        TARGET.source,
    ),
}
