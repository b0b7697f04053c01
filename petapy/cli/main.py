"""The entry point. A command's module has `add_arguments(parser)` and `main(arguments) -> int`."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from petapy.version import __version__

_OBJECTS_PER_COLLECTION = 200_000
COMMANDS = {
    "run": "Run a model.",
    "check": "Report every mistake in a model. Its data files are not needed.",
    "example": "List the shipped models, or copy one with its data.",
    "convert": "Convert a model to or from YAML, or data between PVP, HDF5 and .npz.",
    "encode": "Write the sparse code of each file, with the dictionary of a run.",
    "report": "Write an HTML page about a run.",
    "plot": "Draw the weights, activity or spikes in an output file.",
    "info": "Describe a model, a run, a checkpoint or a data file.",
    "schema": "Print the JSON Schema of YAML models, for completion in an editor.",
    "kernels": "List the routines from which each back end chooses.",
    "gpu-check": "Test and time a GPU, and write a report.",
}


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="petapy",
        description="A fast neural simulator that runs PetaVision's models.",
        epilog="To begin, run `petapy example`. `petapy COMMAND --help` describes a command. "
        "`petapy -p MODEL`, as in PetaVision, is short for `petapy run MODEL`.",
    )
    parser.add_argument("--version", action="version", version=f"petapy {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def program() -> int:
    """`main` as a whole process."""
    # Start-up makes many objects and no garbage, and collecting would take a tenth of a short run.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    # As on standard error: a path that is not UTF-8 must not end the command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return main()
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0] not in COMMANDS and ("-p" in words or os.path.isfile(words[0])):
        words.insert(0, "run")
    if not words or words[0] not in COMMANDS:
        _overview().parse_args(words or ["--help"])
    # petapy has its own threads. BLAS would start idle ones, which cost time at import.
    if words[0] in ("run", "encode"):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from petapy.cli.console import reporting

    command = importlib.import_module(f"petapy.cli.{words[0].replace('-', '_')}")
    parser = argparse.ArgumentParser(
        prog=f"petapy {words[0]}", description=COMMANDS[words[0]], allow_abbrev=False
    )
    command.add_arguments(parser)
    arguments = parser.parse_intermixed_args(words[1:])
    arguments.words = words
    return reporting(lambda: command.main(arguments))
