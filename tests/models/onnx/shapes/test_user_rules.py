"""Rules for users' own ops, from Python and from the command."""

import onnx
import pytest

from stridecut import SliceError
from stridecut.models import shape_rule, shapes
from stridecut.models.onnx.shapes.user_rules import USER_RULES
from tests.models.onnx.shapes.execution import program

MODEL = program("float[n, m] x", 't, u = local.Mix<k = 3, mode = "up">(x, #[5]); y = Neg(t)')
RULES = """
from stridecut.models import shape_rule

@shape_rule("local", "Mix")
def mix(node):
    return node.shape(0)[::-1]
"""


@pytest.fixture(autouse=True)
def no_rules_are_left():
    yield
    USER_RULES.clear()


def with_rule(rule, model=MODEL):
    shape_rule("local", "Mix")(rule)
    return shapes(model)


def test_a_rule_sees_shapes_attributes_and_values():
    def mix(node):
        rows, columns = node.shape(0)
        node.require(columns >= 2)
        assert (node.attributes["mode"], node.has(1), node.has(2)) == ("up", True, False)
        first = (rows * node.attributes["k"], columns // 2, *node.values(1))
        return [first, node.output((rows, None), onnx.TensorProto.INT64)]

    report = with_rule(mix)
    assert [str(report.tensors[name]) for name in "yu"] == ["(3*n, m // 2, 5)", "(n, unk0)"]
    assert (report.requirements, report.trusted) == (("m >= 2",), ())
    types = {v.name: v.type.tensor_type.elem_type for v in report.model.graph.value_info}
    assert (types["t"], types["u"]) == (onnx.TensorProto.FLOAT, onnx.TensorProto.INT64)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [((), ()), ([2, 3], (2, 3)), ([(2,), None], (2,)), (((2,), (3,)), (2,)), (None, None)],
)
def test_ways_to_answer(answer, expected):
    assert with_rule(lambda node: answer).tensors["y"] == expected


def test_an_input_of_unknown_rank_ends_the_rule():
    model = program("float[n] x", "t = local.Other(x); y = local.Mix(t)")
    assert with_rule(lambda node: node.shape(0), model).tensors["y"] is None


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda node: node.attributes["size"], "KeyError: 'size'"),
        (lambda node: node.shape(4), "no input 4"),
        (lambda node: 3, "a shape is a tuple"),
        (lambda node: (2.5,), "must be an integer"),
        (lambda node: (-1, 3), "negative size"),
    ],
)
def test_a_faulty_rule_is_reported(rule, message):
    with pytest.raises(SliceError, match=f"rule for Mix failed on the node 't'.*{message}"):
        with_rule(rule)


@pytest.mark.parametrize("source", ["my_rules.py", "my_rules"])
def test_the_command_loads_rules(cli, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "m.onnx")
    (tmp_path / "my_rules.py").write_text(RULES, "utf-8-sig")
    assert "output y: [m, n]" in cli("shapes", "m.onnx", "--rules", source).out


@pytest.mark.parametrize("source", ["absent.py", "absent", "broken.py"])
def test_rules_that_do_not_load_get_one_message(cli, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "m.onnx")
    (tmp_path / "broken.py").write_text("def (")
    outcome = cli("shapes", "m.onnx", "--rules", source)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert f"cannot load the rules '{source}'" in outcome.err
