"""The threads of a back end. They spend their whole lives in compiled code."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from petapy.backends.cpu.codegen.arguments import Block
from petapy.backends.cpu.codegen.machine_code import LoopCall, function_of_loop
from petapy.backends.cpu.loops import team_layout as at
from petapy.backends.cpu.stages import Loop
from petapy.backends.host import aligned_zeros
from petapy.errors import PetapyError

# Calling one releases the interpreter's lock.
_STAGE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)
# Loops may read a vector past the end of their scratch, and no two threads should share a page.
_SCRATCH_MARGIN = 4096
_TABLES = {"lead": ("team", "groups"), "serve": ("team", "unread")}


def _call(name: str, block: Block, tables: Sequence[np.ndarray]) -> LoopCall:
    return LoopCall(Loop("running", name), dict(zip(_TABLES[name], map(block.add, tables), strict=True)))


def team_calls() -> list[LoopCall]:
    """The loops that every team of several threads needs."""
    return [_call(name, Block(), [np.zeros(1, np.int64)] * 2) for name in _TABLES]


class _Native:
    """A function of `loops.running` with its tables."""

    def __init__(self, name: str, tables: Sequence[np.ndarray], on_compile: Callable[[], None]) -> None:
        self._block = Block()
        self._function = _STAGE(function_of_loop(_call(name, self._block, tables), on_compile))
        self._address = self._block.address

    def __call__(self, step: int, task: int) -> None:
        self._function(self._address, step, 0, task, 0)


class ThreadTeam:
    def __init__(self, threads: int) -> None:
        self._words = aligned_zeros(at.FIRST_THREAD + threads * at.ROW_WORDS, np.dtype(np.int64))
        self._rows = self._words[at.FIRST_THREAD :].reshape(threads, at.ROW_WORDS)
        self._words[at.THREADS] = 1
        self._scratch = np.empty((threads, 0), np.uint8)
        self._workers: list[threading.Thread] = []
        # Held while a program runs.
        self.lock = threading.RLock()
        self.close = weakref.finalize(self, _dismiss, self._words, self._rows, self._workers, self.lock)

    def runner(
        self, groups: np.ndarray, scratch_bytes: int, on_compile: Callable[[], None]
    ) -> Callable[[int, int], None]:
        """A function of the first step and the count that runs a table of groups."""
        threads = len(self._rows)
        with self.lock:
            if scratch_bytes + _SCRATCH_MARGIN > self._scratch.shape[1]:
                size = scratch_bytes + _SCRATCH_MARGIN
                self._scratch = aligned_zeros(threads * size, np.dtype(np.uint8)).reshape(threads, size)
                self._rows[:, at.SCRATCH] = [row.ctypes.data for row in self._scratch]
            if threads > 1 and not self._workers and self.close.alive:
                self._hire(on_compile)
        addresses = np.array([len(groups), *(group.ctypes.data for group in groups)], np.int64)
        return _Native("lead", [self._words, addresses], on_compile)

    def _hire(self, on_compile: Callable[[], None]) -> None:
        serve = _Native("serve", [self._words, np.zeros(1, np.int64)], on_compile)
        for number, row in enumerate(self._rows[1:], 1):
            worker = threading.Thread(target=serve, args=(0, number), name=f"petapy-{number}", daemon=True)
            try:
                row[at.SLEEPING_END], row[at.WAKING_END] = os.pipe()
                worker.start()
            except (OSError, RuntimeError) as error:
                self.close()
                message = f"cannot start {len(self._rows)} threads ({error}); ask for fewer with -t"
                raise PetapyError(message) from error
            self._workers.append(worker)
        self._words[at.THREADS] = len(self._rows)


def _dismiss(words: np.ndarray, rows: np.ndarray, workers: list[threading.Thread], lock: Any) -> None:
    """Programs still run afterwards, on the calling thread alone."""
    with lock:
        words[at.STOPPING] = 1
        for row, worker in zip(rows[1:], workers, strict=False):
            os.write(row[at.WAKING_END], b"\0")
            worker.join()
            os.close(row[at.WAKING_END])
            os.close(row[at.SLEEPING_END])
        words[at.THREADS] = 1
