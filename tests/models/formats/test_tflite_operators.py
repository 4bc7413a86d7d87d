"""Slices that a TFLite file holds under other codes than its usual two."""

import numpy as np
import pytest
import tflite
from flatbuffers import flexbuffers

from stridecut import models
from stridecut.models.formats.graphdef_schema import message_class
from tests.models.checks.building import Flatbuffer

CODES = tflite.BuiltinOperator


def summary(path):
    [group] = models.explain(path).groups
    return group.python, [error.kind for error in models.check(path).errors]


@pytest.mark.parametrize("field", ["DeprecatedBuiltinCode", "BuiltinCode"])
def test_the_code_is_read_from_either_field(field, tmp_path):
    path = Flatbuffer().write(tmp_path / "m.tflite", [6], [2], [[1], [2]], {field: CODES.SLICE})
    assert summary(path) == ("x[1:3]", [])


def flex(path, op, bounds, result, options=None, **masks):
    node = message_class("Node")(op=op)
    for key, mask in masks.items():
        node.attr.add(key=key).value.i = mask
    # The node is stored as a string, though it need not be valid UTF-8.
    blank = "#" * node.ByteSize()
    content = bytes(flexbuffers.Dumps([op, blank])).replace(
        blank.encode(), node.SerializeToString()
    )
    file = Flatbuffer()
    code = {"BuiltinCode": CODES.CUSTOM, "CustomCode": file.builder.CreateString(f"Flex{op}")}
    custom = file.builder.CreateByteVector(content if options is None else options)
    return file.write(path / "m.tflite", [6], result, bounds, code, CustomOptions=custom)


def test_flex_slices_follow_tensorflows_rules(tmp_path):
    bounds = [[1], [0], [2]]
    assert summary(flex(tmp_path, "StridedSlice", bounds, [3], end_mask=129)) == ("x[1::2]", [])
    assert summary(flex(tmp_path, "StridedSlice", bounds, [3]))[1] == ["declared"]
    assert summary(flex(tmp_path, "Slice", [[5], [2]], [2]))[1] == ["invalid"]
    assert summary(flex(tmp_path, "Slice", [[0], [2]], [2], b"\xff" * 3)) == (
        "malformed",
        ["invalid"],
    )


def stablehlo(path, op, kind, bounds, result, **lists):
    file = Flatbuffer()
    options = file.table(kind, **{key: file.ints(v, np.int64) for key, v in lists.items()})
    code = {"DeprecatedBuiltinCode": CODES.PLACEHOLDER_FOR_GREATER_OP_CODES, "BuiltinCode": op}
    fields = {
        "BuiltinOptions2Type": getattr(tflite.BuiltinOptions2, kind),
        "BuiltinOptions2": options,
    }
    return summary(file.write(path / "m.tflite", [6], result, bounds, code, **fields))


def test_stablehlo_slices(tmp_path):
    def fixed(limit):
        lists = {"StartIndices": [1], "LimitIndices": [limit], "Strides": [2]}
        return stablehlo(tmp_path, CODES.STABLEHLO_SLICE, "StablehloSliceOptions", [], [2], **lists)

    def moving(start, size):
        op, kind = CODES.STABLEHLO_DYNAMIC_SLICE, "StablehloDynamicSliceOptions"
        return stablehlo(tmp_path, op, kind, [[start]], [size], SliceSizes=[size])

    assert fixed(5) == ("x[1:5:2]", [])
    assert fixed(7)[1] == moving(0, 7)[1] == ["invalid"]
    assert moving(5, 2) == ("x[4:6]", [])
