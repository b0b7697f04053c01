"""Time each interface beside the obvious NumPy, SciPy or h5py code, on a small input and on ten times as much.

It prints a table, and exits 1 if an interface takes over 3 times as long as the plain code on the large input, if ten
times the input takes over 12 times the time or memory, if the two sides disagree, or if a first run takes over 6 s.
It needs Linux.
"""

import argparse
import contextlib
import ctypes
import gc
import logging
import sys
import tempfile
import time
from functools import partial
from typing import NamedTuple

import numpy as np
from interfaces import CASES, coding, columns, commands, files, spiking  # noqa: F401 (they fill CASES)
from interfaces.processes import Finished, memory_status

MOST_RATIO, MOST_GROWTH = 3, 12
FIRST_RUN, MOST_FIRST_SECONDS = "a first run, with an empty cache", 6
# Each side's fastest call counts. A case that misses a goal is measured again, since the machine may have been busy.
LEAST_CALLS, MOST_CALLS, SECONDS_PER_SIDE, ATTEMPTS = 2, 15, 0.15, 3
# Below this, memory says more about the allocator than about the interface.
LEAST_MIB = 8
HEADING = """\
| Interface | Large input | Plain code | ms | MiB | Times the plain code | Time, large / small | Memory, large / small |
|---|---|---|--:|--:|--:|--:|--:|"""


class Cost(NamedTuple):
    seconds: float
    mib: float


def one_call(call):
    """Memory is the growth of the peak resident size, or the peak of a whole process. No call finds freed pages."""
    ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")
    before, start = memory_status("VmRSS"), time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    return Cost(seconds, result.mib if isinstance(result, Finished) else memory_status("VmHWM") - before)


def fastest(call):
    gc.collect()
    costs = []
    while len(costs) < LEAST_CALLS or (
        len(costs) < MOST_CALLS and sum(x.seconds for x in costs) < SECONDS_PER_SIDE
    ):
        costs.append(one_call(call))
    return Cost(min(x.seconds for x in costs), max(x.mib for x in costs))


def agree(ours, theirs, tolerance):
    if ours is None or theirs is None or isinstance(ours, Finished):
        return True
    ours, theirs = (np.asarray(x, float).ravel() for x in (ours, theirs))
    return ours.shape == theirs.shape and np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs)


def measured(case, scale, with_plain):
    """The costs of both sides, and whether they agree. The first calls, which may compile, are not timed."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        case.sides(scale) as (ours, plain),
    ):
        plain = plain if with_plain else None
        is_right = agree(ours(), plain and plain(), case.tolerance)
        return fastest(ours), plain and fastest(plain), is_right


def row(case, is_retry):
    """A line of the table, and whether it meets every goal."""
    small, small_plain, _ = measured(case, 1, with_plain=is_retry)
    large, plain, is_right = measured(case, 10, with_plain=True)
    ratio, growth = plain and large.seconds / plain.seconds, large.seconds / small.seconds
    plain_growth = plain.seconds / small_plain.seconds if small_plain else 0
    memory_growth = max(large.mib, LEAST_MIB) / max(small.mib, LEAST_MIB)
    # Where the large input outgrows the processor's caches, plain code grows faster than its input too.
    goals = [(ratio, MOST_RATIO), (growth, max(MOST_GROWTH, plain_growth)), (memory_growth, MOST_GROWTH)]
    cells = ["" if x is None else f"{x:#.2g}".rstrip(".") if x < 10 else f"{x:.0f}" for x, _ in goals]
    misses = [x is not None and x > most for x, most in goals]
    cells = [f"**{cell}, a miss**" if is_miss else cell for cell, is_miss in zip(cells, misses, strict=True)]
    if plain_growth >= growth > MOST_GROWTH:
        cells[1] += f", plain {plain_growth:.0f}"
    name = case.name if is_right else f"{case.name} **differs from the plain code**"
    start = [name, case.large, case.plain, f"{1000 * large.seconds:,.1f}", f"{max(large.mib, 0):.0f}"]
    return f"| {' | '.join(start + cells)} |", is_right and not any(misses)


def first_run_row(is_retry):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        seconds, mib = one_call(commands.first_run())
    is_good = seconds <= MOST_FIRST_SECONDS
    shown = f"{1000 * seconds:,.0f}" if is_good else f"**{1000 * seconds:,.0f}, a miss**"
    return f"| {FIRST_RUN} | 400 steps of `lca_small` | | {shown} | {mib:.0f} | | | |", is_good


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help="time only the interfaces with such a word in their names"
    )
    words = parser.parse_args(arguments).words
    rows = {case.name: partial(row, case) for case in CASES} | {FIRST_RUN: first_run_row}
    chosen = [rows[name] for name in rows if not words or any(word in name for word in words)]
    if not chosen:
        parser.error(f"no interface has {' or '.join(words)} in its name")
    logging.getLogger("petapy").setLevel(logging.ERROR)
    print(HEADING)
    failures = 0
    for measure in chosen:
        for attempt in range(ATTEMPTS):
            line, is_good = measure(is_retry=attempt > 0)
            if is_good:
                break
        print(line, flush=True)
        failures += not is_good
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
