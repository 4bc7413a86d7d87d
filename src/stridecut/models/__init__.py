"""Model files: annotate, check, explain and simplify their slices.

Names load on first use, so importing this package needs none of the optional dependencies.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from stridecut.extras import require

if TYPE_CHECKING:
    from stridecut.models.checking import check
    from stridecut.models.explaining import ModelExplanation, SliceGroup, explain
    from stridecut.models.onnx.shapes.annotate import Shapes, shapes
    from stridecut.models.onnx.simplify.simplifying import Simplification, simplify
    from stridecut.models.report import Finding, Report

_HOMES = {
    "check": "checking",
    "explain": "explaining",
    "ModelExplanation": "explaining",
    "SliceGroup": "explaining",
    "Finding": "report",
    "Report": "report",
    "shapes": "onnx.shapes.annotate",
    "Shapes": "onnx.shapes.annotate",
    "simplify": "onnx.simplify.simplifying",
    "Simplification": "onnx.simplify.simplifying",
}

__all__ = [
    "Finding", "ModelExplanation", "Report", "Shapes", "Simplification", "SliceGroup",
    "check", "explain", "shapes", "simplify",
]  # fmt: skip


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _HOMES[name].startswith("onnx."):
        require("onnx", "onnx")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
