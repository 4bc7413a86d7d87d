import os
from contextlib import nullcontext
from importlib.util import find_spec

import pytest

TORCH = "stridecut.arrays.adapters.torch"

if find_spec("torch"):
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported


@pytest.fixture
def no_shortcut(monkeypatch):
    """Send even the smallest tensors to our kernels, and none to PyTorch's own indexing."""
    monkeypatch.setattr(f"{TORCH}.native.copy", lambda *_: None)
    monkeypatch.setattr(f"{TORCH}.native.assign", lambda *_: False)
    monkeypatch.setattr(f"{TORCH}.steps.known", [])


@pytest.fixture
def gpu(monkeypatch, no_shortcut):
    """A device whose tensors go to the Triton kernels: a real one, or the CPU, interpreted."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        return torch.device("cuda", 0)
    monkeypatch.setattr(f"{TORCH}.memory.on_gpu", lambda tensor: True)
    return torch.device("cpu")


@pytest.fixture
def streams(gpu, monkeypatch):
    if gpu.type != "cpu":
        pytest.skip("host memory stands in for a device's only in the interpreter")
    used = []
    monkeypatch.setattr(
        "stridecut.arrays.adapters.foreign_cuda.on_stream",
        lambda *on: used.append(on) or nullcontext(gpu),
    )
    return used
