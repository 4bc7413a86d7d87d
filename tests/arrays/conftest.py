import os
from contextlib import nullcontext

import pytest
import torch

REAL_GPU = torch.cuda.is_available()
if not REAL_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported


@pytest.fixture
def gpu(monkeypatch):
    """A device whose tensors go to the Triton kernels: a real one, or the CPU, interpreted."""
    pytest.importorskip("triton")
    if REAL_GPU:
        return torch.device("cuda", 0)
    monkeypatch.setattr("stridecut.arrays.adapters.torch.memory.on_gpu", lambda tensor: True)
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
