"""The Triton kernels: on a GPU if there is one, and otherwise in Triton's interpreter."""

import os
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
import torch

import stridecut as sc
from stridecut.arrays.adapters import cuda, dlpack
from stridecut.kernels.gpu import launches as launching
from tests.arrays.cases import EDGES, Case, assert_same, cases, check_functions, random_cases
from tests.arrays.stand_ins import DeviceArray

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def to_host(tensor):
    return tensor.cpu().numpy()


def noise(shape, dtype):
    return np.random.default_rng(0).integers(1, 127, shape).astype(dtype)


@pytest.fixture
def launches(monkeypatch):
    seen, queue = [], launching.queue
    monkeypatch.setattr(launching, "queue", lambda *call: seen.append(call[0]) or queue(*call))
    return seen


@pytest.fixture(params=["32-bit", "64-bit"])
def _offsets(request, monkeypatch):
    if request.param == "64-bit":
        monkeypatch.setattr(launching, "NARROW_LIMIT", 0)
    for name in ("plan_copy", "plan_spread"):
        monkeypatch.setattr(cuda, name, getattr(cuda, name).__wrapped__)


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "int64", "complex128"])
def test_functions_match_numpy(gpu, dtype, launches):
    edges = EDGES if dtype == "int8" else []
    for case in [*edges, *random_cases(4, seed=np.dtype(dtype).itemsize)]:
        check_functions(case, lambda x: torch.from_numpy(x).to(gpu), to_host, dtype)
    assert launches


@pytest.mark.usefixtures("_offsets")
@pytest.mark.parametrize(
    ("dtype", "shape", "axes", "index", "program", "word"),
    [
        ("int8", (37, 41, 3), None, np.s_[..., ::-1], "gather", 1),
        ("int8", (37, 90, 3), None, np.s_[1::2, :0:-2], "gather", 1),
        ("int16", (43, 150), None, np.s_[::-1, 1::3], "gather", 2),
        ("int8", (1100, 12), None, np.s_[:, 4:8], "gather", 4),
        ("float32", (9, 50, 6), None, np.s_[1:, 3:-2, 2:4], "gather", 8),
        ("float16", (3, 41, 128), None, np.s_[:, 2:, 64:], "gather", 16),
        ("int8", (40, 61, 3), (2, 0, 1), np.s_[::-1, ...], "gather", 1),
        ("float64", (75, 70), (1, 0), np.s_[-2:2:-1, 1:], "transpose", 8),
        ("int8", (3, 35, 2, 150), (0, 3, 2, 1), np.s_[::-1, ::2, :, 1:], "transpose", 1),
    ],
)
def test_each_kernel_over_several_blocks(gpu, launches, dtype, shape, axes, index, program, word):
    x = noise(shape, dtype).transpose(axes or range(len(shape)))
    case, tensor = Case(x.shape, (index,)), torch.from_numpy(x.copy("K")).to(gpu)
    taken = sc.copy(tensor, index)
    assert [(each.program, each.constants[0]) for each in launches] == [(program, word)]
    assert_same(to_host(taken), x[index])
    assert_same(to_host(sc.grad(taken, index, x.shape)), case.gradient(x[index]))
    assert_same(to_host(sc.assign(tensor, index, -taken)), case.assigned(x, -x[index]))


@pytest.mark.parametrize("offset", range(4))
def test_nothing_is_written_outside_out(gpu, offset):
    x = noise(2051, "int8")
    memory = torch.zeros(2060, dtype=torch.int8, device=gpu)
    sc.copy(torch.from_numpy(x).to(gpu), "[::-1]", memory[offset : offset + 2051])
    assert_same(to_host(memory), np.pad(x[::-1], (offset, 9 - offset)))
    memory.fill_(-1)
    sc.grad(torch.from_numpy(x[:1025]).to(gpu), "[1::2]", (2051,), memory[offset : offset + 2051])
    expected = Case((2051,), ((np.s_[1::2],),)).gradient(x[:1025])
    assert_same(to_host(memory), np.pad(expected, (offset, 9 - offset), constant_values=-1))


def test_interleaved_slices_share_one_launch(gpu, launches):
    x = noise((66, 70), "int16")
    specs = [np.s_[row::2, column::2] for row in (0, 1) for column in (0, 1)]
    for found, spec in zip(sc.copy_many(torch.from_numpy(x).to(gpu), specs), specs, strict=True):
        assert_same(to_host(found), x[spec])
    assert len(launches) == 1


def test_overlap_and_strided_outputs(gpu):
    x = torch.arange(3000, device=gpu)
    assert sc.copy(x, "[::-1]", x).tolist() == list(range(3000))[::-1]
    sc.copy_many(x, ["[1500:]", "[:1500]"], [x[:1500], x[1500:]])
    assert x[1499:1501].tolist() == [0, 2999]
    assert sc.grad(x[:2], "[::-2]", (3,), x[:6:2]).tolist() == [1498, 0, 1499]
    assert x[1] == 1498


def test_autograd(gpu):
    x = torch.ones(2, 2, dtype=torch.float64, device=gpu, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: tuple(sc.copy_many(x, ["[0, ::-1]", "[1, 1]"])), x)


@pytest.mark.parametrize("long", [False, True])
def test_multipliers_divide_exactly(long):
    bits = 48 if long else 31
    for divisor in (1, 2, 3, 33, 641, 65_535, 65_537, 2**30 + 1, 2 ** (bits - 1) + 1, 2**bits - 1):
        _, multiplier, shift = [(n - launching.TAG) // 2 for n in launching.divider(divisor, long)]
        assert multiplier < 2 ** (bits + 1)
        last = (2**bits - 1) // divisor * divisor
        for n in (0, divisor - 1, divisor, last - 1, last, 2**bits - 1):
            assert n * multiplier >> bits + shift == n // divisor


def test_offsets_past_four_gibibytes(gpu, launches):
    x = torch.empty((3, 2**31 + 1), dtype=torch.uint8, device=gpu)  # its pages stay untouched
    sc.assign(x, "[::-1, -2:]", torch.tensor([[1, 2], [3, 4], [5, 6]], device=gpu))
    assert x[:, -2:].tolist() == [[5, 6], [3, 4], [1, 2]]
    assert sc.copy(x, "[::-1, -1]").tolist() == [2, 4, 6]
    assert launches


def test_kernels_compile_for_sm_90(tmp_path):
    pytest.importorskip("triton")
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.arrays.adapters.compile_kernels"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_missing_triton_names_its_extra(gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.setattr(launching, "_programs", launching._programs.__wrapped__)
    monkeypatch.setattr(launching, "_compiled", {})
    with pytest.raises(sc.SliceError, match=r"pip install .*\[gpu\]"):
        sc.copy(torch.ones(3, device=gpu), "[::-1]")


def test_dlpack_arrays_keep_their_kind_and_stream(streams):
    def backward(x):
        return DeviceArray(np.flip(np.flip(x).copy()) if x.ndim else x)

    for case in cases(2):
        check_functions(case, backward, lambda x: x.array)
        assert_same(sc.view(DeviceArray(case.input()), case.spec).array, case.of(case.input()))
    assert streams
    assert all(used == ("cuda:0", 77, set()) for used in streams)


def test_other_arrays_streams_wait_for_the_kernel(monkeypatch):
    pytest.importorskip("triton")
    events = []

    class Stream:
        def __init__(self, number, device):
            self.number = number

        def wait_stream(self, other):
            events.append((self.number, "waits for", other.number))

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "ExternalStream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", lambda on: nullcontext(events.append(on.number)))
    monkeypatch.setattr(cuda, "_run", lambda *_: events.append("kernel"))
    x, other = DeviceArray(np.ones(4)), DeviceArray(np.ones(4), stream=5)
    sc.copy(x, "[::-1]", other)
    sc.assign(x, "[::-1]", other)
    assert events == [77, "kernel", (5, "waits for", 77)] * 2


class Altered(DeviceArray):
    """An array whose export is changed by `alter`, as a faulty or future library's would be."""

    def __dlpack__(self, **options):
        capsule = super().__dlpack__(**options)
        address = dlpack._capsule_pointer(capsule, b"dltensor_versioned")
        self.alter(dlpack._VersionedTensor.from_address(address))
        return capsule


@pytest.mark.parametrize("dtype", ["int16", "float32", "complex128"])
def test_negative_strides_as_cupy_exports_them(streams, dtype):
    memory = noise((9, 6), dtype)
    x, expected = Altered(memory[::-1, ::-2]), memory[::-1, ::-2][1:].copy()

    def divide_unsigned(export):
        for axis, stride in enumerate(x.array.strides):
            export.tensor.strides[axis] = stride % 2**64 // memory.itemsize

    x.alter = divide_unsigned
    assert_same(sc.copy(x, "[1:]", DeviceArray(memory[:8, :3])).array, expected)


def test_another_major_version_of_dlpack_is_refused(streams):
    x = Altered(np.ones(3))
    x.alter = lambda export: export.version.__setitem__(0, 2)
    with pytest.raises(sc.SliceError, match="DLPack 2"):
        sc.copy(x, "[1:]")


@pytest.mark.parametrize("value", [3, np.float64(3), np.array(3, "int8"), torch.tensor(3)])
def test_a_scalar_is_filled_in_and_never_sent(value):
    ops = []

    class Watched(torch.Tensor):
        def new_full(self, shape, number):
            ops.append(number)
            return super().new_full(shape, number)

    sc.assign(torch.empty(4, device="meta").as_subclass(Watched), "[::-1]", value)
    assert ops == [3]


def test_dlpack_refusals_write_nothing(streams):
    memory = np.zeros(4)
    x, ones = DeviceArray(memory), DeviceArray(np.ones(4))
    repeated = DeviceArray(np.lib.stride_tricks.as_strided(memory, (4,), (0,)))
    for call, message in [
        (lambda: sc.assign(x, ..., np.ones(4)), "on cpu"),
        (lambda: sc.copy(DeviceArray(np.ones(4), 1), ..., x), "on cuda:0"),
        (lambda: sc.copy(ones, ..., memory), "on cpu"),
        (lambda: sc.assign(DeviceArray(np.broadcast_to(memory, 4)), ..., 1), "read-only"),
        (lambda: sc.copy(ones, ..., repeated), "share memory"),
        (lambda: sc.copy_many(ones, [..., "[1:]"], [x, x]), "shape"),
        (lambda: sc.copy_many(ones, ["[1:]", "[1:]"], [x[1:], x[:3]]), "share memory"),
        (lambda: sc.assign(x, "[1:]", ones), "broadcast"),
    ]:
        with pytest.raises(sc.SliceError, match=message):
            call()
    assert not memory.any()


@needs_gpu
def test_graph_capture_on_a_side_stream_without_waiting():
    x = torch.zeros(1000, 3, device="cuda")

    def step():
        planes = sc.copy_many(sc.assign(x, "[:, 1]", 5), ["[::-1, 0]", "[::-1, 1]"])
        return sc.grad(planes[0], "[:, 2]", x.shape) + sc.copy(x, "[::-1]", x.clone())

    step()  # compiles
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # fails on any other stream, and on any wait
        result = step()
    x.normal_()
    graph.replay()
    assert torch.equal(result, step())


@needs_gpu
def test_more_than_two_to_the_31_words():
    x = torch.randint(0, 255, (2**31 + 5,), dtype=torch.uint8, device="cuda")
    assert torch.equal(sc.copy(x, "[::-1]"), x.flip(0))


@needs_gpu
def test_cupy_on_its_own_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        for case in cases(20):
            check_functions(case, cupy.asarray, lambda x: x.get())
