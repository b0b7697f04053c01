"""The owner of a run's files."""

import logging
import os
import sys
from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from petapy.core.context import Context
from petapy.core.settings import ColumnSettings
from petapy.io.durable import writing
from petapy.io.replacing import remove_drafts, replacing
from petapy.modelfile.document import Group
from petapy.paths import shown, user_path
from petapy.storage.checkpoints import store
from petapy.storage.checkpoints.folders import Workshop, is_checkpoint, is_complete, is_numbered
from petapy.storage.holdings import Holdings
from petapy.storage.inventory import INVENTORY, Inventory, name_in, path_of, read_inventory, real
from petapy.storage.locking import FolderLocks, require_writable
from petapy.storage.making_room import Room, finish_removal
from petapy.storage.marks import MARKS, marks_text, read_marks
from petapy.storage.outputs import Outputs
from petapy.storage.record import changes, find_record, is_petapys, record_texts, recorded_value
from petapy.storage.set_values import SetValues
from petapy.storage.sources import model_file
from petapy.storage.succession import IS_ANOTHER, Start, Succession, foreign_file

log = logging.getLogger("petapy")

# As its usual file system does.
_IGNORES_CASE = sys.platform == "darwin"


def _workshop(settings: ColumnSettings) -> Workshop | None:
    if (place := settings.checkpoint_place) is None:
        return None
    return Workshop(place.resolve()) if settings.checkpointWrite else Workshop.beside(place)


def recover(settings: ColumnSettings, checkpoint: Path | None) -> None:
    """Finish the moves that a kill cut short, in the run's folders and at a checkpoint that it will read."""
    folder, locks = settings.output_folder, FolderLocks()
    try:
        inventory = read_inventory(folder) or Inventory()
        if inventory.removal:
            locks.take(folder)
            finish_removal(folder)
        workshops = [Workshop(path_of(folder, name)) for name in inventory.numbered]
        singles = [*(path_of(folder, name) for name in inventory.single), *filter(None, [checkpoint])]
        for workshop in [*workshops, *map(Workshop.beside, singles), *filter(None, [_workshop(settings)])]:
            if workshop.is_moving:
                locks.take(workshop.folder, workshop.parent)
                workshop.recover()
                workshop.tidy()
    finally:
        locks.release()


class RunFolder:
    """Every rank must make the same calls. The first rank holds the locks and keeps the inventory."""

    def __init__(
        self, context: Context, outputs: Outputs, record: list[Group], tell: Callable[[str], None]
    ) -> None:
        self.context, self.settings, self._record, self._tell = context, context.settings, record, tell
        self._outputs = outputs
        self.path = self.settings.output_folder
        self.locks = FolderLocks()
        self._team = context.ranks.everyone
        self._workshop = _workshop(self.settings)
        # On the first rank, from `begin` until `close`.
        self._inventory: Inventory | None = None
        # Until `begin`, if the run resumes and holds all its locks already: then nobody can change its folders.
        self._settled_holdings: Holdings | None = None
        self._settled_plan: Room | None = None
        self.set_values: SetValues = {}
        # For the record. A dry run opens none.
        self.backend = ""
        # The record's files as the folder has them.
        self._recorded: dict[Path, bytes] = {}

    def _record_texts(self) -> dict[str, bytes]:
        return record_texts(
            self._record, Path(self.settings.printParamsFilename).name, self.set_values, self.backend
        )

    def _record_files(self) -> dict[Path, bytes]:
        folder = (self.path / user_path(self.settings.printParamsFilename)).parent
        return {folder / name: text for name, text in self._record_texts().items()}

    def reserve(self, is_resumed: bool) -> None:
        """Keep other runs out of the folders that exist, before looking at them."""
        self._team.led(partial(self._reserve, is_resumed))

    def _reserve(self, is_resumed: bool) -> None:
        self.locks.reserve(self.path, shown(self.path))
        is_settled, workshop = is_resumed and self.locks.holds(self.path), self._workshop
        if workshop and (place := self.settings.checkpoint_place):
            self.locks.reserve(workshop.folder, shown(place))
            if is_settled and not workshop.folder.exists() and os.access(workshop.parent, os.W_OK):
                self.locks.take(workshop.folder, shown(place))
            is_settled &= self.locks.holds(workshop.folder)
        self._settled_holdings = Holdings(self.settings) if is_settled else None

    def holdings(self) -> Holdings:
        """On the first rank, before `begin`."""
        return self._settled_holdings or Holdings(self.settings)

    def record_dry_run(self) -> bool:
        """Write the record alone. False if the folder holds a run, which then stays as it is."""

        def write() -> bool:
            self.locks.reserve(self.path, shown(self.path))
            holdings = Holdings(self.settings)
            if (run := holdings.run) and (holdings.has_progress or not run.is_only_record):
                return False
            files = self._record_files()
            owned = {path_of(self.path, name) for name in run.files} if run else set()
            model = model_file(self.context)
            for path in map(real, files):
                if path == model and path in owned:
                    return False
                if path.exists() and path not in owned:
                    raise foreign_file(path)
            self.locks.take(self.path, shown(self.path))
            names = [name_in(self.path, path) for path in files]
            for path in owned - {model, *map(real, files)}:
                path.unlink(missing_ok=True)
            Inventory(names[0], names).write(self.path)
            _write_files(files)
            return True

        return self._team.led(write)

    def begin(self, start: Start, entries: store.Entries, before_writing: Callable[[], None]) -> bool:
        """Take the folder over and open the output, or refuse and change nothing. True if the start is its own."""
        context, checkpoint = self.context, start.checkpoint
        marks = read_marks(checkpoint / context.ranks.cell_folder) if checkpoint else {}
        outputs = [
            x for part in self._team.gather_all(self._outputs.compare(marks, context.time)) for x in part
        ]
        before = context.document.recorded
        its_format = (
            recorded_value(before[0], "outputFormat", "pvp") if before else self.settings.outputFormat
        )
        start = replace(
            start,
            outputs=outputs,
            record=self._record_files(),
            changes_format=its_format != self.settings.outputFormat,
        )
        names = [entry.file_name for _, entry in entries]
        self._team.led(partial(self._check, start, names))
        before_writing()
        continued, is_own = self._team.led(partial(self._take_over, start))
        self._outputs.open({path for path in self._outputs.paths() if real(path) in continued}, context.time)
        return is_own

    def _check(self, start: Start, checkpoint_names: list[str]) -> None:
        succession = Succession(self.context, start, self.holdings())
        self._refuse_equal_names([*succession.planned, real(self.path / INVENTORY)])
        self._refuse_equal_names(map(Path, dict.fromkeys(checkpoint_names)))
        room = Room(succession)
        self._settled_plan = room if self._settled_holdings else None
        if (place := self.settings.checkpoint_place) and not self.settings.checkpointWrite:
            self._refuse_to_replace_in(place, checkpoint_names, lambda: succession.owned_files)

    def _refuse_equal_names(self, paths: Iterable[Path]) -> None:
        seen = set()
        for path in paths:
            if (name := str(path).casefold() if _IGNORES_CASE else str(path)) in seen:
                why = ", since case does not count here" * _IGNORES_CASE
                raise self.settings.mistake(
                    f"two of the run's files are both named {shown(path)}{why}. Rename one"
                )
            seen.add(name)

    def _refuse_to_replace_in(self, folder: Path, names: list[str], owned: Callable[[], set[Path]]) -> None:
        """Before a checkpoint goes into a folder that holds other things."""
        if folder.is_dir() and not is_checkpoint(folder):
            own = owned()
            for name in [*names, *self._record_texts(), MARKS, *store.COMMON_FILES]:
                if (path := real(folder / name)).exists() and path not in own:
                    raise foreign_file(path)

    def _take_over(self, start: Start) -> tuple[set[Path], bool]:
        """The locks come first, and a plan that was made without them is made again."""
        place = self.settings.checkpoint_place
        if self._workshop and place:
            if place.exists():
                require_writable(place)
            self.locks.take(self._workshop.folder, shown(place), takes_over=True)
        self.locks.take(self.path, shown(self.path), takes_over=True)
        room = self._settled_plan or Room(Succession(self.context, start, self.holdings()))
        succession, self._settled_holdings, self._settled_plan = room.succession, None, None
        superseded = self._superseded_record(start, room.inventory)
        room.make(self._tell)
        self._inventory = room.inventory
        remove_drafts(self.path, {INVENTORY, *room.inventory.files})
        _write_files(superseded | start.record)
        self._recorded = start.record
        if lost := succession.lost:
            reason = "is missing" if lost[0].fit == "missing" else IS_ANOTHER
            others = f", like {len(lost) - 1} more of the run's files" if len(lost) > 1 else ""
            log.warning(
                "%s %s, so it starts afresh at the checkpoint's time%s", shown(lost[0].path), reason, others
            )
        return set(succession.continued), succession.is_own

    def _superseded_record(self, start: Start, inventory: Inventory) -> dict[Path, bytes]:
        """If a restart changes parameters, the record of the steps before it stays beside the new one."""
        record = find_record(start.checkpoint) if start.checkpoint else None
        if not (record and is_petapys(record)):
            return {}
        changed = list(changes(self.context.document.recorded or [], self._record))
        for change in changed:
            log.info("%s", change)
        name = f"{inventory.record}.until-{self.context.step}"
        if not (changed and self.context.step):
            return {}
        inventory.files = sorted({*inventory.files, name})
        return {path_of(self.path, name): record.read_bytes()}

    def _update_record(self, inventory: Inventory) -> None:
        """Let it tell of the values that have been set."""
        if not self.set_values or (files := self._record_files()) == self._recorded:
            return
        for path in files.keys() - self._recorded.keys():
            if path.exists() and path.read_bytes() != files[path]:
                raise foreign_file(path)
        before, now = ({name_in(self.path, path) for path in paths} for paths in (self._recorded, files))
        inventory.files = sorted({*inventory.files, *now})
        inventory.write(self.path)
        _write_files({path: x for path, x in files.items() if self._recorded.get(path) != x})
        for path in self._recorded.keys() - files.keys():
            path.unlink(missing_ok=True)
        inventory.files, self._recorded = sorted({*inventory.files} - (before - now)), files
        inventory.write(self.path)

    def note_stepping(self) -> None:
        """Before the first step: from then on, resuming must not start at time 0."""
        if self._inventory and not self._inventory.has_stepped:
            self._inventory.has_stepped = True
            self._inventory.write(self.path)

    def save(self, target: Path, entries: store.Entries, timers: str, *, is_good: bool = True) -> None:
        """Write a checkpoint of the present state, whose output has all been written. Then call `note_saved`."""
        context, workshop, visit = self.context, Workshop.beside(target), FolderLocks()
        entries = list(entries)

        def owned() -> set[Path]:
            return {path_of(self.path, name) for name in self._inventory.files} if self._inventory else set()

        def enter() -> None:
            self._refuse_to_replace_in(target, [entry.file_name for _, entry in entries], owned)
            if not self.locks.holds(workshop.folder):
                visit.take(workshop.folder, shown(target))
                workshop.recover()

        try:
            self._team.led(enter)
            marks = dict(ChainMap(*context.ranks.cell.gather_all(self._outputs.sync())))
            tie = marks_text(target, self.path if self._outputs.enabled and is_good else None, marks)
            store.save(context, entries, {**self._record_texts(), MARKS: tie}, timers, target)
        finally:
            if visit.holds(workshop.folder):
                workshop.tidy()
                visit.release()

    def note_saved(self, checkpoint: Path, *, rotates: bool) -> None:
        """List a good checkpoint of the present step. If it `rotates`, it counts for deleteOlderCheckpoints."""
        if not (inventory := self._inventory):
            return
        self._update_record(inventory)
        name = name_in(self.path, checkpoint.resolve())
        is_listed = (
            is_numbered(checkpoint) and name_in(self.path, checkpoint.resolve().parent) in inventory.numbered
        )
        if not is_listed:
            inventory.single = sorted({*inventory.single, name})
        if rotates and self.settings.deleteOlderCheckpoints:
            kept = [x for x in inventory.rotating if x != name and is_complete(path_of(self.path, x))]
            while len(kept) >= self.settings.numCheckpointsKept:
                Workshop.beside(checkpoint).delete(path_of(self.path, kept.pop(0)))
            inventory.rotating = [*kept, name]
        inventory.step = self.context.step
        inventory.write(self.path)

    def add_picture(self, name: str, content: bytes) -> Path:
        """On the first rank."""
        assert self._inventory
        path = self.path / name
        if name not in self._inventory.files:
            if path.exists():
                raise foreign_file(path)
            self._inventory.files = sorted([*self._inventory.files, name])
            self._inventory.write(self.path)
        _write_files({path: content})
        return path

    def close(self, *, in_good_order: bool) -> None:
        inventory, self._inventory = self._inventory, None
        try:
            self._outputs.close()
            if inventory and self.path.is_dir():
                self._update_record(inventory)
            if inventory and in_good_order and inventory.step < self.context.step and self.path.is_dir():
                inventory.step = self.context.step
                inventory.write(self.path)
        finally:
            if self._workshop and self.locks.holds(self._workshop.folder):
                self._workshop.tidy()
            self.locks.release()


def _write_files(files: dict[Path, bytes]) -> None:
    for path, content in files.items():
        with writing(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(content)
