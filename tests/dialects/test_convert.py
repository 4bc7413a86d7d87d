"""Conversions, read back by our own readers, against NumPy."""

import ast
import itertools
import json
import random
import re

import numpy as np
import pytest

import stridecut as sc
from stridecut.api.convert import to_code
from stridecut.core.index import from_python
from stridecut.core.scope import Scope
from stridecut.dialects.base import registry
from stridecut.dialects.lowering.lower import lower
from stridecut.dialects.lowering.plain_integers import lower_integers
from stridecut.symbolic import Facts, Symbol
from tests.dialects import generate
from tests.dialects.support import HELPERS, TARGETS, convert_within_limits, run

PLAIN = ["numpy", "tf", "tflite", "onnx", "openvino", "torch", "paddle"]
FIXED_SIZES = ["webnn", "tensorrt:dla", "onnx:coreml", "onnx:qnn", "onnx:webnn"]
SYMBOLIC = [target for target in TARGETS if target not in FIXED_SIZES]
NEED_ELEMENTS = {"acl", "ncnn", "tosa", "tflite:gpu", "tflite:nnapi"}


def check(chain, indices, sizes, **values):
    hazards = []
    got = run(sc.bind(chain, **values), sizes, hazards)
    assert got == generate.numpy_result(indices, sizes), (indices, sizes, chain)
    assert got == "invalid" or not hazards


def convert_assuming(spec, target, shape, assume=()):
    """Convert, under the assumptions that a refusal names. Any other refusal is raised."""
    try:
        return sc.convert(spec, target, shape, assume), []
    except sc.NotExpressibleError as error:
        assert target not in PLAIN
        if not (named := str(error).partition("or assume ")[2]):
            raise
    needed = ast.literal_eval(named)
    return sc.convert(spec, target, shape, [*assume, *needed]), needed


@pytest.mark.parametrize("target", TARGETS)
def test_a_known_shape_takes_one_slice_or_is_past_a_limit(target):
    rng = random.Random(target)
    for _ in range(300):
        sizes = generate.shape(rng, rng.randint(0, 4))
        indices = [generate.index(rng, len(sizes))]
        if rng.random() < 0.3:
            indices.append(generate.index(rng, 1))
        if generate.numpy_result(indices, sizes) == "invalid":
            continue
        chain = convert_within_limits(sc.chain(*indices), target, sizes)
        if chain is not None:
            check(chain, indices, sizes)
            slices = [op for op in chain if op.name not in HELPERS]
            assert all(op.name.startswith(target.partition(":")[0]) for op in slices)
            assert len(slices) <= 1 or len({op.entry_axes()[0] for op in slices}) == len(slices)


@pytest.mark.parametrize("target", TARGETS)
def test_the_short_and_the_general_lowering_agree(target):
    rng, writers = random.Random(target), registry.target(target).writers
    for _ in range(120):
        sizes = generate.shape(rng, rng.randint(1, 4))
        index = generate.index(rng, len(sizes))
        if (short := lower_integers(from_python(index), sizes, writers)) is not None:
            scope = Scope(Facts())
            general = lower(from_python(index), sizes, writers, scope, scope.facts).ops
            check(sc.chain(*general), [index], sizes)
            assert run(sc.chain(*short), sizes) == run(sc.chain(*general), sizes)
            assert all(op == sc.op(op.name, **op.attrs) for op in short + general)


def why_no_size_will_do(index, target):
    """Return the limit that a slice of two axes passes at every size, as the message words it."""
    results = [np.empty((n, m))[index] for n, m in itertools.product([3, 9, 200], repeat=2)]
    ranges = [entry for entry in index if isinstance(entry, slice)]
    reasons = []
    if target in NEED_ELEMENTS and not any(np.size(result) for result in results):
        reasons.append("no elements")
    if target == "ncnn" and not np.ndim(results[0]):
        reasons.append("result has rank 0")
    if target == "tflite:gpu" and any(entry.step < 0 for entry in ranges):
        reasons.append("cannot go backward")
    return "|".join(reasons)


@pytest.mark.parametrize("target", SYMBOLIC)
def test_symbolic_sizes_are_right_and_picks_keep_their_condition(target):
    rng = random.Random(target)
    for _ in range(40):
        index = generate.index(rng, 2)
        shape = rng.choice([("n", "m"), ("n", None) if target in PLAIN else ("n", "m")])
        try:
            chain, needed = convert_assuming(index, target, shape)
        except sc.NotExpressibleError as error:
            refusal = str(error)
        else:
            assert target not in PLAIN or not any(op.symbols for op in chain), (index, chain)
            for n, m in itertools.product(range(7), repeat=2):
                if all(eval(text, {"n": n, "m": m}) for text in needed):
                    check(chain, [index], (n, m), n=n, m=m)
            continue
        assert (reasons := why_no_size_will_do(index, target)), (index, refusal)
        assert re.search(reasons, refusal), index


@pytest.mark.parametrize("target", FIXED_SIZES)
def test_some_targets_take_only_fixed_sizes(target):
    with pytest.raises(sc.NotExpressibleError, match="only fixed sizes"):
        sc.convert("[:, 1:]", target, ("n", 3, 4, 5))


@pytest.mark.parametrize("target", ["numpy", "tf", "tflite", "onnx", "openvino", "torch", "relax"])
def test_unknown_rank(target):
    rng = random.Random(target)
    for _ in range(40):
        index = generate.index(rng, 2)
        chain = sc.convert(index, target)
        for rank in (1, 2, 3, 4):
            sizes = generate.shape(rng, rank)
            if generate.numpy_result([index], sizes) != "invalid":
                check(chain, [index], sizes)


@pytest.mark.parametrize("target", [t for t in SYMBOLIC if ":" not in t and t != "acl"])
@pytest.mark.parametrize("spec", ["[k:]", "[:k]", "[k]", "[k::-1]", "[1:k:2]", "[::k]"])
def test_signed_bounds(target, spec):
    assume = ["signed(k)"] + ["k >= 1"] * (spec == "[::k]")
    chain, needed = convert_assuming(spec, target, ("n", 2), assume)
    for n, k in itertools.product(range(5), range(-6, 7)):
        if all(eval(text, {"n": n, "k": k}) for text in [*assume[1:], *needed]):
            check(chain, [eval(f"s{spec}", {"s": np.s_, "k": k})], (n, 2), n=n, k=k)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("spec", ["[:, -3:k]", "[:, k::-1]", "[:, k:1:-2]", "[::-k]"])
def test_symbols_that_the_facts_remove_leave_the_right_integers(target, spec):
    index = eval(f"s{spec}", {"s": np.s_, "k": 9})
    if convert_within_limits(index, target, (1, 5)) is not None:
        check(sc.convert(spec, target, (1, 5), ["k >= 9"]), [index], (1, 5), k=9)


@pytest.mark.parametrize("target", ["ncnn", "tosa"])
@pytest.mark.parametrize("spec", ["[:1:-k]", "[-2::-k]", "[-3:9:k]"])
def test_a_symbolic_step_subsamples_a_constant_range(target, spec):
    chain = sc.convert(spec, target, (6,), ["k >= 2"])
    for k in (2, 3, 7):
        check(chain, [eval(f"s{spec}", {"s": np.s_, "k": k})], (6,), k=k)


@pytest.mark.parametrize("target", [t for t in SYMBOLIC if ":" not in t])
@pytest.mark.parametrize(("spec", "size"), [("[k]", 1), ("[k + 1]", 2)])
def test_an_index_with_one_valid_value_is_still_refused_at_the_others(target, spec, size):
    chain, needed = convert_assuming(spec, target, (size, 2))
    for k in range(3):
        if all(eval(text, {"k": k}) for text in needed):
            check(chain, [eval(f"s{spec}", {"s": np.s_, "k": k})], (size, 2), k=k)


@pytest.mark.parametrize("spec", ["[-k::s]", "[-3:2:-s]", "[k:2:2]", "[:-k:-s]", "[k::-s]"])
def test_a_step_on_mnn_gets_advice_that_is_short_and_enough(spec):
    chain, needed = convert_assuming(spec, "mnn", ("n",), ["s >= 1"])
    assert len(str(needed)) < 60
    tried = set()
    for n, k, s in itertools.product(range(8), range(4), (1, 2, 3)):
        if all(eval(text, {"n": n, "k": k}) for text in needed):
            check(chain, [eval(f"x{spec}", {"x": np.s_, "k": k, "s": s})], (n,), n=n, k=k, s=s)
            tried.add(k)
    assert len(tried) > 1


@pytest.mark.parametrize("target", ["tf", "numpy", "torch", "onnx"])
def test_axes_from_both_ends_may_cross_at_a_small_rank(target):
    op = sc.op("onnx.Slice", starts=[1, 0], ends=[3, 1], axes=[2, -3])
    chain = sc.convert(op, target)
    for sizes in [(2, 3, 4), (2, 3, 4, 2), (2, 2, 4, 2, 3, 2)]:
        assert run(chain, sizes) == run(op, sizes)


@pytest.mark.parametrize(
    "target", sorted(set(SYMBOLIC) - NEED_ELEMENTS - {"megengine", "mlir", "onnx:9"})
)
@pytest.mark.parametrize("shape", [("n",), (None,)])
def test_a_source_with_a_clamp_of_its_own(target, shape):
    op = sc.op("onnx.Slice", starts=[-3], ends=[-9], steps=[-1])
    chain = sc.convert(op, target, shape)
    for n in range(12):
        hazards = []
        assert run(sc.bind(chain, n=n), (n,), hazards) == run(op, (n,))
        assert not hazards


@pytest.mark.parametrize("target", ["onnx", "openvino", "torch", "paddle", "tf"])
@pytest.mark.parametrize("spec", ["[:2**31-1]", "[3:2**31-1]", "[:2**31-1:-1]", "[::-2**31]"])
def test_int32_limits_are_ordinary_numbers_on_int64_targets(target, spec):
    chain = sc.convert(spec, target, ("n",))
    assert sc.equivalent(spec, chain, ("n",)).holds is not False
    assert sc.infer_shape(chain, (2**33,)) == sc.infer_shape(spec, (2**33,))


@pytest.mark.parametrize("target", ["numpy", "tf", "tflite", "openvino", "onnx"])
@pytest.mark.parametrize("spec", ["[..., 1:, :]", "[:, ..., 0, :, :]", "[..., None, :]"])
def test_whole_axes_after_an_ellipsis_keep_their_place(target, spec):
    assert run(sc.convert(spec, target), (2, 3, 4, 5)) == run(spec, (2, 3, 4, 5))


def test_relax_gets_no_long_backward_step_on_a_symbolic_size():
    """TVM compiles `-1:INT64_MIN:-3` on a dynamic axis to a length that is too short."""
    assert [op.strides for op in sc.convert("[::-3]", "relax", ("n",))] == [(-1,), (3,)]


def test_assume_inbound_is_not_relied_on():
    op = sc.op("relax.strided_slice", axes=[0], begin=[1], end=[5], assume_inbound=True)
    assert run(sc.bind(sc.convert(op, "stablehlo", ("n",)), n=3), (3,)) == run(op, (3,))


def test_unknown_bounds_pass_through_or_are_refused():
    assert sc.convert("[?:3]", "onnx", ("n",))[0].attrs["starts"] == ["?"]
    for target in ("stablehlo", "acl"):
        with pytest.raises(sc.NotExpressibleError, match="name"):
            sc.convert("[?:3]", target, (5,))


@pytest.mark.parametrize(
    ("spec", "target", "shape", "message"),
    [
        ("[::2]", "tf.Slice", (4,), "no steps"),
        ("[::k]", "onnx:9", (4,), "constant step"),
        ("[1:]", "ncnn", ("n",), "n >= 2"),
        ("[1:]", "mlir", ("n",), "n >= 1"),
        ("[::2]", "mnn", ("n",), "n >= 1"),
        ("[:4:2, 0]", "mnn", ("n", "n"), "n >= 1"),
        ("[:k]", "webnn", (4,), "only constants"),
        ("[1:]", "tosa", None, "give a shape"),
        ("[1:]", "tensorrt", (2,) * 9, "rank 8 at most"),
        ("[1:]", "paddle", (2,) * 7, "rank 6 at most"),
        ("[1:]", "stablehlo", None, "give a shape"),
        ("[5:]", "acl", (3,), "no elements"),
        ("[1:]", "acl", ("n",), "n >= 2"),
        ("[::-1]", "megengine", ("n",), "n >= 1"),
        ("[1:]", "tflite", (2**31,), "sizes up to"),
    ],
)
def test_refusals_name_the_way_out(spec, target, shape, message):
    with pytest.raises(sc.NotExpressibleError, match=message):
        sc.convert(spec, target, shape)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("TensorFlow", "tf"),
        ("tflit", "tflite"),
        ("onnx9", "onnx:9"),
        ("dla", "tensorrt:dla"),
        ("onnx:corml", "onnx:coreml"),
        *[
            (typed, "tflite:gpu")
            for typed in ("tflite-gpu", "tflite.gpu", "LiteRT GPU", "tflite:gup")
        ],
    ],
)
def test_a_misspelt_target_gets_a_suggestion(typed, meant):
    with pytest.raises(sc.SliceError, match=f"did you mean '{meant}'"):
        sc.convert("[1:]", typed)


@pytest.mark.parametrize("name", ["x", "np", "len", "a; raise SystemExit", "lambda"])
def test_a_symbol_s_name_cannot_change_the_code(name):
    names = {}
    exec(to_code(sc.convert(np.s_[Symbol(name) :], "numpy"), "numpy"), names)
    assert names["apply"](np.arange(4), 2).tolist() == [2, 3]


def test_acl_code_is_cpp():
    code = to_code(sc.convert("[0, :k // 2]", "acl", (2, 9), ["k >= 2"]), "acl", (2, 9))
    assert "Shared apply(Shared x, int64_t k)" in code
    assert "floor_div(k, 2)" in code


def test_onnx_s_open_end_on_a_vast_known_size_takes_one_op():
    (op,) = sc.convert("[:INT32_MAX]", "onnx", (2**33,))
    assert sc.infer_shape(op, (2**33,)) == (2**31 - 1,)


def test_assumptions_may_come_from_an_iterator():
    expect = sc.convert("[k:]", "tflite", ("n",), ["signed(k)"])
    assert sc.convert("[k:]", "tflite", ("n",), iter(["signed(k)"])) == expect
    spec = sc.chain("[k:]", "[1:]")
    assert len(sc.convert(spec, "numpy", ("n",), iter(["signed(k)"]))) == 2


def test_a_mirrored_stop_does_not_become_onnx_s_open_end():
    ops = sc.convert("[-4:INT32_MIN:-3]", "onnx", ("n",))
    assert not any(op.symbols for op in ops)
    assert sc.equivalent(ops, "[-4:INT32_MIN:-3]", ("n",)).holds


def test_advice_on_a_known_shape_is_short_and_about_the_bounds():
    with pytest.raises(sc.NotExpressibleError, match=r"bind its symbols, or assume \['k <= 2'\]"):
        sc.convert("[k:]", "acl", (4, 5))


def test_advice_on_four_symbolic_ranges_takes_few_proofs(monkeypatch):
    searches, search = [], Facts.example
    monkeypatch.setattr(Facts, "example", lambda *a, **k: searches.append(1) or search(*a, **k))
    spec, shape = "[7:n-a:-7, 7:m-a:-7, 7:k-a:-7, 7:p-a:-7]", ("n", "m", "k", "p")
    chain, needed = convert_assuming(spec, "acl", shape)
    assert len(searches) < 200
    assert {"n >= 8", "n >= a", "a >= n - 6"} < set(needed)
    values = {"n": 8, "m": 9, "k": 10, "p": 8, "a": 6}
    check(chain, [np.s_[7:2:-7, 7:3:-7, 7:4:-7, 7:2:-7]], (8, 9, 10, 8), **values)


@pytest.mark.parametrize(
    ("options", "noted"),
    [((), True), (("-a", "k < 3"), True), (("-a", "signed(k)"), False), (("-a", "k >= 0"), False)],
)
def test_the_command_says_when_it_takes_an_index_not_to_be_negative(cli, options, noted):
    _, out, err = cli("convert", "[k, :n]", "--to", "numpy", "--shape", "n,3", "--json", *options)
    assert json.loads(out)[0]["op"] == "numpy"
    note = "note: this takes k >= 0; to allow a negative one, add --assume 'signed(k)'\n"
    assert err == note * noted
