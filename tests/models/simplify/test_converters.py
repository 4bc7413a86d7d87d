import random
from itertools import product

import numpy as np
import onnx
import pytest
from onnx import helper

import stridecut as sc
from stridecut import models
from tests.models.checks.building import DATA, assert_same_outputs, cut, onnx_model, ramp, session


def runner(nodes, opset, *extra):
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, None)]
    inputs += [helper.make_tensor_value_info(n, onnx.TensorProto.INT64, None) for n in extra]
    output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "g", inputs, [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    run = session(model).run
    return lambda x, **values: run(None, {"x": x} | {k: np.array(v) for k, v in values.items()})[0]


def random_index(rng):
    def entry():
        ends = [rng.choice([None, None, -4, -1, 0, 1, 3]) for _ in "ab"]
        return slice(*ends, rng.choice([1, 1, 2, 3, -1, -2]))

    index = [entry(), rng.choice([entry(), entry(), 1, -1])]
    index.insert(rng.randint(0, 2), rng.choice([None, ...]))
    return tuple(index)


@pytest.mark.parametrize("seed", range(60))
def test_nodes_for_a_converted_chain_give_numpy_s_result(seed):
    rng = random.Random(seed)
    index, opset = random_index(rng), rng.choice([9, 10, 11, 13, 18])
    target = rng.choice(["numpy", "onnx:9", "torch", "tf", "stablehlo", "openvino", "paddle"])
    shape = rng.choice([(7, 6), ("n", 6), ("n", 6), (None, 6)])
    try:
        chain = sc.convert(index, target, shape)
        run = runner(models.to_onnx_nodes(chain, "x", "y", shape, opset=opset), opset)
    except sc.NotExpressibleError:
        assert shape[0] != 7
        assert opset == 9 or target == "onnx:9"
        return
    for n in [7] if shape[0] == 7 else range(9):
        np.testing.assert_array_equal(run(ramp(n, 6)), ramp(n, 6)[index], strict=True)


@pytest.mark.parametrize(
    "spec",
    ["[k:k + 2]", "[(k - 3) // 2:]", "[:max(n - k, 1):-1]", "[k * n % 5:]", "[-7 // (k or 1):]"],
)
def test_symbols_are_worked_out_at_run_time(spec):
    spec = spec.replace("k or 1", "k if k != 0 else 1")
    nodes = models.to_onnx_nodes(spec, "x", "y", ("n",), "signed(k)", opset=11, values={"k": "k"})
    run = runner(nodes, 11, "k")
    for n, k in product(range(7), range(-8, 9)):
        x = ramp(n)
        np.testing.assert_array_equal(run(x, k=k), eval(f"x{spec}", {"x": x, "n": n, "k": k}))


@pytest.mark.parametrize("opset", [9, 13])
def test_no_shape_is_needed(opset):
    run = runner(models.to_onnx_nodes("[1:, ::-2][None]", "x", "y", opset=opset), opset)
    np.testing.assert_array_equal(run(ramp(3, 5, 2)), ramp(3, 5, 2)[1:, ::-2][None])


def test_subsample_is_written_with_no_step():
    nodes = models.to_onnx_nodes(sc.convert("[:, ::2]", "ncnn", (3, 8)), "x", "y", (3, 8))
    assert [n.op_type for n in nodes if n.op_type != "Constant"].count("Reshape") == 2


def test_a_symbol_needs_a_value():
    with pytest.raises(sc.NotExpressibleError, match="'k'"):
        models.to_onnx_nodes("[:k]", "x", "y", (4,))


def respelled(model, target):
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    new = {
        found.node.output[0]: found.to_nodes(
            sc.convert(found.op, target, found.shape, found.assumptions)
        )
        for found in models.find_slices(changed)
    }
    for body in (changed.graph, *changed.functions):
        nodes = [part for node in body.node for part in new.get(node.output[0], [node])]
        body.ClearField("node")
        body.node.extend(nodes)
    onnx.checker.check_model(changed)
    return changed


def test_a_model_s_slices_are_replaced_in_two_calls():
    model = onnx.load(DATA / "focus_ts.onnx")
    feeds = [{"x": np.sin(ramp(2, 3, 6, 10))}]
    assert_same_outputs(model, respelled(model, "onnx:9"), feeds)


def test_bounds_from_data_and_from_a_function_s_caller_have_names():
    function = """<domain: "local", opset_import: ["": 18]> f (v, e) => (u) {
        s = Constant<value_ints = [1]>()  u = Slice(v, s, e) }"""
    body = cut("t", "x", [0], [5], [0]) + "a = local.f(x, k)  b = local.f(t, t_e)"
    model = onnx_model(
        f"g (float[n] x, int64[1] k) => (float[?] a, float[?] b) {{ {body} }} {function}"
    )
    assert str(models.find_slices(model)[-1].op.ends) == "(ends_0,)"
    feeds = [{"x": ramp(n), "k": np.array([k])} for n, k in product((0, 3, 8), (-2, 4, 2**63 - 1))]
    assert_same_outputs(model, respelled(model, "stablehlo"), feeds)


@pytest.mark.parametrize(("source", "value"), [("", "k"), (3, "k"), ("x", 3)])
def test_tensors_are_given_by_name(source, value):
    with pytest.raises(sc.SliceError, match="the name of a tensor"):
        models.to_onnx_nodes("[:k]", source, "y", values={"k": value})


def test_an_old_opset_refuses_what_it_has_no_ops_for():
    with pytest.raises(sc.NotExpressibleError, match="opset 9"):
        models.to_onnx_nodes("[::-1]", "x", "y", ("n",), opset=8)
