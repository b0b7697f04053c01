"""Saving and loading a model's declared state."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from petapy.core.checking import Configured
from petapy.core.context import Context
from petapy.core.state import Files, StateEntry
from petapy.errors import DataError, PetapyError
from petapy.io.durable import sync_all, sync_file, sync_folder, writing
from petapy.paths import shown
from petapy.storage.checkpoints.folders import CLOCK, UNLISTED, Workshop
from petapy.storage.checkpoints.manifest import COMPLETION_MARK, MANIFEST, ManifestWriter, verify

# Each entry with the object that it belongs to.
Entries = Iterable[tuple[Configured, StateEntry]]
COMMON_FILES = (COMPLETION_MARK, "timeinfo.txt", MANIFEST, UNLISTED)
# What a small file takes on disk.
BLOCK_BYTES = 4096


def save(context: Context, entries: Entries, texts: dict[str, bytes], timers: str, target: Path) -> None:
    """Write a checkpoint aside, sync it, and only then put it in place. Every rank must call this."""
    ranks, workshop = context.ranks, Workshop.beside(target)
    folder = workshop.draft / ranks.cell_folder
    if ranks.everyone.leads:
        workshop.new_draft()
    ranks.everyone.meet()
    try:
        if ranks.cell.leads:
            _write_folder(folder, _files(context, entries, texts), timers)
        else:
            for _, chunks in _files(context, entries, texts):
                list(chunks)
        ranks.everyone.meet()
    except PetapyError as error:
        workshop.discard_draft()
        raise PetapyError(
            f"checkpoint {shown(target)} was not written, and earlier ones are whole: {error}"
        ) from error
    if ranks.everyone.leads:
        workshop.commit(target.resolve())


def _files(context: Context, entries: Entries, texts: dict[str, bytes]) -> Files:
    for _, entry in entries:
        yield from entry.save(context)
    for name, text in texts.items():
        yield name, [text]
    yield "timeinfo.txt", [f"time = {context.time:g}\ntimestep = {context.step}\n".encode()]
    yield COMPLETION_MARK, [CLOCK.pack(context.time, context.step)]


def _write_folder(folder: Path, files: Files, timers: str) -> None:
    with writing(folder):
        folder.mkdir(exist_ok=True)
        manifest = ManifestWriter(folder)
        for name, chunks in files:
            manifest.write(name, chunks)
        manifest.finish()
        (folder / UNLISTED).write_text(timers)
        sync_all(sync_file, folder.iterdir())
        sync_folder(folder)
        sync_folder(folder.parent)


def check(context: Context, folder: Path) -> None:
    """Raise Damaged on every rank if any part of the checkpoint is."""
    ranks, problem = context.ranks, None
    if ranks.cell.leads:
        try:
            if not ranks.cell_folder and any(folder.glob("block_col*")):
                raise PetapyError(
                    f"{folder} is in blocks: use the CheckpointCell keys that it was written with"
                )
            verify(folder / ranks.cell_folder)
        except PetapyError as error:
            problem = error
    if problems := list(filter(None, ranks.everyone.gather_all(problem))):
        raise problems[0]


def size_on_disk(context: Context, entries: Entries) -> int:
    """About the most that a checkpoint takes. Every rank must call this."""
    sizes = [2 * BLOCK_BYTES + entry.nbytes(context) for _, entry in entries]
    return int(context.ranks.everyone.combine(np.array([float(sum(sizes))]), "sum")[0])


def not_finite(context: Context, entries: Entries) -> str:
    """The first object with NaN or infinity in its state, or nothing. Every rank must call this."""
    spoilt = (
        f"{owner.location()}: {owner.subject}"
        for owner, entry in entries
        if not all(np.isfinite(values).all() for values in entry.arrays(context))
    )
    return next(filter(None, context.ranks.everyone.gather_all(next(spoilt, ""))), "")


def load(context: Context, entries: Entries, folder: Path, *, borrowing: bool = False) -> None:
    """Read each entry, and report all that do not fit, one for each object."""
    problems: dict[str, str] = {}
    for owner, entry in entries:
        path = folder / context.ranks.cell_folder / entry.file_name
        try:
            if path.exists():
                entry.load(context, path, borrowing)
            elif not entry.optional:
                raise DataError("the model needs this file, but the checkpoint does not have it")
        except (DataError, OSError) as error:
            problems.setdefault(
                owner.subject, f"  {owner.location()}: {owner.subject}: {entry.file_name}: {error}"
            )
    if problems:
        advice = (
            "" if borrowing else "\nUndo the change, or take over what fits with initializeFromCheckpointDir"
        )
        raise DataError(
            f"the checkpoint {folder} does not fit the model:\n" + "\n".join(problems.values()) + advice
        )
