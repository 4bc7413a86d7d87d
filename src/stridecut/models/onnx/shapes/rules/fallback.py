"""ONNX's own inference for one node, with our sizes passed through it as names."""

from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, TensorProto, TypeProto, helper

from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import Call
from stridecut.symbolic import Int

type Sizes = tuple[int | str | None, ...] | None
type Described = tuple[int, Sizes, tuple[float, ...] | None]

_MAX_CACHED_ATTRIBUTES = 4_096  # bytes
_PROBE = 5_040  # a size that most divisors go into


def knows(domain: str, op: str) -> bool:
    return isinstance(op, str) and isinstance(domain, str) and onnx.defs.has(op, domain)


def infer(call: Call, domain: str, version: int, trust_sizes: bool) -> list[Tensor]:
    """Return the outputs as ONNX infers them: nothing for an op that it does not know."""
    names: dict[Int, str] = {}

    def name_of(size: Int) -> int | str:
        return size if isinstance(size, int) else names.setdefault(size, f"d{len(names)}")

    def describe(tensor: Tensor) -> Described:
        sizes = None if tensor.shape is None else tuple(map(name_of, tensor.shape))
        constant = all([isinstance(value, int | float) for value in tensor.values or ()])
        return tensor.dtype, sizes, tensor.values if constant else None

    inputs = tuple([tensor and describe(tensor) for tensor in call.inputs])
    attributes = tuple([attribute.SerializeToString() for attribute in call.attributes.values()])
    small = sum(map(len, attributes)) <= _MAX_CACHED_ATTRIBUTES
    ask = partial(
        _infer if small else _infer.__wrapped__,
        call.node.op_type, domain, version, attributes, len(call.node.output),
    )  # fmt: skip
    outputs = ask(inputs)
    if names and trust_sizes:
        trial = ask(tuple([given and (given[0], _probed(given[1]), given[2]) for given in inputs]))
        pairs = zip(outputs, trial or repeat((0, None)), strict=False)
        outputs = [(dtype, _confirmed(named, probed)) for (dtype, named), (_, probed) in pairs]
    sizes = {name: size for size, name in names.items()}

    def read(size: int | str | None) -> Int:
        if trust_sizes and size is not None and (isinstance(size, int) or size in sizes):
            return size if isinstance(size, int) else sizes[size]
        return call.fresh()

    return [Tensor(dtype, shape and tuple(map(read, shape))) for dtype, shape in outputs]  # type: ignore[arg-type]


def function_body(call: Call, domain: str, version: int) -> FunctionProto | None:
    """Return the nodes by which ONNX defines an op, with the defaults of its attributes."""
    node = NodeProto(op_type=call.node.op_type, domain=domain)
    try:
        schema = onnx.defs.get_schema(node.op_type, version, domain)
        node.input.extend([f"in{i}" if tensor else "" for i, tensor in enumerate(call.inputs)])
        node.output.extend(call.node.output)
        node.attribute.extend(call.attributes.values())
        function = _definition(schema, version, node, call.operands)
    except Exception:  # it has none, or its builder refuses the node
        return None
    defaults = [attribute.default_value for attribute in schema.attributes.values()]
    function.attribute_proto.extend([default for default in defaults if default.type])
    return function


def _definition(schema: Any, version: int, node: NodeProto, inputs: list[Tensor]) -> FunctionProto:
    if not schema.has_context_dependent_function:
        latest = max(v for v in schema.function_opset_versions if v <= version)
        return FunctionProto.FromString(schema.get_function_with_opset_version(latest))
    latest = max(v for v in schema.context_dependent_function_opset_versions if v <= version)
    types = [static_type(tensor).SerializeToString() for tensor in inputs]
    build = schema.get_context_dependent_function_with_opset_version
    return FunctionProto.FromString(build(latest, node.SerializeToString(), types))


def static_type(tensor: Tensor) -> TypeProto:
    """Return a tensor's type, with those of its sizes that are numbers."""
    sizes = [size if isinstance(size, int) else None for size in tensor.shape or ()]
    return helper.make_tensor_type_proto(tensor.dtype, None if tensor.shape is None else sizes)


def _probed(sizes: Sizes) -> Sizes:
    return sizes and tuple([_PROBE if isinstance(size, str) else size for size in sizes])


def _confirmed(sizes: Sizes, probed: Sizes) -> Sizes:
    """Keep the sizes that a trial with numbers bears out: some ops' inference reads a name as 0."""
    if sizes is None or probed is None:
        return sizes and tuple([size if isinstance(size, str) else None for size in sizes])
    triples = zip(sizes, _probed(sizes) or (), probed, strict=False)
    return (
        tuple([n if a == b else None for n, a, b in triples]) if len(probed) == len(sizes) else None
    )


@lru_cache(maxsize=4_096)
def _infer(
    op: str,
    domain: str,
    version: int,
    attributes: tuple[bytes, ...],
    count: int,
    inputs: tuple[Described | None, ...],
) -> list[tuple[int, Sizes]]:
    given = {f"in{position}": described for position, described in enumerate(inputs) if described}
    if not all([dtype for dtype, _, _ in given.values()]):
        return []
    try:
        node = NodeProto(op_type=op, domain=domain, output=[f"out{i}" for i in range(count)])
        node.input.extend([f"in{i}" if described else "" for i, described in enumerate(inputs)])
        node.attribute.extend(map(AttributeProto.FromString, attributes))
        types = {name: helper.make_tensor_type_proto(d, n) for name, (d, n, _) in given.items()}
        data: dict[str, TensorProto] = {
            name: helper.make_tensor(name, dtype, sizes, values)  # type: ignore[arg-type]
            for name, (dtype, sizes, values) in given.items()
            if values is not None
        }
        schema = onnx.defs.get_schema(op, version, domain)
        opsets = [helper.make_opsetid(domain, version)]
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, data, None, opsets)
    except Exception:  # its C++ errors arrive as many unrelated types
        return []
    return [_read_type(found.get(name, TypeProto())) for name in node.output]


def _read_type(kind: TypeProto) -> tuple[int, Sizes]:
    tensor = kind.tensor_type
    if not tensor.HasField("shape"):
        return tensor.elem_type, None
    sizes = [
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in tensor.shape.dim
    ]
    return tensor.elem_type, tuple(sizes)
