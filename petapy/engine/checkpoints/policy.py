"""When checkpoints are due, where they go, and which one to restart from."""

import logging
import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from petapy.engine.checkpoints import store
from petapy.engine.checkpoints.folders import Workshop, is_complete, numbered
from petapy.engine.checkpoints.manifest import Damaged
from petapy.errors import PetapyError
from petapy.model.context import Context
from petapy.model.settings import SECONDS_PER_UNIT
from petapy.model.state import StateEntry, attribute
from petapy.paths import user_path

log = logging.getLogger("petapy")


class CheckpointPolicy:
    def __init__(self, column: Context) -> None:
        self.column, self.settings = column, column.settings
        self.mode = self.settings.checkpointWriteTriggerMode if self.settings.checkpointWrite else None
        self.next_step, self.next_time = 0, 0.0
        # The step at which `next_time` last moved on, so that a restart there does not move it again.
        self.last_test = -1
        self._next_clock = -math.inf
        self._kept: list[Path] = []

    @property
    def parent(self) -> Path:
        return user_path(self.settings.checkpointWriteDir)

    def folder(self) -> Path | None:
        """Where a checkpoint of the present step goes."""
        settings = self.settings
        if not self.mode:
            return user_path(settings.lastCheckpointDir) if settings.lastCheckpointDir else None
        width = settings.checkpointIndexWidth
        if width < 0:
            width = len(str(max(0, round(settings.stopTime / settings.dt))))
        return self.parent / f"Checkpoint{self.column.step:0{width}d}"

    def workshop(self) -> Workshop | None:
        if self.mode:
            return Workshop(self.parent.resolve())
        return Workshop.beside(folder) if (folder := self.folder()) else None

    def clock_is_due(self) -> bool:
        return self.mode == "clock" and time.monotonic() >= self._next_clock

    def take(self, clock_is_due: bool) -> bool:
        """Whether a checkpoint is due before the next step. If so, the schedule moves on."""
        column, settings = self.column, self.settings
        if self.last_test == column.step:
            return False
        if self.mode == "step" and column.step % settings.checkpointWriteStepInterval == 0:
            self.next_step = column.step + settings.checkpointWriteStepInterval
        elif self.mode == "time" and column.time >= self.next_time:
            self.next_time += settings.checkpointWriteTimeInterval
            self.last_test = column.step
        elif clock_is_due:
            seconds = (
                settings.checkpointWriteClockInterval * SECONDS_PER_UNIT[settings.checkpointWriteClockUnit]
            )
            self._next_clock = time.monotonic() + seconds
        else:
            return False
        return True

    def steps_until_due(self, times: np.ndarray) -> int:
        """How many of the steps with these times can run before the schedule must be consulted."""
        if self.mode == "step":
            interval = self.settings.checkpointWriteStepInterval
            return min(len(times), interval - self.column.step % interval)
        if self.mode == "time":
            return min(len(times), int(np.searchsorted(times, self.next_time)) + 1)
        return len(times)

    def keep(self, folder: Path) -> None:
        """A scheduled or final checkpoint is complete: delete this run's older ones, if that is asked for."""
        if not self.settings.deleteOlderCheckpoints or not self.column.ranks.everyone.leads:
            return
        self._kept = [*(kept for kept in self._kept if kept != folder), folder]
        while len(self._kept) > self.settings.numCheckpointsKept:
            Workshop.beside(folder).delete(self._kept.pop(0))

    def complete_numbered(self) -> list[Path]:
        found = list(filter(is_complete, numbered(self.parent))) if self.mode else []
        return self.column.ranks.everyone.broadcast(found)

    def latest(self, required: bool) -> Path | None:
        """The latest checkpoint that is whole. None only if there is none at all, and none is required."""
        last = self.folder()
        candidates = numbered(self.parent) if self.mode else [last] if last and last.is_dir() else []
        is_outdated = any(Workshop.beside(candidate).is_outdated for candidate in candidates[:1])
        candidates, is_outdated = self.column.ranks.everyone.broadcast((candidates, is_outdated))
        if is_outdated:
            raise PetapyError(
                f"{candidates[0]} is from an earlier run: the latest one ended before its first checkpoint. "
                f"Start that run again without --resume or -r, or go on with the earlier one with -c {candidates[0]}"
            )
        damage = []
        for candidate in candidates:
            try:
                store.check(self.column, candidate)
                store.read_clock(candidate / self.column.ranks.cell_folder)
            except Damaged as error:
                damage.append((candidate, error))
                continue
            self._warn_of(damage)
            return candidate
        if any(is_complete(candidate) for candidate, _ in damage) or (damage and required):
            raise PetapyError("no checkpoint is whole: " + "; ".join(str(error) for _, error in damage))
        if required:
            place = self.parent if self.mode else last or "lastCheckpointDir, which is empty"
            raise PetapyError(
                f"there is no checkpoint in {place}. With --resume, a run starts if there is none"
            )
        self._warn_of(damage)
        return None

    def _warn_of(self, damage: list[tuple[Path, Damaged]]) -> None:
        for skipped, reason in damage if self.column.ranks.everyone.leads else []:
            log.warning("skipping %s: %s", skipped, reason)

    def state(self) -> Iterator[StateEntry]:
        name = self.settings.group.name
        if self.mode == "step":
            yield attribute(f"{name}_nextCheckpointStep", self, "next_step", np.int64, optional=True)
        if self.mode == "time":
            yield attribute(f"{name}_nextCheckpointTime", self, "next_time", optional=True)
            yield attribute(f"{name}_lastCheckpointTest", self, "last_test", np.int64, optional=True)
