"""The tasks for each job: copies from one source, and a gradient's scatter and zeros."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from stridecut.kernels.cpu.program import Stream, Task
from stridecut.kernels.cpu.schedule import MAX_CELL, Cell, fans_out, schedule, split_cell
from stridecut.kernels.loops import Loop, Nest


def copy_tasks(nests: Sequence[Nest], streaming: bool) -> list[Task]:
    """Return the tasks that copy array 0 into arrays 1, 2, ..., one nest for each.

    Nests that differ only by a few bytes of source offset share a kernel, and so its loads.
    """
    alike: dict[object, list[tuple[int, Stream]]] = {}
    for array, nest in enumerate(nests, 1):
        alike.setdefault(nest[:2], []).append((nest.src_offset, Stream(array, nest.dst_offset)))
    tasks = []
    for members in alike.values():
        cell, loops = split_cell(nests[members[0][1].array - 1])
        members.sort()
        while members:
            first, size = members[0][0], 1
            while size < len(members) and fans_out(
                cell, loops[-1], size + 1, members[size][0] - first
            ):
                size += 1
            offsets, dsts = zip(*members[:size], strict=True)
            fanned = cell._replace(fan_out=tuple([offset - first for offset in offsets]))
            tasks.append(schedule(fanned, loops, dsts, Stream(0, first), streaming))
            del members[:size]
    return tasks


def gradient_tasks(nest: Nest, size: int, zeroed: bool, streaming: bool) -> list[Task]:
    """Return the tasks that scatter array 0 into array 1, and clear the rest of its `size` bytes.

    No byte is written by two tasks. If the array is `zeroed` already, long gaps are skipped.
    """
    cell, loops = split_cell(nest)
    *outer, along = loops
    dst, src = Stream(1, nest.dst_offset), Stream(0, nest.src_offset)
    span = cell.run
    gaps: list[tuple[list[Loop], int, int]] = []
    for position, loop in enumerate(cell.loops):
        around = [*loops, *cell.loops[:position:-1]]
        gaps.append(([*around, loop._replace(count=loop.count - 1)], span, loop.dst - span))
        span += (loop.count - 1) * loop.dst
    if along.count > 1 and cell.size < along.dst <= MAX_CELL and abs(along.src) <= MAX_CELL:
        # Short gaps are written with their cells, as whole vectors. A row's last cell has none.
        turns = along.count - 1
        last_dst, last_src = dst.offset + turns * along.dst, src.offset + turns * along.src
        tasks = [
            schedule(
                cell._replace(zeros=along.dst),
                [*outer, along._replace(count=turns)],
                [dst],
                src,
                streaming,
            ),
            schedule(
                cell._replace(zeros=span),
                outer or [along._replace(count=1)],
                [Stream(1, last_dst)],
                Stream(0, last_src),
                False,
            ),
        ]
        gaps = []
    else:
        tasks = [schedule(cell, loops, [dst], src, streaming)]
        gaps.append(([*outer, along._replace(count=along.count - 1)], span, along.dst - span))
    span += (along.count - 1) * along.dst
    while outer:
        loop = outer.pop()
        gaps.append(([*outer, loop._replace(count=loop.count - 1)], span, loop.dst - span))
        span += (loop.count - 1) * loop.dst
    gaps += [([], -dst.offset, dst.offset), ([], span, size - dst.offset - span)]
    return tasks if zeroed else [*tasks, *_clearing(gaps, dst.offset, streaming)]


def _clearing(
    gaps: list[tuple[list[Loop], int, int]], origin: int, streaming: bool
) -> Iterator[Task]:
    for around, offset, length in gaps:
        if length > 0 and all(loop.count for loop in around):
            loops = [Loop(loop.count, loop.dst, 0) for loop in around if loop.count > 1]
            cell, loops = split_cell(Nest(tuple(loops), length, 0, 0))
            if cell.loops:
                cell, loops = Cell(cell.run), [*loops, *cell.loops[::-1]]
            loops[-1] = loops[-1]._replace(src=0)
            yield schedule(
                Cell(0, zeros=cell.run),
                loops,
                [Stream(1, origin + offset)],
                Stream(0, 0),
                streaming,
            )
