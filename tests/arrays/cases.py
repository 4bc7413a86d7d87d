"""Slices to try on every library, with NumPy's own indexing as the reference."""

import random
from typing import NamedTuple

import numpy as np

import stridecut as sc


class Case(NamedTuple):
    shape: tuple
    stages: tuple

    @property
    def spec(self):
        return self.stages[0] if len(self.stages) == 1 else sc.chain(*self.stages)

    def input(self, dtype="int32"):
        return (np.arange(int(np.prod(self.shape))) % 120 + 1).astype(dtype).reshape(self.shape)

    def of(self, x):
        for stage in self.stages:
            x = x[stage if ... in stage else (*stage, ...)]
        return x

    def assigned(self, x, value):
        result = x.copy()
        self.of(result)[...] = value
        return result

    def gradient(self, dy):
        return self.assigned(np.zeros(self.shape, dy.dtype), dy)

    def value(self, x):
        """Something to assign, which broadcasts along every other axis."""
        shape = [n if (axis + x.size) % 2 else 1 for axis, n in enumerate(self.of(x).shape)]
        return (-np.arange(int(np.prod(shape))) - 1).astype(x.dtype).reshape(shape)


EDGES = [
    Case((), ((),)),
    Case((), ((None,), (slice(1, None),))),
    Case((3,), ((-1,),)),
    Case((0, 3), (np.s_[::-1, 1],)),
    Case((4, 3), (np.s_[None, ::-1], (slice(1, None),))),
    Case((4, 5), (np.s_[:: 2**63 - 1, :: -(2**63)],)),
    Case((6, 5, 3), (np.s_[..., ::-1],)),
    Case((7, 9), (np.s_[::-2, None, 1:], np.s_[::-1, 0, ::-3])),
]


def random_cases(count, largest=7, seed=0):
    rng = random.Random(seed)

    def bound(size):
        return rng.randint(-size - 1, size + 1) if rng.random() < 0.25 else None

    for _ in range(count):
        shape = tuple(rng.randint(1, largest) for _ in range(rng.randint(1, 4)))
        index = []
        for size in shape:
            if rng.random() < 0.15:
                index.append(None)
            step = rng.choice([1, 1, 1, -1, -1, 2, -2, 3, -3])
            picked = rng.random() < 0.2
            index.append(
                rng.randrange(-size, size) if picked else slice(bound(size), bound(size), step)
            )
        yield Case(shape, (tuple(index),))


def cases(count, **options):
    return [*EDGES, *random_cases(count, **options)]


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def check_functions(case, wrap, unwrap, dtype="int32"):
    """Check `copy`, `copy_many`, `assign` and `grad` on arrays that `wrap` makes."""
    x = case.input(dtype)
    expected = case.of(x).copy()
    assert_same(unwrap(sc.copy(wrap(x.copy()), case.spec)), expected)
    first, second = sc.copy_many(wrap(x.copy()), [case.spec, ...])
    assert_same(unwrap(first), expected)
    assert_same(unwrap(second), x)
    value = case.value(x)
    assert_same(unwrap(sc.assign(wrap(x.copy()), case.spec, wrap(value))), case.assigned(x, value))
    assert_same(unwrap(sc.assign(wrap(x.copy()), case.spec, 7)), case.assigned(x, 7))
    assert_same(unwrap(sc.grad(wrap(expected), case.spec, case.shape)), case.gradient(expected))
