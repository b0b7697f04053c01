"""petapy gpu-check"""

import argparse
import importlib.util
import logging
import sys
from pathlib import Path

from petapy.errors import PetapyError

log = logging.getLogger("petapy")

# Just under five minutes, to leave time for starting and ending.
TIME_LIMIT = 290
LONGEST_TIME_LIMIT = 86400


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        dest="report",
        type=Path,
        default="gpu-check.md",
        metavar="FILE",
        help="the report to write (default: %(default)s)",
    )
    add(
        "--backend",
        choices=("cuda", "cuda-emulated"),
        default="cuda",
        help="a real GPU, or the emulator on the CPU (default: %(default)s)",
    )
    add("-d", dest="device", type=int, metavar="N", help="the GPU's number")
    add(
        "--small",
        action="store_true",
        help="run only a few steps of a small batch, as always on the emulator",
    )
    add("--only", default="", metavar="TEXT", help="run only the checks with this in their section or name")
    add(
        "--torch",
        metavar="PYTHON",
        help="a Python that has PyTorch, to compare speeds with (default: this one, if it has it)",
    )
    add(
        "--time-limit",
        type=int,
        default=TIME_LIMIT,
        metavar="SECONDS",
        help="stop the checks after this long (default: %(default)s)",
    )


def main(arguments: argparse.Namespace) -> int:
    from petapy.backends.choice import BackendChoice
    from petapy.gpu_check import visit
    from petapy.gpu_check.outcome import Setup
    from petapy.io.replacing import replacing
    from petapy.storage.signatures import require_replaceable

    if not 1 <= arguments.time_limit <= LONGEST_TIME_LIMIT:
        raise PetapyError(f"--time-limit must be from 1 to {LONGEST_TIME_LIMIT} seconds")
    if arguments.report.is_dir():
        raise PetapyError(f"-o needs the name of a file, but {arguments.report} is a folder")
    require_replaceable(arguments.report)
    setup = Setup(
        gpu=BackendChoice(arguments.backend, device=arguments.device),
        small=arguments.small or arguments.backend == "cuda-emulated",
        torch_python=arguments.torch or (sys.executable if importlib.util.find_spec("torch") else None),
    )
    wanted = arguments.only.casefold()
    checks = [
        check for check in visit.all_checks(setup) if wanted in f"{check.section}: {check.name}".casefold()
    ]
    if not checks:
        raise PetapyError(f"no check has {arguments.only!r} in its section or name; try Kernels or lca")

    results = []
    for result in visit.run_checks(checks, setup, arguments.time_limit):
        results.append(result)
        check, outcome, _ = result
        say = log.info if outcome.is_good else log.error
        say("%s: %s: %s: %s", check.section, check.name, outcome.verdict, outcome.summary)
        # After each check, so that even a visit that is cut off leaves a report.
        with replacing(arguments.report) as draft:
            draft.write_text(visit.report(results, 1 + len(checks)), encoding="utf-8")
    log.info("%s. The report is in %s", visit.tally(results), arguments.report)
    return 0 if all(result.outcome.is_good for result in results) else 1
