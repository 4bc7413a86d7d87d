import itertools
import pickle
import random

import pytest
import sympy

import stridecut as sc
from stridecut.symbolic import Symbol
from tests.oracle import random_text, value_at
from tests.symbolic.by_z3 import satisfiable, to_z3


@pytest.mark.parametrize("seed", range(4))
def test_the_normal_form_holds_for_all_integers(seed):
    rng = random.Random(seed)
    for _ in range(50):
        text = random_text(rng)
        assert not satisfiable(to_z3(text) != to_z3(sc.expr(text)), signed="nmk"), text


def test_expressions_survive_text_pickle_and_sympy():
    rng = random.Random(1)
    for turn in range(120):
        expression = sc.expr(random_text(rng, depth=2, nonlinear=True))
        again = pickle.loads(pickle.dumps(expression))
        assert again == expression
        assert hash(again) == hash(expression)
        forms = [sc.expr(str(expression))]
        if turn < 50:
            forms.append(sc.from_sympy(sc.to_sympy(expression)))
        for n, m, k in itertools.product((0, 5), (1, 2), (-3, 4)):
            wanted = value_at(expression, n=n, m=m, k=k)
            assert [value_at(form, n=n, m=m, k=k) for form in forms] == [wanted] * len(forms)


def test_evaluate_and_substitute():
    length = sc.expr("min(n - p, 5)")
    assert length.evaluate(n=9, p=6) == length.evaluate({"n": 9, "p": 6}) == 3
    assert str(length.substitute(n="p + q")) == "min(q, 5)"
    assert sc.expr("n // k if k >= 1 else 7").evaluate(n=3, k=0) == 7
    with pytest.raises(sc.SliceError, match="needs a value for p"):
        length.evaluate(n=1)
    with pytest.raises(TypeError, match="depends on"):
        bool(Symbol("n") > 1)


def test_sympy_sizes_are_shapes():
    n = sympy.Symbol("n")
    assert sc.infer_shape("[1:]", (2 * n + 1,)) == (sc.expr("2*n"),)
    with pytest.raises(sc.SliceError, match="not an integer"):
        sc.from_sympy(n / 2)


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9",
        "1 << 10**9",
        "(" * 5000 + "n" + ")" * 5000,
        "-" * 50000 + "n",
        "+".join(["n"] * 50000),
        "n" * 300000,
        f"1 if {' and '.join(f'n{i} > 0' for i in range(2000))} else 0",
        "(a+b+c+d+e+f+g)**16",
        "((((n**16)**16)**16)**16)**16",
        "*".join(["9" * 100] * 20),
    ],
    ids=lambda text: text[:12],
)
def test_text_past_a_limit_is_refused(text):
    with pytest.raises(sc.LimitError, match="limit"):
        sc.expr(text)


@pytest.mark.parametrize(
    "text",
    [
        "n / 2",
        "1.5",
        "'a'",
        "f(n)",
        "__import__('os')",
        "n.real",
        "n // 0",
        "n % 0",
        "2**n",
        "",
        "n\0",
        "True",
        "n < 2",
    ],
)
def test_text_that_is_no_integer_expression_is_refused(text):
    with pytest.raises(sc.SliceError):
        sc.expr(text)
