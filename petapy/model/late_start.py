"""Recognises an output file that a restart began afresh, to which the lengths in older checkpoints do not apply."""

import struct
from pathlib import Path

from petapy.io.durable import writing

_TIME = struct.Struct("<d")
_BYTES_COMPARED = 1024


class LateStart:
    """A note, in a hidden folder beside the file, that the file holds nothing up to some time.

    The note has the first bytes after the header, so it does not apply to an original that is put back.
    """

    def __init__(self, file: Path, header_size: int) -> None:
        self._file, self._header_size = file, header_size
        self._note = file.parent / ".afresh" / f"{file.name}.start"

    def note(self, time: float, beginning: bytes = b"") -> None:
        with writing(self._note):
            self._note.parent.mkdir(exist_ok=True)
            self._note.write_bytes(_TIME.pack(time) + beginning[:_BYTES_COMPARED])

    def time(self) -> float | None:
        """None unless there is a note about the file that is there now."""
        try:
            note = self._note.read_bytes()
            (time,), noted = _TIME.unpack_from(note), note[_TIME.size :]
            with self._file.open("rb") as file:
                file.seek(self._header_size)
                found = file.read(len(noted) or 1)
        except (OSError, struct.error):
            return None
        return time if noted.startswith(found) else None
