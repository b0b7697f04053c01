"""Runs checks in another process. A fault spoils a process's GPU for good, and a hung kernel never returns."""

import multiprocessing
import signal
import tempfile
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from petapy.errors import PetapyError
from petapy.gpu_check.outcome import Check, Outcome, Setup


def _serve(connection: Connection, setup: Setup) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends this process
    while True:
        try:
            check, folder = connection.recv()
        except EOFError:
            return
        try:
            connection.send(check.run(setup, folder))
        except PetapyError as error:
            connection.send(Outcome("FAILED", str(error)))
        except Exception as error:
            headline = f"{type(error).__name__}: {error}".splitlines()[0]
            connection.send(Outcome("FAILED", headline, traceback.format_exc()))


class Worker:
    """One process serves check after check. After a failure, a fresh one takes over."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._process: Any = None

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, self._setup), daemon=True)
        self._process.start()
        far_end.close()

    def run(self, check: Check, seconds: float) -> Outcome:
        if self._process is None:
            self._start()
        with tempfile.TemporaryDirectory(prefix="petapy-gpu-check-", ignore_cleanup_errors=True) as folder:
            outcome = self._ask(check, Path(folder), seconds)
            if not outcome.is_good:
                self.close()
        return outcome

    def _ask(self, check: Check, folder: Path, seconds: float) -> Outcome:
        try:
            self._connection.send((check, folder))
            if not self._connection.poll(seconds):
                return Outcome("FAILED", f"no answer within {seconds:.0f} s")
            return self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            return Outcome("FAILED", f"the process died, with exit code {self._process.exitcode}")

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None
