"""Samples of a run that are of bounded size, however long the run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from petapy.analysis.checkpoint import Checkpoint
from petapy.analysis.folders import Output, batch_size
from petapy.analysis.network import Member, Reconstruction
from petapy.analysis.probes import ProbeFiles, ProbeRecords
from petapy.analysis.run import Run, find_record
from petapy.analysis.spikes import MS_PER_SECOND, Spikes

MOST_ELEMENTS = 16
MOST_POINTS = 150
_MOST_RECORDS = 2000
# How many values of one layer are looked at.
_MOST_VALUES = 5 * 10**7
_MOST_SPIKES = 10**6


def evenly(count: int, most: int) -> np.ndarray:
    """Up to `most` indices below `count`, with the first and the last."""
    return np.unique(np.linspace(count - 1, 0, min(count, most)).round().astype(int))


class Moment(NamedTuple):
    """The frames of one write: a layer's batch elements, or a connection's weights."""

    time: float
    output: Output
    frames: range

    def read(self, element: int = 0) -> np.ndarray:
        return self.output.values[self.frames[element]]


class History:
    """The writes of one output, and then the state in the latest checkpoint, if that is later."""

    def __init__(self, output: Output | None, last: Moment | None = None) -> None:
        self._output = output
        self._batch = batch_size(output) if output else 1
        self.written_times = output.times[self._batch - 1 :: self._batch] if output else np.empty(0)
        self._last = last if last and not (self.written_times >= last.time).any() else None
        self.times = np.append(self.written_times, self._last.time) if self._last else self.written_times

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: int) -> Moment:
        index = range(len(self))[index]
        if self._last and index == len(self.written_times):
            return self._last
        assert self._output
        return Moment(self.times[index], self._output, range(index * self._batch, (index + 1) * self._batch))

    def at(self, time: float) -> Moment:
        return self[int(np.flatnonzero(self.times == time)[-1])]

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self[0].output.values.shape[1:]

    def sample(self, most: int) -> Iterator[Moment]:
        return (self[index] for index in evenly(len(self), most))


@dataclass(frozen=True)
class Activity:
    """A layer at some of its writes. `usage` is each feature's share of active neurons, in their later half."""

    times: np.ndarray
    active: np.ndarray
    peaks: np.ndarray
    usage: np.ndarray
    frames_counted: int

    @classmethod
    def of(cls, history: History, most: int = MOST_POINTS) -> "Activity":
        frames = max(_MOST_VALUES // math.prod(history.frame_shape), 2)
        moments = list(history.sample(min(most, frames)))
        elements = evenly(len(moments[0].frames), min(frames // len(moments), MOST_ELEMENTS))
        shares = np.zeros((len(moments), history.frame_shape[2]))
        peaks = np.zeros(len(moments))
        for index, moment in enumerate(moments):
            for frame in map(moment.read, elements):
                shares[index] += (frame != 0).mean(axis=(0, 1)) / len(elements)
                peaks[index] = np.maximum(peaks[index], np.abs(frame).max())
        later = shares[len(moments) // 2 :]
        times = np.array([moment.time for moment in moments])
        return cls(times, shares.mean(axis=1), peaks, later.mean(axis=0), len(later) * len(elements))


def last_spikes(history: History) -> Spikes:
    """The first batch element's spikes, as far back from the end as the limits allow."""
    shape, times = history.frame_shape, history.written_times
    most_frames = min(_MOST_RECORDS, max(_MOST_VALUES // math.prod(shape), 2))
    active: list[np.ndarray] = []
    count = 0
    for index in reversed(range(len(times))[-most_frames:]):
        active.append(np.flatnonzero(history[index].read() != 0))
        if (count := count + len(active[-1])) > _MOST_SPIKES:
            break
    active.reverse()
    times = times[-len(active) :]
    return Spikes(np.repeat(times, list(map(len, active))), np.concatenate(active), shape, times)


def probe_sample(probe: ProbeFiles, start: float, stop: float, dt: float) -> ProbeRecords:
    """The records between two times, thinned out if there are many."""
    if (stop - start) / dt <= _MOST_RECORDS:
        return probe.between(start - dt / 2, stop + dt / 2)
    return probe.at(np.linspace(start, stop, MOST_POINTS) + dt / 2)


class Energy(NamedTuple):
    """An energy within the first and the last whole display period, and at the ends of periods."""

    first: ProbeRecords
    last: ProbeRecords
    settled: ProbeRecords


class Survey:
    """One look at a run. What is read is kept, so that pictures and warnings agree though the run goes on."""

    def __init__(self, run: Run) -> None:
        self.run, self.network = run, run.network
        self.dt = self.network.dt if self.network else 1.0
        self.period = self.network.display_period if self.network else 0
        self._histories: dict[str, History] = {}
        self._activities: dict[str, Activity] = {}
        self._energies: dict[str, Energy] = {}

    @cached_property
    def outputs(self) -> dict[str, Output]:
        """Files that the model does not write are an earlier run's."""
        found, names = self.run.outputs, list(self.run.outputs)
        if self.network:
            members = self.network.members
            names = [name for name in names if name in members and members[name].is_written]
        return {name: output for name in names if len(output := found[name])}

    @cached_property
    def probes(self) -> dict[str, ProbeFiles]:
        """Of some of the batch elements."""
        return {
            name: ProbeFiles([probe.paths[b] for b in evenly(len(probe.paths), MOST_ELEMENTS)])
            for name, probe in self.run.probes.items()
            if not self.network or self.network.probes[name].is_built_in
        }

    @cached_property
    def _probe_ends(self) -> dict[str, float]:
        return {
            name: ends[0]
            for name, x in self.probes.items()
            if len(ends := ProbeFiles(x.paths[-1:]).at([math.inf]).times)
        }

    @cached_property
    def _last_written(self) -> float:
        return max([0.0, *(output.times[-1] for output in self.outputs.values()), *self._probe_ends.values()])

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        """The latest, but for one that an earlier run with other parameters left in the folder."""
        record = find_record(self.run.folder)
        for checkpoint in reversed(self.run.checkpoints):
            own = find_record(checkpoint.path)
            differs = record and own and _groups(record) != _groups(own)
            if not differs or checkpoint.time <= self._last_written:
                return checkpoint
        return None

    @property
    def time_reached(self) -> float:
        return max(self._last_written, self.checkpoint.time if self.checkpoint else 0)

    def history(self, name: str) -> History:
        if name not in self._histories:
            last = None
            if self.checkpoint and self.network:
                arrays, saved = (
                    self.checkpoint.arrays,
                    f"{name}_{'A' if name in self.network.layers else 'W'}",
                )
                if saved in arrays and len(output := arrays[saved]):
                    last = Moment(self.checkpoint.time, output, range(len(output)))
            self._histories[name] = History(self.outputs.get(name), last)
        return self._histories[name]

    @cached_property
    def layers(self) -> list[str]:
        """Those of which something was saved."""
        if self.network:
            return [name for name in self.network.layers if len(self.history(name))]
        return [name for name, output in self.outputs.items() if output.values.ndim == 4]

    @cached_property
    def dictionaries(self) -> list[str]:
        if self.network:
            return [x.name for x in self.network.dictionaries if len(self.history(x.name))]
        return [
            x
            for x, output in self.outputs.items()
            if "weights" in output.kind and not x.endswith(".prevDelta")
        ]

    def activity(self, layer: str) -> Activity:
        if layer not in self._activities:
            self._activities[layer] = Activity.of(self.history(layer))
        return self._activities[layer]

    def best_time(self, pair: Reconstruction) -> float | None:
        """The last time at which both layers were saved: at the end of a display period, if there is one."""
        times = np.intersect1d(self.history(pair.target).times, self.history(pair.copy).times)
        times = times[times > 0]
        if self.period and len(settled := times[(times + self.dt / 2) % self.period < self.dt]):
            times = settled
        return float(times[-1]) if len(times) else None

    @cached_property
    def energy_probes(self) -> list[str]:
        probes = self.network.probes if self.network else {}
        return [x for x in probes if probes[x].keyword == "ColumnEnergyProbe" and x in self._probe_ends]

    def records(self, probe: str) -> ProbeRecords:
        return probe_sample(self.probes[probe], 0, self._probe_ends.get(probe, 0), self.dt)

    def energy(self, name: str) -> Energy:
        """Without a whole display period, the run so far counts as one."""
        if name not in self._energies:
            probe, end, dt = self.probes[name], self._probe_ends[name], self.dt
            period = self.period if 0 < self.period <= end + dt / 2 else max(end, dt)
            starts = evenly(int((end + dt / 2) // period), MOST_POINTS) * period
            first, last = (probe_sample(probe, start + dt, start + period, dt) for start in starts[[0, -1]])
            self._energies[name] = Energy(first, last, probe.at(starts + period + dt / 2))
        return self._energies[name]

    @cached_property
    def sparse_codes(self) -> list[str]:
        if not self.network:
            return [name for name in self.layers if self.outputs[name].kind == "sparse"]
        layers = (self.network.layers[name] for name in self.layers)
        return [x.name for x in layers if x.is_sparse_code or (x.get("sparseLayer") and not self._spikes(x))]

    def _spikes(self, layer: Member) -> bool:
        """A plugin is not run to ask it: its sparse layer spikes if its activity is only ever 0 or 1."""
        if layer.is_built_in or not layer.get("sparseLayer"):
            return layer.spikes
        return all(np.isin(moment.read(), (0, 1)).all() for moment in self.history(layer.name).sample(20))

    @cached_property
    def rates(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Times, and each spiking layer's mean rate in Hz, from its frames or else from a StatsProbe."""
        layers = self.network.layers.values() if self.network else []
        return {
            layer.name: rate for layer in layers if self._spikes(layer) and (rate := self._rate(layer.name))
        }

    def _rate(self, layer: str) -> tuple[np.ndarray, np.ndarray] | None:
        if len(self.history(layer).written_times) > 1:
            activity = Activity.of(self.history(layer), _MOST_RECORDS // 2)
            return activity.times, activity.active * MS_PER_SECOND / self.dt
        for name, probe in self.network.probes.items() if self.network else []:
            watches = probe.get("targetLayer") == layer and probe.get("buffer") == "Activity"
            if watches and name in self._probe_ends and len(records := self.records(name)) > 1:
                return records.times, (records["nnz"] / records["N"]).mean(axis=1) * MS_PER_SECOND / self.dt
        return None


def _groups(record: Path) -> list[bytes]:
    """The lines of a record, but for comments, in which PetaVision notes the date."""
    return [line for line in record.read_bytes().splitlines() if not line.startswith(b"//")]
