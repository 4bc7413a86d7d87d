"""Model files: annotate, check, explain and simplify their slices.

Names load on first use, so importing this package needs none of the optional dependencies.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stridecut.extras import require

if TYPE_CHECKING:
    from stridecut.models.checking import check
    from stridecut.models.explaining import ModelExplanation, SliceGroup, explain
    from stridecut.models.findings import Finding, Report
    from stridecut.models.onnx.annotate import Shapes, shapes
    from stridecut.models.onnx.simplifying import Simplification, simplify

_HOMES = {
    "check": "checking",
    "explain": "explaining",
    "ModelExplanation": "explaining",
    "SliceGroup": "explaining",
    "Finding": "findings",
    "Report": "findings",
    "shapes": "onnx.annotate",
    "Shapes": "onnx.annotate",
    "simplify": "onnx.simplifying",
    "Simplification": "onnx.simplifying",
}

__all__ = [
    "Finding", "ModelExplanation", "Report", "Shapes", "Simplification", "SliceGroup",
    "check", "explain", "shapes", "simplify",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _HOMES[name].startswith("onnx."):
        require("onnx", "onnx")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
