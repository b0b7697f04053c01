"""Probes that give each batch element its own step size, from how fast its energy falls."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from petapy.core.quantities import present
from petapy.core.schedules import START, Due
from petapy.core.schema import REQUIRED, Flag, Real, Reference, on
from petapy.core.state import Numbers, StateEntry
from petapy.ir.expressions import cast, load
from petapy.ir.fields import View
from petapy.ir.ops import Op, assign, trace
from petapy.probes.base import ValueProbe, formatted
from petapy.probes.column import HAS_VALUE


class AdaptiveTimeScaleProbe(ValueProbe):
    """Takes a fraction of the energy's decay time as the step, under a ceiling that grows when it is reached."""

    targetName = Reference(REQUIRED, "The probe that gives the energy.", to="probes")
    baseMin = Real(1.0, "The time scale after a reset.")
    baseMax = Real(1.0, "The ceiling after a reset.")
    tauFactor = Real(1.0, "The fraction of the decay time to take.")
    growthFactor = Real(1.0, "The ceiling's relative growth each time that it is reached.")
    writeTimeScaleFieldnames = Flag(True, "Print long lines with names.", when=on("textOutputFlag"))

    record_width: ClassVar = 3

    def growth(self, ceiling: Any) -> Any:
        return self.growthFactor

    def rule(self, s: Any) -> None:
        stays = s.energy == s.last_energy
        resets = (s.energy > s.last_energy) | (s.energy <= 0) | (s.last_energy <= 0)
        proposed = self.tauFactor * s.scale * s.last_energy / (s.last_energy - s.energy)
        fits = proposed < s.ceiling
        scale = np.where(resets, self.baseMin, np.where(fits, proposed, s.ceiling))
        ceiling = np.where(
            resets, self.baseMax, np.where(fits, s.ceiling, s.ceiling * (1 + self.growth(s.ceiling)))
        )
        s.scale, s.ceiling = np.where(stays, s.scale, scale), np.where(stays, s.ceiling, ceiling)
        s.last_energy = s.energy

    @cached_property
    def target(self) -> ValueProbe:
        return self.find("targetName", ValueProbe, HAS_VALUE)

    @cached_property
    def variables(self) -> dict[str, View]:
        """In the order of the record and of the checkpoint."""
        return {"scale": self.value, **{name: self.per_element(name) for name in ("last_energy", "ceiling")}}

    def time_scale(self) -> View:
        return self.value

    def link(self) -> None:
        super().link()
        _ = self.target
        if not self.triggerLayerName:
            self.warn("without a triggerLayerName it is reset in every step, and never adapts")

    def initialize(self) -> None:
        self._set(np.array([[present(self.baseMin), -1, present(self.baseMax)]]))

    def opening_ops(self, due: Due) -> list[Op]:
        energy = cast(-1, np.float64) if self.schedule in due else load(self.target.value)
        printing = [assign(self.recorded(index), view) for index, view in enumerate(self.variables.values())]
        return [trace(self.rule, energy=energy, **self.variables), *(printing if self.is_printed else [])]

    def prints(self, due: Due) -> bool:
        return START not in due

    def lines(self, times: np.ndarray, element: int, records: np.ndarray) -> str:
        long = (
            "sim_time = %f\n\tbatch = %d, timeScale = %10.8f, timeScaleTrue = %10.8f, timeScaleMax = %10.8f\n"
        )
        short = "%f, %d, %10.8f, %10.8f, %10.8f\n"
        return formatted(long if self.writeTimeScaleFieldnames else short, times, element, *records.T)

    def _get(self) -> np.ndarray:
        return np.stack([self.context.read(view).reshape(-1) for view in self.variables.values()], axis=1)

    def _set(self, rows: np.ndarray) -> None:
        for view, values in zip(self.variables.values(), rows.T, strict=True):
            self.context.write(view, values.reshape(-1, 1, 1, 1))

    def _text(self, rows: np.ndarray) -> str:
        line = "batch index = %d\ntime = %g\ntimeScale = %g\ntimeScaleTrue = %g\ntimeScaleMax = %g\n"
        return formatted(line, np.arange(len(rows)), self.context.time, *rows.T)

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        yield Numbers(f"{self.name}_timescaleinfo", np.float64, self._get, self._set, True, self._text)


class KneeTimeScaleProbe(AdaptiveTimeScaleProbe):
    """Above a knee, the ceiling moves more slowly."""

    kneeThresh = Real(1.0, "The ceiling at the knee.")
    kneeSlope = Real(1.0, "The factor on its changes above the knee.")

    def rule(self, s: Any) -> None:
        before = s.ceiling
        super().rule(s)
        is_above = s.ceiling > self.kneeThresh
        s.ceiling = np.where(is_above, before + (s.ceiling - before) * self.kneeSlope, s.ceiling)
        s.scale = np.where(is_above, np.minimum(s.scale, s.ceiling), s.scale)


class LogTimeScaleProbe(AdaptiveTimeScaleProbe):
    """The ceiling's growth fades exponentially as it rises."""

    logThresh = Real(1024.0, "The ceiling at which growth has faded by logSlope.")
    logSlope = Real(1.0, "That factor.")

    def growth(self, ceiling: Any) -> Any:
        return self.growthFactor * self.logSlope ** (
            (ceiling - self.baseMax) / (self.logThresh - self.baseMax)
        )
