"""Output that has been read from a GPU, and is formatted and written once the GPU has more steps to do."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

# Steps that need the host come alone, and hide little of its work. Output waits through this many of them.
PATIENCE = 2


class Backlog:
    """It keeps the order. Ranks may clear it at different times, so nothing in it may communicate."""

    def __init__(self) -> None:
        self.defers = False
        self._waiting: deque[Callable[[], None]] = deque()
        self._waited = 0

    def add(self, write: Callable[..., None], *arguments: Any) -> None:
        """The arguments must hold all that `write` needs of the present step."""
        self._waiting.append(partial(write, *arguments))
        if not self.defers:
            self.clear()

    def steps_queued(self, count: int) -> None:
        self._waited += bool(self._waiting)
        if count > 1 or self._waited > PATIENCE:
            self.clear()

    def clear(self) -> None:
        """Write all that waits."""
        self._waited = 0
        while self._waiting:
            self._waiting.popleft()()
