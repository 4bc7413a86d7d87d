"""`stack`, `windows` and casts beside each peer's best way: python -m benchmarks.batches

Every call has new crops or starts, and returns a new array. `--scale` multiplies the work.
"""

import argparse
import itertools
from functools import partial

import cv2
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn.functional import pad

import stridecut as sc
from benchmarks.timing import geomean, print_table, race

rng = np.random.default_rng()
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
SCALE, SHIFT = (1 / (255 * STD))[:, None, None], (-MEAN / STD)[:, None, None]
BLOB = cv2.dnn.Image2BlobParams()
BLOB.scalefactor, BLOB.mean = SCALE.ravel().tolist(), (255 * MEAN).tolist()


def blob(images, swap):
    BLOB.swapRB, BLOB.size = swap, images[0].shape[1::-1]
    return cv2.dnn.blobFromImagesWithParams(images, BLOB)


def normalised(chw):
    result = np.multiply(chw, SCALE, order="C")
    result += SHIFT
    return result


def torch_normalised(chw):
    result = chw.to(torch.float32, memory_format=torch.contiguous_format)
    return result.mul_(torch.from_numpy(SCALE)).add_(torch.from_numpy(SHIFT))


def crops(count, side=224):
    shapes = rng.integers(side + 32, 2 * side, (count, 2))
    images = [rng.integers(0, 256, (*shape, 3), np.uint8) for shape in shapes]
    tensors, planes = [*map(torch.from_numpy, images)], [x.transpose(2, 0, 1) for x in images]

    def draw():
        corners = rng.integers(1, shapes - side).tolist()
        return [(a, b, rng.random() < 0.5) for a, b in corners]

    def specs(drawn, *lead):
        return [
            (
                *lead,
                slice(a, a + side),
                slice(b + side - 1, b - 1, -1) if flip else slice(b, b + side),
            )
            for a, b, flip in drawn
        ]

    def by_numpy(drawn):
        return np.stack([x[spec] for x, spec in zip(images, specs(drawn), strict=True)])

    def boxes(xs, drawn):
        return [(x[a : a + side, b : b + side], f) for x, (a, b, f) in zip(xs, drawn, strict=True)]

    def by_torch(drawn):
        return torch.stack([box.flip(1) if flip else box for box, flip in boxes(tensors, drawn)])

    def by_opencv(drawn):
        batch = np.empty((count, side, side, 3), np.uint8)
        for (box, flip), out in zip(boxes(images, drawn), batch, strict=True):
            cv2.flip(box, 1, out) if flip else np.copyto(out, box)
        return batch

    def torch_by_image(drawn):
        batch = torch.empty(count, 3, side, side)
        scale, shift = torch.from_numpy(SCALE), torch.from_numpy(SHIFT)
        for (box, flip), out in zip(boxes(tensors, drawn), batch, strict=True):
            out.copy_((box.flip(1) if flip else box).permute(2, 0, 1)).mul_(scale).add_(shift)
        return batch

    yield (
        f"{count} crops with flips, uint8",
        draw,
        {
            "stridecut": lambda drawn: sc.stack(images, specs(drawn)),
            "NumPy": by_numpy,
            "PyTorch": by_torch,
            "OpenCV": by_opencv,
        },
    )
    cast = {"dtype": "float32", "scale": SCALE, "shift": SHIFT}
    yield (
        "the same, normalised to CHW float32",
        draw,
        {
            "stridecut": lambda drawn: sc.stack(planes, specs(drawn, slice(None)), **cast),
            "NumPy": lambda drawn: normalised(by_numpy(drawn).transpose(0, 3, 1, 2)),
            "PyTorch": lambda drawn: torch_normalised(by_torch(drawn).permute(0, 3, 1, 2)),
            "PyTorch, by image": torch_by_image,
            "OpenCV": lambda drawn: blob(
                [cv2.flip(x, 1) if f else x for x, f in boxes(images, drawn)], False
            ),
        },
    )


def frame(scale):
    frames = rng.integers(0, 256, (4, 720 * scale, 1280, 3), np.uint8)
    cast = {"dtype": "float32", "scale": SCALE, "shift": SHIFT}
    yield (
        f"a 1280 x {720 * scale} BGR frame to an RGB tensor",
        lambda: frames[rng.integers(4)],
        {
            "stridecut": lambda x: sc.copy(x.transpose(2, 0, 1), np.s_[::-1], **cast),
            "NumPy": lambda x: normalised(x.transpose(2, 0, 1)[::-1]),
            "PyTorch": lambda x: torch_normalised(torch.from_numpy(x).flip(2).permute(2, 0, 1)),
            "OpenCV": lambda x: blob([x], True)[0],
        },
    )


def sound(scale):
    length, unit = 441_000 * scale, np.float32(1 / 32768)
    x = rng.integers(-(2**15), 2**15, (4 * length, 2), np.int16)
    t = torch.from_numpy(x)
    yield (
        f"one PCM channel to float, {10 * scale} s",
        lambda: int(rng.integers(3 * length)),
        {
            "stridecut": lambda a: sc.copy(
                x, np.s_[a : a + length, 0], dtype="float32", scale=unit
            ),
            "NumPy": lambda a: x[a : a + length, 0] * unit,
            "PyTorch": lambda a: t[a : a + length, 0].float().mul_(1 / 32768),
            "OpenCV": lambda a: cv2.multiply(
                cv2.extractChannel(x[None, a : a + length], 0), 1 / 32768, dtype=cv2.CV_32F
            )[0],
        },
    )


def patches(count, side=24):
    x = rng.integers(0, 256, (1080, 1920, 3), np.uint8)
    t, size = torch.from_numpy(x), (side, side)

    def by_numpy(x, starts):
        return sliding_window_view(x, (side, side, 3))[starts[:, 0], starts[:, 1], 0]

    def by_rows(x, starts):  # with pixels merged, NumPy's inner loop is a whole row
        rows = sliding_window_view(x.reshape(len(x), -1), (side, side * 3))
        return rows[starts[:, 0], starts[:, 1] * 3].reshape(-1, side, side, 3)

    def by_torch(t, starts):
        starts = torch.from_numpy(starts)
        return (
            t.unfold(0, side, 1)
            .unfold(1, side, 1)
            .permute(0, 1, 3, 4, 2)[starts[:, 0], starts[:, 1]]
        )

    def bordered():
        return cv2.copyMakeBorder(x, *[side] * 4, cv2.BORDER_CONSTANT)

    def inside():
        return rng.integers(0, (1080 - side, 1920 - side), (count, 2))

    yield (
        f"{count:,} patches of {side} x {side}",
        inside,
        {
            "stridecut": lambda starts: sc.windows(x, starts, size),
            "NumPy": partial(by_numpy, x),
            "NumPy, by rows": partial(by_rows, x),
            "PyTorch": partial(by_torch, t),
        },
    )
    yield (
        "the same, some over the edge",
        lambda: rng.integers(0, (1080, 1920), (count, 2)) - side // 2,
        {
            "stridecut": lambda starts: sc.windows(x, starts, size, fill=0),
            "NumPy": lambda starts: by_rows(np.pad(x, [size, size, (0, 0)]), starts + side),
            "OpenCV": lambda starts: by_rows(bordered(), starts + side),
            "PyTorch": lambda starts: by_torch(pad(t, (0, 0, *[side] * 4)), starts + side),
        },
    )


def series(count, length=96, features=7):
    x = rng.random((200_000, features), np.float32)
    every = sliding_window_view(x, (length, features))[:, 0]
    unfolded = torch.from_numpy(x).unfold(0, length, 1).transpose(1, 2)
    yield (
        f"{count:,} windows of a series, {length} x {features}",
        lambda: rng.integers(0, len(every), count),
        {
            "stridecut": lambda starts: sc.windows(x, starts, length),
            "NumPy": lambda starts: every[starts],
            "PyTorch": lambda starts: unfolded.index_select(0, torch.from_numpy(starts)),
        },
    )


def measure(draw, contenders):
    drawn = [draw() for _ in range(200)]
    wanted = contenders["NumPy"](drawn[0])
    for bounds in drawn:  # as in a program that has run for a while, and has earned its kernels
        contenders["stridecut"](bounds)
    for name, call in contenders.items():
        tolerance = 0 if name == "stridecut" else 1e-5
        assert np.allclose(np.asarray(call(drawn[0])), wanted, 0, tolerance), name

    def calling(call):
        fresh = itertools.cycle([draw() for _ in range(500)])
        return lambda: call(next(fresh))

    return race({name: calling(call) for name, call in contenders.items()}, pause=0.01)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--rows", default="", help="run only the rows whose names hold this")
    options = parser.parse_args()
    n, peers, table = options.scale, ["NumPy", "PyTorch", "OpenCV"], []
    jobs = crops(32 * n), frame(n), sound(n), patches(4000 * n), series(2048 * n)
    for name, draw, contenders in itertools.chain(*jobs):
        if options.rows in name:
            times = measure(draw, contenders)
            ours = times.pop("stridecut")
            ratios = [
                min([t / ours for way, t in times.items() if way.startswith(peer)], default=None)
                for peer in peers
            ]
            table.append([name, ours * 1e6, *ratios, min(times.values()) / ours])
    table.append(["**geometric mean**", *[None] * 4, geomean([row[-1] for row in table])])
    print_table(["batch", "µs", *peers, "best"], table)


if __name__ == "__main__":
    main()
