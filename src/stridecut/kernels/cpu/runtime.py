"""The generated code that runs a job's tiles, and the workers that share them.

A hand-off through Python threads would cost more than a mid-sized copy, so workers live in
generated code. They use CPython's own portable locks, and never touch the interpreter.
"""

from llvmlite import ir

from stridecut.kernels.cpu.code import I32, Code, Record, Variable, Word
from stridecut.kernels.cpu.nests import level_at, read, task_at
from stridecut.kernels.cpu.records import MAX_RANK, SPARE_LEVELS, Job
from stridecut.kernels.cpu.threads import MAX_THREADS

# The pool's words. Those that several threads write have a cache line each.
_LINE = 16
THREAD_LIMIT, NAP_LOCK, BUSY, _SEATS, _ALIVE = range(5)
ZEROS = 8
"""Two words that stay zero: the one place of a job that has no table of them."""
_EPOCH, _JOB, _TEAM, _QUIT = range(_LINE, _LINE + 4)
_INSIDE = 2 * _LINE
_LOCK, _ASLEEP, _NEXT_CHUNK, NATIVE_ID = range(4)
POOL_SIZE = (3 + MAX_THREADS) * _LINE

_SPINS = 3000  # about 100 microseconds, which spans the gap between back-to-back copies
_NAP_MICROSECONDS = 50
_LONG_JOB = 16  # in threads' worth of work
_WAKE_PERIOD = 16


def seat_position[T: (int, Word)](number: T) -> T:
    """Return where a thread's words start in the pool. The calling thread has seat 0."""
    return (number + 3) * _LINE


def _on_x86(code: Code) -> bool:
    return bool(code.module.triple.startswith("x86"))


def _pause(code: Code) -> None:
    if _on_x86(code):
        code.intrinsic("llvm.x86.sse2.pause")
    elif code.module.triple.startswith(("aarch64", "arm64")):
        code.intrinsic("llvm.aarch64.isb", I32(15))


def _nap(code: Code, pool: Word) -> None:
    code.call("PyThread_acquire_lock_timed", pool[NAP_LOCK], _NAP_MICROSECONDS, 0)


def _drain_streaming_stores(code: Code) -> None:
    if _on_x86(code):
        code.intrinsic("llvm.x86.sse.sfence")


def _emit_tiles(module: ir.Module) -> Code:
    """tiles(job, task number, part): run one part of a task's tiles."""
    code = Code(module, "tiles", 3)
    job, part = Record(code.arguments[0], Job), code.arguments[2]
    task = task_at(job, code.arguments[1])
    first, stop = task.tiles * part // job.parts, task.tiles * (part + 1) // job.parts
    code.return_if(first >= stop, 0)
    levels, depth = task.first_level, task.levels
    turns = code.scratch(MAX_RANK + SPARE_LEVELS)
    offsets, rest = [Variable(code, 0) for _ in range(3)], Variable(code, first)

    def advance(strides: list[Word], by: Word) -> None:
        for offset, stride in zip(offsets, strides, strict=True):
            offset.add(stride * by)

    def extent(number: Word | int, size: Word, spare: Word) -> Word:
        return size + code.select(
            (turns[number] + 1).equals(level_at(levels, number).count), spare, 0
        )

    with code.count(0, depth) as number:
        turns[number] = 0
        with code.when(rest.get() > 0):
            count, *strides = read(level_at(levels, number))
            turns[number] = turn = rest.get() % count
            rest.set(rest.get() // count)
            advance(strides, turn)
    left = Variable(code, stop - first)
    with code.loop():
        code.call(
            task.kernel,
            task.address,
            *[offset.get() for offset in offsets],
            extent(task.row_level, task.rows, task.spare_rows),
            extent(0, task.cells, task.spare_cells),
            job.places.field(turns[depth - 1] * task.places * 2),
            extent(depth - 1, task.places, task.spare_places),
        )
        left.add(-1)
        code.return_if(left.get().equals(0), 0)
        carry = Variable(code, 0)
        with code.loop() as leave_if:  # step on as an odometer does
            number = carry.get()
            count, *strides = read(level_at(levels, number))
            turn = turns[number]
            onward = turn + 1 < count
            by = code.select(onward, 1, turn * -1)
            turns[number] = turn + by
            advance(strides, by)
            leave_if(onward)
            carry.set(number + 1)
    return code.finish()


def _emit_chunk(module: ir.Module) -> Code:
    """chunk(job, number): run one part of each task in one group."""
    tiles = _emit_tiles(module)
    code = Code(module, "chunk", 2)
    job, number = Record(code.arguments[0], Job), code.arguments[1]
    group, part = number // job.parts, number % job.parts
    with code.count(job.size * group // job.groups, job.size * (group + 1) // job.groups) as task:
        code.call(tiles, job.address, task, part)
    return code.finish()


def _emit_share(module: ir.Module, pool_address: int, chunk: Code) -> Code:
    """share(job, seat): run this seat's chunks, then help the other seats.

    Starting on the same part each time keeps it in that core's cache.
    """
    code = Code(module, "share", 2)
    pool, job, own = code.word(pool_address), Record(code.arguments[0], Job), code.arguments[1]
    team = pool[_TEAM]
    with code.when(own < team), code.count(own, own + team) as turn:
        seat = turn % team
        end = job.groups * job.parts * (seat + 1) // team
        with code.loop() as leave_if:
            number = pool.field(seat_position(seat) + _NEXT_CHUNK).atomic("add", 1)
            leave_if(number >= end)
            code.call(chunk, job.address, number)
    _drain_streaming_stores(code)
    return code.finish()


def _emit_worker(module: ir.Module, pool_address: int, share: Code) -> Code:
    """worker(number): join each job; between jobs spin briefly, then sleep on the seat's lock."""
    code = Code(module, "worker", 1)
    pool, (number,) = code.word(pool_address), code.arguments
    seat = pool.field(seat_position(number))
    epoch, asleep = pool.field(_EPOCH), seat.field(_ASLEEP)
    seat[NATIVE_ID] = code.call("PyThread_get_thread_native_id")
    with code.loop() as retire_if:
        seen = epoch.atomic_load()
        retire_if(pool.field(_QUIT).atomic_load().differs(0))
        pool.field(_INSIDE).atomic("add", 1)
        job = pool.field(_JOB).atomic_load()
        with code.when(job.differs(0)):
            code.call(share, job, number)
        pool.field(_INSIDE).atomic("sub", 1)
        spins = Variable(code, code.select(number < pool[_TEAM], _SPINS, 0))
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
                code.call("PyThread_acquire_lock", seat[_LOCK], 1)
    pool.field(_ALIVE).atomic("sub", 1)
    return code.finish()


def _wake(code: Code, pool: Word, team: Word) -> None:
    with code.count(1, team) as number:
        seat = pool.field(seat_position(number))
        with code.when(seat.field(_ASLEEP).atomic("xchg", 0).equals(1)):
            code.call("PyThread_release_lock", seat[_LOCK])


def _hire(code: Code, pool: Word, team: Word, worker: Code) -> None:
    """Start the workers that a team lacks. If the system refuses one, the others do its part."""
    with code.count(code.greatest(pool[_SEATS], 1), team) as number:
        pool[_SEATS] = number + 1
        seat = pool.field(seat_position(number))
        with code.when(seat[_LOCK].equals(0)):
            seat[_LOCK] = code.call("PyThread_allocate_lock")
        with code.when(seat[_LOCK].differs(0)):
            code.call("PyThread_acquire_lock", seat[_LOCK], 0)
            started = code.call("PyThread_start_new_thread", code.word(worker), number)
            with code.when((started & 0xFFFFFFFF).differs(0xFFFFFFFF)):
                pool.field(_ALIVE).atomic("add", 1)


def _emit_retire(module: ir.Module, pool_address: int) -> None:
    """retire(): end the workers, and keep the pool until the caller clears `BUSY`."""
    code = Code(module, "retire", 0)
    pool = code.word(pool_address)
    with code.loop() as leave_if:
        leave_if(pool.field(BUSY).atomic("xchg", 1).equals(0))
        _nap(code, pool)
    pool.field(_QUIT).atomic("xchg", 1)
    pool.field(_EPOCH).atomic("add", 1)
    _wake(code, pool, pool[_SEATS])
    with code.loop() as leave_if:
        leave_if(pool.field(_ALIVE).atomic_load().equals(0))
        _nap(code, pool)
    pool[_QUIT] = pool[_SEATS] = 0
    code.finish()


def emit_run(module: ir.Module, pool_address: int) -> Code:
    """run(job): with the workers if they are free, and otherwise alone."""
    chunk = _emit_chunk(module)
    share = _emit_share(module, pool_address, chunk)
    worker = _emit_worker(module, pool_address, share)
    _emit_retire(module, pool_address)
    code = Code(module, "run", 1)
    pool, job = code.word(pool_address), Record(code.arguments[0], Job)
    chunks, team = job.groups * job.parts, code.least(job.threads, pool[THREAD_LIMIT])
    with code.when(team > 1), code.when(pool.field(BUSY).atomic("xchg", 1).equals(0)):
        pool[_TEAM] = team
        with code.count(0, team) as seat:
            pool[seat_position(seat) + _NEXT_CHUNK] = chunks * seat // team
        pool.field(_JOB).atomic("xchg", job.address)
        epoch = pool.field(_EPOCH).atomic("add", 1)
        _hire(code, pool, team, worker)
        # A wake-up costs more than a short job gains, unless more jobs follow to repay it.
        with code.when(code.any(job.threads >= _LONG_JOB, (epoch % _WAKE_PERIOD).equals(0))):
            _wake(code, pool, team)
        code.call(share, job.address, 0)
        # Every chunk is taken. A worker that has not joined by now is not waited for.
        pool.field(_JOB).atomic("xchg", 0)
        spins = Variable(code, _SPINS)
        with code.loop() as leave_if:
            leave_if(pool.field(_INSIDE).atomic_load().equals(0))
            _pause(code)
            spins.add(-1)
            with code.when(spins.get() < 0):
                _nap(code, pool)
        pool.field(BUSY).atomic("xchg", 0)
        code.finish()
    with code.count(0, chunks) as number:
        code.call(chunk, job.address, number)
    _drain_streaming_stores(code)
    return code.finish()
