"""The command, external data, and damaged files."""

import json
import random

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from stridecut import SliceError
from stridecut.models import shapes, simplify
from stridecut.models.onnx import io
from tests.models.onnx.shapes import test_control_flow as flow
from tests.models.onnx.shapes.execution import DATA, open_session, program, recorded_feeds
from tests.models.onnx.shapes.test_ops import FROM_DATA, RESOLVED

WEIGHTS = np.arange(2_000, dtype=np.float32)


def weighted():
    model = program("float[n] x", "t = Slice(w, #[0], end); y = Concat<axis = 0>(x, t)")
    model.graph.initializer.extend(
        [numpy_helper.from_array(WEIGHTS, "w"), numpy_helper.from_array(np.array([3]), "end")]
    )
    return model


def result(path):
    return open_session(path).run(None, {"x": np.ones(1, np.float32)})[0].tolist()


@pytest.fixture(params=[True, False], ids=["one data file", "a file each"])
def external(request, tmp_path):
    path = tmp_path / "in é" / "model.onnx"
    path.parent.mkdir()
    onnx.save(
        weighted(),
        path,
        save_as_external_data=True,
        all_tensors_to_one_file=request.param,
        location="w",
        size_threshold=0,
    )
    return path


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())


def test_command(cli, tmp_path):
    outcome = cli("shapes", DATA / "wrong/last3.bad.onnx", "-o", tmp_path / "out.onnx")
    assert outcome.status == 0
    output = onnx.load(tmp_path / "out.onnx").graph.output[0]
    sizes = [dim.dim_param or str(dim.dim_value) for dim in output.type.tensor_type.shape.dim]
    assert any(size.startswith("min(") for size in sizes)
    assert f"output {output.name}: [{', '.join(sizes)}]" in outcome.out


def test_json(cli):
    report = json.loads(cli("shapes", DATA / "focus_ts.onnx", "--json", "-a", "batch == 2").out)
    assert report["inputs"] == {"x": [2, 3, "height", "width"]}
    assert "width % 2 == 0" in report["requirements"]
    assert report["tensors"]["/Slice_output_0"] == [2, 3, "(height + 1) // 2", "width"]


def test_a_misspelt_symbol_is_refused(cli):
    outcome = cli("shapes", DATA / "focus_ts.onnx", "--assume", "heigth >= 4")
    assert outcome.status == 2
    assert "did you mean 'height'" in outcome.err


def test_names_print_as_text(cli, tmp_path):
    model = program("float[n] x", "y = Neg(x)")
    model.graph.output[0].name = model.graph.node[0].output[0] = "[red]\x1b[2J"
    onnx.save(model, tmp_path / "m.onnx")
    assert "output [red]\\x1b[2J: [n]" in cli("shapes", tmp_path / "m.onnx").out


@pytest.mark.parametrize("folder", ["in é", "."])
def test_external_data_keeps_working(external, tmp_path, folder):
    output = tmp_path / folder / "out.onnx"
    report = shapes(external, output)
    assert str(report.tensors["y"]) == "(n + 3,)"
    assert not report.model.graph.initializer[0].raw_data
    assert (output.with_name("out.onnx.data")).exists() == (folder == ".")
    assert result_of_loaded(output) == [1, 0, 1, 2]


def result_of_loaded(path):
    model = onnx.load(path)
    assert np.array_equal(numpy_helper.to_array(model.graph.initializer[0]), WEIGHTS)
    return result(model)


def test_no_earlier_weights_are_replaced_and_equal_ones_are_not_copied_again(external, tmp_path):
    output = tmp_path / "out.onnx"
    for _ in range(2):
        shapes(external, output)
    earlier = output.rename(tmp_path / "earlier.onnx")
    weights = external.parent / "w"
    weights.write_bytes(
        weights.read_bytes().replace(WEIGHTS[1:2].tobytes(), WEIGHTS[9:10].tobytes(), 1)
    )
    shapes(external, output)
    assert (result_of_loaded(earlier), result(onnx.load(output))) == ([1, 0, 1, 2], [1, 0, 9, 2])
    assert sorted(p.name for p in tmp_path.glob("*.data")) == ["out.onnx.2.data", "out.onnx.data"]


def test_an_output_among_the_links_of_a_download_cache(external, tmp_path):
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(list(external.parent.iterdir())):
        file.symlink_to(file.rename(tmp_path / "blobs" / str(number)))
    shapes(external, external.with_name("out.onnx"))
    assert result_of_loaded(external.with_name("out.onnx")) == [1, 0, 1, 2]


def test_a_linked_input_has_its_weights_beside_its_real_file(external, tmp_path):
    (tmp_path / "link.onnx").symlink_to(external)
    shapes(tmp_path / "link.onnx", tmp_path / "out.onnx")
    assert result_of_loaded(tmp_path / "out.onnx") == [1, 0, 1, 2]


def test_an_output_that_could_not_reach_its_weights_is_refused(external, tmp_path):
    with pytest.raises(SliceError, match="give the model's path"):
        shapes(onnx.load(external, load_external_data=False), tmp_path / "out.onnx")
    (link := external.with_name("link.onnx")).symlink_to(tmp_path / "out.onnx")
    with pytest.raises(SliceError, match="link into another folder"):
        shapes(external, link)
    assert [path.name for path in tmp_path.iterdir()] == ["in é"]


def test_copied_weights_get_the_length_that_they_lacked(external, tmp_path):
    model = onnx.load(external, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data.remove(next(e for e in tensor.external_data if e.key == "length"))
    external.write_bytes(model.SerializeToString())
    shapes(external, tmp_path / "out.onnx")
    assert result_of_loaded(tmp_path / "out.onnx") == [1, 0, 1, 2]


def test_analysis_needs_no_weights(external, tmp_path):
    (external.parent / "w").unlink()
    assert len(shapes(external).tensors["y"]) == 1
    with pytest.raises(SliceError, match="missing"):
        shapes(external, tmp_path / "out.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["in é"]


def test_truncated_weights_are_not_copied(external, tmp_path):
    (external.parent / "w").write_bytes(bytes(10))
    with pytest.raises(SliceError, match="truncated"):
        shapes(external, tmp_path / "out.onnx")


@pytest.mark.parametrize("kind", ["relative", "absolute", "link"])
def test_external_data_stays_in_the_folder(external, tmp_path, kind):
    outside = tmp_path / "outside"
    outside.write_bytes(WEIGHTS.tobytes())
    (external.parent / "link").symlink_to(outside)
    relocate(external, {"relative": "../outside", "absolute": str(outside), "link": "link"}[kind])
    with pytest.raises(SliceError, match="inside the model's folder"):
        shapes(external)


@pytest.mark.parametrize("name", ["model.onnx", "w"])
def test_no_input_is_replaced(external, name):
    before = {path: path.read_bytes() for path in external.parent.iterdir()}
    with pytest.raises(SliceError, match="also an input"):
        shapes(external, external.parent / name)
    assert {path: path.read_bytes() for path in external.parent.iterdir()} == before


def test_weights_past_the_file_limit_go_beside_it(monkeypatch, tmp_path):
    monkeypatch.setattr(io, "_MAX_MESSAGE", 4_000)
    shapes(weighted(), tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").stat().st_size <= 4_000
    assert result(tmp_path / "out.onnx") == result_of_loaded(tmp_path / "out.onnx") == [1, 0, 1, 2]


@pytest.mark.parametrize("name", ["keras_crop.tflite", "keras_crop_frozen.pb", "wrong", "absent"])
def test_other_files_get_one_message(cli, name):
    outcome = cli("shapes", DATA / name)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert name in outcome.err


def test_every_truncation_is_refused(tmp_path):
    content, path = (DATA / "wrong/last3.onnx").read_bytes(), tmp_path / "cut.onnx"
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(SliceError, match="truncated"):
            shapes(path)


def small_models():
    function = flow.FUNCTION + "f <k> (v) => (w) { w = Flatten<axis: int = @k>(v) }"
    return [
        *[program(*case) for case in RESOLVED + FROM_DATA],
        program("float[n] x", flow.loop("#2, , x", "w = Neg(v); row = Abs(v)", "t, y")),
        program("bool c, float[n] x", flow.branches("c", "p = Flatten(x)", "q = Neg(x)")),
        program("float[n] x", "y = local.f<k = 1>(x)", functions=function),
        onnx.load(DATA / "wrong/window_mean.onnx"),
    ]


def test_damaged_files_give_a_result_or_a_message(cli, tmp_path):
    count = 400
    rng, path = random.Random(0), tmp_path / "damaged.onnx"
    contents = [model.SerializeToString() for model in small_models()]
    statuses = set()
    for _ in range(count):
        content = bytearray(rng.choice(contents + contents[-4:] * 8))
        for _ in range(rng.randint(1, 3)):
            content[rng.randrange(len(content))] = rng.choice([0, 1, 2, 7, 120, rng.randrange(256)])
        path.write_bytes(content)
        statuses.add(cli("shapes", path, "--json", "-o", tmp_path / "out.onnx").status)
    assert statuses == {0, 2}


def test_malformed_nodes_never_stop_the_run():
    count = 400
    rng, models = random.Random(0), small_models()
    ops = sorted({schema.name for schema in onnx.defs.get_all_schemas()})
    for _ in range(count):
        model = onnx.ModelProto()
        model.CopyFrom(rng.choice(models))
        node = rng.choice(model.graph.node)
        if rng.random() < 0.6:
            node.op_type = rng.choice(ops)
        else:
            node.input[:] = rng.choices(["x", "c0", "y", ""], k=rng.randrange(4))
        assert set(shapes(model).tensors) >= {"x", "y"}


def test_a_model_whose_nodes_are_out_of_order_still_runs_after_a_rewrite():
    model, rng = onnx.load(DATA / "gpt2_ts.onnx"), random.Random(0)
    model.graph.node.sort(key=lambda _: rng.random())
    feeds = next(recorded_feeds(DATA / "gpt2_ts.inputs.json"))
    rewritten = simplify(model).model
    onnx.checker.check_model(rewritten)
    before, after = (open_session(m).run(None, feeds)[0] for m in (model, rewritten))
    np.testing.assert_array_equal(after, before)


def test_a_model_keeps_its_weights_if_it_cannot_be_written(monkeypatch, tmp_path):
    monkeypatch.setattr(io, "_MAX_MESSAGE", 10)
    model = weighted()
    with pytest.raises(SliceError, match="even without"):
        shapes(model, tmp_path / "out.onnx", in_place=True)
    assert model.graph.initializer[:] == weighted().graph.initializer[:]
    assert not list(tmp_path.iterdir())
