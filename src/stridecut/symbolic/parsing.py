from stridecut.symbolic import CONSTANTS, clean, dotted_name, read_int, syntax_tree
from stridecut.symbolic.expr import expr

__all__ = ["CONSTANTS", "clean", "dotted_name", "expr", "read_int", "syntax_tree"]
