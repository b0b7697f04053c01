"""Signals ask a run to checkpoint or to stop. The run does so between two steps."""

import os
import signal
import threading
import time
from contextlib import suppress
from typing import Any, Self

from petapy.engine.running import Requests
from petapy.parallel.world import launched_rank, launched_size

# A launcher may pass on a Ctrl-C that the terminal has already delivered.
_ECHO_SECONDS = 0.05
_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)


class Signals:
    """Until `defer`, a signal to stop ends the process at once, since there is nothing to save."""

    def __init__(self) -> None:
        self.requests = Requests()
        self._interrupted_at: float | None = None
        is_main = threading.current_thread() is threading.main_thread()
        self._previous = {
            number: signal.getsignal(number) for number in (*_STOPPING, signal.SIGUSR1) if is_main
        }
        if self._previous.get(signal.SIGHUP) == signal.SIG_IGN:  # as under nohup
            del self._previous[signal.SIGHUP]

    def __enter__(self) -> Self:
        self.obey_at_once()
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def obey_at_once(self) -> None:
        """The system's own action works even while a script or the compiler keeps Python from running."""
        for number in self._previous:
            signal.signal(number, signal.SIG_DFL if number in _STOPPING else self._handle)
        if self.requests.stop in _STOPPING:
            signal.raise_signal(self.requests.stop)

    def defer(self) -> None:
        for number in self._previous:
            signal.signal(number, self._handle)

    def output_closed(self) -> None:
        self.requests.stop = self.requests.stop or signal.SIGPIPE

    def _handle(self, number: int, frame: Any) -> None:
        if number == signal.SIGUSR1:
            self.requests.checkpoint = True
            return
        if number == signal.SIGINT:
            if self._interrupted_at is None:
                self._interrupted_at = time.monotonic()
                with suppress(OSError):
                    if launched_rank() == 0:
                        os.write(2, b"\nStopping after this step. Press Ctrl-C again to leave at once.\n")
            elif launched_size() == 1 or time.monotonic() - self._interrupted_at > _ECHO_SECONDS:
                os._exit(128 + number)
        self.requests.stop = number
