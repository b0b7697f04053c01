"""The inventory of a folder that has none, because PetaVision or petapy 0.1.0 wrote it. Its record tells."""

import glob
import struct
from collections.abc import Iterator
from pathlib import Path

from petapy.io.hdf5 import RUN_FILE
from petapy.modelfile.document import Group
from petapy.paths import user_path
from petapy.storage.checkpoints.folders import Workshop, numbered, parts, step_of
from petapy.storage.inventory import Inventory, name_in
from petapy.storage.record import find_record, is_petapys, recorded_groups, recorded_value

_PICTURES = ("weights", "reconstruction", "energy", "spikes")
_LOGS = ("writeAnglesFile", "writeScaleFactorsFile")
_NOTED_TIME = struct.Struct("<d")


def inferred_inventory(folder: Path) -> Inventory | None:
    """None if no run's record is there. A model that a user keeps there has no Lua twin."""
    record = find_record(folder)
    if not record or not (is_petapys(record) or Path(f"{record}.lua").is_file()):
        return None
    if not (groups := recorded_groups(record)):
        return None
    column, records = groups[0], [f"{glob.escape(record.name)}{suffix}" for suffix in ("", ".lua")]
    patterns = [pattern for group in groups[1:] for pattern in _patterns(group, column)]
    outputs = _found(folder, patterns)
    inventory = Inventory(name_in(folder, record), sorted({*outputs, *_found(folder, records)}))
    is_numbered = bool(recorded_value(column, "checkpointWrite"))
    if place := _checkpoint_place(
        folder, column, "checkpointWriteDir" if is_numbered else "lastCheckpointDir"
    ):
        if is_numbered:
            inventory.numbered.append(name_in(folder, place))
            inventory.rotating = [name_in(folder, path) for path in reversed(_rotating(place, column))]
        elif not is_outdated(place):
            inventory.single.append(name_in(folder, place))
    steps = [step_of(path) or 0 for path in inventory.checkpoints(folder)]
    inventory.has_stepped, inventory.step = bool(outputs or steps), max(steps, default=0)
    inventory.afresh = _late_starts(folder, outputs)
    return inventory


def is_outdated(checkpoint: Path) -> bool:
    """0.1.0 left a mark beside a `Last` that a later run had not yet replaced."""
    return (Workshop.beside(checkpoint).folder / "outdated").exists()


def _patterns(group: Group, column: Group) -> Iterator[str]:
    name, write_step = glob.escape(group.name), recorded_value(group, "writeStep")
    if isinstance(write_step, int | float) and write_step >= 0:
        is_hdf5 = recorded_value(column, "outputFormat") == "hdf5"
        yield from [RUN_FILE, f"{RUN_FILE}.journal"] if is_hdf5 else [f"{name}.pvp", f"{name}.prevDelta.pvp"]
    if recorded_value(group, "writeFrameToTimestamp"):
        yield f"timestamps/{name}.txt"
    if recorded_value(column, "savePictures"):
        yield from (f"{kind}_{name}.png" for kind in _PICTURES)
    yield from (glob.escape(str(log)) for parameter in _LOGS if (log := recorded_value(group, parameter)))
    if (probe_file := Path(str(recorded_value(group, "probeOutputFile") or ""))).name:
        stem, suffix = (glob.escape(str(x)) for x in (probe_file.with_suffix(""), probe_file.suffix))
        yield f"{stem}_batchElement_[0-9]*{suffix}"


def _found(folder: Path, patterns: list[str]) -> list[str]:
    return [
        name_in(folder, part / match)
        for part in dict.fromkeys([folder, *parts(folder)])
        for pattern in patterns
        for match in glob.iglob(pattern, root_dir=part)
    ]


def _checkpoint_place(folder: Path, column: Group, parameter: str) -> Path | None:
    """The record's paths start at the run's working directory, of which only outputPath tells."""
    if not (written := recorded_value(column, parameter)):
        return None
    place, output = user_path(str(written)), user_path(str(recorded_value(column, "outputPath") or ""))
    if place.is_relative_to(output):
        return folder / place.relative_to(output)
    here = folder.absolute()
    starts = (
        start for start in [Path(), here, *here.parents] if (start / output).resolve() == here.resolve()
    )
    return next((start / place for start in starts), None)


def _rotating(place: Path, column: Group) -> list[Path]:
    kept = (
        recorded_value(column, "numCheckpointsKept")
        if recorded_value(column, "deleteOlderCheckpoints")
        else 0
    )
    return numbered(place)[: int(kept)] if isinstance(kept, int | float) else []


def _late_starts(folder: Path, outputs: list[str]) -> dict[str, float]:
    """0.1.0 noted beside a file when a restart began it afresh."""
    notes = {name: (folder / name).parent / ".afresh" / f"{Path(name).name}.start" for name in outputs}
    stored = {name: note.read_bytes() for name, note in notes.items() if note.is_file()}
    return {name: _NOTED_TIME.unpack_from(x)[0] for name, x in stored.items() if len(x) >= _NOTED_TIME.size}
