import runpy
from pathlib import Path


def test_ship_a_model(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "ship_a_model.py")
    out = capsys.readouterr().out
    assert "2 ones is 1.0 as exported, and 0.5 once optimised" in out
    assert "declared 4, is min(T, 4); T=2 gives 2; accept with --assume 'T>=4'" in out
    assert out.endswith("1 slice: 0 errors, 0 warnings, 1 note\n")
