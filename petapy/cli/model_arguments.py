"""The arguments that commands which read a model have in common."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from petapy.errors import Findings, PetapyError
from petapy.paths import user_path

if TYPE_CHECKING:
    from petapy.modelfile.document import Document


def add_script_arguments(parser: argparse.ArgumentParser) -> None:
    """Call this after adding the other positional arguments."""
    parser.add_argument(
        "script_arguments", nargs="*", default=[], metavar="ARG", help="arguments for a Lua script"
    )


def add_plugins_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugins",
        action="store_true",
        help="trust the model's code: run its plugins, and let a Lua script run commands and write files",
    )


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} must look like V1.VThresh=0.4")
    return name.strip(), value


def _axis(text: str) -> tuple[str, list[str]]:
    """A comma within brackets or double quotes belongs to its value."""
    name, _, listed = text.partition("=")
    values, depth = [""], 0
    for piece in re.findall(r'"[^"]*"|.', listed, re.DOTALL):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == "," and not depth:
            values.append("")
        else:
            values[-1] += piece
    values = [value.strip() for value in values]
    if depth or not all(values):
        raise argparse.ArgumentTypeError(f"{text!r} must look like vars.threshold=0.3,0.6")
    if len(set(values)) < len(values):
        raise argparse.ArgumentTypeError(f"{text!r} has a value twice")
    return name.strip(), values


def _grid_of(arguments: argparse.Namespace) -> dict[str, list[str]]:
    names = [*dict(arguments.set), *(name for name, _ in arguments.sweep)]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise PetapyError(f"{twice} is given twice: keep one --sweep for it, and no --set")
    return dict(arguments.sweep)


def add_set_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a parameter, as in V1.VThresh=0.4, column.stopTime=800 or vars.period=200",
    )
    parser.add_argument(
        "--sweep",
        type=_axis,
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="make a run for each value, as in vars.threshold=0.3,0.6; repeat it for a grid",
    )


def read_given(
    path: str | Path, arguments: argparse.Namespace, findings: Findings, *, runs_commands: bool
) -> "Document":
    """The model, with the changes, the sweeps and the script's arguments of the command line."""
    from petapy.modelfile.reading import read_model

    return read_model(
        user_path(path),
        findings,
        dict(arguments.set),
        grid=_grid_of(arguments),
        script_arguments=arguments.script_arguments,
        runs_commands=runs_commands,
    )
