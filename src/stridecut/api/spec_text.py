"""Specs as text: an index, an op's or a chain's `repr`, or their JSON."""

import ast
import json
import re
from collections.abc import Mapping

from stridecut.core.text import parse_indices, parse_source, read_bound
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.registry import build_op
from stridecut.dialects.numpy import BasicIndex
from stridecut.errors import InvalidSliceError, quoted
from stridecut.symbolic.text import clean, dotted_name, source_of, without_comments

_CALL = re.compile(r"(?!(?:slice|min|max|abs|np\.u?int\d+) ?\()[^\W\d][\w.]* ?\(.*\);?$")
_NEXT_CALL = re.compile(r"\) (?=[\w.]+\(\w+=)")
_JSON = re.compile(r"\[? ?\{|\[ ?\]$")
_ARRAY_MAKERS = ("np.array", "np.asarray", "numpy.array", "array", "torch.tensor", "tensor")
_WORDS = {"true": True, "false": False, "null": None}


def parse_spec(text: str) -> list[Op]:
    source = clean(without_comments(text))
    if _JSON.match(source):
        try:
            records = json.loads(source)
        except ValueError as error:
            raise InvalidSliceError(f"cannot read {quoted(text)} as JSON: {error}") from None
        if isinstance(records, dict):
            records = records.get("ops", [records])
        return [
            op_of_record(record) for record in (records if isinstance(records, list) else [records])
        ]
    if _CALL.match(source):
        # `stridecut convert` prints a chain as one op a line.
        source = _NEXT_CALL.sub("), ", source.removesuffix(";"))
        tree = parse_source(source, text, "an op")
        calls = tree.elts if isinstance(tree, ast.Tuple) else [tree]
        return [op for call in calls for op in _ops_of_call(call)]
    return [BasicIndex.of(index) for index in parse_indices(source)]


def op_of_record(record: object) -> Op:
    """Read `{"op": name, "attrs": {...}}`."""
    if isinstance(record, Mapping) and isinstance(record.get("attrs"), Mapping):
        return build_op(record.get("op", record.get("name")), record["attrs"])
    raise InvalidSliceError(
        f'an op is written {{"op": ..., "attrs": {{...}}}}, not {quoted(record)}'
    )


def _ops_of_call(node: ast.expr) -> list[Op]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return parse_spec(node.value)
    if not isinstance(node, ast.Call):
        raise InvalidSliceError(
            f"{source_of(node)} is not an op, such as onnx.Slice(starts=[1], ends=[4])"
        )
    name: object = dotted_name(node.func).removeprefix("sc.").removeprefix("stridecut.")
    positional = node.args
    if name == "chain" and not node.keywords:
        return [op for part in positional for op in _ops_of_call(part)]
    if name == "op" and positional:
        name, positional = _value(positional[0]), positional[1:]
    if name in (*_ARRAY_MAKERS, "range"):
        return [BasicIndex.of(index) for index in parse_indices(ast.unparse(node))]
    attrs = {str(keyword.arg): _value(keyword.value) for keyword in node.keywords}
    if positional or len(attrs) < len(node.keywords):
        raise InvalidSliceError(
            f"{source_of(node)}: give each attribute once, by name, as in starts=[1]"
        )
    return [build_op(name, attrs)]


def _value(node: ast.expr) -> object:
    if isinstance(node, ast.List | ast.Tuple):
        return [_value(item) for item in node.elts]
    if isinstance(node, ast.Call) and node.args and dotted_name(node.func) in _ARRAY_MAKERS:
        return _value(node.args[0])
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name) and node.id in _WORDS:
        return _WORDS[node.id]
    return read_bound(node)
