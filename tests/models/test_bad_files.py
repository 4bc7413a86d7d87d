import random
import sys
from contextlib import suppress

import onnx
import pytest

from stridecut import SliceError, models
from tests.models.checks.building import DATA, cut, onnx_model, tflite_model

SAMPLES = [
    "wrong/window_mean.onnx",
    "keras_crop.tflite",
    "keras_lstm.tflite",
    "keras_crop_frozen.pb",
]


def damage(content, rng):
    broken = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        place = rng.randrange(len(broken))
        broken[place] = rng.choice([0, 1, 127, 128, 255, broken[place] ^ 1 << rng.randrange(8)])
    return broken


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_gives_a_report_or_a_slice_error(name, tmp_path):
    source, rng, reports = DATA / name, random.Random(name), 0
    functions = [models.check, models.explain] + [models.simplify] * (source.suffix == ".onnx")
    for turn in range(30):
        (path := tmp_path / f"{turn}{source.suffix}").write_bytes(damage(source.read_bytes(), rng))
        for function in functions:
            with suppress(SliceError):
                reports += bool(str(function(path)))
    assert reports


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("share", [0, 0.01, 0.3, 0.6, 0.9, 0.995])
def test_a_truncated_file_gets_one_message(name, share, cli, tmp_path):
    content = (DATA / name).read_bytes()
    (path := tmp_path / name.replace("/", "_")).write_bytes(content[: int(len(content) * share)])
    for command in (["check"], ["explain"], ["simplify", "-o", tmp_path / "out.onnx"]):
        status, out, err = cli(*command, path)
        assert (status, out, err.count("\n")) == (2, "", 1)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.pt", b"PK\x03\x04 an archive", "not an ONNX, TFLite or binary GraphDef"),
        ("saved_model.pb", b"\x08\x01\x12\x00", "freeze it"),
        ("m.pb", b'node { name: "x" }', "binary GraphDef"),
    ],
)
def test_another_format_is_named(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SliceError, match=message):
        models.check(tmp_path / name)


def test_the_content_decides_the_format(tmp_path):
    (path := tmp_path / "model.pb").write_bytes((DATA / SAMPLES[0]).read_bytes())
    assert models.explain(path).slices == 1


@pytest.mark.parametrize(
    ("module", "name", "extra"),
    [("tflite", "keras_crop.tflite", "tflite"), ("onnx", "focus_ts.onnx", "onnx")],
)
def test_a_missing_extra_says_how_to_install_it(module, name, extra, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    status, _, err = cli("check", DATA / name)
    assert (status, f"[{extra}]" in err) == (2, True)


def test_names_print_as_text(cli, tmp_path):
    name = "[bold]\x1b[31m:smile:\nx"
    model = onnx_model(f"g (float[5] x) => (y) {{ {cut('y', 'x', [0], [1], [0], [0])} }}")
    model.graph.node[-1].name = name
    onnx.save(model, tmp_path / "m.onnx")
    for command in ("check", "explain"):
        assert r"[bold]\x1b[31m:smile:\nx" in cli(command, tmp_path / "m.onnx").out
    lite = tflite_model(tmp_path / "m.tflite", [-1], [-1], [1], [9], [1], name=name)
    assert "\x1b" not in cli("explain", lite).out
