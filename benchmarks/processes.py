"""Short-lived processes, from `import stridecut` on, beside NumPy: python -m benchmarks.processes

Each timing is a new process with default settings, which has imported NumPy and made its array.
"""

import os
import statistics
import subprocess
import sys

from benchmarks.timing import print_table

SCRIPT = """
import random, sys, time, numpy as np
x = np.random.default_rng().integers(0, 256, (1200, 1600, 3), np.uint8)
def box(low, high):
    tall, wide = random.randint(low, high), random.randint(low, high)
    top, left = random.randint(0, 1200 - tall), random.randint(0, 1600 - wide)
    return np.s_[top : top + tall, left : left + wide]
specs = [{spec} for _ in range({count})]
start = time.perf_counter()
{work}
print(1000 * (time.perf_counter() - start), "llvmlite" in sys.modules)
"""
WAYS = (
    "for spec in specs: x[spec].copy()",
    "import stridecut as sc\nfor spec in specs: sc.copy(x, spec)",
)
JOBS = [
    ("a 3 MB crop", "box(1000, 1000)", (1, 100, 10_000)),
    ("a crop of 64 to 120 KB", "box(148, 200)", (1, 1000, 30_000, 300_000)),
    ("BGR to RGB, 64 to 270 KB", "(*box(148, 300), np.s_[::-1])", (1, 100, 1000, 10_000)),
    ("BGR to RGB, 1200 x 1600", "np.s_[..., ::-1]", (1, 5, 20, 200)),
]


def run(spec, count, work):
    unset = ("STRIDECUT_COMPILE", "PYTHONDONTWRITEBYTECODE")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    script = SCRIPT.format(spec=spec, count=count, work=work)
    time, compiled = subprocess.check_output(
        [sys.executable, "-c", script], env=environment
    ).split()
    return float(time), compiled == b"True"


def main():
    rows = []
    for name, spec, counts in JOBS:
        for count in counts:
            runs = [[run(spec, count, work) for work in WAYS] for _ in range(5)]
            theirs, ours = (statistics.median(pair[side][0] for pair in runs) for side in (0, 1))
            rows.append([name, f"{count:,}", theirs, ours, "yes" if runs[-1][1][1] else "no"])
    print_table(["copy", "times", "NumPy, ms", "stridecut, ms", "compiled"], rows)


if __name__ == "__main__":
    main()
