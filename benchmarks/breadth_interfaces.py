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
from interfaces import CASES, coding, columns, commands, files, spiking, synapses  # noqa: F401 (they fill CASES)
from interfaces.processes import Finished, memory_status

MOST_RATIO, MOST_GROWTH = 3, 12
FIRST_RUN, MOST_FIRST_SECONDS = "A first run, with an empty cache", 6
# Each side's fastest call counts. A case that misses a goal is measured again, since the machine may have been busy.
MOST_CALLS, SECONDS_PER_SIDE, ATTEMPTS = 15, 0.15, 3
# Below this, memory says more about the allocator than about the interface.
LEAST_MIB = 8
MOST_DIFFERENCE = 1e-5
HEADING = """\
| What | Work | Seconds | The other side | Times as fast | Difference | Time, large / small | Memory, large / small |
|---|---|--:|--:|--:|--:|--:|--:|"""


class Cost(NamedTuple):
    seconds: float
    mib: float


def one_call(call):
    """Its cost and its result. Memory is the growth of the peak resident size, or the peak of a whole process."""
    ctypes.CDLL(None).malloc_trim(0)  # or only the small input would find its pages ready
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")
    before, start = memory_status("VmRSS"), time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    mib = result.mib if isinstance(result, Finished) else memory_status("VmHWM") - before
    return Cost(seconds, mib), result


def fastest(call):
    """The cost and the result. The first call may compile, so its memory does not count."""
    gc.collect()
    (first, result), later = one_call(call), []
    while len(later) < MOST_CALLS and sum(cost.seconds for cost in later) < SECONDS_PER_SIDE:
        later.append(one_call(call)[0])
    return Cost(min(cost.seconds for cost in [first, *later]), max(cost.mib for cost in later)), result


def difference(ours, theirs):
    """As a share of the norm, if both sides give numbers."""
    if ours is None or theirs is None or isinstance(ours, Finished):
        return None
    ours, theirs = (np.asarray(x, float).ravel() for x in (ours, theirs))
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) if ours.shape == theirs.shape else np.inf


def measured(case, scale, with_plain):
    """The costs of both sides, and the difference of their results."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        case.sides(scale) as (ours, plain),
    ):
        cost, result = fastest(ours)
        plain_cost, plain_result = fastest(plain) if plain and with_plain else (None, None)
    return cost, plain_cost, difference(result, plain_result)


def figure(number):
    return "" if number is None else f"{number:.0f}" if number >= 9.95 else f"{number:#.2g}"


def line_of(name, work, *cells):
    """Each cell is its text and whether it meets its goal. So is the result."""
    texts = [text if is_good else f"**{text}, a miss**" for text, is_good in cells]
    return f"| {' | '.join([name, work, *texts])} |", all(is_good for _, is_good in cells)


def row(case):
    small, *_ = measured(case, 1, with_plain=False)
    large, plain, differs = measured(case, 10, with_plain=True)
    speed, growth = plain and plain.seconds / large.seconds, large.seconds / small.seconds
    memory_growth = max(large.mib, LEAST_MIB) / max(small.mib, LEAST_MIB)
    return line_of(
        case.name,
        f"{case.large}. Beside: {case.plain}" if plain else case.large,
        (figure(large.seconds), True),
        (figure(plain and plain.seconds), True),
        (figure(speed), not plain or speed * MOST_RATIO >= 1),
        ("" if differs is None else f"{differs:.0e}" if differs else "0", (differs or 0) <= MOST_DIFFERENCE),
        (figure(growth), growth <= MOST_GROWTH),
        (figure(memory_growth), memory_growth <= MOST_GROWTH),
    )


def first_run_row():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        seconds = one_call(commands.first_run())[0].seconds
    return line_of(FIRST_RUN, "400 steps of `lca_small`", (figure(seconds), seconds <= MOST_FIRST_SECONDS))


def main(arguments=None, heading=HEADING):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help="time only the interfaces with such a word in their names"
    )
    words = parser.parse_args(arguments).words
    rows = [*((case.name, partial(row, case)) for case in CASES), (FIRST_RUN, first_run_row)]
    chosen = [measure for name, measure in rows if not words or any(word in name for word in words)]
    if not chosen:
        parser.error(f"no interface has {' or '.join(words)} in its name")
    logging.getLogger("petapy").setLevel(logging.ERROR)
    if heading:
        print(heading)
    failures = 0
    for measure in chosen:
        for _ in range(ATTEMPTS):
            line, is_good = measure()
            if is_good:
                break
            print(f"missed: {line}", file=sys.stderr)
        print(line, flush=True)
        failures += not is_good
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
