"""The module in docs/adding-a-framework.md is all that a framework needs."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from stridecut.dialects.base.op import OP_CLASSES, Op

PAGE = (Path(__file__).parents[2] / "docs" / "adding-a-framework.md").read_text()
COMMAND = """
import sys, stridecut.dialects
stridecut.dialects.__path__.append(sys.argv.pop(1))
from stridecut.cli.main import main
main()
"""


def test_the_manual_s_module_is_a_target(tmp_path):
    blocks = re.findall(r"```python\n((?!>>>).*?)```", PAGE, re.DOTALL)
    (tmp_path / "toy.py").write_text("\n".join(blocks))
    line, printed = re.search(r"```text\n\$ stridecut (.*?)\n(.*?)```", PAGE, re.DOTALL).groups()

    def stridecut(*arguments):
        return subprocess.check_output(
            [sys.executable, "-c", COMMAND, tmp_path, *arguments], text=True
        )

    assert stridecut(*shlex.split(line)) == printed
    code = stridecut("convert", "[None, 1:]", "--to", "toy:npu", "--shape", "?", "--code")
    assert "x = toy.narrow(x, 0, min(x.shape[0], 1), x.shape[0])" in code


@pytest.mark.parametrize("kind", ["Axis", float, list[int], int | str | None], ids=str)
def test_an_unknown_kind_is_refused_with_the_known_ones(kind):
    with pytest.raises(TypeError, match=r"toy\.Odd: axis has the unknown kind .* Axis, Axes"):

        class Odd(Op, name="toy.Odd"):
            axis: kind

    assert "toy.Odd" not in OP_CLASSES
