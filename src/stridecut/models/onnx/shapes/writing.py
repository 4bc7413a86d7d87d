"""Writing what the analysis found into a model's annotations."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from onnx import FunctionProto, GraphProto, TensorShapeProto, TypeProto, ValueInfoProto, helper

from stridecut.models.onnx.io import BodyProto, bodies, subgraphs
from stridecut.models.onnx.shapes.results import Analysis, Body, Tensor
from stridecut.models.onnx.shapes.symbols import ANONYMOUS
from stridecut.symbolic import Expr, Int, Symbol, eq, ne, substitute, symbols_of

type Sizes = tuple[int | Expr | None, ...]
"""`None` is an axis whose size differs between calls of a function."""

_OUR_FRESH = re.compile(r"\bunk\d+(_\d+)?\b")
# What exporters and other inference tools call an axis that they know nothing of.
_GENERATED = re.compile(r"unk__\d+|[A-Z][A-Za-z].+_dim_\d+|.+_o\d+__?d\d+|_d\d+|u\d+")
_TRACED = re.compile(r"s\d+")  # PyTorch's own name for an input size


class Writer:
    """Replaces what the analysis knows better, and leaves the rest of a declaration alone."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.symbols = analysis, analysis.symbols
        self.kept: set[str] = set()
        """The main graph's tensors that keep a declared rank or size that is not proved."""
        self.labels: dict[str, str] = {}
        """The file's own names for fresh symbols."""
        self._disputed: set[str] = set()
        self._learn_names()
        self.text_of = cache(self._text_of)
        self._type_of = cache(self._new_type)
        self._is_determined = cache(self.symbols.determine)

    def _learn_names(self) -> None:
        graph, main = self.analysis.model.proto.graph, self.analysis.main
        meanings: dict[str, Int] = {}
        for value in (*graph.output, *graph.value_info) if self.analysis.origins else graph.output:
            dims, shape = value.type.tensor_type.shape.dim, main.tensor(value.name).shape or ()
            for dim, size in zip(dims, shape, strict=True) if len(dims) == len(shape) else ():
                if not self._is_name(dim) or _GENERATED.fullmatch(label := dim.dim_param):
                    continue
                first = meanings.setdefault(label, size)
                if self.symbols.determine(first - size) and not main.facts.proves(eq(first, size)):
                    self._disputed.add(label)
                elif first == size and type(size) is Symbol and not self.symbols.determine(size):
                    self.labels.setdefault(size.name, label)

    def _is_name(self, dim: TensorShapeProto.Dimension) -> bool:
        """Whether a label only names an axis, and claims nothing about the inputs' sizes."""
        label = dim.dim_param
        if not isinstance(label, str) or label in ANONYMOUS or self.symbols.read(dim) is not None:
            return False
        return label not in self._disputed and not _OUR_FRESH.search(label)

    def _is_generated(self, label: str) -> bool:
        """Whether a label is a tool's placeholder or formula, and no name that anyone chose."""
        words = re.findall(r"\w+", label) if re.search(r"[(*/+]", label) else []
        return bool(_GENERATED.fullmatch(label)) or any(
            [
                w in self.symbols.axes or _GENERATED.fullmatch(w) or _TRACED.fullmatch(w)
                for w in words
            ]
        )

    def named(self, size: Int) -> Int:
        """Return a size with the file's names in place of fresh symbols."""
        names = {s: self.labels[s] for s in symbols_of(size) if s in self.labels}
        plain = {
            name: Symbol(label) for name, label in names.items() if self.symbols.is_free(label)
        }
        return substitute(size, plain) if plain else size

    def _text_of(self, size: Expr) -> str:
        label = self.labels.get(size.name) if type(size) is Symbol else None
        return label or self.symbols.write(self.named(size))

    def _new_type(self, dtype: int, shape: Sizes | None) -> TypeProto:
        sizes = [self.text_of(n) if isinstance(n, Expr) else n for n in shape or ()]
        return helper.make_tensor_type_proto(dtype, None if shape is None else sizes)

    def write(self) -> None:
        proto = self.analysis.model.proto
        calls: dict[int, list[Body]] = {}
        for body in self.analysis.bodies:
            if body.guard is not False:  # of one that never runs, anything could be proved
                calls.setdefault(id(body.proto), []).append(body)
        self._name_inputs(proto.graph)
        holders = list(bodies(proto)) if len(calls) > 1 else [proto.graph]
        # A vendor's op, such as a beam search, reads its settings from its graphs' declarations.
        vendors = [
            node for holder in holders if len(calls) > 1 for node in holder.node if node.domain
        ]
        settings = {id(graph) for node in vendors for _, graph in subgraphs(node)}
        for holder in holders:
            if not (found := calls.get(id(holder))):
                continue
            if isinstance(holder, FunctionProto):
                if proto.ir_version >= 10:  # functions hold no annotations before
                    self._write_inside(holder, found, ())
                continue
            is_main = found[0] is self.analysis.main
            if id(holder) not in settings:
                for value in holder.output if is_main else (*holder.input, *holder.output):
                    self._restate(value, found, is_output=is_main)
            self._write_inside(holder, found, [value.name for value in holder.output])

    def _name_inputs(self, graph: GraphProto) -> None:
        """Give each unnamed input axis its symbol, since annotations speak of it."""
        for value in graph.input:
            shape = self.symbols.shapes.get(value.name) or ()
            for dim, size in zip(value.type.tensor_type.shape.dim, shape, strict=False):
                if not isinstance(size, int) and str(size) not in self.symbols.labels:
                    dim.dim_param = str(size)

    def _write_inside(self, holder: BodyProto, calls: list[Body], outputs: Sequence[str]) -> None:
        done = {"", *outputs}
        for value in holder.value_info:
            self._restate(value, calls, is_output=value.name in done)
            done.add(value.name)
        add, first = holder.value_info.add, calls[0].tensors
        types: dict[int, TypeProto | None] = {}  # by identity, as most tensors are repeats
        for name in [name for node in holder.node[:] for name in node.output[:]]:
            if name not in done and isinstance(name, str):
                if (key := id(first.get(name))) not in types or len(calls) > 1:
                    dtype, shape = _shared([body.tensor(name) for body in calls])
                    types[key] = self._type_of(dtype, shape) if dtype else None
                if kind := types[key]:
                    add(name=name, type=kind)

    def _restate(self, value: ValueInfoProto, calls: list[Body], is_output: bool) -> None:
        """Correct a declared shape. The element type stays: runtimes refuse a wrong one."""
        kind, tensors = value.type, [body.tensor(value.name) for body in calls]
        while (field := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
            kind = getattr(kind, field).elem_type
            tensors = [item for tensor in tensors for item in tensor.items or [Tensor()]]
        declared, (dtype, shape) = kind.tensor_type, _shared(tensors)
        if field not in (None, "tensor_type") or not (dtype := declared.elem_type or dtype):
            return
        is_main = calls[0] is self.analysis.main
        if shape is None:
            # ONNX's checker wants a rank on the model's outputs, even where none always holds.
            if any([tensor.ranks_vary for tensor in tensors]) and not (is_main and is_output):
                declared.ClearField("shape")
            elif is_main and declared.HasField("shape"):
                self.kept.add(value.name)
            return
        ours, dims = self._type_of(dtype, shape).tensor_type, declared.shape.dim
        if not declared.HasField("shape") or len(dims) != len(shape):
            declared.CopyFrom(ours)
            return
        if declared == ours:
            return
        declared.elem_type = dtype
        for dim, size, found in zip(dims, shape, ours.shape.dim, strict=True):
            if not self._stands(dim, size, calls[0], is_output):
                dim.ClearField("value")
                dim.MergeFrom(found)
            elif is_main and not self._is_determined(size) and not self._is_name(dim):
                self.kept.add(value.name)

    def _stands(
        self, dim: TensorShapeProto.Dimension, size: Int | None, body: Body, is_output: bool
    ) -> bool:
        """Whether a declared size stays, in place of the one that was found."""
        is_determined = size is not None and self._is_determined(size)
        if is_determined and not is_output:
            return False
        if self._is_name(dim):
            return not (is_determined and self._is_generated(dim.dim_param))
        if (
            size is None
            or (claim := self.symbols.read(dim)) is None
            or " if " in str(dim.dim_param)
        ):
            return False
        if is_determined:
            return bool(dim.dim_param) and body.facts.proves(eq(claim, size))
        fixed = self.analysis.varying.isdisjoint(symbols_of(size))
        return fixed and not body.facts.proves(ne(claim, size))


def _shared(tensors: Iterable[Tensor]) -> tuple[int, Sizes | None]:
    """Return the element type and the sizes that all of these have."""
    first, *others = tensors
    if not others:
        return first.dtype, first.shape
    if any([tensor.dtype != first.dtype for tensor in others]):
        return 0, None
    shapes = [tensor.shape for tensor in (first, *others) if tensor.shape is not None]
    if len(shapes) <= len(others) or len(set(map(len, shapes))) > 1:
        return first.dtype, None
    axes = zip(*shapes, strict=True)
    return first.dtype, tuple([axis[0] if len(set(axis)) == 1 else None for axis in axes])
