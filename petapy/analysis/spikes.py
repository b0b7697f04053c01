"""Spike trains from a layer's output, and plots of them."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from petapy.analysis.folders import Output, batch_size
from petapy.errors import DataError
from petapy.io.hdf5 import read_hdf5
from petapy.io.pvp import PvpFile, read_pvp
from petapy.io.recording import HDF5_SUFFIXES, split_member

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MS_PER_SECOND = 1000
_RASTER_NEURONS = 200
_RATE_BINS = 200


@dataclass(frozen=True, eq=False)
class Spikes:
    """Spike k came at `times[k]`, in ms, from `neurons[k]`. They are in the order of time.

    A neuron's number is its flat index in `shape`, which is (ny, nx, nf). `frame_times` are the times at
    which the layer was written. Rates hold if that was in every step.
    """

    times: np.ndarray
    neurons: np.ndarray
    shape: tuple[int, ...]
    frame_times: np.ndarray

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        return f"<Spikes: {len(self)} from {self.size} neurons in {self.duration:g} ms>"

    @property
    def size(self) -> int:
        """The number of neurons."""
        return math.prod(self.shape)

    @property
    def frame_interval(self) -> float:
        """0 if there are too few frames to tell."""
        intervals = len(self.frame_times) - 1
        return float(np.ptp(self.frame_times)) / intervals if intervals > 0 else 0.0

    @property
    def duration(self) -> float:
        """Each frame stands for the interval that it ends."""
        return len(self.frame_times) * self.frame_interval

    def between(self, start: float, stop: float = math.inf) -> "Spikes":
        """The spikes of the steps that end after `start`, up to `stop`."""
        limits = np.add([start, stop], self.frame_interval * 1e-3)  # a clock that adds dt gathers rounding
        spikes, frames = (slice(*np.searchsorted(x, limits, "right")) for x in (self.times, self.frame_times))
        return replace(
            self, times=self.times[spikes], neurons=self.neurons[spikes], frame_times=self.frame_times[frames]
        )

    def train(self, neuron: int) -> np.ndarray:
        """The times of one neuron's spikes."""
        if not 0 <= neuron < self.size:
            raise IndexError(f"there is no neuron {neuron} among {self.size}")
        return self.times[self.neurons == neuron]

    def _require_duration(self) -> None:
        if not self.duration:
            raise DataError("a rate needs at least two frames, besides that of time 0")

    def rates(self) -> np.ndarray:
        """Each neuron's mean rate in Hz, as (ny, nx, nf)."""
        self._require_duration()
        counts = np.bincount(self.neurons, minlength=self.size)
        return counts.reshape(self.shape) * MS_PER_SECOND / self.duration

    def population_rate(self, bin_width: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The edges of bins, and the mean rate of all neurons in each, in Hz. A bin holds whole frames."""
        self._require_duration()
        if bin_width is not None and not 0 < bin_width < math.inf:
            raise ValueError(f"bin_width must be a positive time, not {bin_width}")
        frames, interval = len(self.frame_times), self.frame_interval
        per_bin = max(1, math.ceil(frames / _RATE_BINS) if bin_width is None else round(bin_width / interval))
        ends = self.frame_times[np.append(np.arange(per_bin, frames, per_bin), frames) - 1]
        edges = np.append(self.frame_times[0] - interval, ends)
        counts = np.diff(np.searchsorted(self.times, edges, "right"))
        return edges, counts * MS_PER_SECOND / (self.size * np.diff(edges))

    def interval_cv(self) -> np.ndarray:
        """Each neuron's standard deviation of its intervals over their mean. NaN below three spikes."""
        order = np.argsort(self.neurons, kind="stable")
        follows = np.diff(self.neurons[order]) == 0
        intervals, owners = np.diff(self.times[order])[follows], self.neurons[order][1:][follows]
        counts = np.bincount(owners, minlength=self.size)
        divisors = np.where(counts > 1, counts, np.nan)
        means = np.bincount(owners, intervals, self.size) / divisors
        variances = np.bincount(owners, (intervals - means[owners]) ** 2, self.size) / divisors
        return (np.sqrt(variances) / means).reshape(self.shape)

    def plot_raster(self, axes: "Axes | None" = None, most_neurons: int = _RASTER_NEURONS) -> "Axes":
        """A mark for each spike of up to `most_neurons`, evenly spaced. Without `axes` it makes a figure."""
        if most_neurons < 1:
            raise ValueError(f"most_neurons must be at least 1, not {most_neurons}")
        axes = axes or _new_axes()
        chosen = np.unique(np.linspace(0, self.size - 1, min(most_neurons, self.size)).round())
        shown = np.isin(self.neurons, chosen)
        height = np.clip(150 / len(chosen), 1.5, 12)
        axes.plot(
            self.times[shown], self.neurons[shown], "|", color="black", markersize=height, rasterized=True
        )
        label = "neuron" if len(chosen) == self.size else f"neuron ({len(chosen)} of {self.size} shown)"
        axes.set(xlabel="time (ms)", ylabel=label, ylim=(-0.5, self.size - 0.5))
        axes.locator_params("y", integer=True, min_n_ticks=1)
        if self.duration:
            axes.set_xlim(self.frame_times[-1] - self.duration, self.frame_times[-1])
        return axes

    def plot_rate(self, axes: "Axes | None" = None, bin_width: float | None = None) -> "Axes":
        """The population rate over time. Without `axes` it makes a figure."""
        edges, rates = self.population_rate(bin_width)
        axes = axes or _new_axes()
        axes.stairs(rates, edges, baseline=None)
        axes.set(xlabel="time (ms)", ylabel="rate (Hz)", xlim=(edges[0], edges[-1]), ylim=(0, None))
        return axes


def _new_axes() -> "Axes":
    from matplotlib.figure import Figure

    return Figure(figsize=(8, 3.5), layout="constrained").add_subplot()


def read_spikes(source: str | os.PathLike[str] | Output, element: int = 0) -> Spikes:
    """The spikes of one batch element: wherever a layer's activity is not zero, after time 0.

    `source` is a layer's PVP file, `run.h5:Layer`, or either of those opened.
    """
    if not isinstance(source, Output):
        name, member = split_member(os.fspath(source))
        source = read_hdf5(name, member) if Path(name).suffix.lower() in HDF5_SUFFIXES else read_pvp(name)
    if source.values.ndim != 4:
        raise DataError(f"{source.path} does not hold a layer's activity")
    times = source.times
    if (np.diff(times) < 0).any():
        raise DataError(f"{source.path}: the frames are not in the order of time")
    batch = batch_size(source) if len(times) else element + 1
    if not 0 <= element < batch:
        raise DataError(f"{source.path} has the batch elements 0 to {batch - 1}, not {element}")
    wanted = (np.arange(len(times)) % batch == element) & (times > 0)
    if isinstance(source, PvpFile) and source.kind == "sparse":
        frames = zip(source.entries(), wanted, strict=True)
        active = [indices[values != 0] for (indices, values), is_wanted in frames if is_wanted]
    else:
        active = [np.flatnonzero(source.values[number]) for number in np.flatnonzero(wanted)]
    neurons = np.concatenate([np.empty(0, np.int64), *active])
    return Spikes(
        np.repeat(times[wanted], list(map(len, active))), neurons, source.values.shape[1:], times[wanted]
    )
