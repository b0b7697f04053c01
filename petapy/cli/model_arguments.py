"""The arguments that commands which read a model have in common."""

import argparse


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
