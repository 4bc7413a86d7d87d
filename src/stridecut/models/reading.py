"""Opening a model of any format."""

import os
from typing import TYPE_CHECKING

from stridecut.errors import SliceError, quoted
from stridecut.extras import require
from stridecut.models.files import format_of
from stridecut.models.formats import graphdef, tflite
from stridecut.models.slices import ModelSlices
from stridecut.symbolic import INT32_MAX, INT64_MAX, Assumptions, read_assumptions

if TYPE_CHECKING:
    from stridecut.models.onnx.io import ModelLike
    from stridecut.models.onnx.shapes.results import Analysis


def read_model(model: ModelLike, assume: Assumptions) -> tuple[ModelSlices, Analysis | None]:
    """Return a model's slices, and for ONNX the analysis of all its tensors."""
    if isinstance(model, str | os.PathLike):
        kind = format_of(model)
        if kind != "onnx":
            reader, limit = (tflite, INT32_MAX) if kind == "tflite" else (graphdef, INT64_MAX)
            slices: ModelSlices = reader.read_slices(model, read_assumptions(assume, limit))
            if strangers := sorted(slices.facts.symbols - slices.inputs):
                listed = ", ".join(sorted(slices.inputs)) or "none"
                raise SliceError(
                    f"unknown input size {quoted(strangers[0])}; the dynamic sizes are: {listed}"
                )
            return slices, None
    require("onnx", "onnx")
    from stridecut.models.onnx.check.slices import slices_of
    from stridecut.models.onnx.shapes.analysis import analyse

    analysis = analyse(model, assume)
    return slices_of(analysis), analysis
