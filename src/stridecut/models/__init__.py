"""Model files: annotate, check, explain and simplify their slices.

Names load on first use, so importing this package needs none of the optional dependencies.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from stridecut.extras import require

_HOMES = {
    "checking": "check",
    "explaining": "explain ModelExplanation SliceGroup",
    "report": "Coverage Finding Gap Report",
    "onnx.shapes.annotate": "shapes Shapes",
    "onnx.shapes.ir_pass": "InferShapesPass",
    "onnx.shapes.user_rules": "shape_rule RuleNode",
    "onnx.simplify.simplifying": "simplify Simplification",
    "onnx.simplify.converters": "find_slices SliceInModel to_onnx_nodes",
    "onnx.simplify.refusals": "UnfitSlicesError",
}

__all__ = [
    "Coverage", "Finding", "Gap", "InferShapesPass", "ModelExplanation", "Report", "RuleNode",
    "Shapes", "Simplification", "SliceGroup", "SliceInModel", "UnfitSlicesError",
    "check", "explain", "find_slices", "shape_rule", "shapes", "simplify", "to_onnx_nodes",
]  # fmt: skip

if TYPE_CHECKING:
    from stridecut.models.checking import check
    from stridecut.models.explaining import ModelExplanation, SliceGroup, explain
    from stridecut.models.onnx.shapes.annotate import Shapes, shapes
    from stridecut.models.onnx.shapes.ir_pass import InferShapesPass
    from stridecut.models.onnx.shapes.user_rules import RuleNode, shape_rule
    from stridecut.models.onnx.simplify.converters import SliceInModel, find_slices, to_onnx_nodes
    from stridecut.models.onnx.simplify.refusals import UnfitSlicesError
    from stridecut.models.onnx.simplify.simplifying import Simplification, simplify
    from stridecut.models.report import Coverage, Finding, Gap, Report
else:  # a type checker would take every misspelt name to exist

    def __getattr__(name: str) -> object:
        home = next((home for home, names in _HOMES.items() if name in names.split()), None)
        if home is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if home.startswith("onnx."):
            require("onnx_ir" if name == "InferShapesPass" else "onnx", "onnx")
        return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
