"""Generated code that turns a copy's axes into the fewest levels, and names their kind.

A kind is a few words: the unit and whether to stream, the mates, and then each level, with long
counts rounded down and long strides forgotten. Copies of one kind share a plan at any size.
"""

from collections.abc import Sequence

from llvmlite import ir

from stridecut.kernels.cpu.cells import MAX_CELL
from stridecut.kernels.cpu.code import I64, Code, Record, Variable, Word
from stridecut.kernels.cpu.pattern import LANE
from stridecut.kernels.cpu.records import (
    CONFLICT_BYTES,
    CONFLICTING,
    FAR,
    MAX_STREAMS,
    NEAR,
    SEAMLESS,
    SPARE_LEVELS,
    TASK_DSTS,
    TASK_LEVELS,
    Job,
    Level,
    Task,
)
from stridecut.raw_memory import WORD

LEVEL_WORDS = len(Level._fields)
_LONGEST_COUNT, _LONGEST_OUTER_COUNT = 2048, 16


def level_at(first: Word, number: Word | int) -> Record:
    return Record(first.field(number * LEVEL_WORDS), Level)


def task_at(job: Record, number: Word) -> Record:
    return Record(job.tasks + number * job.task_bytes, Task)


def read(level: Record) -> list[Word]:
    return [level.address[position] for position in range(LEVEL_WORDS)]


def write(level: Record, values: Sequence[Word | int]) -> None:
    for position, value in enumerate(values):
        level.address[position] = value


def emit_nest(module: ir.Module) -> Code:
    """nest(task, axes, rank, dst, src, term): fill in the levels, walking the destination forward.

    Returns 0 if the destination may overlap itself.
    """
    code = Code(module, "nest", 6)
    address, axes, rank, *starts = code.arguments
    task, levels = Record(address, Task), address.field(TASK_LEVELS)
    task.depth, task.tiles, task.mates = -1, 0, 0
    origins = [Variable(code, start) for start in starts]
    depth = Variable(code, 0)
    with code.count(0, rank) as turn:  # an insertion sort, which row-major order passes straight
        count, *strides = read(level_at(axes, rank - turn - 1))
        code.return_if(count <= 0, 1)
        with code.when(count > 1):
            backward = strides[0] < 0
            for origin, stride in zip(origins, strides, strict=True):
                origin.add(code.select(backward, (count - 1) * stride, 0))
            strides = [code.select(backward, stride * -1, stride) for stride in strides]
            place = Variable(code, depth.get())
            with code.loop() as leave_if:
                number = place.get()
                leave_if(number.equals(0))
                inner = level_at(levels, number - 1)
                leave_if(inner.dst <= strides[0])
                write(level_at(levels, number), read(inner))
                place.set(number - 1)
            write(level_at(levels, place.get()), [count, *strides])
            depth.add(1)
    address[TASK_DSTS], task.src, task.term = [origin.get() for origin in origins]
    kept, span = Variable(code, 0), Variable(code, 1)
    with code.count(0, depth.get()) as number:
        count, *strides = read(level_at(levels, number))
        code.return_if(strides[0] < span.get(), 0)
        span.add((count - 1) * strides[0])
        inner = level_at(levels, code.greatest(kept.get() - 1, 0))
        turns, *steps = read(inner)
        follows = [
            (turns * step).equals(stride) for step, stride in zip(steps, strides, strict=True)
        ]
        with code.builder.if_else(code.all(number > 0, *follows)) as (merged, apart):
            with merged:
                inner.count = turns * count
            with apart:
                write(level_at(levels, kept.get()), [count, *strides])
                kept.add(1)
    task.depth = last = kept.get()
    with code.count(last, last + SPARE_LEVELS) as number:
        write(level_at(levels, number), Level(1, 0, 0))
    return code.finish(1)


def emit_mates(module: ir.Module) -> Code:
    """mates(job): join copies that differ by a few bytes of source, to share their loads."""
    code = Code(module, "mates", 1)
    job = Record(code.arguments[0], Job)
    with code.count(0, job.size) as number:
        task = task_at(job, number)
        depth, levels = task.depth, task.address.field(TASK_LEVELS)
        with code.when(depth > 0):
            first = level_at(levels, 0).src
            step = code.magnitude(code.select(first.equals(1), level_at(levels, 1).src, first))
            found = Variable(code, 0)
            last = code.least(job.size, number + MAX_STREAMS)
            with code.when(step <= MAX_CELL), code.count(number + 1, last) as later:
                other = task_at(job, later)
                gap = other.src - task.src
                near = code.all(gap.differs(0), code.magnitude(gap) < step)
                with code.when(code.all(near, other.depth.equals(depth))):
                    unlike = Variable(code, 0)
                    with code.count(0, depth * LEVEL_WORDS) as at:
                        unlike.set(unlike.get() | levels[at] - other.address[at + TASK_LEVELS])
                    with code.when(unlike.get().equals(0)):
                        task.mates |= (gap & 0xFF) << found.get() * 8
                        found.add(1)
                        task.address[found.get() + TASK_DSTS] = other.address[TASK_DSTS]
                        other.depth = -1
    return code.finish()


def emit_kind(module: ir.Module) -> Code:
    """kind(task, streaming, words): write the task's kind, and return its length in bytes."""
    code = Code(module, "kind", 3)
    address, streaming, words = code.arguments
    task = Record(address, Task)
    words[0], words[1] = task.unit | streaming << 32, task.mates
    inner_bytes = Variable(code, 0)
    with code.count(0, task.depth) as number:
        count, dst, src, term = read(level_at(address.field(TASK_LEVELS), number))
        near = [code.magnitude(stride) <= NEAR for stride in (dst, src, term)]
        # A level can be in a cell only if both strides are short, and be planes only if one is.
        either = code.any(*near[:2])
        exact = code.select(code.all(*near[:2]), MAX_CELL, code.select(either, MAX_STREAMS, 1))
        zeros = code.intrinsic("llvm.ctlz.i64", count.value, ir.IntType(1)(0), result=I64)
        rounded = code.greatest(code.word(-(2**63)) >> Word(code, zeros), exact + 1)
        longest = code.select(either, _LONGEST_COUNT, _LONGEST_OUTER_COUNT)
        word = code.select(count <= exact, count, code.least(rounded, longest))
        for byte, (stride, short) in enumerate(zip((dst, src, term), near, strict=True), 2):
            word |= code.select(short, stride & 0xFF, FAR) << 8 * byte
        seamless = code.all(streaming > 0, dst.equals(inner_bytes.get()), (dst % LANE).equals(0))
        word |= code.select(seamless, SEAMLESS << 40, 0)
        word |= code.select((src & CONFLICT_BYTES - 1).equals(0), CONFLICTING << 40, 0)
        words[number + 2] = word
        inner_bytes.set(count * dst)
    return code.finish((task.depth + 2) * WORD)
