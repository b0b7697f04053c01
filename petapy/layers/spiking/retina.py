"""A layer that turns its input into a rate of spikes."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from petapy.core.context import Context
from petapy.core.quantities import at, computed, ever, possibly, present
from petapy.core.random import Generators, Streams, uniform
from petapy.core.schedules import Due
from petapy.core.schema import Flag, Real, on, unread
from petapy.core.state import Chunk, RandomFrames, StateEntry, saved_generators
from petapy.core.variation import alike_for_all
from petapy.errors import DataError
from petapy.io import pvp
from petapy.ir.ops import Op, Variables
from petapy.layers.channels import ReceivingLayer
from petapy.modelfile.document import INFINITY
from petapy.parallel.team import Margin

log = logging.getLogger("petapy")

# A burst's edge that is within this fraction of a step counts as on it.
_EDGE_SLACK = 1e-3
# Ratios that differ by less than one part in this many are taken as equal.
_FINE = 1e5
_LIMIT = (
    "a Retina spikes at most once in a step, and not within absRefractoryPeriod. "
    "Lower dt or that period, or drive a standard cell by poissonRate"
)
_SPIKING = on("spikingFlag")
_ONE_STIMULUS = alike_for_all("one modulation serves the whole layer")


class Retina(ReceivingLayer):
    """Spikes at a rate that follows channel 0 minus channel 1, or shows the probability of a spike."""

    channelIndices = unread(())
    channelCoefficients = unread(())
    spikingFlag = Flag(True, "Spike. Otherwise the activity is the probability of a spike.")
    foregroundRate = Real(1.0, "Hz per unit of input.")
    backgroundRate = Real(0.0, "Hz without input.")
    beginStim = Real(0.0, "The input counts from this time on, in ms.", varies=_ONE_STIMULUS)
    endStim = Real(
        INFINITY, "It counts until just before this time. Negative: for ever.", varies=_ONE_STIMULUS
    )
    burstFreq = Real(1.0, "The frequency at which the input is modulated, in Hz.", varies=_ONE_STIMULUS)
    burstDuration = Real(
        1000.0, "The length of each burst. Not above 0: a cosine in place of bursts.", varies=_ONE_STIMULUS
    )
    refractoryPeriod = Real(5.0, "The time constant of the recovery from a spike.", when=_SPIKING)
    absRefractoryPeriod = Real(3.0, "The time after a spike in which there is none.", when=_SPIKING)

    def modulation(self, times: np.ndarray) -> np.ndarray:
        """Without exactTimes the phase is in float32, as in PetaVision, so that bursts begin in the same steps."""
        is_exact = self.context.settings.exactTimes
        kind: Any = np.float64 if is_exact else np.float32
        slack = _EDGE_SLACK * self.context.dt if is_exact else 0.0
        rounded, frequency = times.astype(kind), kind(at(self.burstFreq, times))
        duration, end = kind(at(self.burstDuration, times)), at(self.endStim, times)
        is_smooth = (duration <= 0) | (frequency == 0)
        level = np.fmod(rounded + slack, 1000 / np.where(is_smooth, 1, frequency)) < duration
        if is_smooth.any():
            level = np.where(is_smooth, np.cos(2 * math.pi * rounded * frequency / 1000), level)
        return level * ((times >= at(self.beginStim, times)) & ((times < end) | (end < 0)))

    def _probability(self, s: Any) -> Any:
        background = computed(np.minimum, 1, self.backgroundRate * s.dt / 1000)
        foreground = computed(np.minimum, 1, self.foregroundRate * s.dt / 1000)
        return background + s.modulation * foreground * s.G

    @property
    def _silent_steps(self) -> Any:
        """The absolute refractory period in steps, without the error of dividing."""
        return computed(np.rint, self.absRefractoryPeriod / self.context.dt * _FINE) / _FINE

    def _recovering(self, s: Any) -> Any:
        """Advance the time since the last spike. Returns how much of it is beyond the absolute refractory period."""
        if not self.context.settings.exactTimes:
            s.since = s.since + s.dt
            return s.since - self.absRefractoryPeriod
        steps = np.rint(s.since * (1 / s.dt)) + 1
        s.since = steps * s.dt
        return (steps - self._silent_steps) * s.dt

    def equation(self, s: Any) -> None:
        probability = self._probability(s)
        if not self.spikingFlag:
            s.A = probability
            return
        recovering = self._recovering(s)
        recovery, period = recovering > 0, self.refractoryPeriod
        if possibly(period):
            gradual = 1 - np.exp(-recovering / period)
            recovery = np.where(period == 0, recovery, gradual) if possibly(period == 0) else gradual
        draws = recovering >= 0
        spikes = draws & (uniform(s, draws) < probability * recovery)
        s.A = spikes
        s.since = np.where(spikes, 0, s.since)

    # Rates that cannot be reached.

    def _is_too_high(self, probability: Any) -> Any:
        """Whether it asks for more than a spike in each step in which there can be one."""
        interval = (
            computed(np.floor, computed(np.maximum, self._silent_steps, 0)) + 1 if self.spikingFlag else 1
        )
        return probability * interval > 1 + 1 / _FINE

    @property
    def _background_is_too_high(self) -> bool:
        return ever(self._is_too_high(self.backgroundRate * self.context.dt / 1000))

    def check_values(self) -> None:
        if self._background_is_too_high:
            self.warn(f"backgroundRate cannot be reached: {_LIMIT}", "backgroundRate")
        if self.senders and ever(self.foregroundRate > (most := 1000 / self.context.dt) * (1 + 1 / _FINE)):
            self.warn(f"foregroundRate is lowered to one spike in each step, {most:g} Hz", "foregroundRate")

    def update_ops(self, due: Due) -> list[Op]:
        if not self._rate_alarm or self._background_is_too_high:
            return super().update_ops(due)
        probability = self._probability(Variables(self.operands(starting=False)))
        return [*super().update_ops(due), self._rate_alarm.watch(self._is_too_high(probability))]

    def _found_high_rate(self, time: float, element: int) -> None:
        where = f"{self.location('foregroundRate')}: {self.subject}"
        log.warning(
            "%s: at t = %.15g its input asks for a rate that cannot be reached: %s", where, time, _LIMIT
        )

    def start(self, s: Any) -> None:
        self.equation(s)

    def allocate(self) -> None:
        super().allocate()
        self._modulation = self.context.per_step(f"{self.name} modulation", self.modulation)
        self._rate_alarm = None
        if self.spikingFlag and self.senders:
            name, batch = f"{self.name} rate", self.extent.local[0]
            self._rate_alarm = self.context.alarm(name, batch, self._found_high_rate, self.phase)
        if self.spikingFlag:
            extent = self.extent
            self._first_seed = self.context.seeds.take(extent.count(self.published.margin))
            self._streams = Streams(self.name, extent.local, lambda: self._first_seed + extent.indices())
            self._since_spike = self.new_field("time since spike")

    def operands(self, starting: bool) -> dict[str, Any]:
        operands = {**super().operands(starting), "modulation": 0.0 if starting else self._modulation}
        if self.spikingFlag:
            operands |= {"since": self._since_spike, **self._streams.operands}
        return operands

    def initialize(self) -> None:
        if self.spikingFlag:
            self.context.write(self._since_spike, 10 * present(self.absRefractoryPeriod))
        super().initialize()

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        if self.spikingFlag:
            yield self.neuron_state("SinceLastSpike", self._since_spike)
            words, margin = list(self._streams.operands.values()), self.published.margin
            yield PaddedRandomFrames(
                f"{self.name}_rand_state", words, self.extent.spread, margin, self._first_seed, borrowed=True
            )


@dataclass
class PaddedRandomFrames(RandomFrames):
    """A Retina's generators, followed by as many unused ones as its margin has cells."""

    margin: Margin
    first_seed: int

    def _shapes(self, context: Context) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Of the generators in use, and of the file."""
        used = context.ranks.cell.whole_shape(self._layout()[1], self.spread)
        return used, (used[0], used[1] + 2 * self.margin[0], used[2] + 2 * self.margin[1], *used[3:])

    def _chunks(self, context: Context) -> Iterator[Chunk]:
        used, padded = self._shapes(context)
        yield pvp.activity_header(padded[1:4], padded[0], random_state=True)
        if frames := list(context.ranks.cell.frames(next(self.arrays(context)), self.spread)):
            idle = Generators(self.first_seed + np.arange(math.prod(used[:4]), math.prod(padded[:4])))
            rest = saved_generators(idle.z1, idle.z2, idle.z3)
            for frame in np.concatenate([*frames, rest], axis=None).reshape(padded):
                yield pvp.activity_frame(context.time, frame)

    def load(self, context: Context, path: Path, borrowing: bool) -> None:
        (used, padded), frames = self._shapes(context), np.asarray(pvp.read_pvp(path).values)
        if frames.shape[1:] != padded[1:] or not (len(frames) == padded[0] or (borrowing and len(frames))):
            raise DataError(
                f"the model has generators of (batch, ny, nx, nf) = {padded[:4]}, the checkpoint {frames.shape[:4]}"
            )
        stored = frames.reshape(-1)[: len(frames) * math.prod(used[1:])]
        team, shape = context.ranks.cell, self._layout()[1]
        elements = team.region(shape, self.spread)[0]
        values = np.stack([team.own_part(x, shape, self.spread) for x in np.resize(stored, used)[elements]])
        # Elements that the checkpoint lacks keep their own generators, or they would repeat the others' spikes.
        is_stored = np.arange(used[0])[elements] < len(frames)
        self.store(
            context, 0, np.where(is_stored.reshape(-1, 1, 1, 1, 1), values, next(self.arrays(context)))
        )
