"""The one stepping loop: it writes checkpoints when they are due, and whenever the run has to end early."""

import logging
import math
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from petapy.engine.simulation import Simulation
from petapy.engine.stepping import Stalled
from petapy.errors import PetapyError

log = logging.getLogger("petapy")

MOST_STEPS_UNATTENDED = 1 << 16


@dataclass
class Requests:
    """What signal handlers and callbacks ask of a run. On any rank, it counts for all."""

    checkpoint: bool = False
    # The signal that asked for the run to stop, or 0.
    stop: int = 0
    # True if a callback has ended it.
    is_called_off: bool = False


class _Look(NamedTuple):
    """What the ranks compare between stretches. Each takes the largest of all."""

    checkpoint: float
    stop: float
    is_called_off: float
    has_problem: float
    clock_is_due: float
    seconds_per_step: float
    steps_with_room_negated: float


def advance(
    simulation: Simulation,
    count: int | None = None,
    requests: Requests | None = None,
    between: Callable[[], None] = lambda: None,
    steps_until_between: Callable[[], int] = lambda: MOST_STEPS_UNATTENDED,
) -> signal.Signals | None:
    """Take `count` steps, or run to stopTime, and give the signal that stopped it, if one did.

    Only a run to stopTime writes numbered and final checkpoints. `between` is called every so often, and no later
    than `steps_until_between` says. Every rank must call this.
    """
    return _Loop(simulation, count, requests or Requests()).run(between, steps_until_between)


class _Loop:
    def __init__(self, simulation: Simulation, count: int | None, requests: Requests) -> None:
        self.simulation, self.requests = simulation, requests
        self.last_step = None if count is None else simulation.steps_done + count
        self.keeps_schedule = count is None or not simulation.checkpoints.mode
        # What ended the run while its state was whole.
        self.problem: BaseException | None = None

    @property
    def _is_done(self) -> bool:
        if self.last_step is None:
            return not self.simulation.coming_times(1).size
        return self.simulation.steps_done >= self.last_step

    def run(
        self, between: Callable[[], None], steps_until_between: Callable[[], int]
    ) -> signal.Signals | None:
        simulation = self.simulation
        simulation.require_whole()
        while True:
            look, is_done = self._look(), self._is_done
            is_scheduled = (
                self.keeps_schedule and not is_done and simulation.checkpoints.take(bool(look.clock_is_due))
            )
            lacks_room = not (look.steps_with_room_negated or is_done)
            if is_done or lacks_room or look.stop or look.is_called_off or look.has_problem:
                return self._end(look, is_done, lacks_room)
            if is_scheduled or look.checkpoint:
                simulation.save(rotates=is_scheduled)
            steps = self._next_stretch(look, steps_until_between())
            began = time.perf_counter()
            try:
                simulation.take_steps(steps)
            except Stalled as stalled:
                self.problem = stalled.reason
                continue
            simulation.pace = steps, (time.perf_counter() - began) / steps
            try:
                between()
            except BaseException as error:
                self.problem = error

    def _look(self) -> _Look:
        simulation, requests = self.simulation, self.requests
        asked, requests.checkpoint = requests.checkpoint, False
        everyone = simulation.context.ranks.everyone
        room = simulation.disk.steps_with_room() if simulation.disk and everyone.leads else math.inf
        has_problem, clock_is_due = self.problem is not None, simulation.checkpoints.clock_is_due()
        look = _Look(
            asked, requests.stop, requests.is_called_off, has_problem, clock_is_due, simulation.pace[1], -room
        )
        return look if everyone.is_alone else _Look(*everyone.combine(np.array(look, float), "max").tolist())

    def _next_stretch(self, look: _Look, most: int) -> int:
        """As many steps as can go unattended. It grows gradually, since the first steps may not be typical."""
        simulation = self.simulation
        by_time = simulation.options.world.patience / max(look.seconds_per_step, 1e-9)
        by_growth = max(8 * simulation.pace[0], simulation.allowance)
        simulation.allowance = max(1, int(min(by_time, by_growth, MOST_STEPS_UNATTENDED)))
        most = int(min(most, simulation.allowance, -look.steps_with_room_negated))
        if self.last_step is not None:
            return min(most, self.last_step - simulation.steps_done)
        return simulation.checkpoints.steps_until_due(simulation.coming_times(most))

    def _end(self, look: _Look, is_done: bool, lacks_room: bool) -> signal.Signals | None:
        simulation, is_run = self.simulation, self.last_step is None
        is_final = is_run and is_done
        failures = simulation.context.failures if is_final else []
        is_early = lacks_room or look.stop or look.has_problem
        saves = simulation.options.writes_output and (is_run or is_early)
        checks = is_final and simulation.settings.errorOnNotANumber
        try:
            if (saves or checks) and not any(failure.spoils_checkpoint for failure in failures):
                simulation.save(rotates=True, is_last=True)
        except PetapyError as error:
            if not look.has_problem:
                raise
            log.warning("%s", error)
        if look.has_problem:
            raise self.problem or PetapyError("another rank has failed")
        if lacks_room:
            assert simulation.disk
            raise PetapyError(simulation.disk.shortage())
        if failures:
            raise PetapyError("\n".join(failure.message for failure in failures))
        return signal.Signals(int(look.stop)) if look.stop else None
