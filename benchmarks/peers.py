"""Each peer's fastest way to take slices: all cores, and a preallocated output if it can.

A peer takes a workload and a list of `(input, outputs)` pairs. It returns one callable per
pair, which returns the results, or `None` if it has no such operation.
"""

from dataclasses import replace
from functools import partial

import cv2
import jax
import numpy as np
import onnxruntime as ort
from onnx import helper, numpy_helper

import stridecut as sc
from benchmarks.timing import race
from benchmarks.workloads import as_tensor, forward_and_flips

jax.config.update("jax_enable_x64", True)


def stridecut(workload, pairs):
    first, *others = workload.indices
    if others:
        return [partial(sc.copy_many, x, workload.indices, outs) for x, outs in pairs]
    return [partial(sc.copy, x, first, out) for x, (out,) in pairs]


def _each(workload, pairs, one):
    """Run `one(input, index, output)` for each index."""
    if len(workload.indices) == 1:
        return [partial(one, x, workload.indices[0], out) for x, (out,) in pairs]
    return [
        lambda x=x, outs=outs: [one(x, *job) for job in zip(workload.indices, outs, strict=True)]
        for x, outs in pairs
    ]


def numpy(workload, pairs):
    def one(x, index, out):
        out[...] = x[index]
        return out

    return _each(workload, pairs, one)


def pytorch(workload, pairs):
    def one(x, plan, out):
        forward, flips = plan
        return x[forward].flip(flips).contiguous() if flips else out.copy_(x[forward])

    plans = [forward_and_flips(pairs[0][0].shape, index) for index in workload.indices]
    tensors = [(as_tensor(x), [*map(as_tensor, outs)]) for x, outs in pairs]
    return _each(replace(workload, indices=plans), tensors, one)


def onnxruntime(workload, pairs):
    stored_order = np.argsort(workload.transpose or range(len(workload.shape)))
    nodes, constants, source = [], [], "x"
    if workload.transpose:
        nodes, source = [helper.make_node("Transpose", ["x"], ["t"], perm=workload.transpose)], "t"
    outputs = []
    for index in workload.indices:
        name = source
        for op in sc.convert(index, "onnx", pairs[0][0].shape):
            order = [key for key in ("starts", "ends", "axes", "steps") if key in op.attrs]
            inputs = [f"{key}{len(nodes)}" for key in order]
            constants += [
                numpy_helper.from_array(np.array(op.attrs[key], np.int64), label)
                for key, label in zip(order, inputs, strict=True)
            ]
            kind = op.name.rpartition(".")[2].capitalize()
            nodes.append(helper.make_node(kind, [name, *inputs], [name := f"y{len(nodes)}"]))
        outputs.append(name)
    if source in outputs:
        nodes.append(helper.make_node("Identity", [source], ["y"]))
        outputs[outputs.index(source)] = "y"
    dtype = helper.np_dtype_to_tensor_dtype(np.dtype(workload.dtype))
    graph = helper.make_graph(
        nodes,
        workload.name,
        [helper.make_tensor_value_info("x", dtype, workload.shape)],
        [helper.make_tensor_value_info(name, dtype, None) for name in outputs],
        constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    options = ort.SessionOptions()
    options.intra_op_num_threads = sc.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort.InferenceSession(model.SerializeToString(), options)

    def bound(x, outs):
        binding = session.io_binding()
        binding.bind_cpu_input("x", x.transpose(stored_order))
        for name, out in zip(outputs, outs, strict=True):
            binding.bind_output(name, "cpu", 0, out.dtype, out.shape, out.ctypes.data)
        return lambda: session.run_with_iobinding(binding) or outs

    return [bound(x, outs) for x, outs in pairs]


_CONVERSIONS = (cv2.COLOR_BGR2RGB, cv2.COLOR_BGRA2BGR, cv2.COLOR_BGRA2RGB, cv2.COLOR_BGRA2RGBA)


def _opencv_ways():
    for code in _CONVERSIONS:
        yield lambda x, outs, code=code: cv2.cvtColor(x, code, outs[0])
    for axis in (0, 1, -1):
        yield lambda x, outs, axis=axis: cv2.flip(x, axis, outs[0])
    for channel in range(4):
        yield lambda x, outs, channel=channel: cv2.extractChannel(x, channel, outs[0])
    yield lambda x, outs: cv2.resize(
        x, outs[0].shape[1::-1], outs[0], interpolation=cv2.INTER_NEAREST
    )
    yield lambda x, outs: cv2.split(x, outs)
    yield lambda x, outs: cv2.split(x.transpose(1, 2, 0), list(outs[0][::-1])) and outs
    yield lambda x, outs: cv2.split(x.transpose(1, 2, 0), list(outs[0])) and outs
    yield lambda x, outs: cv2.merge(list(x.transpose(2, 0, 1)), outs[0])
    yield lambda x, outs: cv2.transpose(x.T, outs[0])


def _as_image(x, outs):
    """See a signal as one row of pixels, and its last axis as channels."""
    return x[None], [out[None] for out in outs]


def opencv(workload, pairs):
    """Try each operation that might do it, and keep the fastest that does."""
    x, outs = pairs[0]
    wanted = [x[index] for index in workload.indices]
    working = {}
    for see in (lambda *pair: pair, _as_image):
        for way in _opencv_ways() if see(x, outs)[0].ndim <= 3 else ():
            for out in outs:
                out[...] = 0
            try:
                way(*see(x, outs))
            except cv2.error, ValueError, IndexError:
                continue
            if all(map(np.array_equal, outs, wanted, strict=False)):
                working[way, see] = partial(way, *see(x, outs))
    if not working:
        return None
    times = race(working, rounds=1, seconds=0.005)
    way, see = min(times, key=times.get)

    def run(seen, outs):
        way(*seen)
        return outs

    return [partial(run, see(*pair), pair[1]) for pair in pairs]


def jitted_jax(workload, pairs):
    order = workload.transpose or tuple(range(len(workload.shape)))
    cut = jax.jit(lambda x: [x.transpose(order)[index] for index in workload.indices])
    resident = [jax.numpy.array(x.transpose(np.argsort(order))) for x, _ in pairs]
    return [lambda x=x: jax.block_until_ready(cut(x)) for x in resident]


PEERS = {"NumPy": numpy, "PyTorch": pytorch, "onnxruntime": onnxruntime, "OpenCV": opencv}
