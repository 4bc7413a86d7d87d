"""The generated functions that Python calls, as builtins in the fastcall style.

    pairs(options, terms, *sources, *destinations)
    boxes(options, terms, source, destination, table, places)
    fresh(*sources)

They read the arrays' fields themselves, since asking Python for them costs more than a small copy.
The first two return whether they did the work, having written nothing if not, or else a kind that
has no plan. `fresh` returns a list of new row-major copies, or `None`.
"""

from typing import NamedTuple

from llvmlite import ir
from numpy import ndarray

from stridecut import raw_memory as numpy
from stridecut.kernels.cpu import nests, runtime, tiling
from stridecut.kernels.cpu.code import Code, Record, Variable, Word
from stridecut.kernels.cpu.nests import LEVEL_WORDS, level_at, task_at
from stridecut.kernels.cpu.options import (
    CHECKED,
    MATES,
    MAX_PAIRS,
    SHARED_BYTES,
    STREAMING,
    TINY_BYTES,
    UNIT_SHIFT,
)
from stridecut.kernels.cpu.records import (
    MAX_RANK,
    PLACES_AHEAD,
    SPARE_LEVELS,
    TASK_LEVELS,
    Box,
    Job,
)
from stridecut.raw_memory import WORD

EXPORTS = ["pairs", "boxes", "fresh", "retire"]

_FEW_ROWS, _LONG_RUN_BYTES = 64, 128


class Host(NamedTuple):
    """The addresses that are compiled in."""

    pool: int
    plans: int
    """A dict from kinds to plans."""
    find_plan: int
    """A function from a kind that is not in it to its plan, or to `None`."""
    new_array: int
    new_copy: int


def emit_entry(triple: str, host: Host) -> ir.Module:
    module = ir.Module()
    module.triple = triple
    nest, finish = nests.emit_nest(module), _emit_finish(module, host)
    _emit_fresh(module, host, _emit_pairs(module, host, nest, finish))
    _emit_boxes(module, host, nest, finish)
    for function in module.functions:
        if not function.is_declaration:  # a quick compile gains more than quick code here
            function.attributes.add("noinline")
            function.attributes.add("optnone")
    return module


def _emit_finish(module: ir.Module, host: Host) -> Code:
    """finish(job): find each task's plan, and run them all."""
    kind, tile, mates = nests.emit_kind(module), tiling.emit_tile(module), nests.emit_mates(module)
    run = runtime.emit_run(module, host.pool)
    code = Code(module, "finish", 1)
    job = Record(code.arguments[0], Job)
    with code.when(code.all(job.size > 1, (job.options & MATES).differs(0))):
        code.call(mates, job.address)
    traffic, most_tiles = Variable(code, 0), Variable(code, 1)
    words, found = code.scratch(MAX_RANK + 3), code.scratch(1)
    streaming = code.least(job.options & STREAMING, 1)
    with code.count(0, job.size) as number:
        task = task_at(job, number)
        with code.when(task.depth >= 0):
            length = code.call(kind, task.address, streaming, words)
            key = code.call("PyBytes_FromStringAndSize", words, length)
            code.return_if(key.equals(0), 0)
            code.call("PyDict_GetItemRef", host.plans, key, found)
            with code.when(found[0].equals(0)):
                found[0] = code.call("PyObject_CallOneArg", host.find_plan, key)
            plan = found[0]
            code.return_if(plan.equals(id(None)), key)
            code.call("Py_DecRef", key)
            code.return_if(plan.equals(0), 0)
            traffic.add(
                code.call(tile, job.address, task.address, code.call("PyBytes_AsString", plan))
            )
            code.call("Py_DecRef", plan)
            most_tiles.set(code.greatest(most_tiles.get(), task.tiles))
    tiling.divide(code, job, traffic.get(), most_tiles.get())
    with code.when(job.threads.equals(0)):
        code.call(run, job.address)
        code.finish(id(True))
    state = code.call("PyEval_SaveThread")
    code.call(run, job.address)
    code.call("PyEval_RestoreThread", state)
    return code.finish(id(True))  # which is immortal, so no reference is counted


def _begin(code: Code, host: Host, size: Word, rank: Word) -> tuple[Record, Word]:
    """Return a job with room for its tasks, and the address of the terms."""
    arguments = code.arguments[1]
    job = Record(code.scratch(len(Job._fields)), Job)
    code.return_if(rank > MAX_RANK, id(False))
    job.options, job.size, job.shift = code.call("PyLong_AsSsize_t", arguments[0]), size, 0
    job.places, job.place_count = host.pool + runtime.ZEROS * WORD, 1
    job.task_bytes = ((rank + SPARE_LEVELS) * LEVEL_WORDS + TASK_LEVELS) * WORD
    job.tasks = code.call("PyMem_Malloc", size * job.task_bytes)
    code.return_if(job.tasks.equals(0), id(False))
    first = Variable(code, 0)
    with code.when(arguments[1].differs(id(None))):
        first.set(arguments[1][numpy.DATA])
        job.shift = arguments[1][numpy.STRIDES][0]
    return job, first.get()


def _end(code: Code, job: Record, result: Word | int) -> None:
    code.call("PyMem_Free", job.tasks)
    code.finish(result)


def _refuse_if(code: Code, job: Record, *tests: ir.Value) -> None:
    with code.when(code.any(*tests)):
        _end(code, job, id(False))


def _emit_pairs(module: ir.Module, host: Host, nest: Code, finish: Code) -> Code:
    code = Code(module, "pairs", 3)
    _, arguments, total = code.arguments
    size, terms = (total >> 1) - 1, arguments[1]
    most = Variable(code, 0)
    with code.count(0, size) as number:
        most.set(code.greatest(most.get(), arguments[number + 2].int32(numpy.RANK)))
    job, term = _begin(code, host, size, most.get() + 1)
    unit, unchecked = job.options >> UNIT_SHIFT, (job.options & CHECKED).equals(0)
    axes = code.scratch(MAX_RANK * LEVEL_WORDS)
    with code.count(0, size) as number:
        src, dst = arguments[number + 2], arguments[number + size + 2]
        rank, dtype = src.int32(numpy.RANK), src[numpy.DTYPE]
        _refuse_if(
            code,
            job,
            dst.int32(numpy.RANK).differs(rank),
            (dst.int32(numpy.FLAGS) & numpy.WRITEABLE).equals(0),
            (dtype[numpy.DTYPE_FLAGS] & numpy.HAS_OBJECTS).differs(0),
        )
        with code.count(0, rank) as axis:
            count, level = src[numpy.SIZES][axis], level_at(axes, axis)
            _refuse_if(code, job, dst[numpy.SIZES][axis].differs(count))
            strides = [array[numpy.STRIDES][axis] for array in (dst, src)]
            nests.write(level, [count, *strides, 0])
            with code.when(term.differs(0)), code.when(terms[numpy.SIZES][axis + 1] > 1):
                level.term = terms[numpy.STRIDES][axis + 1]
        # Unless it is cast, an element is only one more axis, of bytes.
        item = code.select(unit.equals(0), dtype[numpy.ITEMSIZE], 1)
        nests.write(level_at(axes, rank), [item, 1, 1, 0])
        starts = dst[numpy.DATA], src[numpy.DATA]
        with code.when(unchecked):
            record = (dtype[numpy.KIND] & 0xFF).equals(ord("V"))  # its padding may not be ours
            meet = _extents_meet(code, axes, rank + 1, starts)
            _refuse_if(code, job, dst[numpy.DTYPE].differs(dtype), record, meet)
        task = task_at(job, number)
        task.unit = unit
        _refuse_if(
            code, job, code.call(nest, task.address, axes, rank + 1, *starts, term).equals(0)
        )
    _end(code, job, code.call(finish, job.address))
    return code


def _suits_numpy(code: Code, array: Word) -> ir.Value:
    """Whether NumPy's own copy is quicker: for a tiny array, or a few calls of `memcpy`."""
    size, run = (Variable(code, array[numpy.DTYPE][numpy.ITEMSIZE]) for _ in range(2))
    rank = array.int32(numpy.RANK)
    with code.count(1, rank + 1) as turn:
        count, stride = array[numpy.SIZES][rank - turn], array[numpy.STRIDES][rank - turn]
        dense = code.all(run.get().equals(size.get()), stride.equals(run.get()))
        run.set(run.get() * code.select(dense, count, 1))
        size.set(size.get() * count)
    few_rows = code.all(size.get() < SHARED_BYTES, size.get() <= run.get() * _FEW_ROWS)
    return code.any(size.get() < TINY_BYTES, code.all(few_rows, run.get() >= _LONG_RUN_BYTES))


def _emit_fresh(module: ir.Module, host: Host, pairs: Code) -> None:
    code = Code(module, "fresh", 3)
    _, sources, size = code.arguments
    code.return_if(size > MAX_PAIRS, id(None))
    made, arguments = code.call("PyList_New", size), code.scratch(2 + 2 * MAX_PAIRS)
    code.return_if(made.equals(0), 0)

    def keep(number: Word | int, array: Word) -> None:
        with code.when(array.equals(0)):
            code.call("Py_DecRef", made)
            code.finish(0)
        code.call("PyList_SetItem", made, number, array)

    with code.when(size.equals(1)), code.when(_suits_numpy(code, sources[0])):
        keep(0, code.call(code.word(host.new_copy), sources[0], 0))
        code.finish(made)
    arguments[0], arguments[1] = code.call("PyLong_FromSsize_t", CHECKED | MATES), id(None)
    with code.count(0, size) as number:
        src = arguments[number + 2] = sources[number]
        code.call("Py_IncRef", dtype := src[numpy.DTYPE])
        like = (id(ndarray), dtype, src.int32(numpy.RANK), src[numpy.SIZES])
        dst = arguments[number + size + 2] = code.call(code.word(host.new_array), *like, 0, 0, 0, 0)
        keep(number, dst)
    outcome = code.call(pairs, 0, arguments, size * 2 + 2)
    code.return_if(outcome.equals(id(True)), made)
    for reference in (made, outcome):
        code.call("Py_DecRef", reference)
    code.finish(code.select(outcome.equals(0), 0, id(None)))


def _extents_meet(code: Code, axes: Word, rank: Word, starts: tuple[Word, Word]) -> ir.Value:
    """Whether the stretches of memory that destination and source span have a byte in common."""
    # Twice the distance between their middles, against the sum of their lengths.
    distance, lengths = Variable(code, (starts[0] - starts[1]) * 2), Variable(code, 0)
    with code.count(0, rank) as axis:
        level = level_at(axes, axis)
        turns, dst, src = level.count - 1, level.dst, level.src
        distance.add(turns * (dst - src))
        lengths.add(turns * (code.magnitude(dst) + code.magnitude(src)))
    return code.magnitude(distance.get()) <= lengths.get()


def _emit_boxes(module: ir.Module, host: Host, nest: Code, finish: Code) -> None:
    code = Code(module, "boxes", 3)
    src, dst, table, places = (code.arguments[1][position] for position in range(2, 6))
    size, rank = table[numpy.SIZES][0], (table[numpy.SIZES][1] - len(Box._fields)) // LEVEL_WORDS
    job, term = _begin(code, host, size, rank)
    with code.when(places.differs(id(None))):
        job.places, job.place_count = places[numpy.DATA], places[numpy.SIZES][0] - PLACES_AHEAD
    with code.count(0, size) as number:
        box = Record(table[numpy.DATA] + number * table[numpy.STRIDES][0], Box)
        task, axes = task_at(job, number), box.address.field(len(Box._fields))
        task.unit = box.unit
        starts = dst[numpy.DATA] + box.dst, src[numpy.DATA] + box.src, term + box.term
        _refuse_if(code, job, code.call(nest, task.address, axes, rank, *starts).equals(0))
    _end(code, job, code.call(finish, job.address))
