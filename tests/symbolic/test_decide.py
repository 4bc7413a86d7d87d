import ast
import itertools
import random
from contextlib import suppress

import pytest
import z3

import stridecut as sc
from stridecut.symbolic import Facts, Undecided, read_assumptions, simplify
from stridecut.symbolic.decide.budget import Budget
from stridecut.symbolic.decide.omega import integer_point
from stridecut.symbolic.decide.propagate import least_solution
from stridecut.symbolic.expr import read_condition
from tests.oracle import random_comparison, random_text, value_at
from tests.symbolic.by_z3 import satisfiable, to_z3

ASSUMPTIONS = [
    [],
    ["n >= 4"],
    ["n % 2 == 0"],
    ["n % 6 == 1", "m <= 5"],
    ["n == m + k"],
    ["m + k <= n"],
    ["n != 3", "k == 2"],
]


def condition(text):
    return read_condition(ast.parse(text, mode="eval").body)


@pytest.mark.parametrize("assume", ASSUMPTIONS, ids=str)
def test_simplifying_holds_wherever_the_facts_do(assume):
    rng, facts = random.Random(str(assume)), read_assumptions([*assume, "signed(k)"])
    given = [to_z3(fact) for fact in assume]
    for _ in range(40):
        text = random_text(rng, rng.choice(["n", "nm", "nmk"]))
        short = simplify(facts, sc.expr(text))
        assert not satisfiable(*given, to_z3(text) != to_z3(short), signed="k"), (text, short)
        test = random_comparison(rng, rng.choice(["n", "nk"]))
        short = simplify(facts, condition(test))
        assert not satisfiable(*given, to_z3(test) != to_z3(short), signed="k"), (test, short)


def test_products_and_symbolic_divisors_keep_their_values():
    rng = random.Random(0)
    for _ in range(200):
        text = random_text(rng, nonlinear=True)
        short = simplify(Facts().signed("k"), sc.expr(text))
        for _ in range(12):
            point = {"n": rng.randint(0, 9), "m": rng.randint(0, 3), "k": rng.randint(-5, 5)}
            assert value_at(short, **point) == value_at(text, **point), (text, short, point)


@pytest.mark.parametrize(
    "text",
    [
        "0 if k <= 0 else min(n, k) // k",
        "(n * k // k if k != 0 else 0) + 1",
        "n // k if k > n else 0",
    ],
)
def test_a_division_keeps_its_guard(text):
    short = simplify(Facts(), sc.expr(text))
    for n, k in itertools.product(range(3), repeat=2):
        assert value_at(short, n=n, k=k) == value_at(text, n=n, k=k)


@pytest.mark.parametrize("names", ["n", "k", "nm", "nmk"])
def test_the_decider_agrees_with_z3(names):
    rng, facts, undecided = random.Random(names), Facts().signed("k"), 0
    for _ in range(80):
        text = " and ".join(random_comparison(rng, names) for _ in range(3))
        try:
            found = facts.example(condition(text), symbols=names)
        except Undecided:
            undecided += 1
            continue
        assert value_at(text, **found) if found else not satisfiable(to_z3(text), signed="k"), text
    assert undecided <= 2 * (len(names) > 1)


def test_omega_agrees_with_z3():
    rng, unknowns = random.Random(0), z3.Ints("n m k")
    for _ in range(300):
        rows = [
            (*[rng.randint(-9, 9) for _ in range(3)], rng.randint(-20, 20))
            for _ in range(rng.randint(1, 3))
        ]
        rows += [(-a, -b, -c, rng.randint(0, 3) - k) for a, b, c, k in rows]
        point = integer_point(rows, 3, Budget(10**6))
        x, y, z = point or unknowns
        held = [a * x + b * y + c * z + k >= 0 for a, b, c, k in rows]
        assert all(held) if point else not satisfiable(*held, signed="nmk"), rows


@pytest.mark.parametrize(
    "assume",
    [
        ["n >= 4", "n < 4"],
        ["n < 0"],
        ["n % 2 == 0", "n % 4 == 1"],
        ["t == p + s", "t < p"],
        ["1 > 2"],
        ["a < b", "b < c", "c < a"],
    ],
)
def test_contradictory_assumptions_are_an_error(assume):
    with pytest.raises(sc.SliceError, match="can never hold"):
        sc.infer_shape("[1:]", (5,), assume)


@pytest.mark.parametrize(
    "assume", ["n>=4", " n ≥ 4\r\n", ["4 <= n <= 9"], ["n > 3 and m > 0"], "n>3, m>0"]
)
def test_assumptions_as_people_type_them(assume):
    assert sc.infer_shape("[-4:]", ("n",), assume) == (4,)


def test_propagation_agrees_with_z3():
    rng, decided = random.Random(0), []
    for _ in range(300):
        texts = []
        for _ in range(rng.randint(2, 4)):
            a, b, c = rng.sample("nmk", 3)
            right = rng.choice([b, b, b, f"{b} + {c}", f"2*{b}", "0"])
            left = rng.choice([a, a, a, f"3*{a}", "9"])
            texts.append(f"{left} {rng.choice(['>=', '>', '=='])} {right} + {rng.randint(-3, 3)}")
        with suppress(Undecided):
            found = least_solution([condition(text) for text in texts], Facts().bounds, 999)
            whole = " and ".join(texts)
            assert not satisfiable(to_z3(whole)) if found is None else value_at(whole, **found)
            decided.append(found is None)
    assert min(decided.count(True), decided.count(False)) > 50


@pytest.mark.parametrize("link", ["n{} >= n{}", "n{} > n{}", "n{1} + 2 == n{0}"])
def test_a_chain_of_assumptions_is_followed_to_the_limit(link):
    chain = [link.format(i, i + 1) for i in range(999)]
    assert sc.infer_shape("[n999:]", ("n0",), chain) == (sc.expr("n0 - n999"),)
    with pytest.raises(sc.SliceError, match="'n0 < n600' can never hold"):
        sc.infer_shape("[1:]", (5,), [*chain[:700], "n0 < n600", *chain[700:]])
