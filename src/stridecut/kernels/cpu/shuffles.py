"""Building a vector from scattered source bytes, with wide loads and constant shuffles."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from llvmlite import ir

from stridecut.kernels.cpu.code import I8, I32, Code, Word
from stridecut.kernels.cpu.pattern import LANE, LINE

type Source = tuple[Hashable, int] | None
"""A byte, as a base and an offset from it; `None` for a zero."""
type Window = tuple[Hashable, int, int]
"""A load: base, offset and width."""
type Addresser = Callable[[Any], Word]
"""Gives the address of a base, whose form only the caller knows."""

_PICKS = [I32(pick) for pick in range(2 * LINE)]  # shared, since each caches its own text


def vector_type(width: int) -> ir.VectorType:
    return ir.VectorType(I8, width)


def floor_power_of_two(number: int) -> int:
    return 1 << (number.bit_length() - 1)


class Gatherer:
    """Gathers the vectors of one block, sharing their loads.

    No load reaches outside the first and last byte that the block needs from its base.
    """

    def __init__(self, code: Code, address: Addresser, needed: Iterable[Source], lane: int) -> None:
        self.builder, self.address, self.lane = code.builder, address, lane
        self.hulls: dict[Hashable, tuple[int, int]] = {}
        for base, offset in filter(None, needed):
            low, high = self.hulls.get(base, (offset, offset + 1))
            self.hulls[base] = min(low, offset), max(high, offset + 1)
        self.loaded: dict[tuple[Window, Window | int], ir.Value] = {}

    def shuffle(self, left: ir.Value, right: ir.Value, picks: Sequence[int]) -> ir.Value:
        mask = ir.Constant(ir.VectorType(I32, len(picks)), [_PICKS[pick] for pick in picks])
        return self.builder.shuffle_vector(left, right, mask)

    def _load(self, window: Window, padded: int) -> ir.Value:
        if (window, padded) not in self.loaded:
            base, offset, width = window
            if padded == width:
                pointer = (self.address(base) + offset).pointer(vector_type(width))
                value = self.builder.load(pointer, align=1)
            else:
                narrow = self._load(window, width)
                unused = narrow.type(ir.Undefined)
                value = self.shuffle(narrow, unused, [min(i, width) for i in range(padded)])
            self.loaded[window, padded] = value
        return self.loaded[window, padded]

    def _windows(self, lane: Sequence[Source]) -> list[Window]:
        """Return the fewest loads that cover a lane; those on a grid, if they are no more."""
        windows: list[Window] = []
        needed = [source for source in lane if source]
        for base in dict.fromkeys(base for base, _ in needed):
            offsets = sorted({offset for other, offset in needed if other == base})
            low, high = self.hulls[base]
            width = min(self.lane, floor_power_of_two(high - low))
            if len(lane) < self.lane and offsets[-1] - offsets[0] < len(lane):
                width = min(width, len(lane))
            tight: list[int] = []
            for offset in offsets:
                if not tight or offset >= tight[-1] + width:
                    tight.append(offset)
            grid = sorted({offset - (offset - low) % width for offset in offsets})
            starts = grid if len(grid) <= len(tight) else tight
            windows += [(base, min(start, high - width), width) for start in starts]
        return windows

    def _joined(self, windows: Sequence[Window]) -> ir.Value:
        """Return a vector with one window in each lane."""
        if len(windows) == 1:
            return self._load(windows[0], self.lane)
        first, second = windows
        if second == (first[0], first[1] + LANE, LANE):
            return self._load((first[0], first[1], 2 * LANE), 2 * LANE)
        if (first, second) not in self.loaded:
            halves = self._load(first, LANE), self._load(second, LANE)
            self.loaded[first, second] = self.shuffle(*halves, range(2 * LANE))
        return self.loaded[first, second]

    def gather(self, sources: Sequence[Source]) -> ir.Value:
        """Return the vector of these bytes: a power of two, and at most two lanes if scattered."""
        width, first, size = len(sources), sources[0], self.lane
        if not any(sources):
            return vector_type(width)(None)
        if first and all(s == (first[0], first[1] + i) for i, s in enumerate(sources)):
            return self._load((*first, width), width)
        lanes = [sources[start : start + size] for start in range(0, width, size)]
        windows = [self._windows(lane) for lane in lanes]
        longest = max(windows, key=len)
        total = size * len(lanes)
        result = vector_type(total)(None)
        missing = {i: source for i, source in enumerate(sources) if source}
        # Each round takes bytes from one window per lane, so that no shuffle crosses lanes.
        for turn in range(len(longest)):
            current = [own[turn] if turn < len(own) else longest[turn] for own in windows]
            picks = list(range(total))
            for position, (base, offset) in list(missing.items()):
                lane = position // size
                if base == current[lane][0] and 0 <= offset - current[lane][1] < current[lane][2]:
                    picks[position] = total + lane * size + offset - current[lane][1]
                    del missing[position]
            result = self.shuffle(result, self._joined(current), picks)
        return result if width == total else self.shuffle(result, result, range(width))

    def transpose(self, vectors: list[ir.Value], item: int) -> list[ir.Value]:
        """Transpose a square of `item`-byte elements in each lane, by rounds of interleaving."""
        half, total = len(vectors) // 2, vectors[0].type.count
        masks = [
            [
                lane + start + (i // item // 2) * item + i % item + (i // item % 2) * total
                for lane in range(0, total, LANE)
                for i in range(LANE)
            ]
            for start in (0, LANE // 2)
        ]
        for _ in range(half.bit_length()):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [self.shuffle(a, b, mask) for a, b in pairs for mask in masks]
        return vectors
