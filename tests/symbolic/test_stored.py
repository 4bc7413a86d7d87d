import pickle
from pathlib import Path

import stridecut as sc


def test_pickles_of_the_first_release_open():
    size, condition, chain = pickle.loads(
        (Path(__file__).parent / "stored_by_0.1.0.pickle").read_bytes()
    )
    n, k = sc.expr("n"), sc.expr("k")
    assert size == sc.expr("min(n, 4) // 2 * k if k != 1 else max(n, k)")
    assert condition == (n >= 3) & ((k >= 2) | (n <= k))
    assert [op.name for op in chain] == ["flip", "torch.slice", "torch.select", "unsqueeze"]
    assert sc.equivalent(chain, "[None, ::-2, k]", ("n", 4))
