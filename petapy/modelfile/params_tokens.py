"""Splits the text of a .params file into tokens."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from petapy.errors import Findings, Location
from petapy.modelfile.text import FOREIGN_BYTE, NOT_UTF8, NUMBER_PATTERN, fatal

# A block comment may not hold another "/*": PetaVision reads on after a line with an unclosed one.
_TOKEN = re.compile(
    rf"""
      (?P<blank>\s+|//.*)
    | (?P<number>{NUMBER_PATTERN})(?P<stray_point>\.(?![0-9]))?
    | (?P<infinity>[+-]?infinity\b)
    | (?P<name>[A-Za-z][A-Za-z0-9_]*)
    | (?P<string>"[^"\n]*")
    | (?P<symbol>[=;{{}}\[\],:@]|\#include\b)
    | (?P<block_comment>/\*(?s:(?!/\*(?!/)).)*?\*/)
    | (?P<slash_comment>/.*)
    | (?P<open_string>"[^;\n]*)
    | (?P<reminder>^!)
    | (?P<stray>.)
    """,
    re.VERBOSE | re.MULTILINE,
)
_MORE_ON_THE_LINE = re.compile(r"[ \t]*[^\s/]")


class Token(NamedTuple):
    # A symbol itself, the name of a part of _TOKEN, or "end".
    kind: str
    text: str
    line: int
    column: int


def tokenize(text: str, file: str, findings: Findings) -> Iterator[Token]:
    """Yield the tokens without comments, and then "end" for ever."""
    line, line_start = 1, 0
    for match in _TOKEN.finditer(text):
        kind, spelling = match.lastgroup or "", match[0]
        column = match.start() - line_start + 1
        if kind in ("blank", "block_comment"):
            if "\n" in spelling:
                line += spelling.count("\n")
                line_start = match.start() + spelling.rindex("\n") + 1
            if kind == "block_comment" and _MORE_ON_THE_LINE.match(text, match.end()):
                findings.warn(Location(file, line), "", "the text after */ is read; PetaVision ignores it")
        elif kind == "slash_comment":
            findings.warn(Location(file, line), "", "a single / makes the rest of the line a comment")
        elif kind == "reminder":
            # PetaVision's tutorial marks the lines to be edited in this way.
            findings.warn(Location(file, line), "", "the ! in front of this line is ignored; the line counts")
        elif kind == "stray_point":
            findings.warn(Location(file, line), "", f"the last point of {spelling} is ignored")
            yield Token("number", match["number"], line, column)
        elif kind == "stray" and FOREIGN_BYTE.match(spelling):
            raise fatal(Location(file, line), NOT_UTF8)
        else:
            yield Token(spelling if kind == "symbol" else kind, spelling, line, column)
    yield from itertools.repeat(Token("end", "", text.rstrip().count("\n") + 1, 1))
