"""TensorFlow's StridedSlice and Slice."""

from typing import NamedTuple

from stridecut.core.index import MAX_RANK, Bound, Index
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.core.selection import resolve
from stridecut.dialects.base.attributes import read_int
from stridecut.dialects.base.listed import BoxSlice
from stridecut.dialects.base.sparse import MaskedSlice, axes_met
from stridecut.dialects.base.writing import Source, Target, Writer, one_axis_at_a_time
from stridecut.errors import SliceError
from stridecut.symbolic import Bool, all_of, any_of, eq

MAX_COPY_RANK = 8
MAX_ENTRIES = 31


class DenseSpec(NamedTuple):
    """A strided slice with one entry, and one bit of each mask, per input axis."""

    begin: tuple[Bound, ...]
    end: tuple[Bound, ...]
    strides: tuple[Bound, ...]
    begin_mask: int
    end_mask: int
    shrink_axis_mask: int


def _check_copy_rank(index: Index, shape: Shape, scope: Scope) -> Index:
    """Past rank 8 there is no kernel, so only slices that copy nothing pass."""
    if len(shape) > MAX_COPY_RANK:
        axes = resolve(index, shape, scope).axes
        counts = {source: count for source, count, _ in axes}
        whole: list[Bool] = [eq(counts.get(axis, 1), size) for axis, size in enumerate(shape)]
        whole += [eq(axis.step, 1) for axis in axes]
        scope.require(
            all_of(whole) | any_of([eq(axis.count, 0) for axis in axes]),
            "the input has rank {}; a slice that copies anything takes rank {} at most",
            len(shape), MAX_COPY_RANK,
        )  # fmt: skip
    return index


class StridedSlice(MaskedSlice, name="tf.StridedSlice"):
    """A NumPy index, with one entry per index expression and five bit masks."""

    def validate(self) -> None:
        length = self.length()
        self.check_width("begin", "end", "strides")
        if (self.ellipsis_mask & 0xFFFFFFFF).bit_count() > 1:
            raise self.invalid(f"ellipsis_mask is {self.ellipsis_mask}; it may have one bit set")
        if length is None:
            return
        if length > MAX_ENTRIES:
            raise self.invalid(f"begin has {length} entries; it may have {MAX_ENTRIES} at most")
        unused = self.ellipsis_mask | self.new_axis_mask
        for i, stride in enumerate(self.strides if type(self.strides) is tuple else ()):
            if type(stride) is int and stride <= 0 and not unused >> i & 1:
                if stride == 0:
                    raise self.invalid(f"strides[{i}] is 0; a step must not be zero")
                if self.shrink_axis_mask >> i & 1:
                    raise self.invalid(f"strides[{i}] is {stride}; a shrink takes 1 or more")

    def read(self, shape: Shape, scope: Scope) -> Index:
        index = self.written(len(shape))
        self.check_entry_count(index, len(shape))
        shrunk = self.shrink_axis_mask & ~(self.ellipsis_mask | self.new_axis_mask)
        for i, stride in enumerate(self.strides if shrunk and type(self.strides) is tuple else ()):
            if type(stride) is not int and shrunk >> i & 1:
                scope.require(
                    scope.bound(stride, shape[axes_met(index)[i]]) > 0,
                    "strides[{}] is {}; a shrink takes 1 or more", i, stride,
                )  # fmt: skip
        return _check_copy_rank(index, shape, scope)

    def dense(self, rank: int) -> DenseSpec:
        """Return the spec with one entry per input axis, and no ellipsis or new axes.

        An axis that the ellipsis covers, written or implied, is `0, 0, 1` with both masks
        set. Raises `InvalidSliceError` if TensorFlow refuses the op at this rank.

        >>> StridedSlice([0, 2], [0, 3], [1, 1], ellipsis_mask=1, shrink_axis_mask=2).dense(2)
        DenseSpec(begin=(0, 2), end=(0, 3), strides=(1, 1), begin_mask=1, end_mask=1, shrink_axis_mask=2)
        """  # noqa: E501
        rank = read_int(rank, "rank")
        if not 0 <= rank <= MAX_RANK:
            raise SliceError(f"rank is {rank}; it must be from 0 to {MAX_RANK}")
        self.validate()
        try:
            index = self.written()
        except Indeterminate as error:
            raise SliceError(str(error)) from None
        self.check_entry_count(index, rank)
        rows: list[tuple[Bound, ...]] = [(0, 0, 1)] * rank
        masks = [2**rank - 1, 2**rank - 1, 0]
        sparse = (self.begin_mask, self.end_mask, self.shrink_axis_mask)
        for i, (row, axis) in enumerate(zip(self.rows(), axes_met(index), strict=True)):
            if index[i] is not None and index[i] is not ...:
                rows[axis] = row
                for kind, mask in enumerate(sparse):
                    masks[kind] &= ~(1 << axis % rank)
                    masks[kind] |= (mask >> i & 1) << axis % rank
        begin, end, strides = (tuple([row[column] for row in rows]) for column in range(3))
        return DenseSpec(begin, end, strides, *masks)


class Slice(BoxSlice, name="tf.Slice"):
    """A box inside the input: `size` elements from `begin`, with -1 for the rest."""

    def read(self, shape: Shape, scope: Scope) -> Index:
        return _check_copy_rank(super().read(shape, scope), shape, scope)


TARGET = Target(
    (
        Writer(Slice, Slice.write, steps="unit", clamps=False, max_rank=MAX_COPY_RANK),
        Writer(
            StridedSlice,
            StridedSlice.write,
            picks="checked",
            new_axes="beside a cut",
            open_rank="both ends",
            max_rank=MAX_COPY_RANK,
        ),
    ),
    Source(
        "import tensorflow as tf",
        {
            "tf.Slice": "x = tf.slice(x, *tf.unstack(tf.constant([{begin}, {size}], tf.int64)))",
            "tf.StridedSlice": """\
x = tf.strided_slice(
    x, *tf.unstack(tf.constant([{begin}, {end}, {strides}], tf.int64)),
    begin_mask={begin_mask}, end_mask={end_mask}, ellipsis_mask={ellipsis_mask},
    new_axis_mask={new_axis_mask}, shrink_axis_mask={shrink_axis_mask},
)""",
            "squeeze": "x = tf.squeeze(x, {axes})",
            "unsqueeze": one_axis_at_a_time("x = tf.expand_dims(x, axis)"),
        },
    ),
)
