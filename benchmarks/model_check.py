"""Planted faults that `check --against` catches, beside onnxslim's and Polygraphy's comparisons.

    python -m benchmarks.model_check [FAULTS] [SEED]

Three quarters are in small graphs, and the rest in exported models, half of those fused by
onnxruntime. A fault is kept only if a brute-force run shows it. Then each exported model is
compared with its optimised form, where any error or warning is a false alarm.
"""

import contextlib
import io
import sys
import warnings
from collections import Counter, defaultdict
from functools import partial
from itertools import chain, islice

import onnxruntime
from onnxslim import utils as onnxslim
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator
from polygraphy.logger import G_LOGGER

from benchmarks.timing import print_table
from stridecut import models
from tests.models.checks.building import DATA
from tests.models.onnx.check.planting import optimised, planted, real_fault, small_fault
from tests.models.onnx.check.small_models import one_worker

EXPORTED = sorted(path.stem for path in DATA.glob("*.onnx"))


def by_stridecut(fault):
    return any(
        error.kind == "differs" for error in models.check(fault.bad, against=fault.good).errors
    )


def by_onnxslim(fault, feeds=None):
    feeds = feeds or onnxslim.gen_onnxruntime_input_data(fault.good)
    try:
        expected, _ = onnxslim.onnxruntime_inference(fault.good, feeds)
    except Exception:  # its inputs do not suit the original, so it can tell nothing
        return False
    try:
        return not onnxslim.check_result(
            expected, onnxslim.onnxruntime_inference(fault.bad, feeds)[0]
        )
    except Exception:
        return True


def by_polygraphy(fault, feeds=None):
    def run(name, model):
        runner = OnnxrtRunner(SessionFromOnnx(model.SerializeToString()), name=name)
        return Comparator.run([runner], data_loader=feeds and [feeds])

    try:
        results = run("original", fault.good)
    except Exception:
        return False
    try:
        results.extend(run("changed", fault.bad))
        return not all(map(bool, as_list(Comparator.compare_accuracy(results))))
    except Exception:
        return True


def as_list(results):
    return results if isinstance(results, list) else [results]


PEERS = {
    "onnxslim": by_onnxslim,
    "onnxslim, given everyday inputs": lambda fault: by_onnxslim(fault, fault.usual),
    "Polygraphy": by_polygraphy,
    "Polygraphy, given everyday inputs": lambda fault: by_polygraphy(fault, fault.usual),
}


def caught(total, seed):
    faults = chain(
        islice(planted(small_fault, seed), total - total // 4),
        islice(planted(partial(real_fault, names=EXPORTED), seed), total // 4),
    )
    counts = defaultdict(Counter)
    for fault in faults:
        with contextlib.redirect_stdout(io.StringIO()):
            # It is no catch if a peer fails the original against itself too, as it may for a NaN.
            sound = fault._replace(bad=fault.good)
            found = [name for name, judge in PEERS.items() if judge(fault) and not judge(sound)]
        found += ["stridecut"] * by_stridecut(fault)
        if "stridecut" not in found:
            print("missed:", fault.description, flush=True)
        counts[fault.family].update(["Faults", *found])
    counts["all"] = sum(counts.values(), Counter())
    columns = ["Faults", "stridecut", *PEERS]
    print_table(
        ["In", *columns], [[family, *map(n.__getitem__, columns)] for family, n in counts.items()]
    )


def false_alarms(name):
    path = DATA / f"{name}.onnx"
    levels = "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"
    reports = [models.check(optimised(path, level), against=path) for level in levels]
    alarms = sum(len(report.errors + report.warnings) for report in reports)
    covered = reports[-1].original_coverage
    return [name, alarms, covered.proved, covered.run, covered.neither]


def main(total=1200, seed=0):
    warnings.simplefilter("ignore", RuntimeWarning)
    onnxruntime.set_default_logger_severity(4)
    G_LOGGER.module_severity = G_LOGGER.CRITICAL + 1
    with one_worker():
        caught(total, seed)
        print_table(
            ["Model", "False alarms", "Proved", "Run", "Neither"], map(false_alarms, EXPORTED)
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
