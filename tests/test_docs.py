"""Every example in the manual runs, and prints what the manual says."""

import doctest
import re
import shlex
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

import stridecut as sc

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
EXTRAS = [
    "onnx",
    "onnxruntime",
    "onnx_ir",
    "tflite",
    "google",
    "torch",
    "jax",
    "dask",
    "h5py",
    "zarr",
    "sympy",
    "safetensors",
]


def fail(report):
    """Fail with this report, unless the example only lacks an extra, as on a base install."""
    missing = re.search(r"No module named '(\w+)", report)
    if missing and missing[1] in EXTRAS:
        pytest.importorskip(missing[1])
    pytest.fail(report)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples(page, cli, tmp_path, monkeypatch):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for kind, text in BLOCK.findall(page.read_text("utf-8")):
        if kind == "console":
            for example in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                line, _, wanted = example.replace("\\\n", " ").partition("\n")
                program, *arguments = shlex.split(line)
                assert program == "stridecut"
                _, out, err = cli(*arguments)
                if not doctest.OutputChecker().check_output(wanted, out + err, FLAGS):
                    fail(out + err)
        elif ">>>" in text:
            test = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
            report = []
            doctest.DocTestRunner(optionflags=FLAGS).run(test, out=report.append, clear_globs=False)
            if report:
                fail("".join(report))
            names = test.globs
        else:
            try:
                exec(compile(text, page.name, "exec"), names)
            except ImportError, sc.SliceError:
                fail(traceback.format_exc())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+\.\w+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in sc.__all__ if not re.search(rf"`(sc\.)?{name}\b", reference)] == []


@pytest.mark.parametrize(
    ("script", "wanted"),
    [("image_pipeline.py", "The op is x[..., ::-1]"), ("write_a_converter.py", "proved equal")],
)
def test_example_scripts(script, wanted):
    assert wanted in subprocess.check_output(
        [sys.executable, ROOT / "examples" / script], text=True
    )
