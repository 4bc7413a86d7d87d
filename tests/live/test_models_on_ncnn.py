"""Models rewritten for ncnn, converted by pnnx, and run on ncnn itself."""

import random
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

from stridecut import models
from tests.models.checks.building import DATA, MAX, MIN, cut, onnx_model, session

pytestmark = pytest.mark.skipif(
    not (find_spec("ncnn") and find_spec("pnnx")), reason="needs ncnn and pnnx"
)

# In a process of its own, since ncnn aborts on some bad layers.
RUNNER = """
import sys, ncnn, numpy as np
net = ncnn.Net()
net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = False
net.opt.use_bf16_storage, net.opt.num_threads = False, 1
if net.load_param("model.ncnn.param") or net.load_model("model.ncnn.bin"):
    sys.exit(3)
extractor = net.create_extractor()
x = np.load("x.npy")[0]
extractor.input("in0", ncnn.Mat(x).clone())
results = [extractor.extract(f"out{i}") for i in range(len(net.output_names()))]
assert not any(status for status, _ in results)
np.savez("y.npz", *[np.array(y) for _, y in results])
"""


def on_ncnn(model, x, folder):
    """Return the outputs without their batch axis, or `None` if ncnn cannot load the model."""
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x.npy", x)
    pnnx = Path(find_spec("pnnx").origin).with_name("pnnx")
    shape = ",".join(map(str, x.shape))
    command = [pnnx, "model.onnx", f"inputshape=[{shape}]", "fp16=0"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    done = subprocess.run([sys.executable, "-c", RUNNER], cwd=folder, capture_output=True)
    if done.returncode == 3:
        return None
    assert done.returncode == 0, done.stderr
    return list(np.load(folder / "y.npz").values())


def image(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def rewritten(path, x):
    fixed = [f"{name}=={size}" for name, size in zip(("height", "width"), x.shape[2:], strict=True)]
    return models.simplify(path, assume=["batch==1", *fixed], target="ncnn").model


@pytest.mark.parametrize("name", ["focus_ts", "focus_dynamo"])
def test_focus_runs_on_ncnn_only_once_rewritten(name, tmp_path):
    path, x = DATA / f"{name}.onnx", image(1, 3, 32, 48)
    assert on_ncnn(onnx.load(path), x, tmp_path) is None
    [y] = on_ncnn(rewritten(path, x), x, tmp_path)
    np.testing.assert_allclose(y, session(path).run(None, {"x": x})[0][0], atol=1e-5)


def with_low_ranks(model):
    """Swin's windows have six axes and its masks five, which has nothing to do with slices."""
    graph = model.graph
    shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in graph.value_info}
    for node in graph.node:
        shape = shapes.get(name := node.output[0], [])
        if len(shape) == 6 and node.op_type == "Transpose":
            del node.attribute[0].ints[5]
        elif node.op_type in ("Reshape", "Unsqueeze"):
            if len(shape) == 6:
                lower = [*shape[:4], shape[4] * shape[5]]
            elif len(shape) == 5 and "attention/self" in name:
                lower = shape[1:]
            else:
                continue
            graph.initializer.append(onnx.numpy_helper.from_array(np.array(lower), f"{name}/shape"))
            node.op_type, node.input[1] = "Reshape", f"{name}/shape"
    del graph.value_info[:]
    return model


def test_swin_runs_on_ncnn_only_once_rewritten(tmp_path):
    path, x = DATA / "swin_ts.onnx", image(1, 3, 36, 44)
    unchanged = models.simplify(path, assume="batch==1, height==36, width==44", target="onnx").model
    assert on_ncnn(with_low_ranks(unchanged), x, tmp_path) is None
    [y] = on_ncnn(with_low_ranks(rewritten(path, x)), x, tmp_path)
    np.testing.assert_allclose(y, session(path).run(None, {"x": x})[0][0], atol=1e-4)


def awkward(seed, count=6):
    """Return a model with several slices of one batch of rank 3 to 5, and its input."""
    rng = random.Random(seed)
    shape = [1, *[rng.randint(4, 9) for _ in range(seed % 3 + 2)]]
    # pnnx tells a batch axis by the layers that read it.
    body = f"p = MaxPool<kernel_shape = {[1] * (len(shape) - 2)}>(x)\n"
    for i in range(count):
        axes = rng.sample(range(1, len(shape)), min(len(shape) - 1, rng.randint(1, 2)))
        steps = [rng.choice([1, 2, 2, 3, -1, -1, -2]) for _ in axes]
        starts = [rng.choice([0, 1, 2] if step > 0 else [-1, -1, -2]) for step in steps]
        ends = [rng.choice([MAX, -1] if step > 0 else [MIN, 0]) for step in steps]
        body += cut(f"t{i}", "p", starts, ends, axes, steps) + f"y{i} = Neg(t{i})\n"
    outputs = ", ".join(f"float[{','.join('?' * len(shape))}] y{i}" for i in range(count))
    return onnx_model(f"g (float{shape} x) => ({outputs}) {{ {body} }}"), image(*shape)


@pytest.mark.parametrize("seed", range(3))
def test_odd_steps_flips_and_high_ranks_give_the_same_elements(seed, tmp_path):
    model, x = awkward(seed)
    got = on_ncnn(models.simplify(model, target="ncnn").model, x, tmp_path)
    for y, expected in zip(got, session(model).run(None, {"x": x}), strict=True):
        np.testing.assert_array_equal(y, expected[0], strict=True)


def test_a_step_on_sizes_of_unknown_parity_converts_too(tmp_path):
    body = "p = MaxPool<kernel_shape = [1, 1]>(x)" + cut(
        "y", "p", [1, 0], [MAX] * 2, [2, 3], [2, 3]
    )
    model = onnx_model(f"g (float[1, 3, h, w] x) => (float[1, 3, ?, ?] y) {{ {body} }}")
    x = image(1, 3, 8, 9)
    [y] = on_ncnn(models.simplify(model, assume="h >= 2", target="ncnn").model, x, tmp_path)
    np.testing.assert_array_equal(y, x[0, :, 1::2, ::3], strict=True)
