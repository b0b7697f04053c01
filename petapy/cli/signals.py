"""Signals ask a run to checkpoint or to stop. The run does so between two steps."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from petapy.engine.running import Requests
from petapy.parallel.launch import launched_rank, launched_size

# A launcher may pass on a Ctrl-C that the terminal has already delivered.
_ECHO_SECONDS = 0.05


@contextmanager
def listening() -> Iterator[Requests]:
    requests, interrupted_at = Requests(), None

    def handle(number: int, frame: Any) -> None:
        nonlocal interrupted_at
        if number == signal.SIGUSR1:
            requests.checkpoint = True
            return
        if number == signal.SIGINT:
            if interrupted_at is None:
                interrupted_at = time.monotonic()
                if launched_rank() == 0:
                    os.write(2, b"\nStopping after this step. Press Ctrl-C again to leave at once.\n")
            elif launched_size() == 1 or time.monotonic() - interrupted_at > _ECHO_SECONDS:
                os._exit(128 + number)
        requests.stop = number

    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2]
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in numbers if is_main}
    try:
        yield requests
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
