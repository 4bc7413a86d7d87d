"""Runs generated source on a real runtime: `python runner.py TARGET < jobs.json`.

It imports only NumPy and that runtime, and works on Python 3.9, which MegEngine needs.
"""

# ruff: noqa: B905

import json
import sys

import numpy as np

BATCH = 50  # functions per compiled model


def eagerly(wrap):
    return lambda batch: [np.asarray(apply(wrap(x))) for apply, x in batch]


def on_torch(batch):
    import torch

    return eagerly(torch.from_numpy)(batch)


def on_stablehlo(batch):
    import jax

    return jax.jit(lambda *xs: [apply(x) for (apply, _), x in zip(batch, xs)])(
        *[x for _, x in batch]
    )


def on_tf(batch):
    import tensorflow as tf

    return eagerly(tf.constant)(batch)


def on_tflite(batch):
    """Float inputs go to XNNPACK where it takes them, and integers to the builtin kernels."""
    builtin = eagerly(np.asarray)(batch)
    delegated = eagerly(lambda x: x.astype(np.float32))(batch)
    return [a if np.array_equal(a, b) else [-1] for a, b in zip(builtin, delegated)]


def on_paddle(batch):
    import paddle

    results = []
    for views in (True, False):
        paddle.set_flags({"FLAGS_use_stride_kernel": views})
        results.append([apply(paddle.to_tensor(x)).numpy() for apply, x in batch])
    return [a if np.array_equal(a, b) else [-1] for a, b in zip(*results)]


def on_megengine(batch):
    import megengine

    return [apply(megengine.Tensor(x)).numpy() for apply, x in batch]


def on_openvino(batch):
    import openvino
    import openvino.opset13 as ops

    inputs = [ops.parameter(list(x.shape), np.int32) for _, x in batch]
    outputs = [apply(node) for (apply, _), node in zip(batch, inputs)]
    compiled = openvino.Core().compile_model(openvino.Model(outputs, inputs), "CPU")
    results = compiled([x for _, x in batch])
    return [results[i] for i in range(len(batch))]


def on_relax(batch):
    import tvm
    from tvm import relax

    builder = relax.BlockBuilder()
    for i, (apply, x) in enumerate(batch):
        variable = relax.Var("x", relax.TensorType(list(x.shape), "int32"))
        with builder.function(f"f{i}", [variable]):
            builder.emit_func_output(apply(variable))
    target = tvm.target.Target({"kind": "llvm", "opt-level": 0})
    machine = relax.VirtualMachine(tvm.compile(builder.get(), target), tvm.cpu())
    return [machine[f"f{i}"](tvm.runtime.tensor(x)).numpy() for i, (_, x) in enumerate(batch)]


RUNTIMES = {
    "numpy": eagerly(np.asarray),
    "onnx": eagerly(np.asarray),
    "torch": on_torch,
    "stablehlo": on_stablehlo,
    "tf": on_tf,
    "tflite": on_tflite,
    "paddle": on_paddle,
    "megengine": on_megengine,
    "openvino": on_openvino,
    "relax": on_relax,
}


def load(job):
    names = {}
    exec(job["code"], names)
    size = int(np.prod(job["shape"]))
    return names["apply"], np.arange(size, dtype=np.int32).reshape(job["shape"])


def mismatches(target, jobs):
    """Return the jobs whose result differs from the expected one, or that the runtime refuses."""
    if len(jobs) > BATCH:
        return mismatches(target, jobs[:BATCH]) + mismatches(target, jobs[BATCH:])
    try:
        results = RUNTIMES[target.partition(":")[0]]([load(job) for job in jobs])
    except Exception as error:
        if len(jobs) == 1:
            return [{**jobs[0], "got": repr(error)[:500]}]
        half = len(jobs) // 2
        return mismatches(target, jobs[:half]) + mismatches(target, jobs[half:])
    found = [{"shape": list(np.shape(y)), "values": np.ravel(y).tolist()} for y in results]
    return [{**job, "got": got} for job, got in zip(jobs, found) if got != job["expect"]]


if __name__ == "__main__":
    wrong = mismatches(sys.argv[1], json.load(sys.stdin))
    print("\n" + json.dumps(wrong))
