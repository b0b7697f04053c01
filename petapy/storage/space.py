"""Whether the disk holds what a run will write."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from petapy.core.checking import Configured
from petapy.core.context import Context
from petapy.core.schedules import PlannedOutput
from petapy.errors import Problem
from petapy.paths import shown
from petapy.storage.checkpoints.store import BLOCK_BYTES
from petapy.units import size_text

# For the record, the inventory and the journal of an HDF5 file.
_SPARE_BYTES = 1 << 18
_LONGEST_TIMESTAMP = 256
_ADVICE = {
    "writeStep": "Raise its writeStep, or set that to -1",
    "probeOutputFile": "Give it a triggerLayerName, or set textOutputFlag to false",
    "every": "Raise its every, or name fewer neurons",
    "checkpointWrite": "Write checkpoints less often, or set deleteOlderCheckpoints",
}


def free_bytes(folder: Path) -> int:
    """On the disk that has the folder, or will have it."""
    return shutil.disk_usage(next(path for path in [folder, *folder.parents] if path.exists())).free


def _planned(context: Context) -> list[tuple[Configured, PlannedOutput]]:
    return [(owner, output) for owner in context.components.values() for output in owner.planned_output()]


def _planned_checkpoints(context: Context, state_bytes: int) -> Iterator[tuple[Configured, PlannedOutput]]:
    settings = context.settings
    intervals = {
        "step": settings.checkpointWriteStepInterval * settings.dt,
        "time": settings.checkpointWriteTimeInterval,
    }
    interval = intervals.get(settings.checkpointWriteTriggerMode)
    if settings.checkpointWrite and not settings.deleteOlderCheckpoints and interval is not None:
        size = state_bytes + BLOCK_BYTES * len(context.components)
        yield settings, PlannedOutput("checkpointWrite", 0, interval, size, size)


def excess(context: Context, state_bytes: int) -> Iterator[Problem]:
    """One problem, at the largest writer, if what is planned until stopTime cannot fit on a disk."""
    settings = context.settings
    outputs, checkpoints = _planned(context), list(_planned_checkpoints(context, state_bytes))
    disks = [(settings.output_folder, outputs), (settings.checkpoint_place, checkpoints)]
    for folder, planned in disks:
        sizes = [x.least_bytes * x.writes(context.time, settings.stopTime, settings.dt) for _, x in planned]
        if folder and sum(sizes) and sum(sizes) > (free := free_bytes(folder)):
            owner, output = planned[sizes.index(max(sizes))]
            message = (
                f"it will write at least {size_text(max(sizes))} of the run's {size_text(sum(sizes))}, but the disk of "
                f"{shown(folder)} has {size_text(free)} free. {_ADVICE[output.parameter]}"
            )
            yield Problem(owner.location(output.parameter), owner.subject, message)
            return


class DiskWatch:
    """Keeps room for a last checkpoint."""

    def __init__(self, context: Context, files_of_rank: int, checkpoint_bytes: int) -> None:
        settings, outputs = context.settings, [output for _, output in _planned(context)]
        self._folders = [settings.output_folder, *filter(None, [settings.checkpoint_place])]
        # A scheduled checkpoint may come between two looks, and the last one is written before another goes.
        files = files_of_rank * context.ranks.everyone.grid.size
        burst = sum(output.most_bytes for output in outputs) + files * BLOCK_BYTES
        self._reserve = 2 * checkpoint_bytes + burst + _SPARE_BYTES
        self._bytes_per_step = settings.nbatch * _LONGEST_TIMESTAMP + sum(
            output.most_bytes * settings.dt / max(output.interval, settings.dt) for output in outputs
        )

    def steps_with_room(self) -> float:
        """How many steps are sure to fit."""
        room = min(map(free_bytes, self._folders)) - self._reserve
        return 0 if room < 0 else max(1, room // self._bytes_per_step)

    def shortage(self) -> str:
        folder = min(self._folders, key=free_bytes)
        return f"the disk of {shown(folder)} is about to fill: {size_text(free_bytes(folder))} is left. Free some space"
