"""Write a file under another name first, so that nobody ever sees half of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from petapy.errors import DataError
from petapy.paths import shown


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
