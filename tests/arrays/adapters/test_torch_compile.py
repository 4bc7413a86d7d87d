import subprocess
import sys

import numpy as np
import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.testing import CompileCounterWithBackend
from torch._guards import detect_fake_mode

import stridecut as sc
from tests.arrays.cases import assert_same

ONNX = sc.op("onnx.Slice", starts=[-2, 1], ends=[-(2**63), 2**63 - 1], steps=[-2, 1])
SPECS = {
    "index": np.s_[::-2, None, 1:-1],
    "pick": -1,
    "text": "[-3:, ::-1]",
    "axis_size": sc.bind("[axis_size // 2:, :axis_size - 1]"),
    "op": ONNX,
    "masks": sc.op(
        "tf.StridedSlice",
        begin=[0, 1],
        end=[0, 2],
        strides=[-1, 1],
        begin_mask=1,
        end_mask=1,
        shrink_axis_mask=2,
    ),
    "int32": sc.op(
        "megengine.Subtensor", items=[[1, 1, 0, 1, 0]], slice_items=[[1, 2**31 - 1, 2, 2**31 - 1]]
    ),
    "repr": repr(ONNX),
    "json": {"op": ONNX.name, "attrs": ONNX.attrs},
    "chain": sc.chain("[1:]", ONNX, sc.op("flip", axes=[1])),
}


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, fullgraph=True, backend=backend, **options)


def matrix(rows, columns):
    return torch.arange(float(rows * columns)).reshape(rows, columns)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", SPECS)
def test_every_kind_of_spec(name, dynamic):
    spec, counter = SPECS[name], CompileCounterWithBackend("aot_eager")
    function = compiled(lambda x: sc.copy(x, spec), counter, dynamic=dynamic)
    for shape in [(12, 9), (14, 11)][: 1 + dynamic]:
        x = matrix(*shape)
        assert_same(function(x).numpy(), sc.copy(x.numpy(), spec))
    assert counter.frame_count == 1


def everything(x, value):
    first, second = sc.copy_many(x, [np.s_[::-2], "[1:, 0]"])
    y = sc.assign(x * 2, "[1:, ::-1]", value)
    z = sc.copy(y, "[::-1]", torch.empty_like(y))
    return sc.grad(first, "[::-2]", x.shape) * z + second.sum() + sc.view(x, "[None, -1]")


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_every_function_and_its_gradient(backend):
    function = compiled(everything, backend, dynamic=backend != "eager")
    for rows, columns in [(7, 4), (9, 6)]:
        inputs = (
            matrix(rows, columns).requires_grad_(),
            torch.arange(columns * 1.0).requires_grad_(),
        )
        found, expected = function(*inputs), everything(*inputs)
        assert torch.equal(found, expected)
        gradients = (torch.autograd.grad(y.square().sum(), inputs) for y in (found, expected))
        torch.testing.assert_close(*gradients)


def test_an_input_is_assigned_in_place():
    x = torch.arange(4.0)
    assert compiled(lambda x: sc.assign(x, "[::-1]", x))(x) is x
    assert x.tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize(
    "take",
    [
        lambda x, n: sc.copy(x, np.s_[n : n + 2]),
        lambda x, n: sc.copy(x, sc.bind("[past:past + seq]", past=n, seq=2)),
        lambda x, n: sc.copy(x, sc.op("onnx.Slice", starts=[n], ends=[n + 2], axes=[0])),
        lambda x, n: sc.copy(x, sc.onnx.Slice(starts=[n], ends=[n + 2])),
        lambda x, n: sc.copy(x, sc.chain(slice(n - x.shape[0], None), "[:2]")),
    ],
)
def test_bounds_made_in_the_graph_stay_dynamic(take):
    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(take, counter)
    for n in range(2, 14):
        assert function(torch.arange(20), n).tolist() == [n, n + 1]
    assert counter.frame_count == 2


def test_ops_are_guarded_by_value():
    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(sc.copy, counter)
    for n in range(2, 14):
        spec = sc.bind(sc.op("onnx.Slice", starts=["n"], ends=["n + 2"]), n=n)
        assert function(torch.arange(20), spec).tolist() == [n, n + 1]
    assert counter.frame_count == 2


def test_sizes_that_change_the_clamping_get_their_own_graph():
    function = compiled(lambda x: sc.copy(x, "[-4:6][::-1]"), dynamic=True)
    for size in (8, 3, 5, 12, 0):
        assert function(torch.arange(size)).tolist() == list(range(size))[-4:6][::-1]


def test_a_size_that_makes_the_slice_invalid_is_refused():
    function = compiled(lambda x: sc.copy(x, 5), dynamic=True)
    assert function(torch.arange(8)) == 5
    with pytest.raises(Exception, match="index 5 is out of range for axis 0 of size 4"):
        function(torch.arange(4))


def test_a_spec_that_leaves_the_graph_still_works():
    _, spec = compiled(lambda x: (x + 1, sc.op("flip", axes=[0])))(torch.ones(1))
    assert (spec, spec.attrs) == (sc.op("flip", axes=[0]), {"axes": [0]})
    assert sc.copy(np.arange(3), spec).tolist() == [2, 1, 0]


def test_an_op_class_with_an_expression_is_built_outside_the_graph():
    build = torch.compile(lambda x: (x + 1, sc.onnx.Slice(starts=["n"], ends=[9])), backend="eager")
    assert build(torch.ones(1))[1] == sc.op("onnx.Slice", starts=["n"], ends=[9])


def test_a_bound_held_in_a_tensor_breaks_the_graph():
    function = torch.compile(lambda x, row: sc.copy(x, np.s_[row, ::-1]), backend="aot_eager")
    assert [function(matrix(3, 2), torch.tensor(n)).tolist() for n in (1, 2)] == [[3, 2], [5, 4]]


def test_the_compiler_stays_out_of_an_eager_slices_backward_pass():
    x = matrix(3, 2).requires_grad_()
    taken = sc.copy(x, "[:0:-1, ::-1]")
    torch.compile(lambda y: y.square().sum().backward(), backend="eager")(taken)
    assert x.grad.tolist() == [[0, 0], [4, 6], [8, 10]]


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_sizes_dynamic(strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            return sc.copy(x, np.s_[: x.shape[0] - 1, ::-1])

    rows = {0: torch.export.Dim("rows", min=4)}
    program = torch.export.export(Model(), (matrix(6, 3),), dynamic_shapes=[rows], strict=strict)
    assert_same(program.module()(matrix(9, 3)).numpy(), matrix(9, 3).numpy()[:-1, ::-1])


FIRST_USE = """
@torch.compile(fullgraph=True, backend="aot_eager")
def flipped(x):
    rows = np.s_[1:]
    return sc.copy(x, sc.chain(rows, sc.op("flip", axes=[0])))

print(flipped(torch.arange(4)).tolist())
torch.compiler.set_stance("fail_on_recompile")
print(sc.copy(flipped(torch.arange(4)), "[1:]").tolist(), flipped(torch.arange(4)).tolist())
assert not vars(type(np.s_).__getitem__)
assert "after_import" not in repr(torch._dynamo.__spec__.loader)
"""
NUMPY_FIRST = """
import stridecut as sc
sc.copy(np.arange(4), np.s_[::2])
assert not [name for name in sys.modules if "torch" in name]
import torch
sc.copy(torch.arange(4), "[::-1]")
assert "torch._dynamo" not in sys.modules
"""


@pytest.mark.parametrize(
    "imports", [NUMPY_FIRST, "import torch._dynamo, stridecut as sc"], ids=["ours", "theirs"]
)
def test_the_first_use_may_be_compiled_whichever_library_came_first(imports):
    script = f"import sys, numpy as np\n{imports}{FIRST_USE}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[3, 2, 1]\n[2, 1] [3, 2, 1]\n", "")


def test_inductor_drops_only_our_copies_that_a_library_reads():
    from torch._inductor.fx_passes.post_grad import post_grad_passes, view_to_reshape
    from torch._inductor.virtualized import V

    def step(cache, query):
        keys, values = sc.copy_many(cache, [np.s_[:, :, :3], np.s_[:, :, 3:6]])
        kept, theirs = sc.copy(cache, np.s_[:, :, :4]), cache[:, :, 1:4].clone()
        sc.assign(cache, np.s_[:, :, :1], query)  # too late to be seen in the copies
        attended = torch.nn.functional.scaled_dot_product_attention(query, keys, values)
        return attended, query @ kept.mT, query @ theirs.mT, kept

    def optimise(graph, _):
        view_to_reshape(graph)
        with V.set_fake_mode(detect_fake_mode([n.meta.get("val") for n in graph.graph.nodes])):
            post_grad_passes(graph, is_inference=True)
        clones.extend(n for n in graph.graph.nodes if n.target is torch.ops.aten.clone.default)
        return graph

    clones, cache, query = [], torch.randn(1, 2, 8, 4), torch.randn(1, 2, 1, 4)
    expected = step(cache.clone(), query)
    backend = aot_autograd(fw_compiler=optimise, keep_inference_input_mutations=True)
    torch.testing.assert_close(compiled(step, backend)(cache, query), expected)
    assert len(clones) == 2
