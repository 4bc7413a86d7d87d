"""Slices that people really copy."""

import argparse
import csv
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from stridecut.core.index import to_python
from stridecut.core.text import parse_indices

# These tables time the kernels, not the copies that earn them.
os.environ.setdefault("STRIDECUT_COMPILE", "always")


@dataclass(frozen=True)
class Workload:
    name: str
    dtype: str
    shape: tuple
    transpose: tuple
    indices: list

    def make(self):
        """Return the input, with values that any library holds exactly."""
        values = np.random.default_rng(0).integers(0, 251, self.shape, dtype=np.uint8)
        x = values.astype(self.dtype)
        return x.transpose(self.transpose) if self.transpose else x


def load(name="workloads.csv"):
    """Read a table beside this file, or at a path."""
    with (Path(__file__).parent / name).open(newline="") as file:
        return [
            Workload(
                row["name"],
                row["dtype"],
                tuple(map(int, row["shape"].split())),
                tuple(map(int, row["transpose"].split())),
                [to_python(parse_indices(text)[0]) for text in row["indices"].split(";")],
            )
            for row in csv.DictReader(file)
        ]


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--table", default="workloads.csv", help="a table of workloads")
    parser.add_argument("--rows", nargs="+", help="run only the rows with these names")
    return parser


def chosen(options):
    return [row for row in load(options.table) if not options.rows or row.name in options.rows]


def forward_and_flips(shape, index):
    """Return an index with no negative step, and the output axes to flip after it."""
    named = sum(entry is not ... for entry in index)
    if ... in index:
        at = index.index(...)
        index = (*index[:at], *[slice(None)] * (len(shape) - named), *index[at + 1 :])
    forward, flips = [], []
    for size, entry in zip(shape, index, strict=False):
        if isinstance(entry, slice) and (entry.step or 1) < 0:
            taken = range(size)[entry][::-1]
            flips.append(sum(isinstance(kept, slice) for kept in forward))
            entry = slice(taken.start, taken.stop, taken.step)
        forward.append(entry)
    return tuple(forward), flips


def as_tensor(array):
    """PyTorch cannot flip `uint16`, so it gets the same bits as `int16`."""
    return torch.from_numpy(array.view("int16") if array.dtype == "uint16" else array)


def torch_slice(tensor, index):
    """PyTorch's own spelling: a view, or a flipped copy where a step is negative."""
    forward, flips = forward_and_flips(tensor.shape, index)
    return tensor[forward].flip(flips) if flips else tensor[forward]
