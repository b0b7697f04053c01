"""Which checkpoint a run goes on from, and what it keeps of the run that wrote it."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from petapy.core.checking import declarations_of
from petapy.core.context import Context
from petapy.core.random import WORDS
from petapy.errors import Findings, Location, PetapyError, Problem
from petapy.modelfile.document import OVERRIDING_FLAGS, Document, Entry
from petapy.modelfile.seeds import BY_CHANCE, LEAST_SEED, SEED_FLAG
from petapy.paths import shown
from petapy.storage.checkpoints import store
from petapy.storage.checkpoints.folders import read_clock
from petapy.storage.checkpoints.manifest import Damaged
from petapy.storage.holdings import Holdings
from petapy.storage.marks import has_marks
from petapy.storage.record import (
    Change,
    find_record,
    is_petapys,
    recorded_backend,
    recorded_groups,
    recorded_value,
)

log = logging.getLogger("petapy")


def latest_checkpoint(
    context: Context, look_at_folders: Callable[[], Holdings], required: bool
) -> Path | None:
    """The run's latest whole checkpoint. None only if it has never had one. Every rank must call this."""
    everyone, settings = context.ranks.everyone, context.settings

    def look() -> tuple[list[Path], bool]:
        holdings = look_at_folders()
        return holdings.resumable(), holdings.has_progress and not holdings.was_never_saved

    candidates, had_checkpoint = everyone.led(look)
    damage = []
    for candidate in map(shown, candidates):
        try:
            store.check(context, candidate)
            read_clock(candidate / context.ranks.cell_folder)
        except Damaged as error:
            damage.append((candidate, error))
            continue
        for skipped, reason in damage if everyone.leads else []:
            log.warning("skipping %s: %s", skipped, reason)
        return candidate
    if damage:
        raise PetapyError("no checkpoint is whole: " + "; ".join(str(error) for _, error in damage))
    if had_checkpoint:
        raise PetapyError(
            f"the run in {shown(settings.output_folder)} had begun, but no checkpoint of it is left. "
            "Name one with -c, or leave out --resume and -r to set that run aside and start again"
        )
    if required:
        place = shown(x) if (x := settings.checkpoint_place) else "lastCheckpointDir, which is empty"
        raise PetapyError(f"there is no checkpoint in {place}. With --resume, a run starts if there is none")
    return None


def with_inheritance(
    document: Document, checkpoints: list[Path], is_resumed: bool, findings: Findings
) -> Document:
    """The model with the seed and the output format of the first checkpoint that has a record."""
    for checkpoint in checkpoints:
        if (record := find_record(checkpoint)) and (groups := recorded_groups(record)):
            document = replace(document, recorded_backend=recorded_backend(record))
            break
    else:
        return document
    column, before = document.groups[0], groups[0]
    entries = dict(column.entries)

    def keep(name: str, value: int | str, is_same: bool) -> None:
        given = entries.get(name)
        if given and given.location != BY_CHANCE and not is_same:
            message = f"{name} is {given.value}, but a restart keeps the run's own, which is {value}"
            if given.location.file in (SEED_FLAG.file, *OVERRIDING_FLAGS):
                findings.error(given.location, "", f"{message}. Leave it out, or start a new run")
            else:
                findings.warn(given.location, "", message)
        entries[name] = Entry(value, Location(str(shown(record))))

    if isinstance(seed := recorded_value(before, "randomSeed"), int | float):
        # 0.1.0 used a small seed as it was, which now takes one that is larger by 2**32.
        is_unscrambled = seed < LEAST_SEED and is_petapys(record) and not has_marks(checkpoint)
        seed = int(seed) + WORDS * is_unscrambled
        keep("randomSeed", seed, recorded_value(column, "randomSeed") in (seed, seed - WORDS))
    given_format, its_format = (recorded_value(group, "outputFormat") for group in (column, before))
    if its_format and (is_resumed or not given_format):
        keep("outputFormat", str(its_format), str(given_format).lower() == its_format)
    return replace(document, groups=[replace(column, entries=entries), *document.groups[1:]], recorded=groups)


def overridden(context: Context, changes: Iterable[Change]) -> Iterator[Problem]:
    """The changed parameters that only decide state which the checkpoint has replaced."""
    for change in changes:
        if not ((owner := context.components.get(change.group)) and owner.is_saved_whole):
            continue
        own = (target.variation_of(x) for target, x in declarations_of(owner) if x.name == change.parameter)
        if all(variation.is_initial for variation in own):
            message = (
                f"{change.parameter} was {change.before} and is now {change.now}, but the checkpoint's state "
                "replaces what it gives. To apply it, start a new run in which only the other objects "
                "come from this checkpoint, by initializeFromCheckpointDir and initializeFromCheckpointFlag"
            )
            yield Problem(owner.location(change.parameter), owner.subject, message)
