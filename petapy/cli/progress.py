"""A progress bar on a terminal, and now and then a line elsewhere."""

import sys
import time
from typing import Any

import numpy as np

from petapy.cli.console import console
from petapy.engine.simulation import Simulation
from petapy.layers.lca import DescendingLayer
from petapy.layers.sparse_code import SparseCodeLayer
from petapy.probes.column import ColumnEnergyProbe

# Shorter runs show nothing, and do not pay for importing tqdm.
_FIRST_SECONDS = 1.0
_LINE_SECONDS = 5.0
# Reading the energy and the sparsity takes at most this share of the time.
_READING_SHARE = 0.005


def _readings(simulation: Simulation) -> str:
    """Of the first energy and the first code, as far as this rank holds them: the others are not asked."""
    model = simulation.model
    energies = [x for x in model.probes if isinstance(x, ColumnEnergyProbe)]
    codes = [x for x in model.layers if isinstance(x, DescendingLayer | SparseCodeLayer)]
    with np.errstate(all="ignore"):
        texts = [f"energy {probe.values.mean():.4g}" for probe in energies[:1]]
    for activity in (simulation.context.read(layer.published.interior()) for layer in codes[:1]):
        texts.append(f"{100 * np.count_nonzero(activity) / activity.size:.3g}% active")
    return ", ".join(texts)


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
        self._reading, self._next_reading = "", 0.0

    def _latest_reading(self) -> str:
        if (began := time.monotonic()) >= self._next_reading:
            self._reading = _readings(self._simulation)
            self._next_reading = began + (time.monotonic() - began) / _READING_SHARE
        return self._reading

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
            self._bar.set_postfix_str(self._latest_reading(), refresh=False)
            self._bar.update(simulation.steps_done - self._bar.n)
        elif simulation.time >= self._next_time:
            self._next_seconds = seconds + max(_LINE_SECONDS, seconds / 20)
            self._next_time = simulation.time + simulation.settings.progressInterval
            done, label = simulation.steps_done, f"t = {simulation.time:.10g}"
            line = tqdm.format_meter(
                done,
                self._total,
                seconds,
                prefix=label,
                ascii=True,
                unit="step",
                initial=self._first,
                postfix=self._latest_reading(),
            )
            if console().file:
                console().add_to_log(line)
            else:
                console().show(line, self._stream, is_routine=True)

    def close(self) -> None:
        console().write = self._plain_write
        if self._bar is not None:
            self._bar.close()
