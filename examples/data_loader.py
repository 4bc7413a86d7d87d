"""Feed a DataLoader's two workers, and time it beside torchvision's transforms.

Both crop each image at random, mirror half of them, go from HWC to CHW, cast to float32 and
normalise. They draw the same crops, so their batches are compared. Needs torch and torchvision.
"""

import sys
import time

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

import stridecut as sc

SIDE, BATCH = 224, 32
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SCALE, SHIFT = (1 / (255 * STD))[:, None, None], (-MEAN / STD)[:, None, None]


class Photos(Dataset):
    """Decoded images of many sizes, each with where to crop it and whether to mirror it."""

    def __init__(self, length):
        self.length = length
        sizes = torch.randint(256, 400, (64, 2)).tolist()
        self.images = [torch.randint(0, 256, (*size, 3), dtype=torch.uint8) for size in sizes]

    def __len__(self):
        return self.length

    def __getitem__(self, item):
        image = self.images[item % len(self.images)].permute(2, 0, 1)  # a view, as CHW
        top, left = (int(torch.randint(size - SIDE + 1, ())) for size in image.shape[1:])
        return image, top, left, bool(torch.rand(()) < 0.5)


def with_stridecut(items):
    specs = []
    for _, top, left, mirrored in items:
        backward = slice(left + SIDE - 1, left - 1 if left else None, -1)
        specs.append(np.s_[:, top : top + SIDE, backward if mirrored else slice(left, left + SIDE)])
    return sc.stack([item[0] for item in items], specs, dtype="float32", scale=SCALE, shift=SHIFT)


def with_torchvision(items):
    crops = []
    for image, top, left, mirrored in items:
        crop = v2.functional.crop(image, top, left, SIDE, SIDE)
        crops.append(v2.functional.horizontal_flip(crop) if mirrored else crop)
    # On the whole batch and in place, which is quicker than a Compose for each image.
    batch = v2.functional.to_dtype(torch.stack(crops).contiguous(), torch.float32, scale=True)
    return v2.functional.normalize(batch, MEAN.tolist(), STD.tolist(), inplace=True)


def images_a_second(photos, collate):
    """Return the rate of a second epoch, once the workers have started, and its last batch."""
    torch.manual_seed(0)
    loader = DataLoader(photos, BATCH, collate_fn=collate, num_workers=2, persistent_workers=True)
    for _ in range(2):
        start = time.perf_counter()
        for batch in loader:  # noqa: B007
            pass
    return len(photos) / (time.perf_counter() - start), batch


if __name__ == "__main__":
    photos = Photos(int(sys.argv[1]) if sys.argv[1:] else 4096)
    ours, found = images_a_second(photos, with_stridecut)
    theirs, expected = images_a_second(photos, with_torchvision)
    torch.testing.assert_close(found, expected)
    print(
        f"stridecut {ours:,.0f} images a second, torchvision {theirs:,.0f} ({ours / theirs:.1f}x)"
    )
