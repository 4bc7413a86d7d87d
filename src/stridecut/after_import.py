"""Loading one of our modules as soon as another library's has been imported, and no earlier.

`torch.compile` must know our hooks before it traces `np.s_[...]`, which can come before any
call of ours, and PyTorch has no way to register them short of importing its compiler. So a
finder waits in `sys.meta_path`. It passes on every other module, and leaves when it is done.
"""

import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType


def import_after(theirs: str, ours: str) -> None:
    """Import `ours` once `theirs` has been imported, which may be now."""
    if theirs in sys.modules:
        _import(ours)
    else:
        sys.meta_path.insert(0, _Finder(theirs, ours))


def _import(ours: str) -> None:
    try:
        import_module(ours)
    except Exception as error:  # the other library's import must not fail for our sake
        warnings.warn(f"{ours} could not be loaded: {error!r}", RuntimeWarning, stacklevel=2)


class _Finder:
    def __init__(self, theirs: str, ours: str) -> None:
        self.theirs, self.ours = theirs, ours

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == self.theirs and self in sys.meta_path:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                # Python, too, passes over a finder that has only the old methods.
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                    spec.loader = _Loader(self, spec)  # type: ignore[assignment]
                    return spec
        return None


class _Loader:
    """Stands in for a module's own loader until the module runs."""

    def __init__(self, finder: _Finder, spec: ModuleSpec) -> None:
        assert spec.loader
        self.finder, self.spec, self.loader = finder, spec, spec.loader

    def __getattr__(self, name: str) -> object:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.spec.loader = self.loader
        self.loader.exec_module(module)
        if self.finder in sys.meta_path:
            sys.meta_path.remove(self.finder)
            _import(self.finder.ours)
