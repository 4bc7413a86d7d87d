from functools import partial

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx

import stridecut as sc
from stridecut.arrays.adapters import torch as adapter
from stridecut.arrays.adapters.torch import lowered, steps
from tests.arrays.cases import assert_same, cases, check_functions

DTYPES = sorted(
    {d for d in vars(torch).values() if isinstance(d, torch.dtype) and "q" not in str(d)}, key=str
)
SPEC = np.s_[::-2, None, 1:]


class Subclass(torch.Tensor):
    pass


def leaf(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(shape, dtype=dtype, generator=generator, requires_grad=True)


@pytest.mark.parametrize("way", ["shortcut", "kernels", "lowered"])
def test_functions_match_numpy(way, request):
    kind = Subclass if way == "lowered" else torch.Tensor
    if way == "kernels":
        request.getfixturevalue("no_shortcut")

    def unwrap(tensor):
        assert type(tensor) is kind
        assert tensor.is_contiguous()
        return tensor.numpy()

    for case in cases(150):
        check_functions(case, lambda x: torch.from_numpy(x).as_subclass(kind), unwrap)


def test_view_shares_memory_or_says_why_not():
    for case in cases(150):
        x = case.input()
        expected = case.of(x)
        steps = zip(expected.shape, expected.strides, strict=True)
        if expected.size and any(count > 1 and stride < 0 for count, stride in steps):
            with pytest.raises(sc.NotExpressibleError, match="negative stride"):
                sc.view(torch.from_numpy(x), case.spec)
        else:
            found = sc.view(torch.from_numpy(x), case.spec).numpy()
            assert_same(found, expected)
            assert np.shares_memory(found, x) or not found.size


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_keeps_its_bits(dtype):
    raw = np.random.default_rng(0).integers(
        0, 2 if dtype is torch.bool else 256, (6, 5, dtype.itemsize), "u1"
    )
    x = torch.from_numpy(raw.copy()).view(dtype)[..., 0].T
    raw = raw.transpose(1, 0, 2)

    def bits(tensor):
        assert tensor.dtype is dtype
        return tensor[..., None].view(torch.uint8).numpy()

    taken = sc.copy(x, "[::-2, 1:]")
    assert_same(bits(taken), raw[::-2, 1:])
    spread = np.zeros_like(raw)
    spread[::-2, 1:] = raw[::-2, 1:]
    assert_same(bits(sc.grad(taken, "[::-2, 1:]", x.shape)), spread)
    assert_same(bits(sc.assign(x, "[::-1]", x)), raw[::-1])


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", [torch.uint16, torch.float8_e5m2, torch.complex32], ids=str)
def test_lowering_flips_dtypes_that_pytorch_cannot(dtype):
    x = torch.arange(5).to(dtype).as_subclass(Subclass)
    x.requires_grad_(dtype is not torch.uint16)
    assert sc.copy(x, "[::-2]").to(torch.complex64).tolist() == [4, 2, 0]


def test_plain_tensors_go_to_our_kernels(monkeypatch):
    monkeypatch.delattr(lowered, "copy")
    monkeypatch.delattr(lowered, "spread")
    x = torch.nn.Parameter(torch.ones(6))
    torch.cat(sc.copy_many(x, ["[::-2]", "[::2]"])).mul(2).sum().backward()
    assert x.grad.tolist() == [2] * 6


def test_tensors_stay_ordinary():
    x = torch.zeros(3_000_000)
    result = sc.copy(x, "[::-1]")
    assert result._base is None
    assert x.resize_(4_000_000).numel() == result.resize_(4_000_000).numel()


FUNCTIONS = {
    "view": lambda x, v: sc.view(x, "[1::2, None, 2]") * v[0],
    "copy": lambda x, v: sc.copy(x, SPEC) * v,
    "empty": lambda x, v: sc.copy(x, "[3:1]").sum() + v,
    "copy_out": lambda x, v: sc.copy(x, SPEC, torch.empty(3, 1, 3, dtype=x.dtype)),
    "tiling": lambda x, v: tuple(sc.copy_many(x, ["[::-2]", "[1::2]"])),
    "apart": lambda x, v: tuple(sc.copy_many(x, ["[0, ::-1]", "[2:, 1]", "[0:0]"])),
    "overlapping": lambda x, v: tuple(sc.copy_many(x, ["[::-2]", "[1:]", "[::-2]"])),
    "assign": lambda x, v: sc.assign(x.clone(), SPEC, v),
    "assign_own": lambda x, v: sc.assign(y := x.clone(), "[::-1]", y),
    "assign_view": lambda x, v: sc.assign((y := x.clone()).T, "[:0:-1, 0]", v).T * y,
    "assign_constant": lambda x, v: sc.assign(torch.ones_like(x), SPEC, v),
    "assign_nothing": lambda x, v: sc.assign(torch.ones_like(x), "[0:0, 1:]", v),
    "grad": lambda x, v: sc.grad(x, "[::-1, 0, 1::2]", (5, 2, 8)),
    "grad_out": lambda x, v: sc.grad(v, "[::-2]", (6,), torch.empty(6, dtype=x.dtype)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients(name):
    inputs = (leaf(5, 4), leaf(3))
    assert gradcheck(FUNCTIONS[name], inputs, check_batched_grad=True, check_forward_ad=True)
    assert gradgradcheck(FUNCTIONS[name], inputs, fast_mode=True)


def test_complex_gradients():
    assert gradcheck(lambda x: sc.copy(x.conj(), SPEC).conj(), leaf(5, 4, dtype=torch.complex128))
    assert gradcheck(lambda x: sc.copy(x, SPEC).conj(), leaf(5, 4, dtype=torch.complex128))


def test_the_gradient_keeps_the_bounds_of_the_forward_pass():
    x, position = leaf(4), torch.tensor(1)
    taken = sc.copy(x, position)
    position += 1
    taken.backward()
    assert x.grad.tolist() == [0, 1, 0, 0]


def test_transforms_see_the_slice():
    x = leaf(2, 5, 4).detach()
    expected = x.numpy()[:, ::-2, None, 1:]
    assert_same(torch.vmap(lambda row: sc.copy(row, SPEC))(x).numpy(), expected)
    jacobian = torch.func.jacrev(lambda row: sc.copy(row, "[::-1]"))(x[0, 0])
    assert_same(jacobian.numpy(), np.eye(4)[::-1])
    with forward_ad.dual_level():
        dual = sc.copy(forward_ad.make_dual(x[0], x[1]), SPEC)
        assert_same(forward_ad.unpack_dual(dual).tangent.numpy(), expected[1])


def test_conjugate_and_negative_views():
    values = np.arange(6) * (1 + 2j)
    for lazy, meaning in [(torch.conj, np.conj), (lambda t: t.conj().imag, lambda a: -a.imag)]:
        x, expected = lazy(torch.tensor(values)), meaning(values)
        assert_same(sc.copy(x, "[::-1]").numpy(), expected[::-1])
        assert_same(sc.copy(x, "[1:]").numpy(), expected[1:])
        assert_same(sc.grad(x, "[::-1]", (6,)).numpy(), expected[::-1])
        assert sc.view(x, "[1:]").tolist() == expected[1:].tolist()
        plain = sc.assign(torch.zeros(6, dtype=x.dtype), "[::-1]", x)
        assert_same(plain.numpy(), expected[::-1])
        assert sc.copy(plain, ..., out=x).tolist() == expected[::-1].tolist()
        assert sc.assign(x, "[::-1]", plain).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "write",
    [
        lambda x: sc.assign(x, "[::-1]", 1),
        lambda x: sc.copy(torch.ones(4), "[::-1]", x),
        lambda x: sc.copy_many(torch.ones(4), [...], [x]),
        lambda x: sc.grad(torch.ones(2), "[::2]", (4,), x),
    ],
)
def test_writes_bump_the_version(write):
    saved = torch.zeros(4)
    product = leaf(4, dtype=torch.float32) * saved
    write(saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def test_out_may_be_strided_or_overlap_the_input():
    x = torch.arange(6)
    assert sc.copy(x, "[::-1]", x) is x
    assert x.tolist() == [5, 4, 3, 2, 1, 0]
    sc.copy_many(x, ["[3:]", "[:3]"], [x[:3], x[3:]])
    assert x.tolist() == [2, 1, 0, 5, 4, 3]
    assert sc.grad(x[:2], "[::-2]", (3,), x[::2]).tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (2.5, [2.5] * 3),
        (np.float32(2), [2] * 3),
        ([[1, 2, 3]], [3, 2, 1]),
        (torch.tensor([1, 2, 3]), [3, 2, 1]),
        (np.arange(3.0)[::-1], [0, 1, 2]),
        (np.arange(3, dtype=">i4"), [2, 1, 0]),
        (np.arange(3).astype(ml_dtypes.bfloat16), [2, 1, 0]),
    ],
)
def test_assigned_values_are_converted(value, expected):
    assert sc.assign(torch.zeros(3, dtype=torch.bfloat16), "[::-1]", value).tolist() == expected


def test_inference_mode():
    with torch.inference_mode():
        x = sc.assign(sc.copy(leaf(4), "[::-1]"), ..., 1)
    assert sc.copy(x, "[1:]").tolist() == [1, 1, 1]
    with pytest.raises(sc.SliceError, match="inference"):
        sc.assign(x, ..., 2)
    assert x.tolist() == [1] * 4


def test_meta_tensors():
    x = torch.empty(5, 4, device="meta")
    taken = sc.copy(x, SPEC)
    assert (taken.shape, taken.device) == ((3, 1, 3), x.device)
    assert sc.grad(taken, SPEC, x.shape).is_meta
    assert sc.assign(x, SPEC, taken) is x


def test_one_row_of_an_expanded_tensor_can_be_written():
    x = torch.zeros(3)
    sc.assign(x.expand(2, 3), "[0, ::-1]", [1, 2, 3])
    assert x.tolist() == [3, 2, 1]


ONES = torch.ones(4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: sc.assign(x.expand(2, 4), ..., 1), "share memory"),
        (lambda x: sc.assign(x.unfold(0, 2, 1), ..., 1), "share memory"),
        (lambda x: sc.copy(ONES, ..., x[:1].expand(4)), "share memory"),
        (lambda x: sc.assign(x.requires_grad_(), ..., 1), "leaf"),
        (lambda x: sc.copy(ONES, "[1:]", x.requires_grad_()[1:]), "leaf"),
        (lambda x: sc.assign(x, ..., [1, 2]), r"shape \(2,\).*\(4,\)"),
        (lambda x: sc.assign(x, ..., "one"), "cannot be converted"),
        (lambda x: sc.assign(x, ..., ONES.to("meta")), "on meta"),
        (lambda x: sc.copy(ONES.to("meta"), ..., x), "on cpu"),
        (lambda x: sc.copy(ONES, "[1:]", x), "shape"),
        (lambda x: sc.copy(ONES.double(), ..., x), "dtype"),
        (lambda x: sc.copy(ONES, ..., x.numpy()), "must be a tensor"),
        (lambda x: sc.copy_many(ONES, [..., "[1:]"], [x, x]), "shape"),
        (lambda x: sc.copy_many(ONES, [..., "[9]"], [x, x]), "out of range"),
        (lambda x: sc.grad(ONES, "[1:]", (4,), x), "dy has shape"),
        (lambda x: sc.copy(x.to_sparse(), ...), "sparse"),
        (lambda x: sc.copy(x, "[:n]"), "unbound"),
    ],
)
def test_refusals_write_nothing(call, message):
    x = torch.zeros(4)
    with pytest.raises(sc.SliceError, match=message):
        call(x)
    assert not x.any()


@pytest.mark.parametrize("kind", [torch.Tensor, Subclass])
@pytest.mark.parametrize(("kept", "taken"), [(0, np.s_[:4]), (0, np.s_[4:8]), (40, np.s_[::4])])
def test_a_freed_or_shrunk_storage_is_never_touched(kind, kept, taken):
    flat = torch.ones(16)
    gone = flat[taken].as_subclass(kind)
    flat.untyped_storage().resize_(kept)
    for spec in (..., np.s_[:], np.s_[::-1]):
        for call in (
            partial(sc.copy, gone, spec),
            partial(sc.copy, ONES, spec, gone),
            partial(sc.copy_many, gone, [spec]),
            partial(sc.assign, gone, spec, 1),
            partial(sc.assign, gone, spec, ONES),
            partial(sc.assign, torch.ones(4), spec, gone),
            partial(sc.grad, gone, spec, (4,)),
            partial(sc.grad, ONES, spec, (4,), gone),
        ):
            with pytest.raises(sc.SliceError, match="freed or shrunk"):
                call()


@pytest.mark.parametrize("pre_dispatch", [False, True])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_trace_records_every_op(name, pre_dispatch):
    function, inputs = FUNCTIONS[name], (leaf(5, 4).detach(), leaf(3).detach())
    graph = make_fx(function, pre_dispatch=pre_dispatch)(*[x + 9 for x in inputs])
    torch.testing.assert_close(graph(*inputs), function(*inputs))


@pytest.mark.parametrize("kind", [torch.Tensor, Subclass])
@pytest.mark.parametrize("spec", [np.s_[::-1], np.s_[1:]])
def test_an_inference_tensor_is_refused_before_it_is_written(kind, spec):
    with torch.inference_mode():
        x = torch.zeros(3).as_subclass(kind)
    for value in (1, torch.ones(1)):
        with pytest.raises(sc.SliceError, match="inference"):
            sc.assign(x, spec, value)
    assert not x.any()


@pytest.mark.parametrize("kind", [torch.Tensor, Subclass])
def test_outs_may_interleave_but_not_meet(kind):
    x, out = torch.arange(6.0).as_subclass(kind), torch.zeros(8)
    with pytest.raises(sc.SliceError, match="share memory"):
        sc.copy_many(x, ["[:3]", "[3:]"], [out[:6:2], out[2::2]])
    assert not out.any()
    sc.copy_many(x, ["[:3]", "[3:]"], [out[:6:2], out[1:6:2]])
    assert out.tolist() == [0, 3, 1, 4, 2, 5, 0, 0]


def test_a_kv_cache_needs_neither_the_engine_nor_a_kernel(monkeypatch):
    monkeypatch.delattr(adapter, "check_readable")  # the first step of the general way
    cache, projected = torch.zeros(2, 4, 9, 32), torch.arange(768.0).view(2, 4, 1, 96)
    for n, step in enumerate(projected.chunk(3, -1)):
        sc.assign(cache, np.s_[:, :, n : n + 1], step)
        sc.assign(cache.transpose(1, 2), sc.bind("[:, n + 4]", n=n), step[:, :, 0])
        assert torch.equal(sc.view(cache, np.s_[..., : n + 1, :])[:, :, -1:], step)
        assert torch.equal(sc.copy(cache, f"[:, :, {n + 4}, None]"), step)


@pytest.mark.parametrize(
    "spec",
    [True, (0, True), [0], ([0, 1],), (..., ...), torch.tensor([0]), 1.0],
    ids=str,
)
def test_what_only_pytorch_takes_as_an_index_is_refused(spec):
    x = torch.zeros(2, 2)
    for call in (sc.view, sc.copy, partial(sc.assign, value=1), partial(sc.assign, value=ONES[:1])):
        with pytest.raises(sc.InvalidSliceError):
            call(x, spec)
    assert not x.any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("far", [2**31, 2**62, 2**63 - 1, 2**63, 2**64 - 1])
def test_vast_bounds_clamp(far):
    x = torch.arange(5)
    for spec in np.s_[-far:far, ::far, far:, :-far, 1 : far : far - 1]:
        assert sc.view(x, spec).tolist() == sc.copy(x, spec).tolist() == x.tolist()[spec]


@pytest.mark.parametrize("columns", [3, 64, 3000])
def test_a_value_may_overlap_through_another_storage(columns):
    memory = np.arange(8.0 * columns).reshape(8, columns)
    for to, source in [np.s_[2:, :-2], np.s_[2::2, :3], np.s_[:4, 1::2]]:
        expected = memory.copy()
        expected[to] = memory[source]
        sc.assign(torch.from_numpy(memory), to, torch.from_numpy(memory[source]))
        assert_same(memory, expected)
        expected[to] = expected[source].copy()
        sc.copy(torch.from_numpy(memory), source, torch.from_numpy(memory[to]))
        assert_same(memory, expected)


@pytest.fixture
def learnt(monkeypatch):
    """A cache and a step, of a kind that has been written often enough to be known."""
    monkeypatch.setattr(steps, "known", [])
    cache, step = torch.zeros(2, 20, 16), torch.ones(2, 1, 16)
    for n in range(20):
        sc.assign(cache, np.s_[:, n : n + 1], step * n)
    assert steps.known
    assert cache[1, :, 5].tolist() == list(range(20))
    return cache.zero_(), step


def test_a_known_write_still_refuses(learnt):
    cache, step = learnt
    with torch.inference_mode():
        frozen = cache.clone()
    freed, short = cache.clone(), torch.ones(3, 1, 16)[1:]
    freed.untyped_storage().resize_(0)
    short.untyped_storage().resize_(step.nbytes)
    for x, spec, value in [
        (frozen, np.s_[:, :1], step),
        (freed, np.s_[:, :1], step),
        (cache, np.s_[:, :1], short),
        (cache.clone().requires_grad_(), np.s_[:, :1], step),
        (cache, np.s_[:, [0]], step),
        (cache, np.s_[:, 20, None], step),
        (cache, np.s_[..., 1:], step),
    ]:
        with pytest.raises(sc.SliceError):
            sc.assign(x, spec, value)
    assert not cache.any()
    assert not frozen.any()


def test_a_write_learnt_in_inference_mode_is_refused_outside_it(monkeypatch):
    monkeypatch.setattr(steps, "known", [])
    cache, step = torch.zeros(20, 16), torch.ones(16)
    with torch.inference_mode():
        frozen, frozen_step = cache.clone(), step.clone()
        for n in range(20):
            sc.assign(cache, n, step)
    assert steps.known
    with pytest.raises(sc.SliceError, match="inference"):
        sc.assign(frozen, 0, frozen_step)
    assert not frozen.any()


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_a_nested_tensor_is_not_written():
    x = torch.nested.nested_tensor([torch.zeros(2), torch.zeros(3)])
    with pytest.raises(sc.SliceError, match="nested"):
        sc.assign(x, 0, 1.0)
    assert not x[0].any()


def test_a_known_write_is_still_seen(learnt):
    cache, step = learnt

    def write(x, value):
        return sc.assign(x, np.s_[:, 3:4], value)

    version = cache._version
    assert write(cache, step)._version > version
    assert write(cache, torch._neg_view(step)).sum() == -32
    assert write(cache, step.int() * 2).sum() == 64
    assert write(cache.clone(), step.clone().requires_grad_()).requires_grad
    for options in ({}, {"pre_dispatch": True}):
        assert make_fx(write, **options)(cache, step)(cache, step * 3).sum() == 96
    with forward_ad.dual_level():
        dual = write(cache, forward_ad.make_dual(step, step))
        assert forward_ad.unpack_dual(dual).tangent.sum() == 32
