"""Where messages go, and how errors end a command."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from petapy.errors import Findings, ModelError, PetapyError, Problem

log = logging.getLogger("petapy")

_INTERRUPTED, _BROKEN_PIPE = 130, 141


class Console(logging.Handler):
    """Warnings and errors go to standard error, the rest to standard output, or all to a log file."""

    def __init__(self) -> None:
        super().__init__()
        self.file: TextIO | None = None
        self.warned: set[Problem] = set()
        # Called when nobody reads what is printed any more.
        self.on_closed: Callable[[], None] = lambda: None
        self._is_stdout_closed = False
        # Prints a line. A progress bar puts its own here, so as not to be torn.
        self.write: Callable[[str, TextIO], None] = lambda line, stream: print(line, file=stream, flush=True)

    def emit(self, record: logging.LogRecord) -> None:
        is_problem = record.levelno >= logging.WARNING
        prefix = f"{record.levelname.lower()}: " if is_problem else ""
        line = prefix + record.getMessage()
        if self.file:
            self.add_to_log(line)
        if not self.file or record.levelno >= logging.ERROR:
            self.show(line, sys.stderr if is_problem else sys.stdout, is_routine=record.name != log.name)

    def show(self, line: str, stream: TextIO, *, is_routine: bool = False) -> None:
        """A closed pipe or terminal raises nothing, so that the run can still be saved and say how to go on."""
        if stream is sys.stdout and self._is_stdout_closed:
            if is_routine:
                return
            stream = sys.stderr
        try:
            self.write(line, stream)
        except OSError:
            _discard(stream)
            self._is_stdout_closed |= stream is sys.stdout
            self.on_closed()
            if stream is sys.stdout:
                self.show(line, stream, is_routine=is_routine)

    def add_to_log(self, line: str) -> None:
        """A log that cannot be written is given up, since it must not end the run or hide an error."""
        assert self.file
        try:
            print(line, file=self.file, flush=True)
        except OSError as error:
            file, self.file = self.file, None
            with suppress(OSError):
                file.close()
            log.warning("cannot write %s: %s. Messages go here from now on", file.name, error.strerror)

    def log_to(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.file = path.open("a", encoding="utf-8", errors="backslashreplace")


def _discard(stream: TextIO) -> None:
    """Or what is left in its buffer would fail again at exit."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def console() -> Console:
    return next(handler for handler in log.handlers if isinstance(handler, Console))


def show_warnings(findings: Findings) -> None:
    """Each only once, though every run of a sweep finds it again."""
    warned = console().warned
    for problem in ModelError(*findings.warnings).problems:
        if problem not in warned:
            warned.add(problem)
            log.warning("%s", problem)
    findings.warnings.clear()


@contextmanager
def shown_findings() -> Iterator[Findings]:
    """Findings whose warnings are shown at the end, ahead of any error."""
    findings = Findings()
    try:
        yield findings
    finally:
        show_warnings(findings)


def show_error(error: Exception) -> None:
    if isinstance(error, ModelError):
        for problem in error.problems:
            log.error("%s", problem)
    elif isinstance(error, PetapyError):
        log.error("%s", error)
    elif isinstance(error, MemoryError):
        log.error("out of memory. Lower nbatch or the sizes, or spread the run over more MPI ranks")
    elif isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
    else:
        raise error


def reporting(command: Callable[[], int]) -> int:
    """Run a command with its messages printed, and give its exit status."""
    handler, level = Console(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return command()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard(sys.stdout)
        return _BROKEN_PIPE
    except (PetapyError, MemoryError, OSError) as error:
        show_error(error)
        return 1
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        if handler.file:
            handler.file.close()
