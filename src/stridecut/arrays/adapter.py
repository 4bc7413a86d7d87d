"""What an adapter provides. Each is a module in `adapters`, and `dispatch` names its arrays."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from stridecut.api import spec as specs

type Spec = specs.Spec  # an alias is evaluated lazily, so the engine need not be loaded
type Array = Any
"""An array of any library."""


class Cast(NamedTuple):
    """`dtype`, `scale` and `shift` as the user gave them. At least one is not `None`."""

    dtype: Array
    scale: Array
    shift: Array


class Windows(NamedTuple):
    """The arguments of `windows`. Only `size` and `axes` have been read, and not against `x`."""

    starts: Array
    size: tuple[int, ...]
    axes: tuple[int, ...]
    fill: Array


class Adapter(Protocol):
    """The public functions for one kind of array, each of which checks before it writes."""

    def view(self, x: object, spec: Spec, /) -> object: ...

    def copy(self, x: object, spec: Spec, out: object, cast: Cast | None = None, /) -> object: ...

    def copy_many(
        self, x: object, specs: list[Spec], out: Sequence[object] | None, /
    ) -> list[Array]:
        """`out`, if given, has one array for each spec."""

    def stack(
        self, xs: list[Array], specs: list[Spec], out: object, cast: Cast | None, /
    ) -> object:
        """There is at least one array, a spec for each, and all belong to this adapter."""

    def windows(self, x: object, windows: Windows, out: object, cast: Cast | None, /) -> object: ...

    def assign(self, x: object, spec: Spec, value: object, /) -> Array: ...

    def grad(self, dy: object, spec: Spec, shape: Iterable[int], out: object, /) -> object: ...
