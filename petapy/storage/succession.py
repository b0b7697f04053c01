"""What becomes of the run in a folder when another starts there, or when it is restarted.

A restart from the run's latest checkpoint continues it in place. Anything else is a new run: the one before
gives way, and a branch gets copies of the output up to its checkpoint.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from petapy.core.context import Context
from petapy.errors import PetapyError
from petapy.paths import shown
from petapy.storage.checkpoints.folders import contents_of, is_complete, is_numbered
from petapy.storage.holdings import Holdings, place_in_time
from petapy.storage.inventory import Inventory, is_inside, name_in, path_of, real
from petapy.storage.outputs import Comparison
from petapy.storage.signatures import REPORT, is_signed
from petapy.storage.sources import ReadFile, files_read, model_file

IS_ANOTHER = "is not the file that the checkpoint measured"


@dataclass(frozen=True)
class Start:
    """How a run begins."""

    checkpoint: Path | None
    is_resumed: bool
    overwrite: bool
    # True if a sweep has given up the earlier run here already.
    is_successor: bool
    changes_format: bool = False
    # The output files of all ranks, and the record's files with their new contents.
    outputs: list[Comparison] = field(default_factory=list)
    record: dict[Path, bytes] = field(default_factory=dict)


class Succession:
    """Making one only decides. It raises if the run must not start."""

    def __init__(self, context: Context, start: Start, holdings: Holdings) -> None:
        self.context, self.start, self.holdings = context, start, holdings
        self.folder, self.before = holdings.folder, holdings.run or Inventory()
        self.checkpoint = start.checkpoint.resolve() if start.checkpoint else None
        is_found = start.is_resumed and holdings.has_progress
        self.is_own = bool(self.checkpoint) and (is_found or self.checkpoint in holdings.own)
        self._refuse_numbered_checkpoints()
        self.continued = self._continued_files()
        self._refuse_to_replace()

    @cached_property
    def planned(self) -> list[Path]:
        """Every file that the run writes, but for checkpoints."""
        return [real(path) for path in [*self.start.record, *(output.path for output in self.start.outputs)]]

    @cached_property
    def owned_files(self) -> set[Path]:
        """Those of the run before. Outside its folder, only where the new run needs their place."""
        before, planned = self.before, set(self.planned)
        names = {name: path_of(self.folder, name) for name in [*before.files, *before.inputs]}
        paths = {path for name, path in names.items() if is_inside(name) or path in planned}
        paths |= {Path(f"{path}.journal") for path in paths if path.suffix == ".h5"}
        if self.holdings.run and is_signed(self.folder / REPORT):
            paths.add(real(self.folder / REPORT))
        return set(filter(os.path.lexists, paths))

    @cached_property
    def continues_in_place(self) -> bool:
        is_latest = self.before.step <= self.context.step and all(map(self._is_history, self.holdings.own))
        return self.is_own and is_latest and not self.start.changes_format

    def _is_history(self, other: Path) -> bool:
        """Whether a checkpoint lies on the way to the one that the run starts from."""
        if self.checkpoint is None or other == self.checkpoint:
            return other == self.checkpoint
        are_siblings = (
            other.parent == self.checkpoint.parent and is_numbered(other) and is_numbered(self.checkpoint)
        )
        is_kin = are_siblings or (self.is_own and other in self.holdings.own)
        return is_kin and place_in_time(other) <= self.context.step

    @cached_property
    def leaving_checkpoints(self) -> list[Path]:
        """One outside the folder stays, unless it is in the way or would pass for a later one of this run."""
        own = [
            path
            for path in self.holdings.own
            if is_inside(name_in(self.folder, path)) or (self.is_own and is_numbered(path))
        ]
        return [path for path in dict.fromkeys([*own, *self.holdings.at_place]) if not self._is_history(path)]

    @cached_property
    def leaving_files(self) -> set[Path]:
        if self.continues_in_place:
            model = model_file(self.context)
            is_edited = any(
                real(path) == model and model.read_bytes() != x for path, x in self.start.record.items()
            )
            return {model} if is_edited else set()
        longer = {path for path, length in self.continued.items() if path.stat().st_size > length}
        return self.owned_files | longer

    def _continued_files(self) -> dict[Path, int]:
        """The output that the checkpoint measured, with the length that is needed of each file."""
        trusts_lengths = self.is_own or not self.holdings.has_inventory
        continued, misfits, afresh = {}, [], self.before.afresh
        for path, fit, length, shortfall in self.start.outputs:
            began_later = bool(afresh) and afresh.get(name_in(self.folder, path), -1) >= self.context.time
            if fit == "same" or (fit == "long enough" and trusts_lengths and not began_later):
                continued[real(path)] = length
            elif fit in ("short", "another") and not began_later:
                misfits.append((path, shortfall))
        if misfits and self.is_own:
            path, shortfall = misfits[0]
            fault = f"has {shortfall} at the checkpoint" if shortfall else IS_ANOTHER
            raise PetapyError(f"{shown(path)} {fault}. Restore it, or move it away to start it afresh")
        return {} if misfits else continued

    @cached_property
    def _reads(self) -> dict[Path, list[ReadFile]]:
        """What the run reads, under its own path and those of the two folders above it."""
        at_stake = {path.name for path in [*self.owned_files, *self.planned] if os.path.lexists(path)}
        is_empty = not (at_stake or self.holdings.own or self.holdings.at_place)
        found = defaultdict(list)
        for file in [] if is_empty else files_read(self.context, at_stake):
            for path in [file.path, *file.path.parents[:2]]:
                found[path].append(file)
        return dict(found)

    def readers_of_file(self, path: Path) -> list[ReadFile]:
        return self._reads.get(path, [])

    def readers_of_checkpoint(self, checkpoint: Path) -> list[ReadFile]:
        """Its folder may hold other files too, which do not count."""
        near = self._reads.get(checkpoint, [])
        contents = contents_of(checkpoint, self.folder.resolve()) if near else []
        return [x for x in near if x.path == checkpoint or any(map(x.path.is_relative_to, contents))]

    def _refuse_numbered_checkpoints(self) -> None:
        settings, start = self.context.settings, self.start
        found = list(filter(is_complete, self.holdings.at_place)) if settings.checkpointWrite else []
        if found and not (start.checkpoint or start.overwrite or start.is_successor):
            raise PetapyError(
                f"{shown(found[0].parent)} holds checkpoints of an earlier run, up to {found[0].name}. "
                "Continue that run with --resume, or replace it with --overwrite"
            )

    def _refuse_to_replace(self) -> None:
        records = set(map(real, self.start.record))
        for path in filter(os.path.lexists, self.planned):
            is_own_record = path in records and path in self.owned_files
            if (
                readers := self.readers_of_file(path.resolve() if path.is_symlink() else path)
            ) and not is_own_record:
                raise readers[0].refusal()
            if path not in self.owned_files and path not in self.continued:
                raise foreign_file(path)
        for path in self.holdings.at_place:
            will_stay = is_numbered(path) and self._is_history(path)
            for reader in self.readers_of_checkpoint(path):
                if reader.is_streamed and not will_stay:
                    raise reader.refusal()

    def next_inventory(self) -> Inventory:
        settings, before, step = self.context.settings, self.before, self.context.step
        stays = self.continues_in_place
        inventory = Inventory(name_in(self.folder, next(iter(self.start.record))), step=step)
        inventory.files = sorted({*self._names(self.planned), *(before.files if stays else [])})
        inventory.has_stepped = step > 0 or (stays and before.has_stepped)
        if self.is_own:
            history = [*filter(self._is_history, self.holdings.own), *filter(None, [self.checkpoint])]
            inventory.numbered = self._names({path.parent for path in history if is_numbered(path)})
            inventory.single = self._names(path for path in history if not is_numbered(path))
            late = {name: time for name, time in before.afresh.items() if time < self.context.time}
            inventory.afresh = {
                name: late[name] for name in late if path_of(self.folder, name) in self.continued
            }
        if stays:
            inventory.inputs = [name for name in before.inputs if name not in inventory.files]
            inventory.rotating = [name for name in self._rotating() if not self._is_read(name)]
        inventory.afresh |= dict.fromkeys(self._names(output.path for output in self.lost), self.context.time)
        if place := settings.checkpoint_place:
            places = inventory.numbered if settings.checkpointWrite else inventory.single
            places[:] = sorted({*places, name_in(self.folder, place.resolve())})
        return inventory

    def _is_read(self, checkpoint_name: str) -> bool:
        return bool(self.readers_of_checkpoint(path_of(self.folder, checkpoint_name)))

    def _rotating(self) -> list[str]:
        """A kill may have come between the latest checkpoint and its entry in the inventory."""
        assert self.checkpoint
        before, name = self.before, name_in(self.folder, self.checkpoint)
        is_unlisted = name not in before.rotating and (before.step < self.context.step or not before.step)
        rotates = self.context.settings.deleteOlderCheckpoints and is_numbered(self.checkpoint)
        return [*before.rotating, name] if is_unlisted and rotates else before.rotating

    @property
    def lost(self) -> list[Comparison]:
        """Files that the checkpoint measured, and that have to begin again."""
        return [x for x in self.start.outputs if x.fit != "new" and real(x.path) not in self.continued]

    def _names(self, paths: Iterable[Path]) -> list[str]:
        return sorted({name_in(self.folder, path) for path in paths})


def foreign_file(path: Path) -> PetapyError:
    return PetapyError(
        f"the run would replace {shown(path)}, which is not from an earlier run in this folder. "
        "Move that file away, or choose another folder"
    )
