"""Text files that list paths or classes."""

import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from petapy.errors import DataError


def refuse_url(path: str) -> None:
    if "://" in path:
        raise DataError(f"{path} is a URL, and petapy does not download; fetch the file and give its path")


def read_lines(path: Path) -> list[str]:
    """The lines of a text file, without the spaces around them. As in PetaVision, a path may hold any bytes."""
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = [line.strip() for line in file]
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror}") from None
    for number, line in enumerate(lines, start=1):
        if "\0" in line:
            raise DataError(
                f"{path}:{number}: a name cannot hold a null character; save the list as UTF-8 text"
            )
    # In every locale, a line names the file whose name has the same bytes.
    return [os.fsdecode(line.encode(errors="surrogateescape")) for line in lines]


def read_list(path: Path, *, comments: bool = False) -> list[str]:
    """The paths in a list file. With `comments`, a line that starts with `//` is none."""
    entries = []
    for number, entry in enumerate(read_lines(path), start=1):
        if not entry or (comments and entry.startswith("//")):
            continue
        try:
            refuse_url(entry)
        except DataError as error:
            raise DataError(f"{path}:{number}: {error}") from None
        entries.append(entry)
    if not entries:
        raise DataError(f"{path}: the list names no files")
    return entries


def shared_folder(paths: Sequence[str]) -> str:
    """The folders with which all the paths begin, as they are spelt there and with their last slash."""
    # os.path.commonpath would respell them. What the first and last in order share, all share.
    first, last = (extreme(paths, default="").split("/")[:-1] for extreme in (min, max))
    shared = takewhile(lambda names: names[0] == names[1], zip(first, last, strict=False))
    return "".join(f"{name}/" for name, _ in shared)
