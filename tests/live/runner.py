"""Runs generated source on a real runtime: `python runner.py TARGET < jobs.json`.

It imports only NumPy and that runtime, and works on Python 3.9, which MegEngine needs.
"""

# ruff: noqa: B905

import json
import subprocess
import sys
import tempfile
from pathlib import Path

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


def on_ncnn(batch):
    return eagerly(lambda x: x.astype(np.float32))(batch)


def on_mnn(batch):
    """On a constant and on a placeholder. Importing `MNN.tools` would run pip and send logs."""
    import MNN.expr as F

    def placeholder(x):
        variable = F.placeholder(list(x.shape), F.NCHW, F.int)
        if x.size:
            variable.write(x.ravel().tolist())
        return variable

    def result(y):
        return np.array(y.read_as_tuple() if all(y.shape) else []).reshape(y.shape)

    inputs = [lambda x: F.const(x.ravel().tolist(), list(x.shape), F.NCHW, F.int), placeholder]
    results = [[result(apply(make(x))) for apply, x in batch] for make in inputs]
    return [a if np.array_equal(a, b) else [-1] for a, b in zip(*results)]


def on_coreml(batch):
    """The builder's type for a placeholder, and its value for a constant. No runtime runs."""
    from coremltools.converters.mil import Builder as mb
    from coremltools.converters.mil.mil import Function, Program, types

    results = []
    for apply, x in batch:
        with Function({"x": mb.placeholder(x.shape, types.int32, allow_rank0_input=True)}) as graph:
            typed, valued = apply(graph.inputs["x"]), apply(mb.const(val=x))
            graph.set_outputs([typed])
        program = Program()
        program.add_function("main", graph)
        program._check_early_error_out_for_invalid_program()
        agree = tuple(typed.shape) == tuple(valued.shape) == np.shape(valued.val)
        results.append(valued.val if agree else [-1])
    return results


def tool(name, *arguments, text=None):
    """Run a program of the environment that this Python belongs to."""
    command = [str(part) for part in (Path(sys.executable).with_name(name), *arguments)]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{name}: {done.stderr[:400] or done.stdout[-400:]}")
    return done.stdout


def traced(batch):
    """Return the MLIR of a batch: its lines, inputs and outputs."""
    lines = []
    inputs = [
        apply.__globals__["Value"](f"%x{i}", list(x.shape), "i32", lines)
        for i, (apply, x) in enumerate(batch)
    ]
    return lines, inputs, [apply(x) for (apply, _), x in zip(batch, inputs)]


def mlir_function(name, lines, inputs, outputs):
    parameters = ", ".join(f"{x.name}: {x.type}" for x in inputs)
    names, kinds = ", ".join(y.name for y in outputs), ", ".join(y.type for y in outputs)
    body = "\n".join([*lines, f"return {names} : {kinds}"])
    return f"func.func @{name}({parameters}) -> ({kinds}) {{\n{body}\n}}\n"


def on_mlir(batch):
    """Verified, bufferised and run by `mlir-runner`, with and without canonicalisation."""
    lines, inputs, outputs = traced(batch)
    main = []
    for value, (_, x) in zip(inputs, batch):
        constant = f"arith.constant dense<{x.tolist()}>" if x.size else "tensor.empty()"
        main.append(f"{value.name} = {constant} : {value.type}")
    arguments, kinds = ", ".join(x.name for x in inputs), ", ".join(x.type for x in inputs)
    results = ", ".join(y.type for y in outputs)
    names = ", ".join(y.name for y in outputs)
    main.append(f"{names} = call @sliced({arguments}) : ({kinds}) -> ({results})")
    for i, y in enumerate(outputs):
        if all(y.shape):
            main.append(f"%any{i} = tensor.cast {y.name} : {y.type} to tensor<*xi32>")
            main.append(f"call @printMemrefI32(%any{i}) : (tensor<*xi32>) -> ()")
    module = (
        mlir_function("sliced", lines, inputs, outputs)
        + "func.func private @printMemrefI32(tensor<*xi32>)\n"
        + "func.func @main() {\n" + "\n".join(main) + "\nreturn\n}"
    )  # fmt: skip
    passes = [
        "--one-shot-bufferize=bufferize-function-boundaries "
        "function-boundary-type-conversion=identity-layout-map",
        "--convert-linalg-to-loops", "--expand-strided-metadata", "--lower-affine",
        "--convert-scf-to-cf", "--convert-to-llvm", "--reconcile-unrealized-casts",
    ]  # fmt: skip
    libraries = sorted(Path(sys.prefix, "lib").glob("libmlir_*runner_utils.so*"))
    shared = ",".join(str(path) for path in libraries if "arm" not in path.name)
    runs = []
    for first in ([], ["--canonicalize"]):
        lowered = tool("mlir-opt", *first, *passes, text=module)
        printed = tool(
            "mlir-runner", "--entry-point-result=void", f"--shared-libs={shared}", text=lowered
        )
        values = (json.loads(part.partition("data =")[2]) for part in printed.split("Unranked")[1:])
        runs.append([np.reshape(next(values) if all(y.shape) else [], y.shape) for y in outputs])
    return [a if np.array_equal(a, b) else [-1] for a, b in zip(*runs)]


def on_tosa(batch):
    """Validated for the integer profile at level 8K, and run by the reference model."""
    module = mlir_function("main", *traced(batch))
    target = "--tosa-attach-target=profiles=pro_int level=8k"
    module = tool("tosa-opt", target, "--tosa-validate", text=module)
    with tempfile.TemporaryDirectory() as name:
        folder, numbers = Path(name), range(len(batch))
        tool("tosa-translate", "--serialize", "-o", folder / "graph.tosa", text=module)
        for i, (_, x) in enumerate(batch):
            np.save(folder / f"x{i}.npy", x)
        description = {
            "tosa_file": "graph.tosa",
            "ifm_name": [f"TosaInput_{i}" for i in numbers],
            "ifm_file": [f"x{i}.npy" for i in numbers],
            "ofm_name": [f"TosaOutput_{i}" for i in numbers],
            "ofm_file": [f"y{i}.npy" for i in numbers],
        }
        (folder / "run.json").write_text(json.dumps(description))
        tool("tosa_reference_model", "--test_desc", folder / "run.json")
        return [np.load(folder / f"y{i}.npy") for i in numbers]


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
    "ncnn": on_ncnn,
    "mnn": on_mnn,
    "coreml": on_coreml,
    "mlir": on_mlir,
    "tosa": on_tosa,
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
        results = RUNTIMES[target.partition(":")[0].partition(".")[0]]([load(job) for job in jobs])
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
