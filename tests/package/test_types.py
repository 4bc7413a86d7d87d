"""What mypy tells a user of the package."""

import re
import subprocess
import sys

import pytest

import stridecut as sc
from stridecut.dialects.base.registry import framework_names

pytest.importorskip("mypy")

PRELUDE = """
import numpy as np
import stridecut as sc

class Tensor:
    def is_contiguous(self) -> bool: return True

x = np.zeros((4, 4), np.float32)
"""
REFUSED = [
    "sc.cpoy(x, '[::2]')",
    "sc.copy(x, object())",
    "sc.copy(x, 1.5)",
    "sc.infer_shape(object(), (4,))",
    "number: int = sc.copy(x, '[::2]')",
    "sc.copy(x, dtpye='float32')",
    "sc.models.chek",
    "sc.onnx.Slise",
]
REVEALED = {
    "sc.copy(x, np.s_[::2, None, ...], dtype='float32')": "ndarray",
    "sc.copy(Tensor(), sc.onnx.Slice([0], [1]))": "Tensor",
    "sc.copy(b'bytes')": "ndarray",
    "sc.copy_many(Tensor(), ['[::2]', 1])": r"list\[.*Tensor",
    "sc.stack([Tensor()], ['[::2]'])": "Tensor",
    "sc.windows(x, [0], 2, fill=0)": "ndarray",
    "sc.assign(bytearray(2), 0, 1)": "bytearray",
    "sc.models.check('model.onnx')": "Report",
}


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    """Return what mypy says of each line."""
    folder = tmp_path_factory.mktemp("typed")
    names = [f"sc.{name}" for name in (*sc.__all__, *framework_names(), "files")]
    lines = [*PRELUDE.splitlines(), *REFUSED, *[f"reveal_type({e})" for e in REVEALED], *names]
    (folder / "user.py").write_text("\n".join(lines))
    slow = ["torch", "jax", "dask", "sympy", "onnx", "onnx_ir", "triton", "zarr", "rich", "typer"]
    skipped = ",".join(f"{name}.*" for name in slow)
    (folder / "mypy.ini").write_text(f"[mypy]\n[mypy-{skipped}]\nfollow_imports = skip\n")
    command = [sys.executable, "-m", "mypy", "--strict", "user.py"]
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    found = re.findall(r"^user\.py:(\d+): (error.*|note: Revealed.*)", printed, re.MULTILINE)
    return {lines[int(number) - 1]: message for number, message in found}


def test_mistakes_and_nothing_else_are_errors(said):
    assert [line for line, message in said.items() if message.startswith("error")] == REFUSED


@pytest.mark.parametrize(("expression", "kind"), REVEALED.items())
def test_results_have_their_types(said, expression, kind):
    assert re.search(kind, said[f"reveal_type({expression})"])
