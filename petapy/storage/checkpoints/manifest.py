"""The list of a checkpoint's files, with their sizes and checksums. PetaVision's checkpoints have none."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from petapy.errors import DataError, PetapyError
from petapy.io.durable import writing
from petapy.version import __version__

FORMAT = 2
MANIFEST = "manifest.json"
# PetaVision's mark of a complete checkpoint.
COMPLETION_MARK = "timeinfo.bin"


class Damaged(DataError):
    """A checkpoint is not as it was written."""


class ManifestWriter:
    """Writes the files of one folder, and then their manifest."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[str, dict[str, Any]] = {}

    def write(self, name: str, chunks: Iterable[bytes | memoryview]) -> None:
        digest, size = hashlib.sha256(), 0
        with writing(self.folder / name), (self.folder / name).open("wb") as file:
            for chunk in chunks:
                size += file.write(chunk)
                digest.update(chunk)
        self._files[name] = {"size": size, "sha256": digest.hexdigest()}

    def finish(self) -> None:
        manifest = {"format": FORMAT, "petapy": __version__, "files": dict(sorted(self._files.items()))}
        self.write(MANIFEST, [json.dumps(manifest, indent=1).encode(), b"\n"])


def listed_files(folder: Path) -> dict[str, tuple[int, str]] | None:
    """Each file's size and checksum. None if there is no manifest."""
    path = folder / MANIFEST
    if not path.exists():
        return None
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT:
            raise PetapyError(
                f"{folder} has checkpoint format {manifest['format']}, from petapy {manifest.get('petapy')}. "
                f"This is petapy {__version__}, which reads up to format {FORMAT}: upgrade it"
            )
        return {name: (entry["size"], entry["sha256"]) for name, entry in manifest["files"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise Damaged(f"{path} is damaged: it is not a readable manifest") from None


def verify(folder: Path) -> None:
    """Raise Damaged, naming the file, unless the checkpoint is complete and as it was written."""
    if not folder.is_dir():
        raise Damaged(f"there is no checkpoint folder {folder}")
    for name, (size, checksum) in (listed_files(folder) or {}).items():
        path = folder / name
        try:
            with path.open("rb") as file:
                if path.stat().st_size != size:
                    raise Damaged(f"{path} is damaged: it has {path.stat().st_size} bytes, not {size}")
                if hashlib.file_digest(file, "sha256").hexdigest() != checksum:
                    raise Damaged(
                        f"{path} is damaged: its checksum differs. "
                        f"If you or PetaVision rewrote it on purpose, delete {MANIFEST} in that folder"
                    )
        except OSError as error:
            raise Damaged(f"{path} is damaged or missing: {error.strerror}") from None
    if not (folder / COMPLETION_MARK).is_file():
        raise Damaged(f"{folder} is not a complete checkpoint: it has no {COMPLETION_MARK}")
