"""The work per node must not grow with the model. It is counted in calls, not timed."""

import cProfile

import pytest

from stridecut import models
from tests.models.checks.building import cut, onnx_model


def calls_per_node(function, length):
    """Run on a chain in which every slice has a shape of its own."""
    nodes = "".join(cut(f"t{i + 1}", f"t{i}", [1], [-1], [i % 2]) for i in range(length))
    model = onnx_model(f"g (float[n, m] t0) => (float[?, ?] t{length}) {{ {nodes} }}")
    profile = cProfile.Profile()
    profile.runcall(function, model)
    return sum(entry.callcount for entry in profile.getstats()) / length


@pytest.mark.parametrize("name", ["shapes", "check", "explain", "simplify"])
def test_work_per_node_does_not_grow(name):
    function = getattr(models, name)
    calls_per_node(function, 2)  # imports
    short = calls_per_node(function, 30)  # first, or the long chain would fill its caches
    assert calls_per_node(function, 300) < 1.15 * short
