"""A layer that turns its input into a rate of spikes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from petapy.core.context import Context
from petapy.core.quantities import at, computed, possibly, present
from petapy.core.random import Generators, Streams, uniform
from petapy.core.schema import Flag, Real, on, unread
from petapy.core.state import RandomFrames, StateEntry
from petapy.core.variation import alike_for_all
from petapy.errors import DataError
from petapy.io import pvp
from petapy.layers.channels import ReceivingLayer
from petapy.modelfile.document import INFINITY
from petapy.parallel.team import Margin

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
        """The phase is in float32, as in PetaVision, so that bursts begin and end in the same steps."""
        rounded, frequency = times.astype(np.float32), np.float32(at(self.burstFreq, times))
        duration, end = np.float32(at(self.burstDuration, times)), at(self.endStim, times)
        is_smooth = (duration <= 0) | (frequency == 0)
        level = np.fmod(rounded, 1000 / np.where(is_smooth, 1, frequency)) < duration
        if is_smooth.any():
            level = np.where(is_smooth, np.cos(2 * math.pi * rounded * frequency / 1000), level)
        return level * ((times >= at(self.beginStim, times)) & ((times < end) | (end < 0)))

    def equation(self, s: Any) -> None:
        background = computed(np.minimum, 1, self.backgroundRate * s.dt / 1000)
        foreground = computed(np.minimum, 1, self.foregroundRate * s.dt / 1000)
        probability = background + s.modulation * foreground * s.G
        if not self.spikingFlag:
            s.A = probability
            return
        s.since = s.since + s.dt
        recovering = s.since - self.absRefractoryPeriod
        recovery, period = recovering > 0, self.refractoryPeriod
        if possibly(period):
            gradual = 1 - np.exp(-recovering / period)
            recovery = np.where(period == 0, recovery, gradual) if possibly(period == 0) else gradual
        draws = recovering >= 0
        spikes = draws & (uniform(s, draws) < probability * recovery)
        s.A = spikes
        s.since = np.where(spikes, 0, s.since)

    def start(self, s: Any) -> None:
        self.equation(s)

    def allocate(self) -> None:
        super().allocate()
        self._modulation = self.context.per_step(f"{self.name} modulation", self.modulation)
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

    def _chunks(self, context: Context) -> Iterator[bytes]:
        used, padded = self._shapes(context)
        yield pvp.activity_header(padded[1:4], padded[0], random_state=True)
        if frames := list(context.ranks.cell.frames(next(self.arrays(context)), self.spread)):
            idle = Generators(self.first_seed + np.arange(math.prod(used[:4]), math.prod(padded[:4])))
            rest = np.stack([idle.z1 ^ idle.z2 ^ idle.z3, idle.z1, idle.z2, idle.z3], axis=-1)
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
