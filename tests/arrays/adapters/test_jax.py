import jax
import jax.numpy as jnp
import numpy as np
import pytest

import stridecut as sc
from tests.arrays.cases import assert_same, cases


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
    ],
)
def test_refusals(call, message):
    with pytest.raises(sc.SliceError, match=message):
        call(jnp.zeros(3))
