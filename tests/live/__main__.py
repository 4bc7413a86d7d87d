"""Run conversions on the runtimes that need an environment of their own.

python -m tests.live --count 1000
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from tests.live.jobs import jobs

PACKAGES = {
    "tf": ["tensorflow-cpu"],
    "tflite": ["ai-edge-litert"],
    "openvino": ["openvino"],
    "paddle": ["paddlepaddle", "setuptools"],
    "relax": ["apache-tvm", "pytest"],
    "megengine": ["megengine", "setuptools<70", "numpy<1.24"],
    "ncnn": ["ncnn"],
    "mnn": ["MNN", "numpy"],
    "coreml": ["coremltools"],
    "tosa": ["tosa-tools"],
    "mlir": ["mlir=21", "python", "numpy"],  # from conda-forge, which has mlir-runner
}


def interpreter(target, folder, base):
    """Return the Python of the target's environment, which is built if it is not there."""
    environment = folder / PACKAGES[target][0].partition("=")[0]
    python = environment / "bin" / "python"
    if not python.exists() and target == "mlir":
        create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", environment.resolve()]
        subprocess.run([*create, *PACKAGES[target]], check=True)
    elif not python.exists():
        subprocess.run([base, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PACKAGES[target]], check=True)
    return python


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"from {', '.join(PACKAGES)}")
    parser.add_argument("--count", type=int, default=1000, help="conversions per target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--envs", type=Path, default=Path("build/live"), help="reused if present")
    parser.add_argument("--python", default=sys.executable, help="to build environments from")
    parser.add_argument("--python39", help="a Python 3.9, to run MegEngine too")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(PACKAGES):
        parser.error(f"unknown targets: {', '.join(sorted(unknown))}")
    failed = False
    for target in options.targets or [t for t in PACKAGES if t != "megengine" or options.python39]:
        base = (options.python39 or "python3.9") if target == "megengine" else options.python
        command = [
            interpreter(target, options.envs, base),
            Path(__file__).with_name("runner.py"),
            target,
        ]
        work = json.dumps(jobs(target, options.count, options.seed))
        done = subprocess.run(command, input=work, capture_output=True, text=True)
        if done.returncode:
            print(
                f"{target}: the runtime ended with status {done.returncode}\n{done.stderr[-2000:]}"
            )
            failed = True
            continue
        wrong = json.loads(done.stdout.splitlines()[-1])
        print(f"{target}: {options.count} conversions, {len(wrong)} mismatches", flush=True)
        for job in wrong[:5]:
            print(
                job["code"].rpartition("\n\n")[2], job["shape"], job["expect"], job["got"], sep="\n"
            )
        failed |= bool(wrong)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
