"""Telling a model file's format."""

import os
from pathlib import Path
from typing import Literal

from stridecut.errors import SliceError, quoted

type ModelPath = str | os.PathLike[str]
type Format = Literal["onnx", "tflite", "graphdef"]

SUFFIXES = (".onnx", ".tflite", ".pb")

_ONNX_START = b"\x08"  # the tag of ir_version
_GRAPHDEF_STARTS = (b"\x0a", b"\x12", b"\x22")  # the tags of node, library and versions


def is_model_path(text: str) -> bool:
    """Whether a command's argument names a model file, and is not a slice."""
    return text.lower().endswith(SUFFIXES) or os.path.isfile(text)


def shown(path: ModelPath) -> str:
    return quoted(os.fspath(path), 300)


def format_of(path: ModelPath) -> Format:
    """Tell the format from the file's first bytes, since `.pb` is used for several."""
    file = Path(path)
    if not file.is_file():
        reason = "is not a regular file" if file.exists() else "does not exist"
        raise SliceError(f"the model {shown(path)} {reason}")
    with file.open("rb") as stream:
        head = stream.read(8)
    if head[4:] == b"TFL3":
        return "tflite"
    if file.name == "saved_model.pb" and head.startswith(_ONNX_START):
        raise SliceError(f"{shown(path)} is a SavedModel; freeze it to a GraphDef first")
    if head.startswith(_ONNX_START) or file.suffix.lower() == ".onnx":
        return "onnx"
    if head.startswith(_GRAPHDEF_STARTS):
        return "graphdef"
    raise SliceError(f"{shown(path)} is not an ONNX, TFLite or binary GraphDef model")


def require_onnx(path: ModelPath) -> None:
    if (found := format_of(path)) != "onnx":
        kind = "TFLite" if found == "tflite" else "GraphDef"
        raise SliceError(f"{shown(path)} is a {kind} file, and this needs an ONNX model")


def damaged(path: ModelPath, kind: str, reason: object) -> SliceError:
    return SliceError(f"{shown(path)} is truncated, damaged or not a {kind} model: {reason}")
