"""petapy info"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from petapy.cli.console import shown_findings
from petapy.cli.model_arguments import (
    add_plugins_argument,
    add_script_arguments,
    add_set_argument,
    read_given,
)
from petapy.errors import PetapyError
from petapy.paths import user_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        type=Path,
        metavar="PATH",
        help="a PVP or HDF5 file, a checkpoint, the folder of a run or a sweep, or a model",
    )
    add_script_arguments(parser)
    add_set_argument(parser)
    add_plugins_argument(parser)


def main(arguments: argparse.Namespace) -> int:
    from petapy.modelfile.reading import MODEL_SUFFIXES

    path = user_path(arguments.path)
    is_model = path.suffix.lower() in MODEL_SUFFIXES and not path.is_dir()
    if not is_model and (arguments.set or arguments.sweep or arguments.plugins):
        raise PetapyError(f"--sweep, --set and --plugins apply to a model, and {path} is not one")
    if not is_model and arguments.script_arguments:
        raise PetapyError(
            f"info describes one path at a time, and {arguments.script_arguments[0]} is a second"
        )
    for line in _model(path, arguments) if is_model else _data(path):
        print(line)
    return 0


def _data(path: Path) -> Iterator[str]:
    from petapy.analysis import SweepRuns, describing, open_run
    from petapy.analysis.checkpoint import Checkpoint
    from petapy.analysis.folders import arrays_of_file
    from petapy.analysis.run import recorded_network
    from petapy.io.hdf5.codes import Codes, holds_codes
    from petapy.io.recording import HDF5_SUFFIXES
    from petapy.storage.checkpoints.folders import is_complete, parts
    from petapy.storage.record import find_record

    if path.is_dir() and is_complete(path):
        is_in_blocks = parts(path) != [path]
        network = recorded_network(find_record(path)) if is_in_blocks else None
        return describing.describe_checkpoint(Checkpoint(path, network))
    if path.is_dir():
        found = open_run(path)
        return (
            describing.describe_sweep(found)
            if isinstance(found, SweepRuns)
            else describing.describe_run(found)
        )
    if path.suffix.lower() in HDF5_SUFFIXES and holds_codes(path):
        return describing.describe_codes(Codes(path))
    return describing.describe_file(arrays_of_file(str(path)))


def _model(path: Path, arguments: argparse.Namespace) -> Iterator[str]:
    from petapy.analysis.describing import describe_grid, describe_model
    from petapy.engine.building import build_model
    from petapy.modelfile.runs import runs_of

    with shown_findings() as findings:
        document = read_given(path, arguments, findings, runs_commands=arguments.plugins)
        runs = runs_of(document)
        model = build_model(runs[0], findings, runs_plugins=arguments.plugins)
    if len(runs) > 1:
        yield from describe_grid(document)
        yield f"\nThe first of a sweep's {len(runs)} runs:"
    yield from describe_model(model)
