"""Random layouts against NumPy, byte for byte, between guard pages."""

import os
import random

import numpy as np
import pytest

import stridecut as sc
from tests.kernels.arrays import DTYPES, guarded, random_index, random_layout, random_shape, same

ROUNDS = int(os.environ.get("STRIDECUT_TEST_ROUNDS", "50"))

pytestmark = pytest.mark.usefixtures("streaming", "shuffles")


@pytest.fixture
def inputs(request, kernels):
    def generate():
        rng = random.Random(request.node.name + os.environ.get("STRIDECUT_TEST_SEED", ""))
        for _ in range(ROUNDS):
            shape = random_shape(rng, rng.choice([3_000, 20_000, 150_000]))
            yield rng, random_layout(rng, shape, rng.choice(DTYPES)), random_index(rng, shape)

    yield generate()
    assert kernels.count(True) > ROUNDS // 2
    assert not any(isinstance(outcome, bytes) for outcome in kernels)


def test_copy(inputs):
    for rng, x, index in inputs:
        out = random_layout(rng, x[index].shape, x.dtype, 0.15)
        assert sc.copy(x, index, out) is out
        assert same(out, x[index]), (x.shape, x.strides, index, out.strides)
        fresh = sc.copy(x, index)
        assert same(fresh, out)
        assert fresh.flags.c_contiguous


def test_assign_touches_nothing_else(inputs):
    for rng, x, index in inputs:
        shape = [1 if rng.random() < 0.2 else size for size in x[index].shape]
        value = random_layout(rng, shape if rng.random() < 0.85 else [1], x.dtype, 0.15)
        wanted = x.copy()
        wanted[index] = value
        assert same(sc.assign(x, index, value), wanted), (x.shape, x.strides, index, value.strides)


def test_grad(inputs):
    for rng, out, index in inputs:
        dy = random_layout(rng, out[index].shape, out.dtype, 0.15)
        wanted = np.zeros(out.shape, out.dtype)
        wanted[index] = dy
        assert same(sc.grad(dy, index, out.shape, out), wanted), (out.shape, out.strides, index)
        assert same(sc.grad(dy, index, out.shape), wanted)


def test_copy_many(inputs):
    for rng, x, index in inputs:
        last, step = x.shape[-1], rng.randint(2, 4)
        indices = rng.choice(
            [
                [(..., i) for i in rng.sample(range(last), min(last, 9))]
                if x.ndim > 1
                else [index],
                [(*index[:-1], slice(i % last, None, step)) for i in range(step)],
                [index, random_index(rng, x.shape), index],
            ]
        )
        outs = [guarded(rng, x[i].shape, x.dtype) for i in indices]
        for results in (sc.copy_many(x, indices, outs), sc.copy_many(x, indices)):
            assert all(same(r, x[i]) for r, i in zip(results, indices, strict=True)), (
                x.shape,
                indices,
            )
