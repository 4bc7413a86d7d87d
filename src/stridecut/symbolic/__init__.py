"""Integer expressions, conditions on them, and reasoning under assumptions.

The modules here hold the values. Those in `decide/` reason about them, and no value imports them.
"""

# ruff: noqa: I001
from stridecut.symbolic.decide.assumptions import Assumptions, read_assumptions
from stridecut.symbolic.decide.budget import Undecided
from stridecut.symbolic.decide.facts import INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, Facts
from stridecut.symbolic.decide.prune import greatest, least, quotient
from stridecut.symbolic.decide.simplify import branch, choose, simplify
from stridecut.symbolic.decide.solver import QUICK
from stridecut.symbolic.evaluation import evaluate, satisfied
from stridecut.symbolic.expr import (
    Compare, Expr, FloorDiv, Int, Max, Min, Product, Select, Sum, Symbol, as_int, assemble, combine,
    eq, exact_quotient, factors_of, from_sympy, maximum, minimum, ne, negate, parse_int, read_int,
    split, where,
)  # fmt: skip
from stridecut.symbolic.logic import AllOf, AnyOf, Bool, Condition, all_of, any_of, conjuncts
from stridecut.symbolic.node import (
    NONNEGATIVE, NONZERO, ZERO, Node, substitute, symbols_of, transform, walk, weight_of,
)  # fmt: skip
from stridecut.symbolic.reader import CONSTANTS
from stridecut.symbolic.sympy_forms import to_sympy
from stridecut.symbolic.text import clean, dotted_name, syntax_tree

__all__ = [
    "CONSTANTS", "INT32_MAX", "INT32_MIN", "INT64_MAX", "INT64_MIN", "NONNEGATIVE", "NONZERO",
    "QUICK", "ZERO", "AllOf", "AnyOf", "Assumptions", "Bool", "Compare", "Condition", "Expr",
    "Facts", "FloorDiv", "Int", "Max", "Min", "Node", "Product", "Select", "Sum", "Symbol",
    "Undecided", "all_of", "any_of", "as_int", "assemble", "branch", "choose", "clean", "combine",
    "conjuncts", "dotted_name", "eq", "evaluate", "exact_quotient", "factors_of", "from_sympy",
    "greatest", "least", "maximum", "minimum", "ne", "negate", "parse_int", "quotient",
    "read_assumptions", "read_int", "satisfied", "simplify", "split", "substitute", "symbols_of",
    "syntax_tree", "to_sympy", "transform", "walk", "weight_of", "where",
]  # fmt: skip
