"""Finding ops by name. A framework's module is imported when one of its ops is first used."""

import re
from collections.abc import Mapping
from dataclasses import MISSING
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType

import stridecut.dialects
from stridecut.dialects.base.op import OP_CLASSES, Op
from stridecut.dialects.base.writing import Target
from stridecut.errors import InvalidSliceError, SliceError, quoted, unknown_name

_PRODUCTS = {
    "tensorflow": "tf",
    "litert": "tflite",
    "tvm": "relax",
    "jax": "stablehlo",
    "xla": "stablehlo",
    "trt": "tensorrt",
    "iree": "mlir",
    "onnxruntime": "onnx",
    "ort": "onnx",
}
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


def profile_names() -> tuple[str, ...]:
    """Return names such as `"tflite:gpu"`. This imports every framework's module."""
    return tuple([f"{name}:{key}" for name in framework_names() for key in _profiles(name)])


def _profiles(name: str) -> Mapping[str, Target]:
    return getattr(framework(name), "PROFILES", {})


@lru_cache(maxsize=64)
def target(text: str) -> Target:
    """Return the target for a framework's name, `"onnx:9"`, `"tflite:gpu"` or one op's name."""
    name, colon, version = (part.strip() for part in text.partition(":"))
    prefix, version = name.partition(".")[0].lower(), version.lower()
    if prefix not in framework_names():
        raise _unknown_target(text)
    module = framework(prefix)
    found: Target | None = _profiles(prefix).get(version) if colon else module.TARGET
    if found is None:
        if not hasattr(module, "target_at") or any(map(str.isalpha, version)):
            raise _unknown_target(text)
        found = module.target_at(version)
    if "." not in name:
        return found._replace(name=prefix + colon + version)
    writers = {writer.op.name: writer for writer in found.writers}
    if name not in writers:
        if (guess := f"{prefix}:{name.partition('.')[2].lower()}") in profile_names():
            raise SliceError(f"unknown target {quoted(text)}; did you mean {guess!r}?")
        raise SliceError(unknown_name("target", name, [prefix, *writers]))
    return found._replace(writers=(writers[name],), name=name + colon + version)


def _unknown_target(text: str) -> SliceError:
    names = (*framework_names(), *profile_names())
    words = re.findall(r"[a-z]+|\d+", text[:100].lower())
    spelt = ":".join([_PRODUCTS.get(word, word) for word in words if word != "opset"])
    guesses = [name for name in names if name == spelt or name.endswith(f":{spelt}")]
    if re.fullmatch(r"onnx:[1-9]\d?", spelt):
        guesses = [spelt]
    if guesses:
        return SliceError(f"unknown target {quoted(text)}; did you mean {guesses[0]!r}?")
    return SliceError(unknown_name("target", text, names))
