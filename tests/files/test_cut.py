import errno
import io
import json
import math
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

import stridecut as sc
from stridecut.files import mapped, writing
from tests.arrays.cases import assert_same, cases
from tests.files.outcomes import refused
from tests.files.safetensors_io import load_file, metadata_of, save_file


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("tile_bytes", [24, 1 << 20])
def test_slices_match_numpy_in_tiles_of_any_size(monkeypatch, order, tile_bytes):
    monkeypatch.setattr(writing, "TILE_BYTES", tile_bytes)
    monkeypatch.setattr(mapped, "MAPPED_BYTES", mapped._FAULT_BYTES + 2 * tile_bytes)
    for case in cases(40):
        x = np.array(case.input(), order=order)
        np.save("in.npy", x)
        assert sc.files.cut("in.npy", case.spec, "out.npy") == (case.of(x).shape, "int32")
        expected = io.BytesIO()
        np.save(expected, case.of(x).copy())
        with open("out.npy", "rb") as written:
            assert written.read() == expected.getvalue()


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    "dtype",
    [
        ">f8",
        "?",
        "U3",
        "S2",
        "M8[s]",
        "c16",
        "g",
        "V0",
        [],
        [("a", ">i2"), ("π", "f4", 2)],
        np.dtype("u1,f8", align=True),
    ],
    ids=str,
)
def test_dtypes_are_kept(dtype):
    x = (
        np.arange(12).reshape(3, 4).astype(dtype)
        if np.dtype(dtype).itemsize
        else np.zeros((3, 4), dtype)
    )
    np.save("in.npy", x)
    sc.files.cut("in.npy", "[::-2, 1:]", "out.npy")
    assert_same(np.load("out.npy"), x[::-2, 1:])


@pytest.mark.parametrize("column_major", [False, True])
@pytest.mark.parametrize("shape", [(50_000, 50_000), (1, 2_500_000_000), (3, 200_000_000, 3)])
def test_tiles_of_ten_gigabytes_are_small_but_not_tiny(shape, column_major):
    reader = mapped.MappedReader(None, mapped.Placement(0, shape, 4, column_major))
    tiles = list(reader.tiles([range(size) for size in shape], writing.TILE_BYTES))
    assert math.prod(part.stop for part in tiles[0]) * 4 <= writing.TILE_BYTES
    assert len(tiles) < 10_000


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("direct_works", [True, False])
def test_long_runs_are_right_whether_or_not_they_can_pass_the_cache(
    monkeypatch, order, direct_works
):
    def refuse(*_):
        raise OSError(errno.EINVAL, "no direct writes on this file system")

    if not direct_works:
        monkeypatch.setattr(os, "pwrite", refuse, raising=False)
    monkeypatch.setattr(writing, "TILE_BYTES", 70_000)
    monkeypatch.setattr(writing, "DIRECT_BYTES", 9_000)
    x = np.array(np.random.default_rng(0).integers(0, 9999, (3, 50_021), "i2"), order=order)
    np.save("in.npy", x)
    sc.files.cut("in.npy", "[:, :2:-1]", "out.safetensors")
    assert_same(load_file("out.safetensors")["in"], x[:, :2:-1])


# The first cut loads the compiler, whose size depends on the machine.
PEAK_GROWTH = """
import re, stridecut.files
def peak_after(spec):
    stridecut.files.cut("in.npy", spec, "out.npy")
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
before = peak_after("[:, :-4000000:-64]")
print(peak_after("[:, ::-64]") - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_bounded_for_one_long_row():
    np.lib.format.open_memmap("in.npy", "w+", "u1", (1, 300_000_000))[0, -1] = 7
    assert int(subprocess.check_output([sys.executable, "-c", PEAK_GROWTH])) < 70_000_000
    assert np.load("out.npy")[0, :2].tolist() == [7, 0]
    os.remove("in.npy")


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float16", "bool", "uint32", "complex64"]
)
def test_safetensors_keep_their_dtype_name_and_metadata_even_through_npy(cli, name):
    torch = pytest.importorskip("torch")
    pytest.importorskip("safetensors")
    from safetensors.torch import load_file, save_file

    dtype = getattr(torch, name)
    x = torch.arange(15).reshape(3, 5)
    save_file({"a": torch.ones(3), "poids.é": x.to(dtype)}, "in.safetensors", {"format": "pt"})
    done = cli(
        "cut", "in.safetensors", "[::-1, 1::2]", "--tensor", "poids.é", "-o", "b.safetensors"
    )
    assert done == (0, f"wrote b.safetensors: {name}, shape (3, 2)\n", "")
    assert [*load_file("b.safetensors")] == ["poids.é"]
    assert metadata_of("b.safetensors") == {"format": "pt"}
    sc.files.cut("b.safetensors", ..., "c.npy")
    sc.files.cut("c.npy", ..., "d.safetensors")
    expected = x.flip(0)[:, 1::2].to(dtype)
    assert np.load("c.npy").tobytes() == expected.view(torch.uint8).numpy().tobytes()
    for found in (load_file("b.safetensors")["poids.é"], load_file("d.safetensors")["c"]):
        assert (found.dtype, found.tolist()) == (dtype, expected.tolist())


@pytest.mark.parametrize("spec", [np.s_[::-1], np.s_[1, 1], np.s_[0:0]])
def test_big_endian_scalar_and_empty_safetensors(spec):
    x = np.arange(6, dtype=">i4").reshape(2, 3)
    np.save("in.npy", x)
    sc.files.cut("in.npy", spec, "out.safetensors", tensor="x")
    assert load_file("out.safetensors")["x"].tolist() == x[spec].tolist()
    sc.files.cut("out.safetensors", ..., "back.npy")
    assert_same(np.load("back.npy"), np.asarray(x[spec], "<i4"))


def test_each_tensor_that_is_named_is_written(cli):
    save_file({"a": np.arange(4), "b": np.arange(4, 8), "c": np.ones(4)}, "in.safetensors")
    done = cli(
        "cut", "in.safetensors", "[:2]", "-t", "a", "-t", "b", "-t", "a", "-o", "out.safetensors"
    )
    assert done == (0, "wrote out.safetensors: 2 cut, 0 copied\n", "")
    assert {k: v.tolist() for k, v in load_file("out.safetensors").items()} == {
        "a": [0, 1],
        "b": [4, 5],
    }


@pytest.mark.parametrize("spec", ["-1", "-3:", "-1,None", "[-2]"])
def test_specs_that_start_with_a_dash_and_paths_with_spaces(cli, spec):
    np.save("été 1.npy", np.arange(5))
    assert cli("cut", "été 1.npy", spec, "-o", "coupe é.npy").status == 0
    assert_same(np.load("coupe é.npy"), sc.copy(np.arange(5), spec))


class Trap:
    def __reduce__(self):
        return os.mkdir, ("out-unpickled",)


def test_objects_are_never_unpickled(cli):
    np.save("in.npy", np.array([Trap()]))
    refused(cli("cut", "in.npy", "[0]", "-o", "out.npy"), "pickled Python objects")
    with open("in.npy", "wb") as file:
        pickle.dump(Trap(), file)
    refused(cli("cut", "in.npy", "[0]", "-o", "out.npy"), "not a .npy")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.npy [9] -o out.npy", "out of range"),
        ("in.npy [::0] -o out.npy", "step"),
        ("in.npy [:n] -o out.npy", "unbound"),
        ("in.npy [0] -o out.txt", "must end in"),
        ("in.npy [0] -o missing/out.npy", "does not exist"),
        ("in.npy [0] -o ./in.npy", "also an input"),
        ("in.npy [0] -o link.npy", "also an input"),
        ("in.npy [0] -o out.safetensors", "no dtype"),
        ("missing.npy [0] -o out.npy", "no such file"),
        (". [0] -o out.npy", "not a regular file"),
        ("in.npy -o out.npy", "give either a slice"),
        ("in.npy [0]", "give the output"),
        ("in.safetensors [0] -t bias -t weight -o out.npy", "holds one tensor, not 2"),
        ("in.safetensors [0] -o out.npy", "--tensor"),
        ("in.safetensors [0] -t wieght -o out.npy", "Some are 'weight', 'bias'"),
    ],
)
def test_bad_input_is_refused(cli, arguments, message):
    np.save("in.npy", np.array(["a", "b"]))
    (os.link if sys.platform == "win32" else os.symlink)("in.npy", "link.npy")
    save_file({"bias": np.ones(2), "weight": np.ones(2)}, "in.safetensors")
    refused(cli("cut", *arguments.split()), message)
    assert np.load("in.npy").tolist() == ["a", "b"]


@pytest.fixture(params=["npy", "npz", "safetensors"])
def whole(request):
    np.save("whole.npy", np.arange(6).reshape(2, 3))
    np.savez_compressed("whole.npz", np.arange(6).reshape(2, 3))
    save_file({"x": np.arange(6).reshape(2, 3)}, "whole.safetensors")
    with open(f"whole.{request.param}", "rb") as file:
        return file.read()


def cut_bytes(content):
    with open("in", "wb") as file:
        file.write(content)
    sc.files.cut("in", "[0]", "out.npy")


def test_a_file_truncated_anywhere_is_refused(whole):
    for length in range(len(whole)):
        with pytest.raises(sc.SliceError, match="truncated" if length > 9 else "cannot read"):
            cut_bytes(whole[:length])
    assert not os.path.exists("out.npy")


def test_a_damaged_header_gives_only_our_error(whole):
    rng, refusals = random.Random(0), 0
    for _ in range(400):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.choice(b"\0\xff-9'\"([{,:O ")
        try:
            cut_bytes(damaged)
        except sc.SliceError:
            refusals += 1
    assert refusals > 100


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "F4"},
        {"shape": [3]},
        {"shape": [-2, -1]},
        {"shape": 2},
        {"data_offsets": [-1, 1]},
        {"shape": [2] + [1] * 99},
    ],
)
def test_impossible_safetensors_entries(change):
    header = json.dumps({"x": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]} | change})
    with pytest.raises(sc.SliceError, match="cannot read"):
        cut_bytes(len(header).to_bytes(8, "little") + header.encode() + b"ab")


def test_an_interrupted_run_leaves_the_old_output(monkeypatch):
    def interrupt(done, total):
        assert 0 < done < total
        raise KeyboardInterrupt

    monkeypatch.setattr(writing, "TILE_BYTES", 16)
    np.save("in.npy", np.arange(10))
    np.save("old.npy", [1])
    with pytest.raises(KeyboardInterrupt):
        sc.files.cut("in.npy", ..., "old.npy", progress=interrupt)
    assert (sorted(os.listdir()), np.load("old.npy").tolist()) == (["in.npy", "old.npy"], [1])


@pytest.mark.parametrize("output", ["out.npy", "out.safetensors"])
def test_a_write_that_fails_leaves_nothing(cli, output):
    resource = pytest.importorskip("resource")
    np.save("in.npy", np.zeros(4_000_000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000_000, limits[1]))  # as a full disk would
    try:
        outcome = cli("cut", "in.npy", "[1:]", "-o", output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    refused(outcome, f"File too large: '{output}'")


def test_a_name_that_is_not_utf8_gives_a_readable_file():
    np.save("in.npy", np.arange(3))
    sc.files.cut("in.npy", "[1:]", "out.safetensors", tensor="caf\udce9")
    assert load_file("out.safetensors")["caf?"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("terminal", "quiet_seconds", "shown"),
    [(True, 0, True), (True, 3600, False), (False, 0, False)],
)
def test_progress_shows_on_long_runs_on_a_terminal(
    cli, monkeypatch, terminal, quiet_seconds, shown
):
    monkeypatch.setattr(writing, "TILE_BYTES", 16)
    monkeypatch.setattr("stridecut.cli.files.QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    np.save("in.npy", np.arange(10))
    err = cli("cut", "in.npy", "[::-1]", "-o", "out.npy").err
    assert "/80 bytes" in err if shown else err == ""
