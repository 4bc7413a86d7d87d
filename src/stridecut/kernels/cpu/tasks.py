"""The tasks for each job: copies from one source, and a gradient's scatter and zeros."""

from collections.abc import Iterator, Sequence

from stridecut.kernels.cpu.cells import MAX_CELL, ONCE, Cell, Work, fans_out, split_cell
from stridecut.kernels.cpu.program import Stream, Task
from stridecut.kernels.cpu.schedule import schedule
from stridecut.kernels.loops import Loop, Nest

_STREAMED_ROW_BYTES = 8192


def copy_tasks(nests: Sequence[Nest], streaming: bool) -> list[Task]:
    """Return the tasks that copy array 0 into arrays 1, 2, ..., one nest for each.

    Nests that differ only by a few bytes of source offset share a kernel, and so its loads.
    """
    alike: dict[Nest, list[tuple[int, Stream]]] = {}
    for array, nest in enumerate(nests, 1):
        members = alike.setdefault(Nest(nest.loops, nest.run, 0, 0), [])
        members.append((nest.src_offset, Stream(array, nest.dst_offset)))
    tasks = []
    for nest, members in alike.items():
        cell, loops = split_cell(nest)
        members.sort()
        while members:
            first, size = members[0][0], 1
            while size < len(members) and fans_out(
                cell, loops[-1], size + 1, members[size][0] - first
            ):
                size += 1
            offsets, dsts = zip(*members[:size], strict=True)
            fanned = cell._replace(fan_out=tuple([offset - first for offset in offsets]))
            tasks.append(schedule(Work(fanned, loops, dsts, (Stream(0, first),)), streaming))
            del members[:size]
    return tasks


def gradient_tasks(nest: Nest, size: int, zeroed: bool, streaming: bool) -> list[Task]:
    """Return the tasks that scatter array 0 into array 1, and clear the rest of its `size` bytes.

    No byte is written by two tasks. If the array is `zeroed` already, long gaps are skipped.
    """
    cell, loops = split_cell(nest)
    *outer, along = loops

    def scatter(zeros: int, around: list[Loop], turn: int) -> Work:
        dst, src = nest.dst_offset + turn * along.dst, nest.src_offset + turn * along.src
        return Work(
            cell._replace(zeros=zeros), around or [ONCE], (Stream(1, dst),), (Stream(0, src),)
        )

    cell_span = cell.run + sum([(loop.count - 1) * loop.dst for loop in cell.loops])
    if along.count > 1 and cell.size < along.dst <= MAX_CELL and abs(along.src) <= MAX_CELL:
        # Short gaps are written with their cells, as whole vectors. A row's last cell has none.
        last = along.count - 1
        works = [
            scatter(along.dst, [*outer, along._replace(count=last)], 0),
            scatter(cell_span, outer, last),
        ]
        gaps = _gaps(outer, cell_span + last * along.dst, nest.dst_offset, size)
    else:
        works = [scatter(cell_span if cell_span > cell.size else 0, loops, 0)]
        gaps = _gaps(loops, cell_span, nest.dst_offset, size)
    # Tasks share the lines at the ends of rows, and streaming part of a line is slow.
    streaming &= not outer or along.count * along.dst >= _STREAMED_ROW_BYTES
    return [schedule(work, streaming) for work in (works if zeroed else [*works, *gaps])]


def _gaps(loops: list[Loop], span: int, start: int, size: int) -> Iterator[Work]:
    """Yield the work that clears what lies between and around spans repeated over loops."""
    for depth in reversed(range(len(loops))):
        loop = loops[depth]
        if loop.count > 1:
            around = [*loops[:depth], loop._replace(count=loop.count - 1)]
            yield from _clear(around, start + span, loop.dst - span)
            span += (loop.count - 1) * loop.dst
    yield from _clear([], 0, start)
    yield from _clear([], start + span, size - start - span)


def _clear(around: list[Loop], start: int, length: int) -> Iterator[Work]:
    loops = [Loop(loop.count, loop.dst, 0) for loop in around]
    if length > MAX_CELL or not loops:  # a lone short run shares the kernel of long ones
        loops, length = [*loops, Loop(length, 1, 0)], min(length, 1)
    if length:
        yield Work(Cell(0, zeros=length), loops, (Stream(1, start),), (Stream(0, 0),))
