"""Runs a Lua script and parses the .params text that it makes. A script is a program: nothing confines it."""

import codecs
import logging
import os
import re
import tempfile
from importlib import resources
from pathlib import Path

from petapy.errors import Findings, Location
from petapy.params.document import Document
from petapy.params.params_reader import parse_params
from petapy.params.text import MAX_FILE_BYTES, decode, fatal, read_bytes

MAX_MEMORY_BYTES = 2**30

_POSITION = re.compile(r"script:(\d+): ")


def read_lua(path: Path, findings: Findings) -> Document:
    """Take the global paramsFileString if the script sets it, and otherwise what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        printed_path = Path(folder, "printed")
        returned = _run(path, printed_path)
        printed = read_bytes(printed_path)
    if returned is None and not printed.strip():
        raise fatal(Location(str(path)), "the script neither sets paramsFileString nor prints a model")
    if returned is not None and printed not in (b"", returned):
        logging.getLogger("petapy").info("%s", printed.decode(errors="replace").rstrip())
    text = decode(printed if returned is None else returned, str(path))
    document = parse_params(text, f"{path} (generated text)", path.absolute().parent, findings)
    document.source = Location(str(path))
    return document


def _run(path: Path, printed_path: Path) -> bytes | None:
    try:
        from lupa import lua53
    except ImportError:
        raise fatal(Location(str(path)), "reading Lua needs lupa: pip install 'petapy[lua]'") from None

    def has_room() -> bool:
        return printed_path.stat().st_size <= MAX_FILE_BYTES

    # Like the lua program, pass over a byte order mark and a first line such as #!/usr/bin/lua.
    source = re.sub(rb"\A#.*", b"", read_bytes(path).removeprefix(codecs.BOM_UTF8))
    package = resources.files("petapy.params")
    lua = lua53.LuaRuntime(encoding=None, register_eval=False, max_memory=MAX_MEMORY_BYTES)
    text, message, line = lua.execute(
        (package / "run_script.lua").read_bytes(),
        source,
        os.fsencode(path),
        os.fsencode(path.absolute().parent),
        (package / "PVModule.lua").read_bytes(),
        os.fsencode(printed_path),
        has_room,
    )
    if not has_room() or len(text or b"") > MAX_FILE_BYTES:
        raise fatal(Location(str(path)), f"the script's text is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    if message is None:
        return text
    message = message.decode(errors="replace")
    if position := _POSITION.match(message):
        line, message = int(position[1]), message[position.end() :]
    raise fatal(Location(str(path), line), " ".join(message.split()))
