"""Names the file when a decoder fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from petapy.errors import DataError, reason_of


@contextmanager
def decoding(path: Path, what: str) -> Iterator[None]:
    """On a damaged file, decoders raise errors of every type, and none of them documents which."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        raise DataError(f"{path}: the {what} cannot be read: {reason_of(error)}") from None
