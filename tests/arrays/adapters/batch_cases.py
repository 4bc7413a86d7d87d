"""Random casts, stacks and windows for any library, against plain NumPy."""

from typing import NamedTuple

import numpy as np

import stridecut as sc
from tests.arrays.cases import assert_same


def casting(rng, shape):
    """Return keywords whose arithmetic is exact, and the same as a function."""
    sizes = [size if rng.random() < 0.5 else 1 for size in shape][rng.integers(len(shape) + 1) :]
    scale, shift = rng.integers(1, 4, sizes) / 2, rng.integers(-9, 9, sizes[1:])
    return [
        ({}, lambda x: x),
        ({"dtype": "int16"}, lambda x: x.astype("int16")),
        ({"dtype": "float16", "shift": shift}, lambda x: (x + shift).astype("float16")),
        (
            {"dtype": np.float32, "scale": scale, "shift": shift},
            lambda x: (x * scale + shift).astype("float32"),
        ),
    ][rng.integers(4)]


def check_casts(case, wrap, unwrap, rng):
    x = case.input("uint8")
    keywords, cast = casting(rng, case.of(x).shape)
    expected = np.asarray(cast(case.of(x)))
    assert_same(unwrap(sc.copy(wrap(x), case.spec, **keywords)), expected)
    stacked = sc.stack([wrap(x), wrap(case.of(x // 2).copy())], [case.spec, ...], **keywords)
    assert_same(unwrap(stacked), np.stack([expected, cast(case.of(x // 2))]))


class WindowCase(NamedTuple):
    x: np.ndarray
    starts: np.ndarray
    size: tuple
    keywords: dict
    expected: np.ndarray

    def check(self, wrap, unwrap):
        found = sc.windows(wrap(self.x), self.starts, self.size, **self.keywords)
        assert_same(unwrap(found), self.expected)


def window_cases(count, largest=12, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        x = rng.integers(1, 100, rng.integers(1, largest, rng.integers(1, 4)), "uint8")
        axes = tuple(rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist())
        lengths, reach = np.array(x.shape)[list(axes)], 6 * rng.integers(2)
        size = rng.integers(1, np.minimum(lengths, 5) + 1)
        number = rng.choice([0, 1, 3, 9, 70], p=[0.04, 0.16, 0.3, 0.3, 0.2])
        starts = rng.integers(-reach, lengths - size + 1 + reach, (number, len(axes)))
        shape = [size[axes.index(at)] if at in axes else n for at, n in enumerate(x.shape)]
        keywords, cast = casting(rng, shape)
        fill = rng.integers(100, 120, shape[-1])
        padded = np.pad(x, [(6, 6) if at in axes else (0, 0) for at in range(x.ndim)])
        taken = np.empty((number, *shape), x.dtype)
        for window, corner in zip(taken, starts + 6, strict=True):
            spans = dict(zip(axes, map(slice, corner, corner + size, strict=True), strict=True))
            window[...] = padded[tuple(spans.get(at, slice(None)) for at in range(x.ndim))]
        expected = np.where(taken, cast(taken), fill.astype(cast(taken).dtype))
        keywords = keywords | {"axes": axes, "fill": fill if reach else None}
        yield WindowCase(x, starts, tuple(size.tolist()), keywords, expected)
