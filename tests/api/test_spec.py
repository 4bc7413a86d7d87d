import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stridecut as sc


@pytest.mark.parametrize(
    "text",
    [
        "[1:-1, None, ..., ::2]",
        "1:-1, None, ..., ::2",
        "x[1:-1,None,...,::2]",
        "y = self.x[1:-1, None, ..., ::2];",
        "np.s_[1:-1, np.newaxis, ..., ::2]",
        "  [ 1 : -1 , tf.newaxis , Ellipsis , : : 2 , ] \r\n",
        "[1:-1,\n None,\n\t...,\n ::2]",
        "(slice(1, -1), None, Ellipsis, slice(None, None, 2))",
        "slice(1, -1, None), None, ..., slice(None, None, 2)",
        "(slice(np.int64(1), np.int32(-1), None), None, Ellipsis, slice(None, None, 2))",
        "\ufeff[1:\u22121,\u00a0None, \u2026, ::2]",
        "x[1:-1, None, ..., ::2]  # don't keep [the] rim",
        "# crop\r\nreturn x[\r\n  1:-1,  # rows\r\n  None, ..., ::2,# 'thin'\r\n]",
        "numpy(index='[1:-1, None, ..., ::2]')  # outer",
        "[+1:-1:1, None, ..., None:None:2]",
        "numpy(index='[1:-1, None, ..., ::2]')",
    ],
)
def test_text_as_people_paste_it(text):
    assert sc.chain(text) == sc.chain(np.s_[1:-1, None, ..., ::2])


@pytest.mark.parametrize(
    "spec",
    [
        [0, 1],
        np.array([0]),
        True,
        np.s_[:, [1]],
        np.s_[:, np.True_],
        (0, (1, 2)),
        "[[0, 1]]",
        "x[:, True]",
        "x[x > 0]",
        "np.array([1])",
    ],
    ids=str,
)
def test_advanced_indexing_is_refused_by_name(spec):
    with pytest.raises(sc.SliceError, match="advanced indexing"):
        sc.infer_shape(spec, (3, 3))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (np.s_[::0], "must not be zero"),
        ("[:, 3]", r"index 3 is out of range for axis 1 of size 3"),
        ("[0, 0, 0]", "too many indices"),
        (np.s_[..., ...], "more than one ellipsis"),
        (np.s_[1.5:], "must be an integer"),
        ("[1:2:3:4]", "cannot read"),
        ("[1:", "cannot read"),
        ("[1:] + [2]", "cannot read|not an integer"),
        ("[none]", "write None"),
        ("", "empty"),
        ("onnx.slice(starts=[1], ends=[2])", "did you mean 'onnx.Slice'"),
        ("onnx.Slice(start=[1], ends=[2])", "did you mean 'starts'"),
        ("onnx.Slice([1], [2])", "by name"),
        ("onnx.Slice(starts=[1.0], ends=[2])", r"starts\[0\] must be an integer"),
    ],
    ids=str,
)
def test_bad_specs_name_their_cause(spec, message):
    with pytest.raises(sc.InvalidSliceError, match=message):
        sc.infer_shape(spec, (3, 3))


@pytest.mark.parametrize("spec", [7, "[-6]", "[1:][4]", np.s_[0, 0], np.s_[..., ...]], ids=str)
def test_what_numpy_calls_an_index_error_is_one(spec):
    for call in (lambda: sc.view(np.arange(5), spec), lambda: sc.infer_shape(spec, (5,))):
        with pytest.raises(IndexError) as caught:
            call()
        assert isinstance(caught.value, sc.InvalidSliceError)


def test_a_comment_ends_an_assumption_but_never_cuts_a_name():
    assert sc.infer_shape("[-4:]", ("n",), "n >= 4  # the header") == (4,)
    with pytest.raises(sc.SliceError, match="'#'"):
        sc.infer_shape("[:]", ("seq#1", "seq#2"))


def test_every_form_of_a_chain_round_trips():
    onnx = sc.op("onnx.Slice", starts=np.array([1, 2]), ends=["n - 1", sc.UNKNOWN])
    chain = sc.chain("[::k][None]", onnx, sc.op("flip", axes=[np.int8(0)]))
    records = json.dumps([{"op": op.name, "attrs": op.attrs} for op in chain])
    for form in (repr(chain), records, pickle.loads(pickle.dumps(chain))):
        assert sc.chain(form) == chain
    assert len({chain, sc.chain(chain)}) == 1
    assert sc.chain("onnx.Slice(starts=[1, 2], ends=[n - 1, ?])")[0] == onnx
    with pytest.raises(AttributeError):
        onnx.starts = (0, 0)


def test_bind_makes_a_spec_runnable():
    x = np.arange(6)
    with pytest.raises(sc.SliceError, match=r"bind\(spec, past=..., seq=...\)"):
        sc.view(x, "[past:past + seq]")
    assert sc.view(x, sc.bind("[past:past + seq]", past=np.int64(3), seq=2)).tolist() == [3, 4]
    assert sc.view(x, sc.bind("[max(k, -3):]", k=-2)).tolist() == [4, 5]
    assert sc.view(x, "[axis_size // 2:]").tolist() == [3, 4, 5]
    assert sc.bind("[a:b]", a=1) == sc.chain("[1:b]")[0]


TOKENS = [
    *"[]():,-+*%=?{}'\" nk012",
    "//",
    "**",
    "...",
    "None",
    "min",
    "slice",
    " if ",
    " else ",
    "<",
    "onnx.Slice(",
    "starts=",
    "ends=",
    "chain(",
    "9" * 30,
]


@given(st.lists(st.sampled_from(TOKENS), max_size=14).map("".join) | st.text(max_size=12))
def test_any_text_gives_a_shape_or_a_slice_error(text):
    for call in (
        lambda: sc.infer_shape(text, (3, "n")),
        lambda: sc.infer_shape("[1:]", (text,)),
        lambda: sc.infer_shape("[1:]", ("n",), [text]),
    ):
        try:
            assert isinstance(call(), tuple)
        except sc.SliceError as error:
            assert str(error).isprintable()  # noqa: PT017


def test_importing_loads_nothing_heavy():
    heavy = "{'numpy', 'llvmlite', 'sympy', 'torch', 'onnx', 'rich'}"
    code = "import sys, stridecut as sc; sc.infer_shape('[1:]', ['n']); "
    code += f"print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_printed_arrays_are_lists():
    text = "onnx.Slice(starts=array([1], dtype=int32), ends=np.array([np.int64(4)]))"
    assert list(sc.chain(text)) == [sc.op("onnx.Slice", starts=[1], ends=[4])]


def test_shapes_and_assumptions_in_other_containers():
    assert sc.infer_shape("[-2:]", ["n", " ? ", "None"], np.array(["n > 2", "n < 9"])) == (
        (2, None, None)
    )
    with pytest.raises(sc.SliceError, match="a shape is a sequence"):
        sc.infer_shape("[1:]", np.array(3))


@pytest.mark.parametrize("spec", [(10**5000,), slice(10**5000)], ids=["pick", "range"])
def test_an_integer_too_long_to_print_is_past_a_limit(spec):
    with pytest.raises(sc.LimitError):
        sc.explain(spec, (3,))
