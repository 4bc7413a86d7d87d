"""The shapes that ops give, as onnxruntime runs them. Importing a module registers its rules."""

from stridecut.models.onnx.shapes.rules import (
    contraction,
    elementwise,
    joining,
    layout,
    reshape,
    sequences,
    sizes,
    slicing,
    windows,
)
from stridecut.models.onnx.shapes.rules.call import RULES, Call, Unreadable

__all__ = [
    "RULES",
    "Call",
    "Unreadable",
    "contraction",
    "elementwise",
    "joining",
    "layout",
    "reshape",
    "sequences",
    "sizes",
    "slicing",
    "windows",
]
