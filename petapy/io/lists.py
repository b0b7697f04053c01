"""Lists of input files: written in a text file, or found in a folder or by a pattern."""

import codecs
import glob
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from petapy.errors import DataError


def refuse_url(path: str) -> None:
    if "://" in path:
        raise DataError(f"{path} is a URL, and petapy does not download; fetch the file and give its path")


def read_lines(path: Path) -> list[str]:
    """The lines of a text file, without their ends. They are decoded as file names are."""
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror}") from None
    if b"\0" in data:
        raise DataError(f"{path}: this is not UTF-8 text; if it is a list, save it as UTF-8")
    return list(map(os.fsdecode, data.splitlines()))


def read_list(path: Path, *, comments: bool = False) -> list[str]:
    """The paths in a list file. With `comments`, a line that starts with `//` is none."""
    entries = []
    for number, line in enumerate(read_lines(path), start=1):
        entry = line.strip()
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


def is_pattern(path: str) -> bool:
    return any(character in path for character in "*?[")


def matching_files(pattern: str, root: Path, suffixes: Collection[str]) -> list[str]:
    """The files that match, relative to `root` and sorted, without hidden ones and other types."""
    matches = glob.iglob(os.path.expanduser(pattern), root_dir=root, recursive=True)
    wanted = (name for name in matches if os.path.splitext(name)[1].lower() in suffixes)
    return sorted(name for name in wanted if not (root / name).is_dir())


def folder_pattern(folder: str) -> str:
    """The pattern for everything in a folder and below it."""
    return os.path.join(glob.escape(folder), "**", "*")


def shared_folder(paths: Sequence[str]) -> str:
    """The folders with which all the paths begin, as they are spelt there and with their last slash."""
    start = os.path.commonprefix(paths)  # noqa: RUF071  (commonpath would respell them)
    return start[: start.rfind("/") + 1]
