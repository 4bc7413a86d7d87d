"""Loading optional dependencies."""

from importlib import import_module
from types import ModuleType

from stridecut.errors import SliceError


def require(module: str, extra: str) -> ModuleType:
    """Import a module, or raise `SliceError` with the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SliceError(
            f"this needs {module} ({error}); install it from the stridecut folder with: "
            f'pip install ".[{extra}]"'
        ) from None
