"""`sc.explain`, and the commands that take a slice."""

import json
import subprocess
import sys

import pytest

import stridecut as sc

BEFORE_THE_AXIS = "onnx.Slice(starts=[-5], ends=[-5], steps=[-1])"


def test_an_explanation_has_the_spelling_shape_and_conditions():
    op = sc.op(
        "tf.StridedSlice",
        begin=[3, 0, 1],
        end=[0, 0, -1],
        strides=[1, 1, 2],
        ellipsis_mask=2,
        shrink_axis_mask=1,
    )
    found = sc.explain(op, ("n", 4, "w"))
    assert (found.python, found.conditions, found.hazards) == ("x[3, :, 1:-1:2]", ("n >= 4",), ())
    assert found.shape == sc.infer_shape(op, ("n", 4, "w"))
    assert sc.explain(op).python == "x[3, ..., 1:-1:2]"
    assert sc.explain(op, ("n", 4, "w"), ["n >= 9"]).conditions == ()
    assert sc.explain("[1][4]", (None, None)).conditions == ("size_0 >= 2", "size_1 >= 5")


@pytest.mark.parametrize(
    ("shape", "assume", "count"),
    [((3,), [], 1), ((5,), [], 0), (("n",), [], 1), (("n",), ["n >= 5"], 0), (None, [], 1)],
)
def test_a_hazard_is_reported_only_where_it_can_arise(shape, assume, count):
    assert len(sc.explain(BEFORE_THE_AXIS, shape, assume).hazards) == count


def test_the_picture_numbers_the_chosen_elements():
    (panel,) = sc.explain("[1:, ::-2]", (2, 3)).picture
    assert panel.rows == [[None, None, None], [1, None, 0]]
    assert str(sc.explain("[1:, ::-2]", (2, 3))).endswith(" . . .\n 1 . 0")
    assert sc.explain("[1:]", (99, 99)).picture == ()


@pytest.mark.parametrize(
    "shape", ["4,6", " (4, 6) ", "[4,6]", "4x6", "4 6", "4,6,", "torch.Size([4, 6])"]
)
def test_shapes_as_people_type_them(cli, shape):
    assert json.loads(cli("explain", "-3:, ::2", "--shape", shape, "--json").out)["shape"] == [3, 3]


def test_converted_ops_can_be_fed_back(cli):
    arguments = ["convert", "[::-1, 0]", "--to", "torch", "--shape", "n,3"]
    as_json, as_text = cli(*arguments, "--json").out, cli(*arguments).out
    for text in (as_json, as_text):
        assert sc.equivalent(text, "[::-1, 0]", ("n", 3)).holds
    assert "def apply" in cli(*arguments, "--code").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "[::0]"], "must not be zero"),
        (["explain", "[9]", "--shape", "3"], "out of range"),
        (["explain", "[:]", "--shape", "3,,4"], "cannot read"),
        (["explain", "[:]", "--shape", "-1,3"], "None if unknown"),
        (["explain", "[:]", "--assume", "n = 3"], "equality is written =="),
        (["explain", "[\x1b[31m]"], "x1b"),
        (["explain", "missing.onnx"], "does not exist"),
        (["convert", "[:]", "--to", "onxx"], "did you mean 'onnx'"),
        (["convert", "[:]", "--to", "tf", "--json", "--code"], "not both"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    status, out, err = cli(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert "\x1b" not in err


@pytest.mark.parametrize("command", ["cut", "explain", "convert", "shapes", "check", "simplify"])
def test_help_has_an_example(cli, command):
    status, out, _ = cli(command, "--help")
    assert status == 0
    assert f"stridecut {command} " in out.partition("Example")[2]


def test_piped_output_is_plain_and_a_closed_pipe_is_quiet():
    command = [sys.executable, "-m", "stridecut", "explain", "[::2]", "--shape", "4"]
    assert subprocess.check_output(command, text=True).endswith(" 0 . 1 .\n")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_name_that_the_pipe_cannot_encode_is_escaped(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    command = [sys.executable, "-m", "stridecut", "explain", "[1:]", "--shape", "\u03c4,3"]
    assert rb"input   (\u03c4, 3)" in subprocess.check_output(command)


def test_a_rank_chosen_for_the_spelling_is_not_stated_as_a_requirement():
    assert sc.explain("tf.Slice(begin=[0], size=[-1])").conditions == ("rank == 1",)
    assert (
        "rank == 1, for this spelling" in sc.explain("acl.Slice(starts=[1], ends=[3])").conditions
    )
