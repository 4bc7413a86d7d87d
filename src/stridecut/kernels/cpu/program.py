"""A program: the table of 64-bit words that tells the runtime which tiles to run.

    header, then (array, offset) for each stream, then the tasks, then the guards

Work is cut into chunks. Chunk `c` of `C` takes the same fraction of every task's tiles,
so that tasks which cover the same memory meet it while it is still in cache.
"""

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from stridecut.kernels.cpu.pattern import Pattern, Strides

CHUNKS, TASKS, STREAMS, THREADS, GUARDS, HEADER_SIZE = range(6)
"""The header. `THREADS` is the most that are worth using; 0 keeps the GIL. `GUARDS` is where
the guards of arrays 0 and 1 start, or 0 if there are none."""
KERNEL_ADDRESS, FIRST_STREAM, TILES, ROWS, CELLS, LOOPS, STRIDES = range(7)
TASK_SIZE = STRIDES + len(Strides._fields)
"""A task's fixed words. Its tile loops follow."""
DTYPE, RANK, LOW, HIGH, GUARD_SIZE = range(5)
"""A guard's fixed words: what an array must be like. Its sizes and strides follow, in pairs."""

MIN_TILE_BYTES, _MAX_TILE_BYTES = 32 * 1024, 256 * 1024
_BYTES_PER_THREAD = 160 * 1024
_GIL_BYTES = 128 * 1024


def tile_bytes(traffic: int) -> int:
    """Return a size of work that shares out evenly, yet stays in a core's own cache."""
    return min(max(traffic // 32, MIN_TILE_BYTES), _MAX_TILE_BYTES)


class TileLoop(NamedTuple):
    """A loop over tiles. Its last turn takes the rows or cells that are left over."""

    count: int  # type: ignore[assignment]
    dst: int
    src: int
    spare_rows: int = 0
    spare_cells: int = 0


class Stream(NamedTuple):
    """An address: an offset from the first element of one of the call's arrays."""

    array: int
    offset: int


class Task(NamedTuple):
    """One kernel, run over tiles of `rows` by `cells`."""

    pattern: Pattern
    streams: tuple[Stream, ...]
    rows: int
    cells: int
    strides: Strides
    loops: tuple[TileLoop, ...]
    """Innermost first."""
    traffic: int
    """About how many bytes of cache lines the task touches."""


def encode(tasks: Sequence[Task], kernels: Sequence[int]) -> bytes:
    streams: list[int] = []
    words: list[int] = []
    most_tiles = 1
    for task, kernel in zip(tasks, kernels, strict=True):
        tiles = 1
        for loop in task.loops:
            tiles *= loop.count
        most_tiles = max(most_tiles, tiles)
        words += (kernel, len(streams) // 2, tiles, task.rows, task.cells, len(task.loops))
        words += task.strides
        for loop in task.loops:
            words += loop
        for stream in task.streams:
            streams += stream
    traffic = sum([task.traffic for task in tasks])
    chunks = max(1, min(most_tiles, traffic // tile_bytes(traffic), 2**20))
    threads = 0 if traffic < _GIL_BYTES else max(1, min(chunks, traffic // _BYTES_PER_THREAD))
    return array(
        "q", [chunks, len(tasks), len(streams) // 2, threads, 0, *streams, *words]
    ).tobytes()


def with_guards(program: bytes, arrays: Sequence[Any]) -> bytes:
    words = array("q", program)
    words[GUARDS] = len(words)
    for operand in arrays:
        axes = list(zip(operand.shape, operand.strides, strict=True))
        reaches = [(size - 1) * stride for size, stride in axes]
        low = sum([reach for reach in reaches if reach < 0])
        words.extend((id(operand.dtype), len(axes), low, sum(reaches) - low + operand.itemsize))
        words.extend([word for axis in axes for word in axis])
    return words.tobytes()


def threads_wanted(program: bytes) -> int:
    return memoryview(program).cast("q")[THREADS]
