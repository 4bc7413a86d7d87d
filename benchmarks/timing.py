"""Timing contenders side by side, so that the machine's noise meets them all alike."""

import itertools
import statistics
import time

geomean = statistics.geometric_mean


def race(contenders, rounds=5, seconds=0.03, pause=0.0):
    """Return each callable's seconds per call: the median of its turns.

    A turn is a warm-up, then as many calls as fill `seconds`. The `pause` before it lets
    the previous contender's threads stop spinning.
    """
    turns = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            time.sleep(pause)
            call()
            calls, batch, start = 0, 1, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds or not calls:
                for _ in range(batch):
                    call()
                calls += batch
                batch = 1 + calls // 4
            turns[name].append(elapsed / calls)
    return {name: statistics.median(times) for name, times in turns.items()}


def print_table(header, rows):
    """Print a Markdown table. Floats get two decimals, and `None` a dash."""

    def cell(value):
        return "-" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)

    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
    print()


def sets_for(traffic, size):
    """Return how many sets of buffers it takes to touch 128 MB, as far as 2 GB of them go."""
    return min(-(-128 * 2**20 // traffic), 6000, -(-(2**31) // size))


def rotating(calls):
    """Return one callable that makes the next of these calls, after a round to warm them up."""
    if len(calls) == 1:
        return calls[0]
    for call in calls * 2:
        call()
    turns = itertools.cycle(calls)
    return lambda: next(turns)()
