"""Keeps an input path pointing at the same data when its model moves, or changes its format."""

import glob
import os
from pathlib import Path

from petapy.errors import Findings
from petapy.io.recording import split_member
from petapy.modelfile.document import Document, Entry
from petapy.paths import user_path


def relocated(entry: Entry, here: Document, there: Document, findings: Findings) -> Entry:
    """The path for the model `there`. It stays as it was written wherever that is enough."""
    path = entry.value
    if not isinstance(path, str) or not path:
        return entry
    root = _root(path, here)
    moves = here.folder.resolve() != there.folder.resolve()
    if not user_path(path).is_absolute():
        if root is None and moves:
            findings.warn(
                entry.location, "", f"{path} was not found, so it is not adjusted to the new folder"
            )
        elif root is not None and (_root(path, there) != root or (moves and root == here.folder.resolve())):
            relative = os.path.join(os.path.relpath(root, there.folder.resolve()), path)
            is_safe = _root(relative, there) == there.folder.resolve()
            entry = Entry(relative if is_safe else os.path.join(root, path), entry.location)
    return entry


def _root(path: str, document: Document) -> Path | None:
    """The folder from which the model finds the path, which may be a pattern or name a data set."""
    file_name = os.path.expanduser(split_member(path)[0])
    for folder in document.search_folders():
        if os.path.exists(folder / file_name) or any(glob.iglob(file_name, root_dir=folder, recursive=True)):
            return folder.resolve()
    return None
