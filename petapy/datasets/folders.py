"""The files in a folder or of a pattern."""

import glob
import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from petapy.errors import DataError

_NUMBER = re.compile("[0-9]+")


def is_pattern(path: str) -> bool:
    return any(character in path for character in "*?[")


def folder_pattern(folder: str) -> str:
    """The pattern for everything in a folder and below it."""
    return os.path.join(glob.escape(folder), "**", "*")


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def matching_files(pattern: str, root: Path) -> list[str]:
    """The files that match, relative to `root` and in natural order, without hidden ones."""
    names = set(_matches(os.path.expanduser(pattern), root))
    return sorted((name for name in names if not os.path.isdir(os.path.join(root, name))), key=_natural_key)


def _natural_key(name: str) -> tuple[str, str]:
    """Numbers count by their value, so that 2 comes before 10."""
    return _NUMBER.sub(lambda digits: digits[0].zfill(32), name), name


def _matches(pattern: str, root: Path) -> Iterator[str]:
    """As `glob` gives them, whose own `**` follows a link that leads back up again and again."""
    parts = re.fullmatch(r"(|.*?/)(?:\*\*/)*\*\*(?:/(.*))?", pattern, re.DOTALL)
    if not parts:
        yield from glob.iglob(pattern, root_dir=root)
        return
    for top in glob.iglob(parts[1], root_dir=root) if parts[1] else [""]:
        for folder in _folders_from(top, root):
            yield from _matches(os.path.join(glob.escape(folder), parts[2] or "*"), root)


def _folders_from(top: str, root: Path) -> Iterator[str]:
    """A folder and each below it, once: under its own name if it has one there, or else under a link's."""
    seen = set((root / top).resolve().parents)
    plain, linked = deque([top]), deque[str]()
    while plain or linked:
        folder = (plain or linked).popleft()
        if (place := (root / folder).resolve()) in seen:
            continue
        seen.add(place)
        yield folder
        try:
            with os.scandir(place) as entries:
                below = [x for x in entries if not x.name.startswith(".") and _is_folder(x)]
        except OSError as error:
            raise DataError(f"{root / folder}: the folder cannot be read: {error.strerror}") from None
        for entry in sorted(below, key=lambda entry: entry.name):
            (linked if entry.is_symlink() else plain).append(os.path.join(folder, entry.name))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """`is_dir` alone would raise for a link that leads to itself."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
