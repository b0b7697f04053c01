"""Pictures and pages carry petapy's name, so that a command can tell its own from a user's."""

import re
from pathlib import Path

from petapy.errors import PetapyError
from petapy.paths import shown

REPORT = "report.html"
# In a picture's metadata.
SIGNATURE = "Drawn by petapy"
_SIGNED = re.compile(rb'%s|<meta name="generator" content="petapy |\A# petapy gpu-check' % SIGNATURE.encode())
# PDF files have their metadata at the end.
_SEARCHED_BYTES = 1 << 16


def is_signed(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        beginning = file.read(_SEARCHED_BYTES)
        file.seek(max(path.stat().st_size - _SEARCHED_BYTES, 0))
        return bool(_SIGNED.search(beginning + file.read()))


def require_replaceable(path: Path) -> None:
    if path.exists() and not is_signed(path):
        raise PetapyError(
            f"{shown(path)} exists, and petapy cannot tell that it wrote it. Choose another name with -o, or remove it"
        )
