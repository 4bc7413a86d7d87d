"""Seeded random indices and shapes."""

import numpy as np

from tests.dialects.support import arange

EXTREMES = [2**31 - 1, -(2**31), 2**31, 2**63 - 1, -(2**63), 100, -100]


def bound(rng):
    roll = rng.random()
    return None if roll < 0.3 else rng.choice(EXTREMES) if roll < 0.4 else rng.randint(-5, 5)


def index(rng, rank):
    """Return a Python index that names at most `rank` axes."""
    entries = []
    for _ in range(rng.randint(min(rank, 1), rank)):
        step = rng.choice([1, 1, 1, 1, 2, 3, -1, -1, -2, -3] * 3 + [2**63 - 1, -(2**63)])
        pick = rng.random() < 0.2
        entries.append(rng.randint(-3, 2) if pick else slice(bound(rng), bound(rng), step))
    for extra, chance in ((None, 0.2), (None, 0.1), (..., 0.3)):
        if rng.random() < chance:
            entries.insert(rng.randint(0, len(entries)), extra)
    return tuple(entries)


def shape(rng, rank):
    return tuple(rng.choice([0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7]) for _ in range(rank))


def numpy_result(indices, sizes):
    """Return what NumPy gives, in the form of a recorded case."""
    x = arange(sizes)
    try:
        for entries in indices:
            x = np.asarray(x[entries])
    except IndexError:
        return "invalid"
    return {"shape": list(x.shape), "values": x.ravel().tolist()}
