"""Reads PetaVision's configuration file: the command line's options as ``Key:value`` lines."""

import re
from collections.abc import Callable
from pathlib import Path

from petapy.errors import Findings, Location, suggestion
from petapy.modelfile.document import Value
from petapy.modelfile.text import (
    FOREIGN_BYTE,
    NOT_UTF8,
    BadValueError,
    checked_text,
    fatal,
    quoted,
    read_petavision_text,
)

_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_LARGEST_COUNT = 2**32 - 1


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise BadValueError(f"expected true or false but found {quoted(text)}")
    return _BOOLEANS[text.lower()]


def _count(text: str, least: int = 0) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,10}", text) or not least <= int(text) <= _LARGEST_COUNT:
        raise BadValueError(
            f"expected a whole number from {least} to {_LARGEST_COUNT} but found {quoted(text)}"
        )
    return int(text)


def _threads(text: str) -> int | None:
    return None if text in ("", "-") else _count(text, least=1)


def _bare(text: str) -> str:
    """Without the quotes and the trailing comment that would otherwise become part of a folder's name."""
    if in_quotes := re.fullmatch(r"""(["'])(.*?)\1(\s+#.*)?""", text):
        return in_quotes[2]
    return re.sub(r"(^|\s+)#(\s.*|$)", "", text)


def _text(text: str) -> str | None:
    return checked_text(text) or None


# The argument of `petapy run` that each key sets, and how its text is read.
KEYS: dict[str, tuple[str, Callable[[str], Value]]] = {
    "ParamsFile": ("params", _text),
    "NumThreads": ("threads", _threads),
    "OutputPath": ("output", _text),
    "RandomSeed": ("seed", _count),
    "LogFile": ("log", _text),
    "WorkingDirectory": ("directory", _text),
    "CheckpointReadDirectory": ("checkpoint", _text),
    "Restart": ("restart", _boolean),
    "DryRun": ("dry_run", _boolean),
    "GPUDevices": ("devices", _text),
    "NumRows": ("rows", _count),
    "NumColumns": ("columns", _count),
    "BatchWidth": ("batchwidth", _count),
    "CheckpointCellNumRows": ("cell_rows", _count),
    "CheckpointCellNumColumns": ("cell_columns", _count),
    "CheckpointCellBatchDimension": ("cell_batch", _count),
    "ShuffleParamGroups": ("shuffle", _count),
    "RequireReturn": ("require_return", _boolean),
}


def read_config(path: Path) -> dict[str, Value]:
    """Return the settings by argument, or raise ModelError with all the mistakes.

    Empty text is None, and so is a NumThreads that asks for all cores. A repeated key takes its last value.
    """
    keys = {key.lower(): key for key in KEYS}
    findings = Findings()
    settings = {}
    for number, line in enumerate(read_petavision_text(path).split("\n"), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        location = Location(str(path), number)
        written_key, colon, text = (part.strip() for part in line.partition(":"))
        if FOREIGN_BYTE.search(written_key):
            raise fatal(location, NOT_UTF8)
        if not colon:
            # Probably not a configuration file at all, so the other lines would only repeat this.
            hint = "a model's name ends in .yaml, .params or .lua, or follows -p"
            findings.error(
                location, "", f"a configuration file has Key:value lines, not {quoted(line)} ({hint})"
            )
            break
        key = keys.get(written_key.lower())
        if key is None:
            findings.error(location, "", f"unknown key {quoted(written_key)}{suggestion(written_key, KEYS)}")
            continue
        argument, read = KEYS[key]
        try:
            settings[argument] = read(_bare(text))
        except BadValueError as error:
            findings.error(location, key, str(error))
    findings.raise_errors()
    return settings
