"""The files that a script writes. Each starts as a draft in a scratch folder, where the script also reads it back.

A draft that holds a model stays there: it must not replace a file of the user's, and jobs that run one script
with different arguments must not read each other's model. Other drafts are saved if the script is trusted.
"""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from petapy.errors import Location
from petapy.modelfile.text import MAX_FILE_BYTES, fatal

_COLUMN = re.compile(rb'(?<!")\bHyPerCol\s*"[^"\n]*"\s*=?\s*\{')


def holds_model(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_COLUMN.search(file.read(MAX_FILE_BYTES)))


def _is_named_as_model(name: str | bytes) -> bool:
    return os.fsdecode(name).lower().endswith(".params")


@dataclass
class Draft:
    # The file that the script believes it writes.
    name: str
    path: Path


class Drafts:
    """The public methods that take bytes are called from Lua."""

    def __init__(self, scratch: Path, script: Path, is_trusted: bool) -> None:
        self._scratch, self._script, self._is_trusted = scratch, script, is_trusted
        self._by_real_path: dict[bytes, Draft] = {}
        self._count = 0
        # Those that the script has removed or written anew. It may have run their models meanwhile.
        self._discarded: list[Draft] = []

    def place(self, name: bytes, mode: bytes) -> bytes:
        """The file to open in place of `name`."""
        key = os.path.realpath(name)
        if mode.startswith(b"w") and key in self._by_real_path:
            self.discard(name)
        if key not in self._by_real_path:
            if not self._needs_draft(name, mode):
                return name
            self._by_real_path[key] = draft = Draft(os.fsdecode(name), Path(os.fsdecode(self.unused_name())))
            if not mode.startswith(b"w") and os.path.isfile(name):
                shutil.copyfile(name, draft.path)
            else:
                draft.path.touch()
        return os.fsencode(self._by_real_path[key].path)

    def _needs_draft(self, name: bytes, mode: bytes) -> bool:
        if mode.startswith(b"r") and not (b"+" in mode and os.path.isfile(name)):
            return False
        if not self._is_trusted or _is_named_as_model(name):
            return True
        # Other jobs may add to the same log. Opening what cannot be written should fail as it does in Lua.
        adds = not mode.startswith(b"w") and os.path.isfile(name)
        return not adds and os.path.isdir(os.path.dirname(name) or b".") and not os.path.isdir(name)

    def unused_name(self) -> bytes:
        self._count += 1
        return os.fsencode(self._scratch / str(self._count))

    def discard(self, name: bytes) -> bool:
        """False if the file is no draft. So is `rename`."""
        if draft := self._by_real_path.pop(os.path.realpath(name), None):
            self._discarded.append(draft)
        return draft is not None

    def rename(self, old: bytes, new: bytes) -> bool:
        if draft := self._by_real_path.pop(os.path.realpath(old), None):
            self.discard(new)
            self._by_real_path[os.path.realpath(new)] = Draft(os.fsdecode(new), draft.path)
        return draft is not None

    def save(self, *open_places: bytes) -> None:
        """Write the drafts without a model to their real files, when one is closed or a command may need it."""
        for key, draft in list(self._by_real_path.items()):
            is_open = os.fsencode(draft.path) in open_places
            may_get_model = _is_named_as_model(draft.name) or (is_open and not draft.path.stat().st_size)
            if may_get_model or holds_model(draft.path):
                continue
            try:
                with draft.path.open("rb") as source, open(draft.name, "wb") as target:
                    shutil.copyfileobj(source, target)
            except OSError as error:
                raise fatal(
                    Location(str(self._script)), f"cannot write {draft.name}: {error.strerror}"
                ) from None
            if not is_open:
                del self._by_real_path[key]

    def models(self) -> list[Draft]:
        return [
            draft for draft in [*self._discarded, *self._by_real_path.values()] if holds_model(draft.path)
        ]

    def unsaved(self) -> list[str]:
        """The names of the other files that the script meant to leave behind."""
        lasting = [
            x for x in self._by_real_path.values() if Path(x.name).parent not in (self._scratch, Path("/dev"))
        ]
        return [draft.name for draft in lasting if not holds_model(draft.path)]
