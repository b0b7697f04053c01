"""Running a column to its stopTime, with checkpoints, and stopping safely when asked."""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from petapy.engine.column import HyPerCol
from petapy.errors import PetapyError

# Between looks at signals and the clock, the steps are left alone for about this long.
_PATIENCE_SECONDS = 0.5
MOST_STEPS_UNATTENDED = 1 << 16


@dataclass
class Requests:
    """What signal handlers ask of a run. On any rank, it counts for all."""

    checkpoint: bool = False
    # The signal that asked for the run to stop, or 0.
    stop: int = 0


@dataclass(frozen=True)
class Ending:
    checkpoint: Path | None
    stopped_by: signal.Signals | None = None


def steps_unattended(seconds_per_step: float) -> int:
    """How many steps to take before looking at signals and the clock again."""
    return max(1, min(int(_PATIENCE_SECONDS / max(seconds_per_step, 1e-9)), MOST_STEPS_UNATTENDED))


def run_to_end(
    column: HyPerCol,
    requests: Requests | None = None,
    progress: Callable[[HyPerCol], None] = lambda column: None,
    steps_until_callback: Callable[[], int] = lambda: MOST_STEPS_UNATTENDED,
) -> Ending:
    """`progress` is called every so often, and no later than `steps_until_callback` says."""
    requests, policy = requests or Requests(), column.checkpoints
    allowance, seconds_per_step = 1, _PATIENCE_SECONDS
    while column.coming_times(1).size:
        asked, requests.checkpoint = requests.checkpoint, False
        wishes = np.array([asked, requests.stop, policy.clock_is_due(), seconds_per_step], float)
        asked, stop, clock_is_due, seconds_per_step = column.context.ranks.everyone.combine(wishes, "max")
        is_scheduled = policy.take(bool(clock_is_due))
        written = _write(column, is_scheduled) if is_scheduled or asked or stop else None
        if stop:
            return Ending(written, signal.Signals(int(stop)))
        allowance = min(steps_unattended(seconds_per_step), 8 * allowance)
        steps = policy.steps_until_due(column.coming_times(min(allowance, steps_until_callback())))
        began = time.perf_counter()
        column.step(steps)
        seconds_per_step = (time.perf_counter() - began) / steps
        progress(column)
    column.flush()
    failures = column.context.failures
    written = (
        None if any(failure.spoils_checkpoint for failure in failures) else _write(column, is_scheduled=True)
    )
    if failures:
        raise PetapyError("\n".join(failure.message for failure in failures))
    return Ending(written)


def _write(column: HyPerCol, is_scheduled: bool) -> Path | None:
    folder, source = column.checkpoints.folder(), column.restarted_from
    if folder is None or not column.options.writes_output:
        return None
    if not (source and column.steps_done == column.restart_step and folder.resolve() == source.resolve()):
        column.checkpoint(folder)
        if is_scheduled:
            column.checkpoints.keep(folder)
    return folder
