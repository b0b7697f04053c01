"""What a run saved of each of its objects, gathered for pictures and warnings."""

import math
from functools import cached_property
from pathlib import Path

import numpy as np

from petapy.analysis.checkpoint import Checkpoint
from petapy.analysis.counting import SpikeCounter
from petapy.analysis.folders import Output
from petapy.analysis.network import Reconstruction, RecordedGroup
from petapy.analysis.probes import ProbeFiles, ProbeRecords
from petapy.analysis.run import Run
from petapy.analysis.sampling import (
    MOST_ELEMENTS,
    MOST_POINTS,
    Activity,
    Energy,
    History,
    Moment,
    evenly,
    last_spikes,
    probe_sample,
)
from petapy.analysis.spikes import MS_PER_SECOND, Spikes
from petapy.layers.lca import DescendingLayer
from petapy.layers.sparse_code import SparseCodeLayer
from petapy.storage.inventory import read_inventory
from petapy.storage.record import find_record, meant_keyword


class Survey:
    """One look at a run. What is read is kept, so that pictures and warnings agree though the run goes on."""

    def __init__(self, run: Run) -> None:
        self.run, self.network = run, run.network
        self.dt = self.network.dt if self.network else 1.0
        self.period = self.network.display_period if self.network else 0
        self._histories: dict[str, History] = {}
        self._activities: dict[str, Activity] = {}
        self._energies: dict[str, Energy] = {}
        # The layers whose `rates` count one spike where a neuron may have sent several.
        self.undercounted: set[str] = set()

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
        """The latest, but for one that an earlier run of PetaVision or of 0.1.0 left in the folder."""
        record = None if read_inventory(self.run.folder) else find_record(self.run.folder)
        for checkpoint in reversed(self.run.checkpoints):
            own = find_record(checkpoint.path)
            differs = record and own and _groups(record) != _groups(own)
            if not differs or checkpoint.time <= self._last_written:
                return checkpoint
        return None

    @property
    def time_reached(self) -> float:
        return max(self._last_written, self.checkpoint.time if self.checkpoint else 0)

    @property
    def has_ended(self) -> bool:
        """Whether the output reaches stopTime."""
        return bool(self.network and self.time_reached > self.network.column.get("stopTime") - self.dt / 2)

    @property
    def progress(self) -> str:
        reached = f"The output reaches t = {self.time_reached:.10g}"
        if not self.network:
            return f"{reached}."
        if self.has_ended:
            return f"{reached}, which is stopTime."
        stop = self.network.column.get("stopTime")
        return f"{reached} of {stop:.10g}: the run is still going, was stopped, or saved nothing later."

    def history(self, name: str) -> History:
        if name not in self._histories:
            last = None
            if self.checkpoint and self.network:
                arrays = self.checkpoint.arrays
                saved = f"{name}_A" if name in self.network.layers else f"{name}_W"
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

    def stacked_frames(self, name: str) -> int:
        return self.network.stacked_frames(self.network.members.get(name)) if self.network else 1

    def activity(self, layer: str) -> Activity:
        if layer not in self._activities:
            self._activities[layer] = Activity.of(self.history(layer))
        return self._activities[layer]

    def shared_times(self, pair: Reconstruction) -> np.ndarray:
        """When both layers were saved: at the ends of display periods, if there are such times."""
        times = np.intersect1d(self.history(pair.target).times, self.history(pair.copy).times)
        times = times[times > 0]
        if self.period and len(settled := times[(times + self.dt / 2) % self.period < self.dt]):
            return settled
        return times

    def best_time(self, pair: Reconstruction) -> float | None:
        return float(times[-1]) if len(times := self.shared_times(pair)) else None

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

    def _has(self, kind: type) -> bool:
        return bool(self.network and any(layer.is_a(kind) for layer in self.network.layers.values()))

    @property
    def steps_to_codes(self) -> bool:
        return self._has(DescendingLayer)

    @property
    def only_solves(self) -> bool:
        """Whether each code is found within one step, so that an energy has nothing to settle."""
        return self._has(SparseCodeLayer) and not self.steps_to_codes

    @cached_property
    def sparse_codes(self) -> list[str]:
        if not self.network:
            return [name for name in self.layers if self.outputs[name].kind == "sparse"]
        layers = (self.network.layers[name] for name in self.layers)
        return [x.name for x in layers if x.is_sparse_code or (x.get("sparseLayer") and not self._spikes(x))]

    def _spikes(self, layer: RecordedGroup) -> bool:
        """A plugin is not run to ask it: its sparse layer spikes if its activity is only ever 0 or 1."""
        if layer.is_built_in or not layer.get("sparseLayer"):
            return layer.spikes
        return self.history(layer.name).is_binary()

    @cached_property
    def rates(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Times, and each spiking layer's mean rate in Hz, from its frames or else from a StatsProbe."""
        layers = self.network.layers.values() if self.network else []
        return {
            layer.name: rate for layer in layers if self._spikes(layer) and (rate := self._rate(layer.name))
        }

    @cached_property
    def rasters(self) -> dict[str, Spikes]:
        """The latest spikes of each spiking layer that has a file."""
        written = (name for name in self.rates if len(self.history(name).written_times) > 1)
        return {name: last_spikes(self.history(name)) for name in written}

    def _rate(self, layer: str) -> tuple[np.ndarray, np.ndarray] | None:
        assert self.network
        history, is_written = self.history(layer), len(self.history(layer).written_times) > 1
        sends_several = SpikeCounter(meant_keyword(self.network.layers[layer].group)).sees_several
        counted = history.spike_shares() if is_written and sends_several else None
        if sends_several and not counted:
            self.undercounted.add(layer)
        if is_written:
            times, shares = counted or history.active_shares()
            return times, shares * MS_PER_SECOND / self.dt
        for name, probe in self.network.probes.items():
            watches = probe.get("targetLayer") == layer and probe.get("buffer") == "Activity"
            if watches and name in self._probe_ends and len(records := self.records(name)) > 1:
                return records.times, (records["nnz"] / records["N"]).mean(axis=1) * MS_PER_SECOND / self.dt
        return None


def _groups(record: Path) -> list[bytes]:
    """The lines of a record, but for comments, in which PetaVision notes the date."""
    return [line for line in record.read_bytes().splitlines() if not line.startswith(b"//")]
