"""Recognises an output file that a restart began afresh, to which the lengths in older checkpoints do not apply."""

import os
import struct
from pathlib import Path

from petapy.io.durable import writing

_TIME = struct.Struct("<d")
_MEASURE = struct.Struct("<dq")
_BYTES_COMPARED = 1024


class LateStart:
    """A note, in a hidden folder beside the file, that the file holds nothing up to some time.

    The note has the first bytes after the header, so it does not apply to an original that is put back.
    """

    def __init__(self, file: Path, header_size: int) -> None:
        self._file, self._header_size = file, header_size
        self._note = file.parent / ".afresh" / f"{file.name}.start"
        self._measures = self._note.with_suffix(".lengths")

    def note(self, time: float, beginning: bytes = b"") -> None:
        with writing(self._note):
            self._note.parent.mkdir(exist_ok=True)
            if not beginning:
                self._measures.write_bytes(b"")
            self._note.write_bytes(_TIME.pack(time) + beginning[:_BYTES_COMPARED])

    def note_checkpoint(self, time: float, length: int) -> None:
        if self._measures.exists():
            with writing(self._measures), self._measures.open("ab") as file:
                file.write(_MEASURE.pack(time, length))
                file.flush()
                os.fsync(file.fileno())

    def was_measured(self, time: float, length: int) -> bool:
        """Whether a checkpoint measured this file, not the lost one. Old notes have no list, and trust all."""
        return not self._measures.exists() or _MEASURE.pack(time, length) in self._measures.read_bytes()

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
