"""Loading modules on first use, safely among threads and across a fork."""

import os
import sys
import threading
from importlib import import_module
from types import ModuleType

LOCK = threading.RLock()
"""Held while a part of stridecut loads or compiles, so that no child inherits one half done."""


def load(name: str) -> ModuleType:
    """Import a module of stridecut, such as `"api.spec"`."""
    with LOCK:
        return import_module(f"stridecut.{name}")


def _finish_loading() -> None:
    LOCK.acquire()
    for name in list(sys.modules):
        if name.startswith("stridecut."):
            import_module(name)  # waits for a thread that is in a plain `import` of it


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_finish_loading, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
