"""petapy example"""

import argparse
import shlex
from pathlib import Path

from petapy import shipped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the model to copy; without it, list them")
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        metavar="DIR",
        help="the folder to copy it into (default: a folder called NAME)",
    )


def main(arguments: argparse.Namespace) -> int:
    if arguments.name is None:
        for name, path in shipped.models().items():
            print(f"{name:12}{shipped.description(path)}")
        print("\nCopy one, with its data: petapy example NAME [DIR]")
    else:
        model = shipped.copy(arguments.name, arguments.folder or Path(arguments.name))
        print(f"Wrote {model}. Run it with:\n    petapy run {shlex.quote(str(model))}")
    return 0
