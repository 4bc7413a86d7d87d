"""`stack`, `windows` and casts on tensors and CUDA arrays, beside NumPy's own arithmetic."""

from pathlib import Path
from runpy import run_path

import ml_dtypes
import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import gradcheck, gradgradcheck

import stridecut as sc
from stridecut.arrays.adapters.torch import stacking
from tests.arrays.cases import assert_same
from tests.arrays.stand_ins import DeviceArray

SCALE, SHIFT = [1 / 255, 0.3, -7.1], -0.4567
STARTS = np.array([[0, 0], [3, 4], [-2, 5], [6, -1], [99, 0], [-(2**63), 2**63 - 1]])
CROPS = [np.s_[:4, :3], np.s_[5:1:-1, ::-3, ::-1]]


class Subclass(torch.Tensor):
    pass


def tensor(values):
    if values.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(values.view("int16").copy()).view(torch.bfloat16)
    return torch.from_numpy(values.copy())


def host(x):
    if isinstance(x, DeviceArray):
        return x.array
    assert x.is_contiguous()
    x = x.detach().cpu()
    if x.dtype is torch.bfloat16:
        return x.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return x.numpy()


@pytest.fixture(params=["cpu", "lowered", "cuda", "foreign"])
def make(request, monkeypatch):
    if request.param == "lowered":
        return lambda values: tensor(values).as_subclass(Subclass)
    monkeypatch.delattr(stacking, "_finish")
    if request.param == "foreign":
        request.getfixturevalue("streams")
        return lambda values: DeviceArray(values.copy())
    device = request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"
    return lambda values: tensor(values).to(device)


def image(dtype, shape=(7, 8, 3)):
    """Any bits at all, so NaNs, infinities and subnormals too."""
    dtype = np.dtype(dtype)
    raw = np.random.default_rng(0).integers(0, 2 if dtype.kind == "b" else 256, (*shape, 16), "u1")
    x = raw[..., : dtype.itemsize].copy().view(dtype)[..., 0]
    if "float" in dtype.name:
        x.flat[:3] = np.inf, -np.inf, np.nan
    return x


@np.errstate(all="ignore")
def finished(x, dtype, scale=None, shift=None):
    work = np.dtype("float32" if np.dtype(dtype).itemsize == 2 else dtype)
    x = x if scale is None else x.astype(work) * np.array(scale, work)
    x = x if shift is None else x.astype(work) + np.array(shift, work)
    return x.astype(dtype)


def padded_windows(x, starts, size, fill):
    result = np.empty((len(starts), *size, *x.shape[2:]), x.dtype)
    for item, i, j in np.ndindex(result.shape[:3]):
        row, column = starts[item].tolist()
        inside = 0 <= row + i < x.shape[0] and 0 <= column + j < x.shape[1]
        result[item, i, j] = x[row + i, column + j] if inside else fill
    return result


@np.errstate(all="ignore")
def assert_same_bits(found, expected):
    """A NaN must be one, but devices differ in which."""
    found, bits = host(found), f"V{expected.itemsize}"
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    nan = (found != found) & (expected != expected)
    assert (nan | (found.view(bits) == expected.view(bits))).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter computes with NumPy
@pytest.mark.parametrize(
    ("source", "dtype", "scale", "shift"),
    [
        ("uint8", "float32", SCALE, SHIFT),
        ("uint16", "bfloat16", 0.37, None),
        ("int32", "float16", None, SCALE),
        ("bfloat16", "float32", SCALE, SHIFT),
        ("float32", "bfloat16", None, None),
        ("float16", "float64", SCALE, SHIFT),
        ("int16", "uint8", None, None),
        ("float32", "bool", None, None),
        ("bool", "float32", 3, None),
        ("uint32", "uint32", None, None),
        ("complex128", "complex128", None, None),
    ],
)
def test_bit_for_bit(make, request, source, dtype, scale, shift):
    if "bfloat16" in (source, dtype) and "streams" in request.fixturenames:
        pytest.skip("the stand-in's NumPy exports no bfloat16")
    x, cast = image(source), {"dtype": dtype, "scale": scale, "shift": shift}
    other = x[1:].transpose(1, 0, 2)[::-1]
    assert_same_bits(sc.copy(make(x), CROPS[1], **cast), finished(x[CROPS[1]], **cast))
    expected = np.stack([other[CROPS[0]], x[CROPS[1]]])
    assert_same_bits(sc.stack([make(other), make(x)], CROPS, **cast), finished(expected, **cast))
    expected = padded_windows(finished(x, **cast), STARTS, (3, 4), [1, 0, 1])
    assert_same_bits(sc.windows(make(x), STARTS, (3, 4), fill=[1, 0, 1], **cast), expected)


@pytest.mark.parametrize(
    ("shape", "starts", "size", "options"),
    [
        ((700,), [5, 0, 300], 400, {}),
        ((3, 5, 6), [[4, 1], [-1, 2]], (2, 2), {"axes": (-1, 0), "fill": 9}),
        ((3, 5, 6), [1, 3], 2, {"axes": 1}),
        ((0, 2), [0, -1], 2, {"fill": [4, 5]}),
        ((4, 2), np.zeros((0, 2), int), (2, 2), {}),
        ((4, 2), [4, 0], 0, {}),
        ((4, 2), np.zeros((2, 0), int), (), {}),
    ],
)
def test_windows_on_any_axes_with_starts_as_data(make, monkeypatch, shape, starts, size, options):
    if 0 in shape:
        monkeypatch.undo()
        make = tensor
    x, starts = image("int16", shape), np.array(starts, "int32")
    expected = sc.windows(x, starts, size, **options)
    for given in (starts, make(starts)):
        assert_same(host(sc.windows(make(x), given, size, **options)), expected)


def test_terms_may_be_arrays_and_out_may_overlap(make):
    x, scale = np.arange(24, dtype="float32").reshape(2, 4, 3), np.array(SCALE)
    both = make(x)
    assert sc.stack([both[1], both[0]], "[::-1]", both, scale=make(scale)) is both
    assert_same(host(both), finished(x[::-1, ::-1], "float32", scale))
    both = make(x)
    assert sc.windows(both[0], [-1, 1], 4, both, fill=make(scale.astype("float32"))) is both
    assert_same(host(both), sc.windows(x[0], [-1, 1], 4, fill=scale))
    assert_same(host(sc.copy(make(x), (1, 2, 0), dtype="int8")), np.array(18, "int8"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, out: sc.stack([x, x], ["[:2]", "[:3]"], out), "item 1 has shape"),
        (lambda x, out: sc.stack([x, x], ["[:2]", "[9]"], out), "item 1: index 9"),
        (lambda x, out: sc.stack([x, out], "[:2]", out), "item 1 has dtype"),
        (lambda x, out: sc.stack([x, x], "[:2]", out), "out has dtype"),
        (lambda x, out: sc.stack([x, x], "[:2]", out, scale=2), "floating"),
        (lambda x, out: sc.stack([x, x], "[:2]", out, dtype="flaot"), "flaot"),
        (lambda x, out: sc.stack([x, x], "[:2]", out, dtype="f4", shift=[1, 2, 3]), "shift has"),
        (lambda x, out: sc.windows(x, [0, 3], 2, out, dtype="float32"), "window 1 covers 3 to 5"),
        (lambda x, out: sc.windows(x, x[2:], 2, out, dtype="float32"), "window 1 covers 3 to 5"),
        (lambda x, out: sc.windows(x, out[0], 2, out, dtype="float32", fill=0), "integers"),
        (lambda x, out: sc.windows(x, [0, 1], 2, out, dtype="float32", fill=1e99), "cannot hold"),
        (lambda x, out: sc.windows(x, [0, 1], 2, fill=256), "cannot hold"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(make, call, message):
    out = make(np.zeros((2, 2), "float32"))
    with pytest.raises(sc.SliceError, match=message):
        call(make(np.arange(4, dtype="uint8")), out)
    assert not host(out).any()


def test_dtypes_that_only_pytorch_casts():
    x = torch.arange(6.0)
    found = sc.windows(x, [4], 3, fill=-1, dtype=torch.float8_e4m3fn, scale=0.5, shift=1)
    assert found.float().tolist() == [[3, 3.5, -1]]
    assert sc.stack([x, x], 1, dtype="complex64").tolist() == [1, 1]
    assert sc.windows(x, [6], 1, fill=-np.inf, dtype=torch.float8_e5m2).item() == -np.inf
    with pytest.raises(sc.SliceError, match="cannot hold"):
        sc.windows(x, [6], 1, fill=-np.inf, dtype=torch.float8_e4m3fn)


@pytest.mark.parametrize("dtype", [torch.quint8, torch.bits8, torch.uint4, torch.float4_e2m1fn_x2])
def test_dtypes_that_nothing_casts(dtype):
    with pytest.raises(sc.SliceError, match="quantized or packed"):
        sc.copy(torch.ones(2), dtype=dtype)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_a_term_is_read_by_its_value_whatever_its_dtype():
    fill = torch.tensor(1 + 2j, dtype=torch.complex32)
    assert sc.windows(torch.ones(1, dtype=torch.complex64), [1], 1, fill=fill).item() == 1 + 2j


def test_a_fill_that_can_be_read_is_checked_by_its_value():
    def padded(fill):
        x = torch.zeros(1, 1, dtype=torch.uint8)
        return torch.vmap(lambda row: sc.windows(row, [1], 1, fill=fill))(x).item()

    assert padded(torch.tensor(114.0)) == 114
    with pytest.raises(sc.SliceError, match="cannot hold"):
        padded(torch.tensor(300))
    with pytest.raises(sc.SliceError, match="cannot hold"):
        sc.windows(torch.ones(1).half(), [1], 1, fill=torch.tensor(1e9, requires_grad=True))


def test_vast_unsigned_starts_do_not_wrap():
    starts = torch.tensor([[2**64 - 1], [1]], dtype=torch.uint64)
    found = torch.vmap(lambda starts: sc.windows(torch.arange(3), starts, 2, fill=9))(starts)
    assert found.tolist() == [[[9, 9]], [[1, 2]]]


def leaf(*shape):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(shape, dtype=torch.float64, generator=generator, requires_grad=True)


FUNCTIONS = {
    "copy": lambda x, v: sc.copy(x, "[::-2]", scale=SCALE, shift=1) * v,
    "stack": lambda x, v: sc.stack([x, v, x, x.new_ones(3)], ["[0, ::-1]", ..., 0, ...], scale=2),
    "windows": lambda x, v: sc.windows(x, [[1, 0], [2, 1], [-1, 3]], (2, 2), axes=(1, 0), fill=3),
    "terms": lambda x, v: sc.windows(x, [3, 2], 2, fill=v, scale=v, shift=v[0]),
    "out": lambda x, v: sc.windows(x, [1, 0], 2, x.new_empty(2, 2, 3), scale=SCALE),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients(name):
    inputs = (leaf(4, 3), leaf(3))
    assert gradcheck(FUNCTIONS[name], inputs, check_forward_ad=True)
    assert gradgradcheck(FUNCTIONS[name], inputs, fast_mode=True)


def test_overlapping_windows_add_up_in_the_inputs_dtype(gpu):
    x, starts = torch.ones(4, device=gpu, requires_grad=True), torch.tensor([0, 1, 3], device=gpu)
    taken = sc.windows(x, starts, 2, fill=0, dtype="bfloat16", scale=2)
    starts += 1
    taken.sum().backward()
    assert x.grad.tolist() == [2, 4, 2, 2]


def test_vmap_over_arrays_and_starts():
    x, starts = torch.arange(10).view(2, 5), torch.tensor([[0, 4], [-1, 2]])
    both = torch.vmap(lambda x, starts: sc.windows(x, starts, 2, fill=-1))(x, starts)
    assert both.tolist() == [[[0, 1], [4, -1]], [[-1, 5], [7, 8]]]
    first = torch.vmap(lambda starts: sc.windows(x[0], starts, 2, fill=-1))(starts)
    assert first.tolist() == [[[0, 1], [4, -1]], [[-1, 0], [2, 3]]]
    fixed = starts[1, 1:]
    assert torch.vmap(lambda x: sc.windows(x, fixed, 1))(x).tolist() == [[[2]], [[7]]]
    flipped = torch.vmap(lambda x: sc.stack([x, x], [0, -1], dtype="float32", scale=2))(x)
    assert flipped.tolist() == [[0, 8], [10, 18]]
    with pytest.raises(sc.SliceError, match="give fill"):
        torch.vmap(lambda starts: sc.windows(x[0], starts, 1))(starts)


@pytest.mark.parametrize("dynamic", [False, True])
def test_new_starts_compile_nothing(dynamic):
    scale = np.array(SCALE)

    def batch(x, starts):
        patches = sc.windows(x, starts, (4, 3), fill=0.5, dtype=torch.float32, scale=scale)
        crops = sc.stack([x, x], CROPS, dtype="float32", scale=SCALE, shift=SHIFT)
        corner = sc.windows(x, [[0, 0]], (4, 3), shift=1)
        return patches, crops, corner, sc.copy(x, dtype="float16", scale=1 / 255)

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    function = torch.compile(batch, fullgraph=True, backend=counter, dynamic=dynamic)
    x, counts = leaf(7, 8, 3), set()
    for starts in torch.tensor(STARTS).chunk(3):
        found, expected = function(x, starts.clone()), batch(x, starts)
        torch.testing.assert_close(found, expected, rtol=0, atol=0)
        gradients = [torch.autograd.grad(sum(map(torch.sum, y)), x) for y in (found, expected)]
        torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-6)
        counts.add(counter.frame_count)
    assert len(counts) == 1
    with pytest.raises(Exception, match="give fill"):
        torch.compile(lambda x, at: sc.windows(x, at, (1, 1)), fullgraph=True)(x, starts)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_numbers_that_change_between_compiled_calls(backend):
    def padded(x, size, number):
        return sc.windows(x, x[:2].long(), size, fill=number, scale=number, shift=[number])

    torch.compiler.reset()
    function = torch.compile(padded, fullgraph=True, backend=backend)
    for size, number in [(3, 0.5), (4, 1.5), (5, 2.5)]:
        x = torch.arange(size * 1.0)
        assert torch.equal(function(x, size, number), padded(x, size, number))


def test_lists_may_hold_traced_numbers_and_axes_may_be_arguments():
    scale = list(np.array([0.5, 2]))

    def padded(x, top, axes):
        return sc.windows(x, [[top, 1], (0, 0)], (3, 2), axes=axes, fill=0, scale=[*scale, 0.7])

    torch.compiler.reset()
    function = torch.compile(padded, fullgraph=True, backend="aot_eager", dynamic=True)
    x, tops = leaf(4, 5, 6), torch.tensor([-1, 4])
    expected = torch.stack([padded(x, top, (2, 0)) for top in tops.tolist()])
    assert torch.equal(torch.stack([function(x, top, (2, 0)) for top in tops]), expected)
    assert torch.equal(torch.vmap(lambda top: padded(x, top, (2, 0)))(tops), expected)


def test_the_data_loader_example_agrees_with_torchvision():
    pytest.importorskip("torchvision")
    example = run_path(str(Path(__file__).parents[3] / "examples" / "data_loader.py"))
    items = [example["Photos"](1)[0][:3] + (mirrored,) for mirrored in (False, True)]
    torch.testing.assert_close(example["with_stridecut"](items), example["with_torchvision"](items))
