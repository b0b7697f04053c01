"""Who may use a column now: one thread at a time, in the process that loaded it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from petapy.errors import PetapyError

_WAIT_SECONDS = 0.02


class Custody:
    def __init__(self) -> None:
        self._lock, self._process = threading.RLock(), os.getpid()
        self.is_stepping = False
        # Why the column can only be looked at, if that is so.
        self.retirement = ""

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self._process

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Waits for another thread's short use, but not for its steps, which may have no end."""
        while not self._lock.acquire(timeout=_WAIT_SECONDS):
            if self.is_stepping or self.is_forked:
                raise PetapyError(
                    "another thread is stepping the column. Wait for it, or use the column in a callback of every()"
                )
        try:
            yield
        finally:
            self._lock.release()

    @contextmanager
    def changing(self) -> Iterator[None]:
        if self.is_forked:
            raise PetapyError(
                "a forked process cannot step or change a column, since it lacks the column's threads and files. "
                "Load the model in that process"
            )
        with self.reading():
            if self.retirement:
                raise PetapyError(self.retirement)
            yield

    @contextmanager
    def stepping(self) -> Iterator[None]:
        with self.changing():
            if self.is_stepping:
                raise PetapyError("the column is stepping already: a callback cannot step it too")
            self.is_stepping = True
            try:
                yield
            finally:
                self.is_stepping = False
