"""Runs all checks within a time limit, whatever fails, and words the report."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from petapy.gpu_check.index_checks import index_checks
from petapy.gpu_check.kernel_checks import DEVICE_CHECK, kernel_checks
from petapy.gpu_check.model_checks import model_checks
from petapy.gpu_check.operator_checks import operator_checks
from petapy.gpu_check.outcome import Check, Outcome, Setup
from petapy.gpu_check.speed_checks import speed_checks
from petapy.gpu_check.torch_checks import torch_checks
from petapy.gpu_check.worker import Worker

# No check may take more than this part of the time limit, so that one hung kernel does not end the visit.
LARGEST_SHARE = 0.25


class Result(NamedTuple):
    check: Check
    outcome: Outcome
    seconds: float


def all_checks(setup: Setup) -> list[Check]:
    return [
        *kernel_checks(setup),
        *operator_checks(),
        *torch_checks(),
        *speed_checks(),
        *model_checks(),
        *index_checks(),
    ]


def run_checks(checks: Sequence[Check], setup: Setup, time_limit: float) -> Iterator[Result]:
    """The device is opened first. If that fails, nothing else is tried."""
    deadline = time.monotonic() + time_limit
    with closing(Worker(setup)) as worker:
        for check in [DEVICE_CHECK, *checks]:
            began = time.monotonic()
            if began < deadline:
                outcome = worker.run(check, min(deadline - began, LARGEST_SHARE * time_limit))
            else:
                outcome = Outcome("not run", f"the time limit of {time_limit:g} s was reached")
            yield Result(check, outcome, time.monotonic() - began)
            if check is DEVICE_CHECK and not outcome.is_good:
                return


def tally(results: Sequence[Result]) -> str:
    counts = Counter(result.outcome.verdict for result in results)
    seconds = sum(result.seconds for result in results)
    return "; ".join(f"{verdict}: {count}" for verdict, count in counts.items()) + f"; in {seconds:.0f} s"


def report(results: Sequence[Result], planned: int) -> str:
    """Markdown. Errors are relative to the largest value of a result."""
    lines = ["# petapy gpu-check", "", f"{len(results)} of {planned} checks. {tally(results)}."]
    for section, members in itertools.groupby(results, lambda result: result.check.section):
        lines += ["", f"## {section}", "", "| Check | Verdict | Findings | Seconds |", "|---|---|---|---|"]
        for check, outcome, seconds in members:
            findings = " ".join(outcome.summary.split()).replace("|", r"\|")
            lines.append(f"| {check.name} | {outcome.verdict} | {findings} | {seconds:.1f} |")
    for check, outcome, _ in results:
        if outcome.details:
            lines += ["", f"## Details of {check.name}", ""]
            lines += [f"    {line}" for line in outcome.details.splitlines()]
    return "\n".join(lines) + "\n"
