from stridecut.symbolic import NONNEGATIVE, NONZERO, ZERO, AllOf, AnyOf, Compare, Condition

__all__ = ["NONNEGATIVE", "NONZERO", "ZERO", "AllOf", "AnyOf", "Compare", "Condition"]
