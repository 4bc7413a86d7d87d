"""Finding ops by name. A framework's module is imported when one of its ops is first used."""

from collections.abc import Mapping
from dataclasses import MISSING
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType

import stridecut.dialects
from stridecut.dialects.base.op import OP_CLASSES, Op
from stridecut.dialects.base.writing import Target
from stridecut.errors import InvalidSliceError, SliceError, quoted, unknown_name

_PRODUCTS = {"tensorflow": "tf", "litert": "tflite", "tvm": "relax", "jax": "stablehlo"}
"""Names that users try, too far from a target's for a spelling suggestion."""


@cache
def framework_names() -> tuple[str, ...]:
    from pkgutil import iter_modules

    return tuple(m.name for m in iter_modules(stridecut.dialects.__path__) if not m.ispkg)


def framework(name: str) -> ModuleType:
    return import_module(f"stridecut.dialects.{name}")


def op_class(name: object) -> type[Op]:
    """Return the class for a name such as `"onnx.Slice"`, or suggest the nearest name."""
    key = name.strip() if isinstance(name, str) else ""
    if key not in OP_CLASSES:
        prefix = key.partition(".")[0] if "." in key else "numpy"
        if prefix in framework_names():
            framework(prefix)
    if key not in OP_CLASSES:
        for module in framework_names():
            framework(module)
        raise InvalidSliceError(unknown_name("op", name, sorted(OP_CLASSES)))
    return OP_CLASSES[key]


def build_op(name: object, attrs: Mapping[str, object]) -> Op:
    cls = op_class(name)
    keys = [attribute.key for attribute in cls.attributes]
    for key in attrs:
        if key not in keys:
            raise InvalidSliceError(f"{cls.name}: {unknown_name('attribute', key, keys)}")
    if missing := [
        a.key for a in cls.attributes if a.field.default is MISSING and a.key not in attrs
    ]:
        raise InvalidSliceError(f"{cls.name} needs {', '.join(missing)}")
    return cls(**attrs)


@lru_cache(maxsize=64)
def target(text: str) -> Target:
    """Return the target for a framework's name, `"onnx:9"`, or the name of one op."""
    name, colon, version = (part.strip() for part in text.partition(":"))
    prefix = name.partition(".")[0].lower()
    if prefix not in framework_names():
        if prefix in _PRODUCTS:
            raise SliceError(f"unknown target {quoted(name)}; did you mean {_PRODUCTS[prefix]!r}?")
        raise SliceError(unknown_name("target", name, framework_names()))
    module = framework(prefix)
    if colon and not hasattr(module, "target_at"):
        raise SliceError(f"target {prefix} has no versions; write {prefix!r}, not {quoted(text)}")
    found: Target = module.target_at(version) if colon else module.TARGET
    if "." not in name:
        return found
    writers = {writer.op.name: writer for writer in found.writers}
    if name not in writers:
        raise SliceError(unknown_name("target", name, [prefix, *writers]))
    return found._replace(writers=(writers[name],))
