"""petapy encode"""

import argparse
import math
import re
from collections.abc import Callable
from functools import partial

from petapy.backends.names import BACKENDS


def _pool(text: str) -> str | tuple[str, int]:
    if not (match := re.fullmatch(r"(mean|max)(?::([1-9][0-9]*))?|([1-9][0-9]*)", text)):
        raise argparse.ArgumentTypeError(
            f"{text!r} must be mean, max, a number of regions, or both, as in max:2"
        )
    regions = match[2] or match[3]
    return (match[1] or "mean", int(regions)) if regions else match[1]


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"{text!r} must be above 0")
        return kind(text)

    return number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="the output folder of a run that has a dictionary")
    add(
        "files",
        nargs="+",
        metavar="FILES",
        help="pictures, folders, patterns, .txt lists, videos or data sets",
    )
    add(
        "-o",
        "--output",
        default="codes.h5",
        metavar="FILE",
        help="the HDF5 file to write (default: codes.h5)",
    )
    add(
        "--pool",
        type=_pool,
        metavar="HOW",
        help="keep only each feature's mean or max; max:2 keeps one for each of 2 x 2 regions (default: "
        "keep the whole code)",
    )
    add("--dictionary", metavar="NAME", help="the connection to use, if the run has several dictionaries")
    add(
        "--threshold",
        type=_positive(float),
        metavar="X",
        help="a higher threshold gives a sparser code (default: the run's)",
    )
    add(
        "--tol",
        type=_positive(float),
        metavar="X",
        help="a lower tolerance gives a more exact code (default: 0.05)",
    )
    add(
        "--max-steps",
        type=_positive(int),
        metavar="N",
        help="the most iterations for one code (default: 5000)",
    )
    add("--backend", choices=BACKENDS, default="auto", help="where to compute (default: auto)")
    add(
        "-t",
        dest="threads",
        type=_positive(int),
        metavar="N",
        help="the number of threads in each process (default: all the cores that it may use)",
    )


def main(arguments: argparse.Namespace) -> int:
    from petapy.cli.encoding import encode_files
    from petapy.cli.ranks import on_every_rank

    return on_every_rank(partial(encode_files, arguments))
