"""The tables of 64-bit words that generated code reads and writes. Distances are in bytes."""

from typing import NamedTuple

MAX_RANK = 32
MAX_STREAMS = 8
PLACES_AHEAD = 8
"""A table of places has this many spare rows at its end, for the prefetch to read."""

NEAR, FAR = 64, 127
"""A kind records a stride exactly up to `NEAR`, and any longer one as `FAR`."""
SEAMLESS, CONFLICTING = 1, 2
CONFLICT_BYTES = 1024  # lines at multiples of this compete for a few cache sets


class Level(NamedTuple):
    """One loop of a copy: `count` turns, each a stride further in each operand."""

    count: int  # type: ignore[assignment]
    dst: int
    src: int
    term: int = 0
    """The stride in the table of scales and shifts."""


class Box(NamedTuple):
    """A row of a table of copies: offsets into the operands, and then a `Level` for each axis."""

    unit: int
    """The number of the `Cell` that each turn moves."""
    dst: int
    src: int
    term: int


class Plan(NamedTuple):
    """What is decided once for a kind of copy. Levels are numbered from the innermost."""

    kernel: int
    along: int
    """The level that the kernel repeats its cell along. Those inside it are in the cell."""
    rows: int
    planes: int
    """The level whose turns the kernel makes at once, as streams."""
    dst_planes: int
    width: int
    height: int
    cell_traffic: int
    """About how many bytes of cache lines one cell touches."""
    tile_cells: int
    """A tile's size, or 0 if that is to follow from the size of the copy."""
    tile_rows: int
    ahead_cells: int
    """How far ahead to prefetch."""
    ahead_rows: int


class Task(NamedTuple):
    """One copy. Its destination addresses follow, and then its levels, innermost first."""

    unit: int
    src: int
    term: int
    depth: int
    """The number of levels, or -1 if there is nothing to do."""
    mates: int
    """A byte for each further copy that shares this one's loads: how far on its source starts."""
    kernel: int
    tiles: int
    first_level: int
    """The address of the levels that count tiles: cells first, and places last."""
    levels: int
    row_level: int
    cells: int
    rows: int
    places: int
    spare_cells: int
    """What the last tile of each row takes besides."""
    spare_rows: int
    spare_places: int
    # The rest is for the kernel.
    dst_step: int
    src_step: int
    term_step: int
    dst_row: int
    src_row: int
    term_row: int
    src_plane: int
    term_plane: int
    shift: int
    """From a scale to its shift."""
    dst_ahead: int
    """From a block to the one that it prefetches."""
    src_ahead: int
    places_ahead: int
    wrap_cells: int
    """This close to a row's end, that block is in the next row, a `jump` further on."""
    dst_jump: int
    src_jump: int


TASK_DSTS = len(Task._fields)
TASK_LEVELS = TASK_DSTS + MAX_STREAMS
SPARE_LEVELS = 3
"""Levels of one turn after a task's own: for a plan that lacks cells or rows, and for places."""


class Job(NamedTuple):
    """The copies of one call. A chunk is one of `parts` of each task in one of `groups`."""

    options: int
    tasks: int
    size: int
    task_bytes: int
    shift: int
    places: int
    """The address of pairs of offsets, to destination and source, at which each task is run."""
    place_count: int
    groups: int
    parts: int
    threads: int
