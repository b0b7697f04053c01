"""Spike trains from a layer's output, and plots of them."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from petapy.analysis.counting import SpikeCounter
from petapy.analysis.folders import Output
from petapy.errors import DataError, PetapyError
from petapy.io.sparse_reading import batch_size, frame_blocks, open_frames, read_sparse
from petapy.storage.spike_files import origin_of, require_every_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MS_PER_SECOND = 1000
_RASTER_NEURONS = 200
_RATE_BINS = 200
_SEARCHES_PER_SORT = 20
# Beyond these decimals, a difference of times in ms is rounding.
_TIME_DIGITS = 9


class _ByNeuron:
    """Finds a neuron's spikes. It sorts them once the searches have cost about as much as that does."""

    def __init__(self, neurons: np.ndarray, size: int) -> None:
        self.neurons, self._size, self._searches = neurons, size, 0

    @cached_property
    def sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The order of the spikes by neuron, and where each neuron's begin in it."""
        # NumPy sorts short integers by their digits, in linear time.
        order = np.argsort(self.neurons.astype(np.min_scalar_type(self._size)), kind="stable")
        return order, np.append(0, np.bincount(self.neurons, minlength=self._size).cumsum())

    def spikes_of(self, neuron: int) -> np.ndarray:
        self._searches += 1
        if self._searches <= _SEARCHES_PER_SORT:
            return self.neurons == neuron
        order, bounds = self.sorted
        return order[bounds[int(neuron)] : bounds[int(neuron) + 1]]


@dataclass(frozen=True, eq=False)
class Spikes:
    """Spike k came at `times[k]`, in ms, from `neurons[k]`. They are in the order of time.

    A neuron's number is its flat index in `shape`, which is (ny, nx, nf). `frame_times` are the times at
    which the layer was written, and `dt` is the length of the run's steps, if that is known.
    """

    times: np.ndarray
    neurons: np.ndarray
    shape: tuple[int, ...]
    frame_times: np.ndarray
    dt: float | None = None
    # False if an entry may stand for several spikes.
    lists_each: bool = True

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
        return float(np.ptp(self.frame_times)) / intervals if intervals > 0 else self.dt or 0.0

    @property
    def duration(self) -> float:
        """Each frame stands for the interval that it ends."""
        return len(self.frame_times) * self.frame_interval

    def between(self, start: float, stop: float = math.inf) -> "Spikes":
        """The spikes of the steps that end after `start`, up to `stop`."""
        limits = np.add([start, stop], self.frame_interval * 1e-3)  # a clock that adds dt gathers rounding
        spikes, frames = (slice(*np.searchsorted(x, limits, "right")) for x in (self.times, self.frame_times))
        chosen = self.times[spikes], self.neurons[spikes], self.shape, self.frame_times[frames]
        return Spikes(*chosen, self.dt, self.lists_each)

    def _checked(self, neuron: int) -> int:
        if not 0 <= neuron < self.size:
            raise IndexError(f"there is no neuron {neuron} among {self.size}")
        return neuron

    def train(self, neuron: int) -> np.ndarray:
        """The times of one neuron's spikes."""
        neuron, by_neuron = self._checked(neuron), vars(self).get("_by_neuron")
        if by_neuron is None or by_neuron.neurons is not self.neurons:  # a live recording grows
            by_neuron = vars(self)["_by_neuron"] = _ByNeuron(self.neurons, self.size)
        return self.times[by_neuron.spikes_of(neuron)]

    def _require_all(self) -> None:
        require_every_step(self.frame_times, self.dt)
        if not self.lists_each:
            raise DataError(
                "the layer's spikeValue is not one constant number, so its activity does not tell how many "
                "spikes a neuron sent in a step. Give it a constant spikeValue, or read its variable code"
            )

    def _require_duration(self) -> None:
        self._require_all()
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
        self._require_all()
        order, _ = _ByNeuron(self.neurons, self.size).sorted
        follows = np.diff(self.neurons[order]) == 0
        intervals, owners = np.diff(self.times[order])[follows], self.neurons[order][1:][follows]
        counts = np.bincount(owners, minlength=self.size)
        divisors = np.where(counts > 1, counts, np.nan)
        means = np.bincount(owners, intervals, self.size) / divisors
        variances = np.bincount(owners, (intervals - means[owners]) ** 2, self.size) / divisors
        return (np.sqrt(variances) / means).reshape(self.shape)

    def to_neo(self, neurons: Iterable[int] | None = None) -> list[Any]:
        """A `neo.SpikeTrain` for each of these neurons, or for all, as Elephant takes them."""
        try:
            import neo
        except ModuleNotFoundError:
            raise PetapyError("to_neo needs the library neo: pip install neo") from None
        self._require_duration()
        chosen = list(range(self.size) if neurons is None else map(self._checked, neurons))
        order, bounds = _ByNeuron(self.neurons, self.size).sorted
        times = self.times[order]
        start = round(self.frame_times[0] - self.frame_interval, _TIME_DIGITS)
        span = {"t_start": start + 0.0, "t_stop": self.frame_times[-1], "units": "ms"}
        return [neo.SpikeTrain(times[bounds[n] : bounds[n + 1]], **span, neuron=n) for n in chosen]

    def plot_raster(self, axes: "Axes | None" = None, most_neurons: int = _RASTER_NEURONS) -> "Axes":
        """A mark for each spike of up to `most_neurons`, evenly spaced. Without `axes` it makes a figure."""
        if most_neurons < 1:
            raise ValueError(f"most_neurons must be at least 1, not {most_neurons}")
        axes = axes or new_axes()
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
        axes = axes or new_axes()
        axes.stairs(rates, edges, baseline=None)
        axes.set(xlabel="time (ms)", ylabel="rate (Hz)", xlim=(edges[0], edges[-1]), ylim=(0, None))
        return axes


def new_axes() -> "Axes":
    from matplotlib.figure import Figure

    return Figure(figsize=(8, 3.5), layout="constrained").add_subplot()


def spikes_of(output: Output, element: int, ranges: Iterable[range]) -> Spikes:
    """Those after time 0, in some consecutive ranges of frames."""
    times, batch, origin = output.times, batch_size(output), origin_of(output)
    counter = SpikeCounter(origin.keyword, origin.spike_value)
    parts = [(np.empty(0), np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0))]
    for block in ranges:
        own_times = times[block.start : block.stop]
        is_wanted = (np.arange(block.start, block.stop) % batch == element) & (own_times > 0)
        if is_wanted.any():
            frames, own_times = read_sparse(output, block).only(is_wanted), own_times[is_wanted]
            parts.append((own_times.repeat(frames.counts), frames.indices, frames.values, own_times))
    spike_times, neurons, values, frame_times = map(np.concatenate, zip(*parts, strict=True))
    counter.revision(values)
    spike_times, neurons = counter.listed(values, spike_times, neurons)
    shape = output.values.shape[1:]
    return Spikes(spike_times, neurons, shape, frame_times, origin.dt, counter.has_counted_all)


def read_spikes(source: str | os.PathLike[str] | Output, element: int = 0) -> Spikes:
    """The spikes of one batch element: wherever a layer's activity is not zero, after time 0.

    `source` is a layer's PVP file, `run.h5:Layer`, or either of those opened.
    """
    output = source if isinstance(source, Output) else open_frames(os.fspath(source))
    if output.values.ndim != 4:
        raise DataError(f"{output.path} does not hold a layer's activity")
    if (np.diff(output.times) < 0).any():
        raise DataError(f"{output.path}: the frames are not in the order of time")
    batch = batch_size(output) if len(output) else element + 1
    if not 0 <= element < batch:
        raise DataError(f"{output.path} has the batch elements 0 to {batch - 1}, not {element}")
    return spikes_of(output, element, frame_blocks(output))
