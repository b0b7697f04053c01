"""One run of a script, with all that it printed and wrote."""

import os
import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from petapy.errors import Location
from petapy.modelfile.lua.drafts import Drafts
from petapy.modelfile.text import (
    MAX_FILE_BYTES,
    NOT_UTF8,
    escaped,
    fatal,
    petavision_bytes,
    petavision_text,
    read_petavision_text,
)

MAX_MEMORY_BYTES = 2**30


class ScriptRun:
    """A script that is not trusted changes no file, and its commands only seem to succeed, or to fail."""

    def __init__(self, path: Path, scratch: Path, is_trusted: bool, commands_succeed: bool = True) -> None:
        self.path, self.is_trusted, self.commands_succeed = path, is_trusted, commands_succeed
        self.printed = scratch / "printed"
        self.drafts = Drafts(scratch, path, is_trusted)
        # The global paramsFileString.
        self.returned: bytes | None = None
        self.skipped: list[str] = []
        # Whether it read what a skipped command would have printed, or a file that one might have changed.
        self.missed_input = False

    def execute(self, arguments: Sequence[str]) -> None:
        # Like the lua program, pass over a first line such as #!/usr/bin/lua.
        source = re.sub(r"\A#.*", "", read_petavision_text(self.path))
        lua = self._runtime()
        run_script = lua.execute(
            _resource("run_script.lua"), os.fsencode(self.printed), _resource("PVModule.lua")
        )
        skip = None if self.is_trusted else self._skip
        close_files = lua.execute(
            _resource("surroundings.lua"), self.drafts, skip, self._note_reading, self.commands_succeed
        )
        words = map(os.fsencode, [str(self.path), str(self.path.absolute().parent), *arguments])
        self.returned, message, line = run_script(
            petavision_bytes(source), self._has_room, close_files, *words
        )
        if not self._has_room() or len(self.returned or b"") > MAX_FILE_BYTES:
            raise fatal(
                Location(str(self.path)), f"the script's text is over the limit of {MAX_FILE_BYTES >> 20} MiB"
            )
        if message is not None:
            reason = NOT_UTF8 if "\0" in source else " ".join(shown(message).split())
            raise fatal(Location(str(self.path), line), reason)

    def _runtime(self) -> Any:
        try:
            from lupa import lua53
        except ImportError:
            raise fatal(Location(str(self.path)), "reading Lua needs lupa: pip install lupa") from None
        return lua53.LuaRuntime(
            encoding=None,
            register_eval=False,
            register_builtins=False,
            attribute_filter=self._method_of_drafts,
            max_memory=MAX_MEMORY_BYTES,
        )

    def _method_of_drafts(self, owner: object, name: bytes, is_setting: bool) -> str:
        """A script can catch a Python exception, and must get no further from there."""
        if owner is not self.drafts:
            raise AttributeError("a script cannot look into Python objects")
        return name.decode()

    def _has_room(self) -> bool:
        return self.printed.stat().st_size <= MAX_FILE_BYTES

    def _skip(self, action: bytes, reads_its_output: bool) -> bool:
        self.skipped.append(" ".join(shown(action).split()))
        self.missed_input |= reads_its_output
        return True

    def _note_reading(self) -> None:
        self.missed_input |= bool(self.skipped)


def shown(content: bytes) -> str:
    return escaped(petavision_text(content))


def _resource(name: str) -> bytes:
    return (resources.files("petapy.modelfile.lua") / name).read_bytes()
