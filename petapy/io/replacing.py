"""Write a file under another name first, so that nobody ever sees half of it."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from petapy.errors import DataError
from petapy.paths import shown

_DRAFT = re.compile(r"\.(.+)\.[0-9a-f]{8}\.tmp")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path, whose file takes the place of `path` if the block succeeds."""
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise DataError(f"{shown(path)}: cannot be written: {reason}") from None
    finally:
        if temporary.exists():
            temporary.unlink()


def remove_drafts(folder: Path, names: Collection[str]) -> None:
    """Those of these files that a killed process has left. Nobody may be writing them."""
    for path in folder.glob(".*.tmp"):
        if (match := _DRAFT.fullmatch(path.name)) and match[1] in names:
            path.unlink(missing_ok=True)
