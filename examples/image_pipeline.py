"""Turn a photo-sized BGR image into RGB with a TensorFlow op, and time it beside NumPy."""

import os
import timeit

import numpy as np

import stridecut as sc

# By default NumPy serves until compiling has been earned. To time the kernels, compile at once.
os.environ.setdefault("STRIDECUT_COMPILE", "always")

bgr = np.random.default_rng(0).integers(0, 256, (3000, 4000, 3), np.uint8)

# TensorFlow's spelling of x[..., ::-1]. TensorFlow itself is not needed.
to_rgb = sc.op(
    "tf.StridedSlice",
    begin=[0, 0],
    end=[0, 0],
    strides=[1, -1],
    begin_mask=2,
    end_mask=2,
    ellipsis_mask=1,
)
print(f"The op is {sc.explain(to_rgb).python}")

rgb = np.empty_like(bgr)
planes = np.empty((3, 3000, 4000), np.uint8)
jobs = [
    ("BGR to RGB", bgr, to_rgb, np.s_[..., ::-1], rgb),
    ("BGR pixels to RGB planes", bgr.transpose(2, 0, 1), "[::-1]", np.s_[::-1], planes),
]


def milliseconds(function, *arguments):
    return 1000 * min(timeit.repeat(lambda: function(*arguments), number=1, repeat=5))


for title, image, spec, index, out in jobs:
    assert np.array_equal(sc.copy(image, spec), image[index])
    ours = milliseconds(sc.copy, image, spec, out)
    numpys = milliseconds(np.copyto, out, image[index])
    print(f"{title}: stridecut {ours:.1f} ms, NumPy {numpys:.1f} ms ({numpys / ours:.0f}x)")
