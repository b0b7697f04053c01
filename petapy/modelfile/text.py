"""What all readers share: getting a file's text, and the spelling of numbers."""

import math
import re
from pathlib import Path

from petapy.errors import Location, ModelError, Problem
from petapy.modelfile.document import INFINITY, Value

MAX_FILE_BYTES = 8 * 2**20
# How the record of a run begins. Its defaults are spelt out, so it may be far larger than its model.
RECORD_OPENING = "Every parameter that petapy"
NUMBER_PATTERN = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"

NOT_UTF8 = "is not UTF-8 text; save it as UTF-8"
# The stand-in for a byte that is not UTF-8, or the null byte of UTF-16.
FOREIGN_BYTE = re.compile("[\0\udc80-\udcff]")

# Control characters other than the tab, and surrogates that stand for no byte.
_NOT_TEXT = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udc7f\udd00-\udfff]")
_LARGEST_EXACT_INTEGER = 2**53


class BadValueError(ValueError):
    """A value cannot be read. The reader that catches this adds the place."""


def fatal(location: Location, message: str) -> ModelError:
    """The error for a file of which nothing can be used."""
    return ModelError(Problem(location, "", message))


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
            if content.startswith(f"// {RECORD_OPENING}".encode()):
                return content + file.read()
    except OSError as error:
        raise fatal(Location(str(path)), f"cannot be read: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise fatal(Location(str(path)), f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return content


def petavision_text(content: bytes) -> str:
    """PetaVision knows no encoding, so in its formats a byte that is not UTF-8 stays what it is."""
    return _plain_line_ends(content.decode("utf-8-sig", "surrogateescape"))


def petavision_bytes(text: str) -> bytes:
    """For text that may hold a path or a message from one of PetaVision's formats."""
    return text.encode("utf-8", "surrogateescape")


def read_petavision_text(path: Path) -> str:
    return petavision_text(read_bytes(path))


def read_utf8_text(path: Path) -> str:
    try:
        return _plain_line_ends(read_bytes(path).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise fatal(Location(str(path), error.object.count(b"\n", 0, error.start) + 1), NOT_UTF8) from None


def _plain_line_ends(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def escaped(text: str) -> str:
    """For a comment or a message, with the bytes that are not UTF-8 spelt as in caf\\xe9."""
    return petavision_bytes(text).decode("utf-8", "backslashreplace")


def checked_text(text: str) -> str:
    if _NOT_TEXT.search(text):
        raise BadValueError(f"{quoted(text)} is not one line of text")
    return text


def quoted(text: str) -> str:
    """A user's text, made short and printable for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def parse_number(text: str) -> int | float:
    """Read text that matches NUMBER_PATTERN."""
    number = float(text)
    if math.isinf(number):
        raise BadValueError(f"the number {quoted(text)} is too large")
    return whole_if_exact(number) if text.lstrip("+-").isdigit() else number


def whole_if_exact(number: float) -> int | float:
    return int(number) if abs(number) <= _LARGEST_EXACT_INTEGER and number == int(number) else number


def number_text(number: float) -> str:
    """The shortest spelling that reads back as the same number, in PetaVision too."""
    if isinstance(number, bool):
        return "true" if number else "false"
    if abs(number) in (INFINITY, math.inf):
        return "infinity" if number > 0 else "-infinity"
    return repr(whole_if_exact(float(number)))


def value_text(value: Value) -> str:
    """A value as a .params file spells it."""
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, tuple):
        return "[" + ", ".join(number_text(float(number)) for number in value) + "]"
    return number_text(value)
