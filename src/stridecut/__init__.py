"""stridecut: one engine for the strided slice, in every framework's spelling.

Names load on first use, so importing the package loads no framework, compiler or NumPy.
"""

from importlib.machinery import PathFinder
from typing import TYPE_CHECKING

from stridecut.after_import import import_after
from stridecut.errors import (
    InvalidSliceError,
    LimitError,
    NotExpressibleError,
    SliceError,
    SliceIndexError,
    UndefinedSliceError,
)
from stridecut.lazy import load

__version__ = "0.2.0"

_HOMES = {
    "api.convert": ["convert"],
    "api.equivalence": ["Equivalence", "equivalent"],
    "api.explain": ["explain"],
    "api.explanation": ["Explanation"],
    "api.infer": ["TensorType", "infer_shape", "infer_type", "layout"],
    "api.simplify": ["simplify"],
    "api.spec": ["Chain", "bind", "chain", "op"],
    "arrays.functions": ["assign", "copy", "copy_many", "grad", "stack", "view", "windows"],
    "core.index": ["UNKNOWN"],
    "core.layout": ["Layout"],
    "dialects.base.op": ["Op"],
    "kernels.cpu.threads": ["get_num_threads", "set_num_threads"],
    "symbolic": ["Expr", "from_sympy", "to_sympy"],
    "symbolic.expr": ["expr"],
}

__all__ = [
    "UNKNOWN", "Chain", "Equivalence", "Explanation", "Expr", "InvalidSliceError", "Layout",
    "LimitError", "NotExpressibleError", "Op", "SliceError", "SliceIndexError", "TensorType",
    "UndefinedSliceError", "assign", "bind", "chain", "convert", "copy", "copy_many", "equivalent",
    "explain", "expr", "from_sympy", "get_num_threads", "grad", "infer_shape", "infer_type",
    "layout", "op", "set_num_threads", "simplify", "stack", "to_sympy", "view", "windows",
]  # fmt: skip

if TYPE_CHECKING:
    from stridecut import files as files
    from stridecut import models as models
    from stridecut.api.convert import convert
    from stridecut.api.equivalence import Equivalence, equivalent
    from stridecut.api.explain import explain
    from stridecut.api.explanation import Explanation
    from stridecut.api.infer import TensorType, infer_shape, infer_type, layout
    from stridecut.api.simplify import simplify
    from stridecut.api.spec import Chain, bind, chain, op
    from stridecut.arrays.functions import assign, copy, copy_many, grad, stack, view, windows
    from stridecut.core.index import UNKNOWN
    from stridecut.core.layout import Layout
    from stridecut.dialects import acl as acl
    from stridecut.dialects import coreml as coreml
    from stridecut.dialects import megengine as megengine
    from stridecut.dialects import mlir as mlir
    from stridecut.dialects import mnn as mnn
    from stridecut.dialects import ncnn as ncnn
    from stridecut.dialects import numpy as numpy
    from stridecut.dialects import onnx as onnx
    from stridecut.dialects import openvino as openvino
    from stridecut.dialects import paddle as paddle
    from stridecut.dialects import relax as relax
    from stridecut.dialects import stablehlo as stablehlo
    from stridecut.dialects import tensorrt as tensorrt
    from stridecut.dialects import tf as tf
    from stridecut.dialects import tflite as tflite
    from stridecut.dialects import torch as torch
    from stridecut.dialects import tosa as tosa
    from stridecut.dialects import webnn as webnn
    from stridecut.dialects.base.op import Op
    from stridecut.kernels.cpu.threads import get_num_threads, set_num_threads
    from stridecut.symbolic import Expr, from_sympy, to_sympy
    from stridecut.symbolic.expr import expr
else:  # hidden from type checkers, to which it would make every misspelt name valid

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(load(home), name)
                return value
        if name in ("models", "files"):
            return load(name)
        # `from stridecut import x` asks here first, so a module of ours must load no engine.
        ours = name.startswith("_") or PathFinder.find_spec(name, __path__)
        if not ours and name in load("dialects.base.registry").framework_names():
            value = globals()[name] = load(f"dialects.{name}")
            return value
        raise AttributeError(f"module 'stridecut' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


import_after("torch._dynamo", "stridecut.arrays.adapters.torch.compiled")
