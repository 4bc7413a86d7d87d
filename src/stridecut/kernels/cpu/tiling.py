"""Generated code that cuts a copy into tiles, and a job into chunks: the arithmetic on sizes."""

from llvmlite import ir

from stridecut.kernels.cpu.code import Code, Record, Variable, Word
from stridecut.kernels.cpu.nests import level_at, read
from stridecut.kernels.cpu.options import SHARED_BYTES
from stridecut.kernels.cpu.pattern import LINE
from stridecut.kernels.cpu.records import (
    PLACES_AHEAD,
    SPARE_LEVELS,
    TASK_DSTS,
    TASK_LEVELS,
    Job,
    Plan,
    Task,
)

MIN_TILE_BYTES, _MAX_TILE_BYTES = 32 * 1024, 256 * 1024
_GIL_BYTES = 128 * 1024
_SMALL_PLACE_BYTES = 16 * 1024
_PLACES_AHEAD_BYTES = 4096
_INTERLEAVED_TASKS, _INTERLEAVED_TILES = 16, 8


def _tile_bytes(code: Code, traffic: Word) -> Word:
    """Return a size of work that shares out evenly, yet stays in a core's own cache."""
    return code.least(code.greatest(traffic // 32, MIN_TILE_BYTES), _MAX_TILE_BYTES)


def _cut(level: Record, size: Word) -> tuple[Word, Word]:
    """Make a level count tiles of this size. Return their number, and the turns left over."""
    count, dst, src, term = read(level)
    tiles = count // size
    level.count, level.dst, level.src, level.term = tiles, dst * size, src * size, term * size
    return tiles, count - tiles * size


def emit_tile(module: ir.Module) -> Code:
    """tile(job, task, plan): fill in the rest of a task, and return the bytes that it touches."""
    code = Code(module, "tile", 3)
    job, task, plan = map(Record, code.arguments, (Job, Task, Plan), strict=True)
    levels, depth, first, row_number = (
        task.address.field(TASK_LEVELS),
        task.depth,
        plan.along,
        plan.rows,
    )
    along, rows, planes = (level_at(levels, at) for at in (first, row_number, plan.planes))
    with code.count(1, plan.dst_planes) as plane:
        task.address[plane + TASK_DSTS] = task.address[TASK_DSTS] + plane * planes.dst
    task.kernel, task.shift, planes.count = plan.kernel, job.shift, 1
    task.src_plane, task.term_plane = planes.src, planes.term

    others, between = Variable(code, 1), Variable(code, 1)
    with code.count(first + 1, depth) as number:
        count = code.select(number.equals(row_number), 1, level_at(levels, number).count)
        others.set(others.get() * count)
        between.set(between.get() * code.select(number < row_number, count, 1))
    length, dst_step, src_step, task.term_step = read(along)
    row_count, dst_row, src_row, task.term_row = read(rows)
    task.dst_step, task.src_step, task.dst_row, task.src_row = dst_step, src_step, dst_row, src_row
    place_count, cell_traffic = job.place_count, plan.cell_traffic
    place_cells = length * row_count * others.get()
    place_bytes = place_cells * cell_traffic
    traffic = place_bytes * place_count

    budget, height = _tile_bytes(code, traffic) // cell_traffic, plan.height
    cells = code.select(plan.tile_cells > 0, plan.tile_cells, budget & -LINE)
    task.cells = cells = code.least(code.greatest(cells, plan.width), length)
    tall = code.select(plan.tile_rows > 0, plan.tile_rows, budget // (cells * between.get()))
    task.rows = tall = code.least(code.greatest(tall // height, 1) * height, row_count)
    task.places = places = code.least(code.greatest(budget // place_cells, 1), place_count)
    outermost = level_at(levels, depth + (SPARE_LEVELS - 1))
    outermost.count = place_tiles = place_count // places
    task.spare_places = place_count - place_tiles * places
    cell_tiles, task.spare_cells = _cut(along, cells)
    row_tiles, task.spare_rows = _cut(rows, tall)
    task.tiles = cell_tiles * row_tiles * place_tiles * others.get()
    task.first_level, task.row_level = along.address, row_number - first
    task.levels = depth + SPARE_LEVELS - first

    ahead = plan.ahead_cells + plan.ahead_rows * length
    turns = ahead // length
    rest = ahead - turns * length
    task.wrap_cells = code.select(cell_tiles.equals(1), rest, 0)  # only then does a tile end a row
    task.dst_ahead, task.dst_jump = turns * dst_row + rest * dst_step, dst_row - length * dst_step
    task.src_ahead, task.src_jump = turns * src_row + rest * src_step, src_row - length * src_step
    task.places_ahead = 0
    with code.when(code.all(place_count > 1, place_bytes <= _SMALL_PLACE_BYTES)):
        # What follows a small window is not its next row, but a later window.
        task.src_ahead = task.src_jump = 0
        task.places_ahead = code.least(
            code.word(_PLACES_AHEAD_BYTES) // place_bytes + 1, PLACES_AHEAD
        )
    return code.finish(traffic)


def divide(code: Code, job: Record, traffic: Word, most_tiles: Word) -> None:
    """Choose a job's chunks, and the threads that are worth using: 0 keeps the GIL.

    A few large tasks advance together, so that they meet the same memory while it is in cache.
    """
    wanted = code.greatest(traffic // _tile_bytes(code, traffic), 1)
    together = code.all(job.size <= _INTERLEAVED_TASKS, most_tiles >= _INTERLEAVED_TILES)
    job.groups = groups = code.select(together, 1, code.least(wanted, job.size))
    job.parts = parts = code.least(code.least(wanted // groups, most_tiles), 2**20)
    threads = code.greatest(code.least(traffic // SHARED_BYTES, groups * parts), 1)
    job.threads = code.select(traffic < _GIL_BYTES, 0, threads)
