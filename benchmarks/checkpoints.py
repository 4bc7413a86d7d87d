"""`stridecut cut` on 600 MB beside a safetensors script: python -m benchmarks.checkpoints [FOLDER]

Each contender is a new process that syncs its outputs. FOLDER chooses the disk.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from benchmarks.timing import print_table

WIDTH, VOCABULARY, LAYERS, ROUNDS = 1024, 48_001, 8, 5
PART = "axis_size * shard // shards : axis_size * (shard + 1) // shards"
SPLIT = [f"*.up.weight=[:, {PART}]", f"*.qkv.weight=[:, {PART}]", f"*.down.weight=[{PART}]"]
JOBS = {
    "trim the vocabulary": (1, ["embed=[:40000]"]),
    "2 shards": (2, SPLIT),
    "8 shards, the embedding too": (8, [*SPLIT, f"embed=[{PART}]"]),
}

# It slices whole tensors in NumPy, or through the library. The quicker way counts.
SCRIPT = """
import fnmatch, os, sys
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

way, source, output, shards, *rules = sys.argv[1:]
rules, shards = [rule.split("=", 1) for rule in rules], int(shards)
with safe_open(source, "np") as file:
    specs = {k: next((s for g, s in rules if fnmatch.fnmatchcase(k, g)), "") for k in file.keys()}
    lazy = {k: file.get_slice(k) for k in specs if specs[k] and way == "slices"}
    held = {k: file.get_tensor(k) for k in specs if k not in lazy}
    for shard in range(shards):
        tensors = {}
        for name, spec in specs.items():
            x = lazy[name] if name in lazy else held[name]
            axis_size = file.get_slice(name).get_shape()[spec.startswith("[:,")]
            tensors[name] = np.ascontiguousarray(eval("x" + spec))
        save_file(tensors, output.format(shard=shard), file.metadata())
        with open(output.format(shard=shard), "rb+") as written:
            os.fsync(written.fileno())
"""


def make_checkpoint(path):
    shapes = {"embed": (VOCABULARY, WIDTH)}
    for layer in range(LAYERS):
        for name, (rows, columns) in {
            "qkv": (1, 3),
            "out": (1, 1),
            "up": (1, 4),
            "down": (4, 1),
        }.items():
            shapes[f"h.{layer}.{name}.weight"] = (rows * WIDTH, columns * WIDTH)
            shapes[f"h.{layer}.{name}.bias"] = (columns * WIDTH,)
    rng = np.random.default_rng(0)
    save_file(
        {k: rng.random(shape, "float32") for k, shape in shapes.items()}, path, {"format": "pt"}
    )
    os.sync()


def commands(source, folder, shards, rules):
    output = f"{folder}/{{shard}}.safetensors"
    cut = ["-m", "stridecut", "cut", source, f"--shards={shards}", "-o", output]
    scripts = {
        way: ["-c", SCRIPT, way, source, output, str(shards), *rules] for way in ("whole", "slices")
    }
    return {"ours": [*cut, *(f"--rule={rule}" for rule in rules)], **scripts}


def fingerprint(path):
    return {k: (x.shape, hash(x.tobytes())) for k, x in load_file(path).items()}


def main():
    rows = []
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as scratch:
        source, folder = f"{scratch}/in.safetensors", Path(scratch, "out")
        make_checkpoint(source)
        # Both sides get cached bytecode, as after `pip install`. The first round makes it.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{scratch}/bytecode"
        for job, (shards, rules) in JOBS.items():
            times, results = {}, []
            for turn in range(1 + ROUNDS):
                for name, arguments in commands(source, folder, shards, rules).items():
                    folder.mkdir()
                    start = time.perf_counter()
                    subprocess.run(
                        [sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL
                    )
                    times.setdefault(name, []).append(time.perf_counter() - start)
                    if turn == 0:
                        results.append(fingerprint(folder / f"{shards - 1}.safetensors"))
                    shutil.rmtree(folder)
                    os.sync()
            assert all(result == results[0] for result in results), job
            ours, *scripts = [statistics.median(each[1:]) for each in times.values()]
            rows.append([job, ours, min(scripts), min(scripts) / ours])
    print_table(["job", "stridecut: s", "script: s", "ratio"], rows)


if __name__ == "__main__":
    main()
