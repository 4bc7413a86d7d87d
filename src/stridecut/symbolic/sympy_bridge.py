from stridecut.symbolic import from_sympy, to_sympy

__all__ = ["from_sympy", "to_sympy"]
