"""The generated code that runs programs: the entry from Python, and the workers' loop.

A hand-off through Python threads would cost more than a mid-sized copy, so workers live in
generated code. They use CPython's own portable locks, and never touch the interpreter.
"""

from typing import Any

from llvmlite import ir

from stridecut.kernels.cpu import program
from stridecut.kernels.cpu.code import I32, WORD, Code, Variable, Word
from stridecut.kernels.cpu.program import TileLoop
from stridecut.kernels.cpu.threads import MAX_THREADS

# The pool's words. Those that several threads write have a cache line each.
_LINE = 16
THREAD_LIMIT, NAP_LOCK, _BUSY = 0, 1, 2
_EPOCH, _PROGRAM, _STREAMS, _TEAM = range(_LINE, _LINE + 4)
_INSIDE = 2 * _LINE
SEAT_POOL, SEAT_NUMBER, SEAT_LOCK, _ASLEEP, _NEXT_CHUNK = range(5)
POOL_SIZE = (3 + MAX_THREADS) * _LINE

_SPINS = 3000  # about 100 microseconds, which spans the gap between back-to-back copies
_NAP_MICROSECONDS = 50
_LONG_JOB = 16  # in threads' worth of work
_WAKE_PERIOD = 16

# The words of a NumPy array object, which NumPy's binary interface fixes.
_DATA, _RANK, _SIZES, _STRIDES, _, _DTYPE, _FLAGS = (
    object.__basicsize__ // WORD + field for field in range(7)
)
_WRITEABLE = 0x400

ENTRY, WORKER = "entry", "worker"
IMPORTS = (
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyLong_FromSsize_t",
    "PyLong_AsVoidPtr",
    "PyBytes_AsString",
    "PyThread_acquire_lock",
    "PyThread_acquire_lock_timed",
    "PyThread_release_lock",
)


def seat_position(number: Any) -> Any:
    """Return where a thread's words start in the pool. The calling thread has seat 0."""
    return (number + 3) * _LINE


def emit_runtime(triple: str) -> Any:
    module = ir.Module()
    module.triple = triple
    chunk = _emit_chunk(module)
    share = _emit_share(module, chunk)
    _emit_worker(module, share)
    _emit_entry(module, _emit_run(module, chunk, share))
    for function in module.functions:
        if not function.is_declaration:  # it runs once a tile, so a quick compile matters more
            function.attributes.add("noinline")
            function.attributes.add("optnone")
    return module


def _on_x86(code: Code) -> bool:
    return bool(code.module.triple.startswith("x86"))


def _pause(code: Code) -> None:
    if _on_x86(code):
        code.intrinsic("llvm.x86.sse2.pause")
    elif code.module.triple.startswith(("aarch64", "arm64")):
        code.intrinsic("llvm.aarch64.isb", I32(15))


def _drain_streaming_stores(code: Code) -> None:
    if _on_x86(code):
        code.intrinsic("llvm.x86.sse.sfence")


def _emit_chunk(module: Any) -> Code:
    """chunk(program, streams, number): run one chunk's part of every task."""
    code = Code(module, "chunk", 3)
    words, streams, number = code.arguments
    chunks = words[program.CHUNKS]
    cursor = Variable(code, words.field(words[program.STREAMS] * 2 + program.HEADER_SIZE))
    with code.count(0, words[program.TASKS]):
        task = cursor.get()
        tiles, loops = task[program.TILES], task[program.LOOPS]

        def loop_at(position: Word) -> Word:
            return task.field(position * len(TileLoop._fields) + program.TASK_SIZE)

        with code.count(tiles * number // chunks, tiles * (number + 1) // chunks) as tile:
            rest, dst, src = Variable(code, tile), Variable(code, 0), Variable(code, 0)
            rows, cells = Variable(code, task[program.ROWS]), Variable(code, task[program.CELLS])
            with code.count(0, loops) as position:
                loop = loop_at(position)
                count, dst_stride, src_stride, spare_rows, spare_cells = (loop[i] for i in range(5))
                left = rest.get()
                turn = left % count
                rest.set(left // count)
                dst.add(turn * dst_stride)
                src.add(turn * src_stride)
                with code.when((turn + 1).equals(count)):
                    rows.add(spare_rows)
                    cells.add(spare_cells)
            code.call(
                task[program.KERNEL_ADDRESS],
                streams.field(task[program.FIRST_STREAM]),
                *[variable.get() for variable in (dst, src, rows, cells)],
                task.field(program.STRIDES),
            )
        cursor.set(loop_at(loops))
    return code.finish()


def _emit_share(module: Any, chunk: Code) -> Code:
    """share(pool, program, seat): run this seat's chunks, then help the other seats.

    Starting on the same part each time keeps it in that core's cache.
    """
    code = Code(module, "share", 3)
    pool, words, own = code.arguments
    team = pool[_TEAM]
    with code.when(own < team), code.count(own, own + team) as turn:
        seat = turn % team
        end = words[program.CHUNKS] * (seat + 1) // team
        with code.loop() as leave_if:
            number = pool.field(seat_position(seat) + _NEXT_CHUNK).atomic("add", 1)
            leave_if(number >= end)
            code.call(chunk, words, pool[_STREAMS], number)
    _drain_streaming_stores(code)
    return code.finish()


def _emit_worker(module: Any, share: Code) -> Code:
    """worker(seat): join each job; between jobs spin briefly, then sleep on the seat's lock."""
    code = Code(module, WORKER, 1)
    (seat,) = code.arguments
    pool = seat[SEAT_POOL]
    epoch, asleep = pool.field(_EPOCH), seat.field(_ASLEEP)
    with code.loop():
        seen = epoch.atomic_load()
        pool.field(_INSIDE).atomic("add", 1)
        words = pool.field(_PROGRAM).atomic_load()
        with code.when(words.differs(0)):
            code.call(share, pool, words, seat[SEAT_NUMBER])
        pool.field(_INSIDE).atomic("sub", 1)
        spins = Variable(code, code.select(seat[SEAT_NUMBER] < pool[_TEAM], _SPINS, 0))
        with code.loop() as leave_if:
            leave_if(spins.get() <= 0)
            leave_if(epoch.atomic_load().differs(seen))
            _pause(code)
            spins.add(-1)
        with code.when(spins.get() <= 0):
            asleep.atomic("xchg", 1)
            # Whoever clears the flag owes the lock one release, unless it is this thread.
            owed = Variable(code, 1)
            with code.when(epoch.atomic_load().differs(seen)):
                owed.set(code.select(asleep.atomic("xchg", 0).equals(0), 1, 0))
            with code.when(owed.get().equals(1)):
                code.call("PyThread_acquire_lock", seat[SEAT_LOCK], 1)
    return code.finish()


def _emit_run(module: Any, chunk: Code, share: Code) -> Code:
    """run(pool, program, streams): with the workers if they are free, and otherwise alone."""
    code = Code(module, "run", 3)
    pool, words, streams = code.arguments
    chunks, team = words[program.CHUNKS], code.least(words[program.THREADS], pool[THREAD_LIMIT])
    with code.when(team > 1), code.when(pool.field(_BUSY).atomic("xchg", 1).equals(0)):
        pool[_STREAMS], pool[_TEAM] = streams, team
        with code.count(0, team) as seat:
            pool[seat_position(seat) + _NEXT_CHUNK] = chunks * seat // team
        pool.field(_PROGRAM).atomic("xchg", words)
        epoch = pool.field(_EPOCH).atomic("add", 1)
        # A wake-up costs more than a short job gains, unless more jobs follow to repay it.
        worth_waking = code.builder.or_(
            words[program.THREADS] >= _LONG_JOB, (epoch % _WAKE_PERIOD).equals(0)
        )
        with code.when(worth_waking), code.count(1, team) as seat:
            position = seat_position(seat)
            with code.when(pool.field(position + _ASLEEP).atomic("xchg", 0).equals(1)):
                code.call("PyThread_release_lock", pool[position + SEAT_LOCK])
        code.call(share, pool, words, 0)
        # Every chunk is taken. A worker that has not joined by now is not waited for.
        pool.field(_PROGRAM).atomic("xchg", 0)
        spins = Variable(code, _SPINS)
        with code.loop() as leave_if:
            leave_if(pool.field(_INSIDE).atomic_load().equals(0))
            _pause(code)
            spins.add(-1)
            with code.when(spins.get() < 0):
                code.call("PyThread_acquire_lock_timed", pool[NAP_LOCK], _NAP_MICROSECONDS, 0)
        pool.field(_BUSY).atomic("xchg", 0)
        code.finish()
    with code.count(0, chunks) as number:
        code.call(chunk, words, streams, number)
    _drain_streaming_stores(code)
    return code.finish()


def _check_guards(code: Code, words: Word, arguments: Word) -> None:
    """Return 0 unless the source and destination are as planned, and lie apart."""

    def refuse_if(test: Any) -> None:
        with code.when(test):
            code.finish(code.call("PyLong_FromSsize_t", 0))

    guard, extents = words.field(words[program.GUARDS]), []
    for array in (arguments[1], arguments[2]):
        rank = guard[program.RANK]
        refuse_if(array[_DTYPE].differs(guard[program.DTYPE]))
        refuse_if(array.int32(_RANK).differs(rank))
        with code.count(0, rank) as axis:
            refuse_if(array[_SIZES][axis].differs(guard[axis * 2 + program.GUARD_SIZE]))
            refuse_if(array[_STRIDES][axis].differs(guard[axis * 2 + program.GUARD_SIZE + 1]))
        extents.append((array[_DATA] + guard[program.LOW], array[_DATA] + guard[program.HIGH]))
        guard = guard.field(rank * 2 + program.GUARD_SIZE)
    refuse_if((array.int32(_FLAGS) & _WRITEABLE).equals(0))
    (src_low, src_high), (dst_low, dst_high) = extents
    with code.when(src_low < dst_high):
        refuse_if(dst_low < src_high)


def _emit_entry(module: Any, run: Code) -> Code:
    """A builtin `entry(program, *arrays)`, bound to the pool's address, in the fastcall style.

    It reads the arrays' fields itself: asking Python for them costs more than a small copy.
    """
    code = Code(module, ENTRY, 3)
    bound, arguments, _ = code.arguments
    pool, words = code.call("PyLong_AsVoidPtr", bound), code.call("PyBytes_AsString", arguments[0])
    with code.when(words[program.GUARDS] > 0):
        _check_guards(code, words, arguments)
    streams = code.scratch(words[program.STREAMS])
    with code.count(0, words[program.STREAMS]) as stream:
        record = words.field(stream * 2 + program.HEADER_SIZE)
        streams[stream] = arguments[record[0] + 1][_DATA] + record[1]
    with code.builder.if_else(words[program.THREADS] > 0) as (long, short):
        with long:
            state = code.call("PyEval_SaveThread")
            code.call(run, pool, words, streams)
            code.call("PyEval_RestoreThread", state)
        with short:
            code.call(run, pool, words, streams)
    return code.finish(code.call("PyLong_FromSsize_t", 1))
