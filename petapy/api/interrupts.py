"""A signal in the middle of a step would leave a column in no state at all."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from petapy.engine.running import Requests

_DEFAULTS = {signal.SIGINT: signal.default_int_handler}
_FATAL = {signal.SIGTERM: signal.SIG_DFL, signal.SIGHUP: signal.SIG_DFL}


@contextmanager
def deferring_interrupts(has_output: bool) -> Iterator[Requests]:
    """Turn Ctrl-C into a request to stop, and raise it on leaving. A second one is raised at once.

    With output, the signals that would end the process wait for a checkpoint too. A program's own handlers stay.
    """
    requests = Requests()

    def note(number: int, frame: FrameType | None) -> None:
        if requests.stop and number == signal.SIGINT:
            raise KeyboardInterrupt
        requests.stop = number

    is_main = threading.current_thread() is threading.main_thread()
    usual = ({**_DEFAULTS, **_FATAL} if has_output else _DEFAULTS) if is_main else {}
    deferred = {number: handler for number, handler in usual.items() if signal.getsignal(number) is handler}
    for number in deferred:
        signal.signal(number, note)
    try:
        yield requests
    finally:
        for number, handler in deferred.items():
            signal.signal(number, handler)
        if requests.stop in _FATAL:
            signal.raise_signal(requests.stop)
    if requests.stop:
        raise KeyboardInterrupt
