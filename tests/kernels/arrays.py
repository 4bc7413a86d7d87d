"""Random arrays and slices, in memory that faults when a kernel strays."""

import ctypes
import math
import mmap
import sys

import numpy as np

DTYPES = ["u1", "u1", "u2", "f4", "i8", "c16", "V3", "S12", "V40"]


def _forbid(address, length):
    span = ctypes.c_void_p(address), ctypes.c_size_t(length)
    if sys.platform == "win32":  # 1 is PAGE_NOACCESS
        assert ctypes.windll.kernel32.VirtualProtect(*span, 1, ctypes.byref(ctypes.c_ulong()))
    else:
        assert ctypes.CDLL(None).mprotect(*span, 0) == 0


def guarded(rng, shape, dtype):
    """Return random bytes as an array that starts or ends at an unreadable page."""
    size, page = math.prod(shape) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for start in (0, page + inner):
        _forbid(memory.ctypes.data + start, page)
    start = page + rng.choice([0, inner - size])
    data = memory[start : start + size]
    data[:] = np.random.default_rng(rng.getrandbits(32)).integers(1, 256, size, np.uint8)
    return data.view(dtype).reshape(shape)


def random_shape(rng, elements):
    short = [rng.choice([1, 2, 3, 3, 4, 4, 5, 6, 8, 11, 16, 37]) for _ in range(rng.randint(0, 3))]
    long = max(elements // math.prod(short), 2)
    if rng.random() < 0.6:
        side = max(int(long ** rng.uniform(0.3, 0.7)), 1)
        shape = [side, long // side + rng.randint(0, 2), *short]
    else:
        shape = [long + rng.randint(0, 2), *short]
    if rng.random() < 0.3:
        rng.shuffle(shape)
    return tuple(shape)


def random_index(rng, shape):
    def entry(size):
        roll = rng.random()
        if roll < 0.4:
            return slice(None)
        if roll < 0.5 and size < 12:
            return rng.randrange(size)
        start, stop = (rng.choice([None, None, sign * rng.randint(1, 2)]) for sign in (1, -1))
        step = rng.choice([1, 1, -1, -1, 2, 2, -2, 3, 5])
        taken = slice(start, stop, step) if step > 0 else slice(stop, start, step)
        return taken if range(size)[taken] else slice(None, None, step)

    return tuple(map(entry, shape))


def random_layout(rng, shape, dtype, chance=0.3):
    """Return a guarded array of this shape, sometimes with its axes stored in another order."""
    order = list(range(len(shape)))
    if rng.random() < chance:
        rng.shuffle(order)
    return guarded(rng, [shape[axis] for axis in order], dtype).transpose(np.argsort(order))


def same(a, b):
    return a.shape == b.shape and a.dtype == b.dtype and a.tobytes() == b.tobytes()
