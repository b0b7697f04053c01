"""Paths as users write them."""

import os
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` and `~user` expanded. `Path.expanduser` raises for a name like `~draft`; this keeps it."""
    return Path(os.path.expanduser(path))


def shown(path: Path) -> Path:
    """For a message: from the working directory, if it lies there."""
    here = Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path
