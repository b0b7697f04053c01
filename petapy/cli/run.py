"""petapy run"""

import argparse

from petapy.cli.run_arguments import add_arguments

__all__ = ["add_arguments", "main"]


def main(arguments: argparse.Namespace) -> int:
    from petapy.cli.job import run_job  # not before now, so that --help is quick

    return run_job(arguments)
