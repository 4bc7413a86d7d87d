import sys
from importlib import import_module
from importlib.machinery import SourceFileLoader

import pytest

from stridecut.after_import import import_after


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "their_library.py").write_text("ready = True")
    yield (tmp_path / "our_hooks.py").write_text
    for name in ("their_library", "our_hooks"):
        sys.modules.pop(name, None)


def test_ours_follows_theirs_and_leaves_no_trace(write_module):
    write_module("from their_library import ready")
    finders = list(sys.meta_path)
    import_after("their_library", "our_hooks")
    assert "our_hooks" not in sys.modules
    theirs = import_module("their_library")
    assert sys.modules["our_hooks"].ready
    assert type(theirs.__loader__) is type(theirs.__spec__.loader) is SourceFileLoader
    assert sys.meta_path == finders


def test_a_hook_that_fails_does_not_break_their_import(write_module):
    write_module("from their_library import a_name_that_has_gone")
    import_after("their_library", "our_hooks")
    with pytest.warns(RuntimeWarning, match="our_hooks could not be loaded"):
        assert import_module("their_library").ready


def test_a_finder_with_only_the_old_methods_is_passed_over(write_module, monkeypatch):
    write_module("from their_library import ready")
    monkeypatch.setattr(sys, "meta_path", [object(), *sys.meta_path])
    import_after("their_library", "our_hooks")
    import_module("their_library")
    assert sys.modules["our_hooks"].ready
