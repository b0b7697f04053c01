"""petapy convert"""

import argparse
import logging
import os
from pathlib import Path

from petapy.cli.console import shown_findings
from petapy.cli.model_arguments import add_script_arguments
from petapy.errors import PetapyError
from petapy.paths import user_path

log = logging.getLogger("petapy")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="IN",
        help="a .params, .lua or .yaml model, or .pvp, .h5, .npz or .npy data",
    )
    parser.add_argument(
        "target", type=Path, metavar="OUT", help="the new file; its suffix chooses the format"
    )
    add_script_arguments(parser)
    parser.add_argument(
        "--plugins", action="store_true", help="let a Lua script run commands and write files"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")


def main(arguments: argparse.Namespace) -> int:
    from petapy.io.conversion import convert, is_data_file

    source, target = user_path(arguments.source), user_path(arguments.target)
    if source.exists() and target.exists() and source.samefile(target):
        raise PetapyError(f"{target} is the source itself; choose another name")
    if os.path.lexists(target) and not arguments.overwrite:
        raise PetapyError(f"{target} exists; choose another name, or add --overwrite")
    if is_data_file(source):
        if arguments.script_arguments or arguments.plugins:
            raise PetapyError(f"{source} is data, which converts with IN and OUT alone, one file at a time")
        convert(source, target)
    else:
        from petapy.engine.converting import convert_model

        with shown_findings() as findings:
            convert_model(source, target, findings, arguments.script_arguments, arguments.plugins)
    log.info("Wrote %s", target)
    return 0
