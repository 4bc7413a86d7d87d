"""Shape rules that users write for their own ops."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stridecut.core.scope import Shape
from stridecut.errors import SliceError, quoted
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.symbolic import Bool, Int, as_int

if TYPE_CHECKING:
    from stridecut.models.onnx.shapes.rules.call import Call

type Sizes = Sequence[Int | None]
type Answer = Sizes | Output | list[Sizes | Output | None] | None

USER_RULES: dict[tuple[str, str], Callable[[Call], list[Tensor]]] = {}
"""By domain and op type. These come before stridecut's own."""


class Output(NamedTuple):
    shape: Sizes | None
    dtype: int


class _UnknownRank(Exception):
    pass


class RuleNode:
    """What a `shape_rule` sees of a node. A size is an `int` or an expression in symbols."""

    def __init__(self, call: Call) -> None:
        from onnx.helper import get_attribute_value

        self._call = call
        values = {name: get_attribute_value(a) for name, a in call.attributes.items()}
        self.attributes = {
            name: value.decode(errors="replace") if isinstance(value, bytes) else value
            for name, value in values.items()
        }
        """The node's attributes, as Python values."""

    def has(self, position: int) -> bool:
        """Whether an optional input is given."""
        return self._call.has(position)

    def shape(self, position: int = 0) -> Shape:
        """Return an input's shape. If its rank is unknown the rule ends, with no answer."""
        if not self.has(position):
            raise IndexError(f"the node has no input {position}")
        if (shape := self._call[position].shape) is None:
            raise _UnknownRank
        return shape

    def values(self, position: int) -> tuple[Int | float | None, ...] | None:
        """Return the elements of a small input, such as a list of sizes. `None` is unknown."""
        from stridecut.models.onnx.shapes.rules.floats import Ratio

        values = self._call[position].values
        return values and tuple([None if isinstance(v, Ratio) else v for v in values])

    def require(self, condition: Bool) -> None:
        """State a condition on sizes without which the op fails."""
        self._call.require(condition, "its rule requires {}", condition)

    def output(self, shape: Sizes | None, dtype: int) -> Output:
        """Return a shape with an element type, such as `onnx.TensorProto.INT64`."""
        return Output(shape, dtype)


def shape_rule[F: Callable[[RuleNode], Answer]](domain: str, op_type: str) -> Callable[[F], F]:
    """Register a function that gives the shapes of an op's outputs. It replaces any earlier rule.

    It takes a `RuleNode`, and returns a shape, or a list with one for each output. `None` is an
    unknown size or rank. An output has the element type that the file declares, or else the
    first input's. What the function raises is reported as a `SliceError`.

    >>> @shape_rule("com.example", "Halve")
    ... def halve(node):
    ...     *rows, width = node.shape(0)
    ...     return (*rows, width // 2)
    >>> from onnx.parser import parse_model
    >>> from stridecut.models import shapes
    >>> shapes(parse_model('''<ir_version: 8, opset_import: ["": 18, "com.example": 1]>
    ...     g (float[b, n] x) => (float[?, ?] y) { y = com.example.Halve(x) }''')).tensors["y"]
    (b, n // 2)
    """
    if not isinstance(domain, str) or not isinstance(op_type, str) or not op_type:
        raise SliceError('a rule needs a domain and an op type: shape_rule("com.example", "Op")')

    def register(function: F) -> F:
        def apply(call: Call) -> list[Tensor]:
            try:
                return _tensors(call, function(RuleNode(call)))
            except _UnknownRank:
                return []
            except Exception as error:
                raise SliceError(
                    f"the shape rule for {op_type} failed on the node {quoted(call.loss().node)}: "
                    f"{type(error).__name__}: {error}"
                ) from error

        USER_RULES["" if domain == "ai.onnx" else domain, op_type] = apply
        return function

    return register


def _tensors(call: Call, answer: Answer) -> list[Tensor]:
    several = isinstance(answer, list | tuple) and any(isinstance(a, list | tuple) for a in answer)
    answers = answer if several and not isinstance(answer, Output) else [answer]
    assert isinstance(answers, list | tuple)
    tensors = []
    for name, found in zip(call.node.output, answers, strict=False):
        declared = call.body.declared.get(name)
        dtype = (declared and declared.elem_type) or call[0].dtype
        shape, dtype = found if isinstance(found, Output) else (found, dtype)
        if shape is not None and not isinstance(shape, list | tuple):
            raise TypeError(f"a shape is a tuple of sizes, not {quoted(shape)}")
        sizes = [None if size is None else as_int(size, "a size") for size in shape or ()]
        if any(isinstance(size, int) and size < 0 for size in sizes):
            raise ValueError(f"the shape {shape} has a negative size; None is an unknown one")
        sized = tuple([call.sized(size, "a size") for size in sizes])
        tensors.append(Tensor(dtype, None if shape is None else sized))
    return tensors
