"""petapy kernels"""

import argparse

_FAMILIES = ("cpu", "cuda", "numpy")
_HEADINGS = ("operator", "back end", "kernel", "types", "layouts", "shapes")
_RULE = (
    "Of the kernels that accept an op's shapes, the one with the lowest estimated cost runs.\n"
    "petapy.ops reaches its other types and layouts through Map, which converts them."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=_FAMILIES, help="list only this back end's kernels")


def main(arguments: argparse.Namespace) -> int:
    from petapy.backends.registry import kernels

    families = [arguments.backend] if arguments.backend else _FAMILIES
    rows = sorted(
        (k.operator.__name__, k.backend, k.name, ", ".join(k.types), ", ".join(k.layouts), k.shapes)
        for family in families
        for k in kernels(family)
    )
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]
    for row in [_HEADINGS, *rows]:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(f"\n{_RULE}")
    return 0
