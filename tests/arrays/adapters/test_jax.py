import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import stridecut as sc
from tests.arrays.adapters.batch_cases import check_casts, window_cases
from tests.arrays.cases import assert_same, cases, check_functions


@pytest.mark.parametrize("case", cases(10))
def test_functions_match_numpy_under_jit_grad_and_vmap(case):
    x = case.input("float32")
    taken, value = case.of(x), case.value(x)

    @jax.jit
    def everything(x, value):
        copied, pull_back = jax.vjp(lambda x: sc.copy(x, case.spec), x)
        return (
            sc.view(x, case.spec),
            *sc.copy_many(x, [case.spec, ...]),
            sc.assign(x, case.spec, value),
            sc.grad(copied, case.spec, case.shape),
            *pull_back(copied),
            jax.vmap(lambda row: sc.copy(row, case.spec))(jnp.stack([x, -x]))[1],
        )

    gradient = case.gradient(taken)
    expected = (taken, taken, x, case.assigned(x, value), gradient, gradient, -taken)
    for found, wanted in zip(everything(x, value), expected, strict=True):
        assert_same(np.asarray(found), wanted)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.bool_, jnp.uint8])
def test_results_keep_their_kind_and_assign_returns_a_new_array(dtype):
    x = jnp.zeros(3, dtype)
    assigned = sc.assign(x, "[::-2]", [1, 0])
    spread = sc.grad(sc.copy(assigned, "[::-1]"), "[1:]", (4,))
    assert isinstance(spread, jax.Array)
    assert spread.dtype == dtype
    assert (x.tolist(), spread.tolist()) == ([0, 0, 0], [0, 1, 0, 0])


def test_assign_is_differentiable():
    def loss(x, value):
        return sc.assign(x, "[:0:-1]", value) @ jnp.arange(1.0, 4.0)

    gradients = jax.grad(loss, (0, 1))(jnp.ones(3), jnp.ones(2))
    assert [each.tolist() for each in gradients] == [[1, 0, 0], [3, 2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: sc.copy(x, ..., x), "immutable"),
        (lambda x: sc.assign(x, ..., [1, 2]), "broadcast"),
        (lambda x: sc.assign(x, ..., "one"), "cannot be converted"),
        (lambda x: sc.grad(x, "[1:]", (3,)), "dy has shape"),
        (lambda x: sc.copy(x, 3), "out of range"),
        (lambda x: jax.jit(sc.copy)(x, 1), "must be an integer"),
        (lambda x: sc.copy(x, dtype="float64"), "jax_enable_x64"),
        (lambda x: sc.copy(x, dtype="int32", scale=2), "floating"),
        (lambda x: sc.copy(x, scale=jnp.ones(2)), "scale has shape"),
        (lambda x: sc.stack([x, x[1:]]), "item 1"),
        (lambda x: sc.windows(x, jnp.array([0, 2]), 2), "window 1"),
        (lambda x: sc.windows(x, [0], 2, fill=1e99), "cannot hold"),
        (lambda x: jax.jit(lambda at: sc.windows(x, at, 2))(np.array([0])), "needs fill"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sc.SliceError, match=message):
        call(jnp.zeros(3))


def test_eager_calls_match_numpy():
    rng = np.random.default_rng(0)
    for case in cases(0)[3::2]:
        check_functions(case, jnp.asarray, np.asarray)
        check_casts(case, jnp.asarray, np.asarray, rng)


def test_assign_clamps_floats_as_jax_does():
    assert sc.assign(jnp.ones(2, "uint8"), ..., np.array([300.0, -5.5])).tolist() == [255, 0]


def test_new_offsets_and_starts_compile_nothing(caplog):
    x = jnp.arange(100)

    def work(at):
        taken = sc.copy(x, np.s_[at + 5 : at : -2])
        assert taken.tolist() == [at + 5, at + 3, at + 1]
        assert sc.grad(taken, np.s_[at : at + 3], (50,)).tolist()[at] == at + 5
        assert sc.windows(x, [at, -at], 2, fill=0).tolist()[0] == [at, at + 1]

    with jax.log_compiles():
        work(1)
        assert "Compiling" in caplog.text
        caplog.clear()
        work(20)
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("case", list(window_cases(6)))
def test_windows_match_numpy_eagerly_and_with_traced_starts(case):
    case.check(jnp.asarray, np.asarray)
    keywords = case.keywords if case.keywords["fill"] is not None else case.keywords | {"fill": 0}
    cut = jax.jit(jax.vmap(lambda x, starts: sc.windows(x, starts, case.size, **keywords)))
    found = cut(np.stack([case.x] * 2), np.stack([case.starts, case.starts[::-1]]))
    assert_same(np.asarray(found), np.stack([case.expected, case.expected[::-1]]))


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint8", "uint32"])
def test_extreme_starts_neither_wrap_nor_clamp(dtype):
    x, most = jnp.arange(1, 201), np.iinfo(dtype).max
    found = sc.windows(x, jnp.array([most, 126], dtype), 3, fill=0)
    assert found.tolist() == [[128, 129, 130] if most == 127 else [0, 0, 0], [127, 128, 129]]


def test_gradients_of_overlapping_windows_add_up():
    def total(x, scale, fill):
        return sc.windows(x, [-1, 0, 1], 2, fill=fill, scale=scale).sum()

    dx, dscale, dfill = jax.grad(total, (0, 1, 2))(jnp.arange(1.0, 5.0), 2.0, 0.0)
    assert (dx.tolist(), dscale, dfill) == ([4, 4, 2, 0], 9, 1)


def exported(function, sizes):
    shape = jax.ShapeDtypeStruct(export.symbolic_shape(sizes), "float32")
    return export.export(jax.jit(function))(shape).call


@pytest.mark.parametrize(
    "spec",
    [
        "[:, ::-2]",
        "[-1, None, 1:]",
        "[1:-1][::-1, 0]",
        "[axis_size // 2 :, :3]",
        sc.op("onnx.Slice", starts=[-1, 1], ends=[-(2**63), 2**63 - 1], steps=[-2, 1]),
        sc.op(
            "tf.StridedSlice",
            begin=[1, -1],
            end=[0, 0],
            strides=[2, 1],
            end_mask=1,
            shrink_axis_mask=2,
        ),
    ],
    ids=str,
)
def test_export_with_symbolic_sizes(spec):
    def everything(x):
        taken = sc.copy(x, spec, scale=2)
        return taken, sc.grad(taken, spec, x.shape), sc.stack([x, x], spec), sc.assign(x, spec, 7)

    call = exported(everything, "batch, width")
    for shape in (1, 2), (5, 6):
        x = np.arange(np.prod(shape), dtype="float32").reshape(shape)
        for found, expected in zip(call(x), everything(x.copy()), strict=True):
            assert_same(np.asarray(found), expected)


def test_export_with_symbolic_bounds_windows_and_picks():
    x = np.arange(12, dtype="float32").reshape(4, 3)
    half = exported(lambda x: sc.copy(x, np.s_[: x.shape[0] // 2, -x.shape[0] :]), "b, 3")
    assert_same(np.asarray(half(x)), x[:2])
    rows = exported(lambda x: sc.windows(x, [3], 2, fill=0), "b, c")
    assert rows(x).tolist() == [[[9, 10, 11], [0, 0, 0]]]
    assert_same(np.asarray(exported(lambda x: sc.copy(x, 2), "b + 2, 3")(x)), x[2])
    with pytest.raises(
        sc.NotExpressibleError, match="index 2 is out of range for axis 0 of size b"
    ):
        exported(lambda x: sc.copy(x, 2), "b, 3")


SHARDED = """
import jax, numpy as np, stridecut as sc
from jax.sharding import AxisType, PartitionSpec

values = np.arange(48, dtype="float32").reshape(8, 6)
for index in np.s_[0:0], np.s_[1:3]:
    there = sc.copy(jax.device_put(values, jax.devices()[2]), index)
    assert there.devices() == sc.grad(there, index, (8, 6)).devices() == {jax.devices()[2]}
with jax.set_mesh(jax.make_mesh((4,), ("rows",), axis_types=(AxisType.Explicit,))):
    x = jax.device_put(values, PartitionSpec("rows"))
    for index in np.s_[:, :0], np.s_[:0], np.s_[:, ::-2]:
        assert np.array_equal(taken := sc.copy(x, index), values[index])
        expected = sc.grad(values[index], index, x.shape)
        assert np.array_equal(sc.grad(taken, index, x.shape), expected)
"""


def test_arrays_on_other_devices_and_sharded_ones():
    devices = {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", SHARDED], env=os.environ | devices, check=True)
