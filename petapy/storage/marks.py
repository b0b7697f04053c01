"""What ties a checkpoint to its run: the way to its output folder, and a mark of each file there."""

import json
from pathlib import Path
from typing import Any

from petapy.storage.checkpoints.folders import parts
from petapy.storage.inventory import INVENTORY, name_in, path_of

MARKS = "outputs.json"


def marks_text(checkpoint: Path, output_folder: Path | None, marks: dict[str, str]) -> bytes:
    way = name_in(checkpoint, output_folder) if output_folder else None
    return json.dumps({"folder": way, "files": dict(sorted(marks.items()))}, indent=1).encode() + b"\n"


def _stored(cell_folder: Path) -> dict[str, Any]:
    """Empty for a checkpoint of PetaVision's or of 0.1.0, and for a damaged one."""
    try:
        return dict(json.loads((cell_folder / MARKS).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def has_marks(checkpoint: Path) -> bool:
    return bool(_stored(parts(checkpoint)[0]))


def read_marks(cell_folder: Path) -> dict[str, str]:
    return _stored(cell_folder).get("files", {})


def is_another_runs(checkpoint: Path, output_folder: Path) -> bool:
    """A way that leads to no run proves nothing, since either folder may have been moved."""
    if checkpoint.is_relative_to(output_folder.resolve()) or not (stored := _stored(parts(checkpoint)[0])):
        return False
    if stored.get("folder") is None:
        return True
    theirs = path_of(checkpoint, stored["folder"])
    return theirs != output_folder.resolve() and (theirs / INVENTORY).exists()
