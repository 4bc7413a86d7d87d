"""TensorRT and WebNN, which have no recordings: their documented rules, and their code.

The code runs on stand-ins that follow those rules with NumPy or with plain arrays.
"""

import json
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import stridecut as sc
from stridecut.api.convert import to_code
from tests.dialects.support import arange, run
from tests.live.jobs import jobs


@pytest.mark.parametrize(
    ("spec", "expect"),
    [
        ("tensorrt.Slice(start=[1], size=[2], stride=[3])", [1, 4]),
        ("tensorrt.Slice(start=[4], size=[3], stride=[-2])", [4, 2, 0]),
        ("tensorrt.Slice(start=[1], size=[2], axes=[-1])", [1, 2]),
        ("tensorrt.Slice(start=[5], size=[0])", []),
        ("tensorrt.Slice(start=[2], size=[1], stride=[0])", [2]),
        ("tensorrt.Slice(start=[2], size=[2], stride=[0])", "undefined"),
        ("tensorrt.Slice(start=[6], size=[0])", "undefined"),
        ("tensorrt.Slice(start=[1], size=[3], stride=[2])", "invalid"),
        ("tensorrt.Slice(start=[1], size=[3], stride=[-1])", "invalid"),
        ("tensorrt.Slice(start=[-1], size=[1])", "invalid"),
        ("tensorrt.Slice(start=[0], size=[-1])", "invalid"),
        ("tensorrt.Slice(start=[], size=[])", "invalid"),
        ("tensorrt.Slice(start=[0, 0], size=[1, 1], axes=[0, -1])", "invalid"),
        ("webnn.slice(starts=[1], sizes=[4], strides=[3])", [1, 4]),
        ("webnn.slice(starts=[1], sizes=[3], strides=[3])", [1]),
        ("webnn.slice(starts=[1], sizes=[0])", "invalid"),
        ("webnn.slice(starts=[1], sizes=[5])", "invalid"),
        ("webnn.slice(starts=[-1], sizes=[1])", "invalid"),
        ("webnn.slice(starts=[0], sizes=[1], strides=[0])", "invalid"),
    ],
)
def test_documented_rules(spec, expect):
    got = run(spec, (5,))
    assert (got if isinstance(got, str) else got["values"]) == expect


class Network:
    """As in TensorRT, a layer is set up after it is added, and runs when its output is read."""

    def __init__(self, dla):
        self.dla = dla

    def layer(self, output, **defaults):
        layer = SimpleNamespace(get_output=lambda _: output(layer), **defaults)
        return layer

    def add_slice(self, x, start, size, stride):
        def output(layer):
            y = x
            axes = layer.axes or range(x.ndim)
            for axis, first, count, step in zip(axes, start, size, stride, strict=True):
                places = first + step * np.arange(count)
                assert ((places >= 0) & (places < x.shape[axis])).all()
                y = np.take(y, places, axis)
            assert not self.dla or (list(stride), size[0]) == ([1] * 4, len(x))
            assert not self.dla or (len(x) <= 4096 and max(x.shape) <= 8192)
            return y

        return self.layer(output, axes=None)

    def add_shuffle(self, x):
        return self.layer(lambda layer: x.reshape(layer.reshape_dims))

    def add_concatenation(self, inputs):
        return self.layer(lambda layer: np.concatenate(inputs, layer.axis))


@pytest.mark.parametrize("target", ["tensorrt", "tensorrt:dla"])
def test_tensorrt_code(target):
    for job in jobs(target, 120):
        names = {}
        exec(job["code"], names)
        y = names["apply"](arange(job["shape"]), Network(dla=":" in target))
        assert {"shape": list(y.shape), "values": y.ravel().tolist()} == job["expect"], job["code"]


@pytest.mark.parametrize(
    ("index", "shape"),
    [
        (np.s_[..., ::2, 1::2], (1, 3, 640, 640)),
        (np.s_[:, ::2], (2, 4, 100, 100)),
        (np.s_[:, :, ::2], (1, 300, 100, 4)),
        (np.s_[:, ::2], (1, 2, 100, 100)),
    ],
)
def test_subsampling_on_the_dla_stays_within_its_sizes(index, shape):
    names, x = {}, arange(shape)
    exec(to_code(sc.convert(index, "tensorrt:dla", shape), "tensorrt:dla"), names)
    assert np.array_equal(names["apply"](x, Network(dla=True)), x[index])


BUILDER = """
const places = (shape) =>
  shape.reduce((all, n) => all.flatMap((p) => Array.from({ length: n }, (_, i) => [...p, i])), [[]]);
const gather = (x, shape, from) => ({
  shape,
  values: places(shape).map((p) => x.values[p.reduce((at, i, a) => at * x.shape[a] + from(i, a), 0)]),
});
const builder = {
  slice: (x, starts, sizes, { strides }) =>
    gather(x, sizes.map((n, a) => Math.ceil(n / strides[a])), (i, a) => starts[a] + i * strides[a]),
  reverse: (x, { axes }) => gather(x, x.shape, (i, a) => (axes.includes(a) ? x.shape[a] - 1 - i : i)),
  reshape: (x, shape) => ({ shape, values: x.values }),
};
const results = JSON.parse(require("fs").readFileSync(0)).map(({ code, shape }) =>
  new Function(`${code}; return apply`)()({ shape, values: [...places(shape).keys()] }, builder));
console.log(JSON.stringify(results));
"""  # noqa: E501


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_webnn_code():
    work = jobs("webnn", 120)
    printed = subprocess.check_output(["node", "-e", BUILDER], input=json.dumps(work), text=True)
    assert json.loads(printed) == [job["expect"] for job in work]
