"""Integer expressions, conditions on them, and reasoning under assumptions.

The modules here hold the values. Those in `decide/` reason about them, and no value imports them.
"""

from stridecut.symbolic.conditions import (
    NONNEGATIVE,
    NONZERO,
    ZERO,
    AllOf,
    AnyOf,
    Bool,
    Compare,
    Condition,
    all_of,
    any_of,
    conjuncts,
    eq,
    ne,
    negate,
    where,
)  # fmt: skip
from stridecut.symbolic.decide.assumptions import Assumptions, read_assumptions
from stridecut.symbolic.decide.budget import Undecided
from stridecut.symbolic.decide.facts import INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, Facts
from stridecut.symbolic.decide.simplify import branch, choose, greatest, least, quotient, simplify
from stridecut.symbolic.decide.solver import QUICK
from stridecut.symbolic.evaluation import satisfied
from stridecut.symbolic.expr import (
    Expr,
    FloorDiv,
    Int,
    Max,
    Min,
    Node,
    Product,
    Select,
    Sum,
    Symbol,
    assemble,
    combine,
    exact_quotient,
    factors_of,
    maximum,
    minimum,
    split,
    symbols_of,
    weight_of,
)  # fmt: skip
from stridecut.symbolic.parsing import (
    CONSTANTS,
    as_int,
    clean,
    dotted_name,
    parse_int,
    read_int,
    syntax_tree,
)  # fmt: skip
from stridecut.symbolic.rewriting import substitute, transform, walk

__all__ = [
    "CONSTANTS", "INT32_MAX", "INT32_MIN", "INT64_MAX", "INT64_MIN", "NONNEGATIVE", "NONZERO",
    "QUICK", "ZERO", "AllOf", "AnyOf", "Assumptions", "Bool", "Compare", "Condition", "Expr",
    "Facts", "FloorDiv", "Int", "Max", "Min", "Node", "Product", "Select", "Sum", "Symbol",
    "Undecided", "all_of", "any_of", "as_int", "assemble", "branch", "choose", "clean", "combine",
    "conjuncts", "dotted_name", "eq", "exact_quotient", "factors_of", "greatest", "least",
    "maximum", "minimum", "ne", "negate", "parse_int", "quotient", "read_assumptions", "read_int",
    "satisfied", "simplify", "split", "substitute", "symbols_of", "syntax_tree", "transform",
    "walk", "weight_of", "where",
]  # fmt: skip
