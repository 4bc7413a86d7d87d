import json
import os
from pathlib import Path

import numpy as np
import pytest

import stridecut as sc
from tests.arrays.cases import assert_same
from tests.files.outcomes import refused
from tests.files.safetensors_io import load_file, metadata_of, save_file

PART = "axis_size * shard // shards : axis_size * (shard + 1) // shards"
INDEX = "model.safetensors.index.json"
TENSORS = {
    "embed": np.arange(35, dtype="f4").reshape(7, 5),
    "h.0.bias": np.arange(5, dtype="i1"),
    "h.0.weight": np.arange(20, dtype="f2").reshape(4, 5),
    "h.1.weight": np.arange(15, dtype="f8").reshape(3, 5),
    "nothing": np.zeros((0, 5), "u2"),
    "step": np.array(9),
}


@pytest.fixture(autouse=True)
def _checkpoints(_scratch_folder):
    save_file(TENSORS, "in.safetensors", {"format": "pt"})
    os.mkdir("model")
    homes = {name: f"part-{at % 2}.safetensors" for at, name in enumerate(TENSORS)}
    for home in set(homes.values()):
        held = {name: x for name, x in TENSORS.items() if homes[name] == home}
        save_file(held, f"model/{home}", {"part": home})
    metadata = {"total_size": 1, "total_parameters": 1, "note": "kept"}
    Path("model", INDEX).write_text(json.dumps({"metadata": metadata, "weight_map": homes}))


def assert_holds(found, changed):
    assert found.keys() == TENSORS.keys()
    for name, x in (TENSORS | changed).items():
        assert_same(found[name], x)


def test_the_first_matching_rule_cuts_and_the_rest_is_kept(cli):
    rules = ["h.1.*=[::-1, 0]", " *.weight = onnx.Slice(starts=[1], ends=[3])", "'em?ed=[:2]'"]
    done = cli("cut", "in.safetensors", *[f"--rule={r}" for r in rules], "-o", "out.safetensors")
    assert done == (0, "wrote out.safetensors: 3 cut, 3 copied\n", "")
    indices = {"h.1.weight": np.s_[::-1, 0], "h.0.weight": np.s_[1:3], "embed": np.s_[:2]}
    assert_holds(load_file("out.safetensors"), {k: TENSORS[k][at] for k, at in indices.items()})
    assert metadata_of("out.safetensors") == {"format": "pt"}


@pytest.mark.parametrize("shards", [1, 3, 6])
@pytest.mark.parametrize("output", ["100%-{shard}.safetensors", "rank{shard:02d}/a.safetensors"])
def test_shards_join_up_to_the_whole(shards, output):
    written = sc.files.cut_checkpoint(
        "in.safetensors", {"*.weight": f"[:, {PART}]"}, output, shards=shards
    )
    assert len(written) == shards * len(TENSORS)
    for shard in range(shards):
        columns = np.s_[:, 5 * shard // shards : 5 * (shard + 1) // shards]
        changed = {name: TENSORS[name][columns] for name in ("h.0.weight", "h.1.weight")}
        assert_holds(load_file(output.format(shard=shard)), changed)


def test_one_tensor_may_be_sharded_too(cli):
    assert (
        cli("cut", "model", f"[{PART}]", "-t", "embed", "--shards", 2, "-o", "{shard}.npy").status
        == 0
    )
    assert_same(np.load("1.npy"), TENSORS["embed"][3:])


def test_an_index_gives_a_folder_with_a_right_index(cli):
    done = cli(
        "cut", f"model/{INDEX}", "--rule", f"embed=[{PART}]", "--shards", 2, "-o", "a/{shard}"
    )
    assert done.status == 0
    for shard, rows in enumerate([np.s_[:3], np.s_[3:]]):
        assert sorted(os.listdir(f"a/{shard}")) == sorted(os.listdir("model"))
        index = json.loads(Path(f"a/{shard}/{INDEX}").read_text())
        found = {k: load_file(f"a/{shard}/{home}")[k] for k, home in index["weight_map"].items()}
        assert_holds(found, {"embed": TENSORS["embed"][rows]})
        assert index["metadata"] == {
            "total_size": sum(x.nbytes for x in found.values()),
            "total_parameters": sum(x.size for x in found.values()),
            "note": "kept",
        }
        assert metadata_of(f"a/{shard}/part-1.safetensors") == {"part": "part-1.safetensors"}


@pytest.mark.parametrize(
    ("homes", "message"),
    [
        ({"embed": "../in.safetensors"}, "outside its folder"),
        ({"embed": "/in.safetensors"}, "outside its folder"),
        ({"embed": "gone.safetensors"}, "not a file beside it"),
        ({"embed": "part-1.safetensors"}, "which lacks it"),
        ({"embed": INDEX}, "not a .safetensors file"),
        ({"embed": 3}, "weight_map"),
    ],
)
def test_a_wrong_index_is_refused(cli, homes, message):
    Path("model", INDEX).write_text(json.dumps({"weight_map": homes}))
    refused(cli("cut", f"model/{INDEX}", "--rule", "embed=[:1]", "-o", "out"), message)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--rule weight=[:1] -o out.safetensors", "'weight' matches no whole name. Some are 'h."),
        ("--rule EMBED=[:1] --dry-run", "matches no"),
        ("--rule embed -o out.safetensors", "not GLOB=SPEC"),
        ("--rule embed=[:1 -o out.safetensors", "in the rule for 'embed'"),
        ("--rule h.*=[:,:1] -o out.safetensors", "cannot cut 'h.0.bias' of shape (5,)"),
        ("--rule embed=[shard] -o out.safetensors", "unbound symbols: shard"),
        ("--rule embed=[shard] --shards 8 -o out{shard}.safetensors", "out of range"),
        ("--rule embed=[:1] --shards 2 -o out.safetensors", "needs {shard}"),
        ("--rule embed=[:1] -o out{shard}.safetensors", "--shards"),
        ("--rule embed=[:1] --shards 0 -o out{shard}.safetensors", "1 or more"),
        ("--rule embed=[:1] --shards 99999999999 -o out{shard}.safetensors", "limit"),
        ("--rule embed=[:1] -o out.npy", "holds one tensor"),
        ("--rule embed=[:1] -o in.safetensors --dry-run", "also an input"),
        ("[0] --rule embed=[:1] -o out.safetensors", "either"),
    ],
)
def test_bad_rules_and_outputs_are_refused(cli, arguments, message):
    refused(cli("cut", "in.safetensors", *arguments.split()), message)


@pytest.mark.parametrize(
    ("output", "message"), [("model", "also an input"), ("out.safetensors", "folder")]
)
def test_an_index_needs_another_folder(cli, output, message):
    refused(cli("cut", "model", "--rule", "embed=[:1]", "-o", output), message)


@pytest.mark.parametrize("output", [(), ("-o", "out{shard}")])
def test_a_dry_run_shows_shapes_and_writes_nothing(cli, output):
    done = cli("cut", "model", "--rule", f"embed=[{PART}]", "--shards", 2, "--dry-run", *output)
    lines = [" ".join(line.split()) for line in done.out.splitlines()]
    assert "embed float32 (7, 5) -> (3, 5), (4, 5)" in lines
    assert "step int64 () -> () copied" in lines
    assert sorted(os.listdir()) == ["in.safetensors", "model"]


def test_explain_lists_tensors(cli):
    lines = [" ".join(line.split()) for line in cli("explain", "model").out.splitlines()]
    assert (lines[0], lines[-1]) == ("embed float32 (7, 5) 140 bytes", "6 tensors, 313 bytes")
    os.rename("in.safetensors", "no suffix")
    listed = json.loads(cli("explain", "no suffix", "--json").out)["tensors"]
    assert [(t["name"], tuple(t["shape"])) for t in listed] == [
        (k, x.shape) for k, x in TENSORS.items()
    ]
    refused(cli("explain", "gone.npz"), "no such file")


def test_a_failure_in_the_last_shard_leaves_no_other():
    def fail_at_the_end(done, total):
        if done == total:
            raise OSError("no room")

    with pytest.raises(OSError, match="no room"):
        sc.files.cut_checkpoint(
            "model", ["embed=[shard]"], "out/{shard}", shards=3, progress=fail_at_the_end
        )
    assert sorted(os.listdir()) == ["in.safetensors", "model"]


def test_packed_dtypes_are_copied_but_not_cut_and_tensors_stay_aligned(cli):
    header = {
        "wide": {"dtype": "I32", "shape": [2], "data_offsets": [0, 8]},
        "nibbles": {"dtype": "F4", "shape": [2, 3], "data_offsets": [8, 11]},
    }
    text = json.dumps(dict(reversed(header.items()))).encode()
    Path("4bit").write_bytes(len(text).to_bytes(8, "little") + text + b"12345678abc")
    refused(cli("cut", "4bit", "--rule", "*=[:1]", "-o", "out.safetensors"), "'F4'")
    sc.files.cut_checkpoint("4bit", [("wide", np.s_[1:])], "out.safetensors")
    assert Path("out.safetensors").read_bytes().endswith(b"5678abc")
    assert sc.files.list_tensors("out.safetensors")[1][:4] == ("nibbles", (2, 3), "F4", 3)


@pytest.mark.parametrize(
    ("names", "message"), [(("a", "a"), "two entries"), (("a\udc80", "a\udc81"), "both become")]
)
def test_no_tensor_is_lost_to_another_of_its_name(cli, names, message):
    entries = [{"dtype": "U8", "shape": [1], "data_offsets": [at, at + 1]} for at in (0, 1)]
    text = ",".join(f"{json.dumps(n)}:{json.dumps(e)}" for n, e in zip(names, entries, strict=True))
    header = f"{{{text}}}".encode()
    Path("twice").write_bytes(len(header).to_bytes(8, "little") + header + b"12")
    refused(cli("cut", "twice", "--rule", "*=[:]", "-o", "out.safetensors"), message)


def test_an_output_may_name_the_number_of_shards():
    sc.files.cut_checkpoint("in.safetensors", {}, "{shard}-of-{shards:03d}.safetensors", shards=2)
    assert_holds(load_file("1-of-002.safetensors"), {})


def test_an_index_is_not_taken_for_the_output_s_folder(cli):
    refused(cli("cut", "model", "--rule", "embed=[:1]", "-o", f"out/{INDEX}"), "to a folder")
