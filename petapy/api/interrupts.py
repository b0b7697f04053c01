"""Ctrl-C in the middle of a step would leave a column in no state at all."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from petapy.engine.running import Requests


@contextmanager
def deferring_interrupts() -> Iterator[Requests]:
    """Turn Ctrl-C into a request to stop, and raise it on leaving. A second one is raised at once."""
    requests = Requests()

    def note(number: int, frame: FrameType | None) -> None:
        if requests.stop:
            raise KeyboardInterrupt
        requests.stop = number

    is_main = threading.current_thread() is threading.main_thread()
    may_listen = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if may_listen:
        signal.signal(signal.SIGINT, note)
    try:
        yield requests
    finally:
        if may_listen:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if requests.stop:
        raise KeyboardInterrupt
