"""Inlining the local functions that hold slices, since each call has its own sizes."""

from onnx import FunctionProto, ModelProto, defs, inliner

from stridecut.models.onnx import io


def inline_slicing_functions(proto: ModelProto) -> ModelProto:
    """Return the model with no Slice in a function, or as it is if that would change an op."""
    calls: dict[tuple[str, str], set[tuple[str, str]]] = {}
    for function in proto.functions:  # the overloads of a name are inlined together
        calls.setdefault((function.domain, function.name), set()).update(_called(function))
    slicing = {("", "Slice"), ("ai.onnx", "Slice")}
    while more := {key for key, called in calls.items() if called & slicing} - slicing:
        slicing |= more
    left = slicing & calls.keys()
    if not _share_opsets(proto, [f for f in proto.functions if (f.domain, f.name) in left]):
        return proto
    while outermost := left.difference(*[calls[key] for key in left]):
        _state_defaults(proto)
        proto = inliner.inline_selected_functions(proto, sorted(outermost))
        left -= outermost
    return proto


def _called(function: FunctionProto) -> set[tuple[str, str]]:
    return {(node.domain, node.op_type) for body in io.nested([function]) for node in body.node}


def _share_opsets(proto: ModelProto, functions: list[FunctionProto]) -> bool:
    """Give the model and the functions one version of each domain, if each op stays the same.

    ONNX's inliner refuses two versions, and forgets a domain that only a function imports.
    """
    imports = [(function, opset) for function in functions for opset in function.opset_import]
    own = {opset.domain: opset.version for opset in proto.opset_import}
    versions = {opset.domain: opset.version for _, opset in imports} | own
    if any(
        _revision(op_type, domain, opset.version) != _revision(op_type, domain, versions[domain])
        for function, opset in imports
        for domain, op_type in _called(function)
        if domain == opset.domain
    ):
        return False
    for _, opset in imports:
        opset.version = versions[opset.domain]
    for domain in sorted(versions.keys() - own.keys()):
        proto.opset_import.add(domain=domain, version=versions[domain])
    return True


def _revision(op_type: str, domain: str, version: int) -> int:
    """Return the opset in which an op last changed. One that ONNX does not know may in any."""
    try:
        return defs.get_schema(op_type, version, domain).since_version
    except defs.SchemaError:
        return version


def _state_defaults(proto: ModelProto) -> None:
    """ONNX's inliner drops the default attributes of a function, so each call must state them."""
    defaults = {(f.domain, f.name, f.overload): f.attribute_proto for f in proto.functions}
    for graph in io.nested([proto.graph]):
        for node in graph.node:
            given = {attribute.name for attribute in node.attribute}
            listed = defaults.get((node.domain, node.op_type, node.overload), ())
            node.attribute.extend([default for default in listed if default.name not in given])
