"""Integer expressions, conditions on them, and reasoning under assumptions."""

from stridecut.symbolic.conditions import (
    Bool,
    Condition,
    all_of,
    any_of,
    conjuncts,
    eq,
    ne,
    negate,
    where,
)
from stridecut.symbolic.decide.assumptions import Assumptions, read_assumptions
from stridecut.symbolic.decide.budget import Undecided
from stridecut.symbolic.decide.facts import INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, Facts
from stridecut.symbolic.decide.simplify import branch, choose, greatest, least, quotient, simplify
from stridecut.symbolic.expr import (
    Expr,
    Int,
    Symbol,
    exact_quotient,
    maximum,
    minimum,
    symbols_of,
    weight_of,
)
from stridecut.symbolic.parsing import as_int, parse_int
from stridecut.symbolic.rewriting import substitute

__all__ = [
    "INT32_MAX",
    "INT32_MIN",
    "INT64_MAX",
    "INT64_MIN",
    "Assumptions",
    "Bool",
    "Condition",
    "Expr",
    "Facts",
    "Int",
    "Symbol",
    "Undecided",
    "all_of",
    "any_of",
    "as_int",
    "branch",
    "choose",
    "conjuncts",
    "eq",
    "exact_quotient",
    "greatest",
    "least",
    "maximum",
    "minimum",
    "ne",
    "negate",
    "parse_int",
    "quotient",
    "read_assumptions",
    "simplify",
    "substitute",
    "symbols_of",
    "weight_of",
    "where",
]
