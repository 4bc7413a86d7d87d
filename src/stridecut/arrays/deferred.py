"""`op`, `chain` and `bind` inside a function that `torch.compile` traces.

Its tracer cannot follow a parser, and must keep sizes symbolic, so there these calls only
record a recipe. Anywhere else they are the functions of `api.spec`.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from stridecut.api.spec import Chain, Spec, bind, chain, op, ops_of
from stridecut.dialects.base.op import Op

__all__ = ["Deferred", "bind", "chain", "op", "traced_as"]

Function = TypeVar("Function", bound=Callable[..., Any])

BUILDERS: dict[str, Callable[..., Any]] = {"op": op, "chain": chain, "bind": bind}


def traced_as(stand_in: Callable[..., Any]) -> Callable[[Function], Function]:
    """Have `torch.compile` trace `stand_in` wherever the decorated function is called."""

    def decorate(function: Function) -> Function:
        function.__dict__["_torchdynamo_inline"] = stand_in
        return function

    return decorate


class Deferred(Chain):
    """A call that has not run yet. If it leaves the traced code, it acts as its result."""

    arguments: tuple[Any, ...]
    named: dict[str, Any]

    def __init__(self, builder: str) -> None:
        self.builder = builder

    def of(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Deferred:
        """Not part of `__init__`: the tracer fixes the bounds of slices given to a constructor."""
        self.arguments, self.named = arguments, named
        return self

    @cached_property
    def result(self) -> Any:
        return BUILDERS[self.builder](*self.arguments, **self.named)

    @property
    def ops(self) -> tuple[Op, ...]:  # type: ignore[override]
        return ops_of(self.result)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.result, name)

    def __eq__(self, other: object) -> bool:
        return bool(self.result == (other.result if isinstance(other, Deferred) else other))

    def __hash__(self) -> int:
        return hash(self.result)

    def __repr__(self) -> str:
        return repr(self.result)


def _op(name: str, /, **attrs: Any) -> Deferred:
    return Deferred("op").of((name,), attrs)


def _chain(*specs: Spec) -> Deferred:
    return Deferred("chain").of(specs, {})


def _bind(spec: Spec, /, **values: Any) -> Deferred:
    return Deferred("bind").of((spec,), values)


def _keep_integers(self: Op) -> None:
    """Stand in for an op class's checks, which run when the graph rebuilds the op."""
    for key in self.__dataclass_fields__:  # type: ignore[attr-defined]
        if key in vars(self):
            object.__setattr__(self, key, _as_tuples(getattr(self, key)))


def _as_tuples(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple([_as_tuples(item) for item in value])
    if value is None or isinstance(value, int):
        return value
    import torch

    torch._dynamo.graph_break("stridecut: use sc.op for attributes that are not integers")


traced_as(_keep_integers)(Op.__post_init__)
traced_as(_op)(op)
traced_as(_chain)(chain)
traced_as(_bind)(bind)
