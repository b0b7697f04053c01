"""A progress bar on a terminal, and now and then a line elsewhere."""

import sys
import time
from typing import Any

from petapy.cli.console import console
from petapy.engine.simulation import Simulation

# Shorter runs show nothing, and do not pay for importing tqdm.
_FIRST_SECONDS = 1.0
_LINE_SECONDS = 5.0


class Progress:
    def __init__(self, simulation: Simulation) -> None:
        self._first, self._total = simulation.steps_done, simulation.steps_done + simulation.steps_left
        self._simulation, self._began = simulation, time.monotonic()
        self._stream = sys.stderr if simulation.settings.writeProgressToErr else sys.stdout
        self._has_bar = self._stream.isatty() and not console().file
        self._next_seconds, self._next_time = (
            _FIRST_SECONDS if self._has_bar else _LINE_SECONDS,
            simulation.time,
        )
        self._bar: Any = None
        self._plain_write = console().write

    def __call__(self) -> None:
        simulation, seconds = self._simulation, time.monotonic() - self._began
        if seconds < self._next_seconds:
            return
        from tqdm import tqdm

        if self._has_bar:
            if self._bar is None:
                self._bar = tqdm(
                    total=self._total, initial=simulation.steps_done, unit="step", file=self._stream
                )
                console().write = lambda line, stream: tqdm.write(line, stream)
            self._bar.update(simulation.steps_done - self._bar.n)
        elif simulation.time >= self._next_time:
            self._next_seconds = seconds + max(_LINE_SECONDS, seconds / 20)
            self._next_time = simulation.time + simulation.settings.progressInterval
            done, label = simulation.steps_done, f"t = {simulation.time:.10g}"
            line = tqdm.format_meter(
                done, self._total, seconds, prefix=label, ascii=True, unit="step", initial=self._first
            )
            if console().file:
                console().add_to_log(line)
            else:
                console().show(line, self._stream, is_routine=True)

    def close(self) -> None:
        console().write = self._plain_write
        if self._bar is not None:
            self._bar.close()
