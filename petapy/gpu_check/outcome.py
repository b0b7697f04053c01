"""What a check is given, and what it finds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from petapy.backends.choice import BackendChoice

# The folder that holds the package. In a checkout, the benchmarks are there too.
ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Setup:
    gpu: BackendChoice
    # A few steps of a small batch, as the emulator needs.
    small: bool
    # An interpreter that has PyTorch.
    torch_python: str | None = None

    def with_precision(self, precision: str) -> BackendChoice:
        return replace(self.gpu, precision=precision)


@dataclass(frozen=True)
class Outcome:
    # A check that "does not apply" lacks something optional. One that was "not run" ran out of time.
    verdict: Literal["passed", "FAILED", "does not apply", "not run"]
    summary: str
    # Such as a traceback or a compiler's log.
    details: str = ""

    @property
    def is_good(self) -> bool:
        return self.verdict in ("passed", "does not apply")


def judged(is_right: bool, summary: str) -> Outcome:
    return Outcome("passed" if is_right else "FAILED", summary)


@dataclass(frozen=True)
class Check:
    """`run` is given the setup and an empty folder. It is sent to another process, so it must pickle."""

    section: str
    name: str
    run: Callable[[Setup, Path], Outcome]
