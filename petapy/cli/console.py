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
        # Prints a line. A progress bar puts its own here, so as not to be torn.
        self.write: Callable[[str, TextIO], None] = lambda line, stream: print(line, file=stream, flush=True)

    def emit(self, record: logging.LogRecord) -> None:
        is_problem = record.levelno >= logging.WARNING
        prefix = f"{record.levelname.lower()}: " if is_problem else ""
        line = prefix + record.getMessage()
        if self.file:
            self.add_to_log(line)
        if not self.file or record.levelno >= logging.ERROR:
            self.write(line, sys.stderr if is_problem else sys.stdout)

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

    def log_to(self, path: Path, append: bool = False) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.file = path.open("a" if append else "w", encoding="utf-8")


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
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (PetapyError, MemoryError, OSError) as error:
        show_error(error)
        return 1
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        if handler.file:
            handler.file.close()
