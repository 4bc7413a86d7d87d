"""Fuzz a parser with atheris. Anything but a `SliceError`, or a slow answer, is a finding.

pip install atheris
python fuzz/parsers.py spec|expression -max_total_time=600
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["stridecut"]):
    import stridecut as sc
    import stridecut.api.infer
    import stridecut.api.spec_text
    from stridecut.dialects.base.registry import framework, framework_names

    for name in framework_names():
        framework(name)

SEEDS = {
    "spec": [
        "x[1:-1, np.newaxis, ..., ::-2][0]",
        "(slice(1, None), Ellipsis, None)",
        "[p:p + s, ?, axis_size // 2::k]",
        "chain(onnx.Slice(starts=[1], ends=['n'], axes=[-1], steps=[?]), flip(axes=[0]))",
        "tf.StridedSlice(begin=[1, 0], end=[2, 0], strides=[1, -1], end_mask=2, new_axis_mask=0)",
        "tflite.StridedSlice(begin=[1], end=[2], strides=[1], offset=True, ellipsis_mask=0)",
        "megengine.Subtensor(items=[[0, 1, 1, 1, 0]], slice_items=[[1, 3, 1, 2147483647]])",
        "acl.StridedSlice(starts=[1], ends=[3], strides=[1], shrink_axis_mask=0)",
        "paddle.slice(axes=[0], starts=[1], ends=[2], decrease_axis=[0])",
        '[{"op": "torch.slice", "attrs": {"dim": 0, "start": null, "end": 3, "step": 1}}]',
    ],
    "expression": [
        "min(n - 2*k, 5) // 3 + max(m, 1) % 4",
        "n if 0 <= k < m and not n == 2 or m != 1 else -abs(k)",
        "(n + m)**2 * ~k // (m + 1) << 2",
        "n % 2 == 0, signed(k), n >= m + k",
        "INT64_MAX - sys.maxsize",
    ],
}


def spec(text):
    with suppress(sc.SliceError):
        chain = sc.chain(text)
        assert len(sc.chain(repr(chain))) == len(chain)
        sc.infer_shape(chain, (4, "n", None))


def expression(text):
    with suppress(sc.SliceError):
        sc.infer_shape("[k:m]", ("n",), [text])
    with suppress(sc.SliceError):
        value = sc.expr(text)
        sc.infer_shape(slice(value, None), (value,))
        sc.expr(str(value))


def main():
    program, target, *flags = sys.argv
    check = {"spec": spec, "expression": expression}[target]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[target]):
            Path(corpus, str(number)).write_text(seed)
        arguments = [program, corpus, "-timeout=20", "-max_len=300", *flags]
        atheris.Setup(arguments, lambda data: check(data.decode(errors="replace")))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
