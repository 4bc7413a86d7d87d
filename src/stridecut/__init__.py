"""stridecut: one engine for the strided slice, in every framework's spelling.

Names load on first use, so importing the package loads no framework, compiler or NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stridecut.after_import import import_after
from stridecut.errors import (
    InvalidSliceError,
    LimitError,
    NotExpressibleError,
    SliceError,
    UndefinedSliceError,
)

if TYPE_CHECKING:
    from stridecut.api.convert import convert
    from stridecut.api.equivalence import Equivalence, equivalent
    from stridecut.api.explain import explain
    from stridecut.api.explanation import Explanation
    from stridecut.api.infer import TensorType, infer_shape, infer_type, layout
    from stridecut.api.simplify import simplify
    from stridecut.api.spec import Chain, bind, chain, op
    from stridecut.arrays.functions import assign, copy, copy_many, grad
    from stridecut.arrays.views import view
    from stridecut.core.index import UNKNOWN
    from stridecut.core.layout import Layout
    from stridecut.dialects.base.op import Op
    from stridecut.kernels.cpu.threads import get_num_threads, set_num_threads
    from stridecut.symbolic import Expr
    from stridecut.symbolic.parsing import expr
    from stridecut.symbolic.sympy_bridge import from_sympy, to_sympy

__version__ = "0.1.0"

_HOMES = {
    "api.convert": ["convert"],
    "api.equivalence": ["Equivalence", "equivalent"],
    "api.explain": ["explain"],
    "api.explanation": ["Explanation"],
    "api.infer": ["TensorType", "infer_shape", "infer_type", "layout"],
    "api.simplify": ["simplify"],
    "api.spec": ["Chain", "bind", "chain", "op"],
    "arrays.functions": ["assign", "copy", "copy_many", "grad"],
    "arrays.views": ["view"],
    "core.index": ["UNKNOWN"],
    "core.layout": ["Layout"],
    "dialects.base.op": ["Op"],
    "kernels.cpu.threads": ["get_num_threads", "set_num_threads"],
    "symbolic": ["Expr"],
    "symbolic.parsing": ["expr"],
    "symbolic.sympy_bridge": ["from_sympy", "to_sympy"],
}

__all__ = [
    "UNKNOWN", "Chain", "Equivalence", "Explanation", "Expr", "InvalidSliceError", "Layout",
    "LimitError", "NotExpressibleError", "Op", "SliceError", "TensorType", "UndefinedSliceError",
    "assign", "bind", "chain", "convert", "copy", "copy_many", "equivalent", "explain", "expr",
    "from_sympy", "get_num_threads", "grad", "infer_shape", "infer_type", "layout", "op",
    "set_num_threads", "simplify", "to_sympy", "view",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"stridecut.{home}"), name)
            return value
    if name in ("models", "files"):
        return import_module(f"stridecut.{name}")
    if not name.startswith("_"):
        registry = import_module("stridecut.dialects.base.registry")
        if name in registry.framework_names():
            return registry.framework(name)
    raise AttributeError(f"module 'stridecut' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


import_after("torch._dynamo", "stridecut.arrays.adapters.torch.compiled")
