"""What onnxruntime's optimisers and quantisers write, and the tools that read what we write."""

import logging

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

from stridecut import models
from tests.models.onnx.shapes.execution import (
    DATA,
    Comparison,
    open_session,
    program,
    recorded_feeds,
)
from tests.models.onnx.shapes.test_control_flow import branches


def assert_all_resolved(model, feeds, *ops):
    assert set(ops) <= {node.op_type for node in model.graph.node}
    comparison, report = Comparison(model), models.shapes(model)
    assert all(map(comparison.check, feeds))
    assert (report.losses, report.trusted) == ((), ())
    open_session(report.model)


def feeds_of(name):
    return list(recorded_feeds(DATA / f"{name}.inputs.json"))


def optimised(source, path, level="ALL"):
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath, options.log_severity_level = str(path), 4
    ort.InferenceSession(str(source), options, ["CPUExecutionProvider"])
    return onnx.load(path)


def small_network(path):
    """Convolutions, pools and products, with the activations that get fused into them."""
    nodes = (
        "a = Conv<pads = [1, 1, 1, 1]>(x, k); b = Relu(a); c = MaxPool<kernel_shape = [2, 2]>(b);"
        "d = Conv(c, l); e = Sigmoid(d); f = Mul(d, e); g = Add(f, c); h = Concat<axis = 1>(g, c);"
        "i = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(h); j = GlobalAveragePool(i);"
        "m = Flatten(j); n = Gemm(m, w); o = LeakyRelu(n); p = MatMul(o, v); y = Softmax(p)"
    )
    model, rng = program("float[batch, 3, rows, columns] x", nodes), np.random.default_rng(0)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, [None, 4]))
    for name, shape in {
        "k": (16, 3, 3, 3),
        "l": (16, 16, 1, 1),
        "w": (32, 32),
        "v": (32, 4),
    }.items():
        weights = rng.normal(size=shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(model, path)
    return [{"x": rng.random(shape, np.float32)} for shape in [(1, 3, 5, 8), (2, 3, 9, 4)]]


@pytest.mark.parametrize("name", ["gpt2_ts", "llama_dynamo", "swin_ts", "focus_ts"])
def test_the_graph_optimiser(name, tmp_path):
    model = optimised(DATA / f"{name}.onnx", tmp_path / "out.onnx")
    assert any(node.domain for node in model.graph.node)
    assert_all_resolved(model, feeds_of(name))


@pytest.mark.parametrize("level", ["EXTENDED", "ALL"])
def test_fused_convolutions(level, tmp_path):
    feeds = small_network(tmp_path / "in.onnx")
    model = optimised(tmp_path / "in.onnx", tmp_path / "out.onnx", level)
    assert_all_resolved(model, feeds, "FusedGemm", "QuickGelu")


def test_the_transformers_optimiser(caplog):
    pytest.importorskip("torch")
    from onnxruntime.transformers.optimizer import optimize_model

    caplog.set_level(logging.ERROR)
    model = optimize_model(str(DATA / "deberta_ts.onnx"), opt_level=0).model
    assert_all_resolved(model, feeds_of("deberta_ts"), "SkipLayerNormalization")


def test_onnxscripts_fusions():
    fusions = pytest.importorskip("onnxscript.rewriter.ort_fusions")
    ir = pytest.importorskip("onnx_ir")
    model = ir.load(DATA / "gpt2_dynamo.onnx")
    fusions.optimize_for_ort(model)
    fused = ir.to_proto(model)
    assert_all_resolved(fused, feeds_of("gpt2_dynamo"), "SkipLayerNormalization", "FusedMatMul")


@pytest.mark.parametrize("layout", ["QOperator", "QDQ"])
def test_static_quantisation_of_an_annotated_model(layout, tmp_path):
    quantization = pytest.importorskip("onnxruntime.quantization")
    feeds, output = small_network(tmp_path / "in.onnx"), tmp_path / "int8.onnx"

    class Samples(quantization.CalibrationDataReader):
        left = iter(feeds[:1])

        def get_next(self):
            return next(self.left, None)

    model = models.shapes(tmp_path / "in.onnx").model
    kind = quantization.QuantFormat[layout]
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(model, output, Samples(), kind, activation_type=unsigned)
    assert_all_resolved(onnx.load(output), feeds, "QuantizeLinear")
    assert_all_resolved(optimised(output, tmp_path / "out.onnx"), feeds, "QLinearConv")


def test_dynamic_quantisation_of_a_fused_model_needs_and_takes_our_shapes(tmp_path):
    quantization = pytest.importorskip("onnxruntime.quantization")
    model = optimised(DATA / "gpt2_ts.onnx", tmp_path / "fused.onnx", "EXTENDED")
    del model.graph.value_info[:]
    output, feeds = tmp_path / "int8.onnx", feeds_of("gpt2_ts")
    with pytest.raises(RuntimeError, match="data type"):
        quantization.quantize_dynamic(onnx.ModelProto.FromString(model.SerializeToString()), output)
    quantization.quantize_dynamic(models.shapes(model).model, output)
    before, after = (open_session(m).run(None, feeds[0])[0] for m in (model, output))
    np.testing.assert_allclose(after, before, atol=0.05 * np.abs(before).max())
    assert_all_resolved(optimised(output, tmp_path / "out.onnx"), feeds, "DynamicQuantizeMatMul")


def test_quantisation_to_four_bits():
    four_bits = pytest.importorskip("onnxruntime.quantization.matmul_nbits_quantizer")
    model = onnx.load(DATA / "llama_dynamo.onnx")
    ops = {
        "op_types_to_quantize": ("MatMul", "Gather"),
        "quant_axes": (("MatMul", 0), ("Gather", 1)),
    }
    quantiser = four_bits.MatMulNBitsQuantizer(model, block_size=16, **ops)
    quantiser.process()
    feeds = feeds_of("llama_dynamo")
    assert_all_resolved(quantiser.model.model, feeds, "MatMulNBits", "GatherBlockQuantized")


def test_the_onnx_ir_pass_gives_what_shapes_writes():
    ir = pytest.importorskip("onnx_ir")
    bare = onnx.load(DATA / "gpt2_ts.onnx")
    model, expected = ir.from_proto(bare), ir.from_proto(models.shapes(bare).model)
    weights = [value.const_value for value in model.graph.initializers.values()]
    assert ir.passes.Sequential(models.InferShapesPass())(model).modified
    for node, twin in zip(model.graph, expected.graph, strict=True):
        assert [(v.type, v.shape) for v in node.outputs] == [
            (v.type, v.shape) for v in twin.outputs
        ]
    assert [value.const_value for value in model.graph.initializers.values()] == weights
    assert not models.InferShapesPass()(model).modified


def test_the_onnx_ir_pass_reads_external_bounds_and_enters_branches(tmp_path):
    ir = pytest.importorskip("onnx_ir")
    choice = branches("c", "p = Slice(x, end, end)", "q = Neg(x)").replace("y =", "t =")
    proto = program("bool c, float[n] x", f"{choice}; y = Slice(x, #[0], end)")
    proto.graph.initializer.append(numpy_helper.from_array(np.array([3]), "end"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    model = models.InferShapesPass()(ir.load(tmp_path / "m.onnx")).model
    assert str(model.graph.outputs[0].shape) == "[min(n, 3)]"
    assert [str(graph.outputs[0].shape) for graph in model.graph.subgraphs()] == ["[0]", "[n]"]
