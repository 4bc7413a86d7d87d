"""The names by which expressions that were pickled with 0.1.0 refer to their conditions."""

from stridecut.symbolic.expr import Compare
from stridecut.symbolic.logic import AllOf, AnyOf

__all__ = ["AllOf", "AnyOf", "Compare"]
