"""Timing side by side on a machine whose speed changes from one second to the next."""

import json
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

TURNS, SECONDS_PER_TURN = 11, 0.04
# For the idle threads of the side before to stop spinning.
PAUSE_SECONDS = 0.02


def turn(*calls):
    """The seconds of the fastest of some calls."""
    time.sleep(PAUSE_SECONDS)
    best = []
    for call in calls:
        times = []
        while len(times) < 3 or sum(times) < SECONDS_PER_TURN:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        best.append(min(times))
    return min(best)


def in_turns(first, second):
    """Each side is a function that takes a turn. Returns their median times, and the median of second / first."""
    pairs = [(first(), second()) for _ in range(TURNS)]
    return *map(statistics.median, zip(*pairs, strict=True)), statistics.median(b / a for a, b in pairs)


@contextmanager
def peer(*command):
    """A function that puts a question to a process, which must call `serve`."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(question=None):
            print(json.dumps(question), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline() or sys.exit(f"{command[0]} failed"))

        yield ask


def serve(prepare):
    """`prepare(question)` gives an answer and some calls. After that, no question means: take a turn."""
    calls = []
    for question in map(json.loads, sys.stdin):
        if question is None:
            answer = turn(*calls)
        else:
            answer, calls = prepare(question)
        print(json.dumps(answer), flush=True)
