"""The part of TensorFlow's GraphDef schema that slices need, so that TensorFlow is not."""

from collections.abc import Callable
from functools import cache
from typing import Any

from stridecut.extras import require

type Message = Any
"""A protobuf message whose class is made at run time."""

# Each field is (name, number, type), and `[]` marks a repeated one. Protobuf skips the fields
# that are left out, and on the wire a map is a list of entries.
_MESSAGES = {
    "Dim": [("size", 1, "int64")],
    "Shape": [("dim", 2, "Dim[]"), ("unknown_rank", 3, "bool")],
    "Tensor": [
        ("dtype", 1, "int32"),
        ("shape", 2, "Shape"),
        ("content", 4, "bytes"),
        ("int_val", 7, "int32[]"),
        ("int64_val", 10, "int64[]"),
    ],
    "List": [("shape", 7, "Shape[]")],
    "Value": [
        ("list", 1, "List"),
        ("i", 3, "int64"),
        ("shape", 7, "Shape"),
        ("tensor", 8, "Tensor"),
        ("placeholder", 9, "string"),
    ],
    "Attribute": [("key", 1, "string"), ("value", 2, "Value")],
    "Node": [
        ("name", 1, "string"),
        ("op", 2, "string"),
        ("input", 3, "string[]"),
        ("attr", 5, "Attribute[]"),
    ],
    "Argument": [("name", 1, "string")],
    "Signature": [("name", 1, "string"), ("input_arg", 2, "Argument[]")],
    "Attributes": [("attr", 1, "Attribute[]")],
    "ArgumentAttributes": [("position", 1, "uint32"), ("value", 2, "Attributes")],
    "Function": [
        ("signature", 1, "Signature"),
        ("node", 3, "Node[]"),
        ("arg_attr", 7, "ArgumentAttributes[]"),
    ],
    "Library": [("function", 1, "Function[]")],
    "Versions": [("producer", 1, "int32")],
    "Graph": [("node", 1, "Node[]"), ("library", 2, "Library"), ("versions", 4, "Versions")],
}


@cache
def message_class(name: str) -> Callable[[], Message]:
    """Return the protobuf class that reads one of the messages above."""
    descriptors = require("google.protobuf.descriptor_pb2", "graphdef")
    from google.protobuf import descriptor_pool, message_factory

    file = descriptors.FileDescriptorProto(name="graphdef.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for field_name, number, spelled in fields:
            kind = spelled.removesuffix("[]")
            label = "LABEL_OPTIONAL" if kind == spelled else "LABEL_REPEATED"
            field = message.field.add(name=field_name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
