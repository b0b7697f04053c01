"""Fills the cache with several loops at once, in this process and in helpers.

Numba and LLVM work under one lock, so threads would not do. A helper is a new interpreter that runs `serve`: nothing
is forked, and none of the user's code is run again. Whatever it fails to compile is compiled when it is needed.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from petapy.backends.cache import can_store
from petapy.backends.cpu.codegen.machine_code import LoopCall

# Each takes a second to start and 200 MiB, and the longest loop sets the pace.
_MOST_HELPERS = 3


def compile_side_by_side(calls: Iterable[LoopCall], cores: int) -> None:
    missing = [call for call in {call.symbol: call for call in calls}.values() if not call.is_compiled]
    count = min(cores - 1, len(missing) - 1, _MOST_HELPERS)
    # The executable of a frozen application is not Python, but that application.
    if count < 1 or not sys.executable or getattr(sys, "frozen", False) or not can_store():
        return
    # The loops with the most arguments tend to take longest, and go first.
    waiting = deque(sorted(missing, key=lambda call: -len(call.identity)))
    helpers: list[_Helper] = []
    try:
        with suppress(OSError, RuntimeError):  # no more processes or threads
            for _ in range(count):
                helpers.append(_Helper(waiting))
                helpers[-1].feeder.start()
        while call := _next(waiting):
            _try(call)
        for helper in helpers:
            helper.finish()
    finally:
        waiting.clear()
        for helper in helpers:
            helper.end()


def _next(waiting: deque[LoopCall]) -> LoopCall | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def _try(call: LoopCall) -> None:
    with suppress(Exception):  # it is met again, if the loop is really wanted
        call.object_code()


class _Helper:
    def __init__(self, waiting: deque[LoopCall]) -> None:
        self._waiting, self._has_started = waiting, False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        self.feeder = threading.Thread(target=self._feed, name="petapy-compiler", daemon=True)

    def _feed(self) -> None:
        """The helper prints a line whenever it is free."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        with suppress(Exception):  # it has ended, or a loop's types cannot be sent
            while answers.readline():
                self._has_started = True
                if not (call := _next(self._waiting)):
                    return
                requests.write(pickle.dumps(call))
                requests.flush()

    def finish(self) -> None:
        if self._has_started:
            self.feeder.join()

    def end(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()
            if self.feeder.is_alive():
                self.feeder.join()


def serve() -> None:
    """The life of a helper. It ends when its input does."""
    gc.disable()  # it makes little garbage, and soon ends
    from petapy.backends.cpu.codegen.entries import warm_up

    warm_up()
    with suppress(EOFError):
        while True:
            print(flush=True)
            _try(pickle.load(sys.stdin.buffer))
