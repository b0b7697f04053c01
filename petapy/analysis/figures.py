"""Drawing with Matplotlib. No window is opened, and the user's Matplotlib settings stay as they are."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter

from petapy.analysis.measures import Measure
from petapy.analysis.probes import ProbeRecords
from petapy.analysis.sampling import MOST_POINTS, Activity, Energy, evenly, mean_of_batch, means_of_parts
from petapy.analysis.spikes import MS_PER_SECOND, Spikes
from petapy.analysis.traces import Trace
from petapy.storage.signatures import SIGNATURE

# Fills an empty figure, and sets its size.
Drawing = Callable[[Figure], None]

_STYLE = {
    "text.parse_math": False,  # a $ in a name is a $
    "figure.dpi": 110,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 7),
    "legend.frameon": False,
}
_WIDTH = 9.0
_MAIN, _FAINT = "#1f5fa8", "#9a9a9a"
# Beyond this, a plot's limits would overflow.
_LARGEST = 1e100
# Frames with a spike, for each point of a rate.
_LEAST_PER_BIN = 8
# The neurons in a raster of all populations.
_RASTER_ROWS = 2000


def rendered(drawing: Drawing, title: str = "", file_format: str = "png") -> bytes:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, file = Figure(layout="constrained"), io.BytesIO()
        drawing(figure)
        if title:
            figure.suptitle(title, fontsize=10)
            figure.set_figheight(figure.get_figheight() + 0.3)
        maker = "Software" if file_format == "png" else "Creator"
        figure.savefig(file, format=file_format, metadata={maker: SIGNATURE})
    return file.getvalue()


def _panels(figure: Figure, count: int, height: float = 2.8) -> Any:
    figure.set_size_inches(_WIDTH, height)
    return figure.subplots(1, count, squeeze=False)[0]


def _show(axes: Axes, image: np.ndarray) -> None:
    axes.imshow(image, interpolation="nearest" if max(image.shape) < 600 else "antialiased")
    axes.set_axis_off()


def draw_images(figure: Figure, images: Sequence[tuple[str, np.ndarray]], columns: int) -> None:
    """Images of one size, each under its label."""
    rows, (height, width, _) = -(-len(images) // columns), images[0][1].shape
    aspect = float(np.clip(height / width, 0.05, 2))
    each = min(_WIDTH / columns, max(7 / rows, 2) / aspect)
    label_height = 0.3 + 0.15 * images[0][0].count("\n")
    figure.set_size_inches(max(each * columns, 6), rows * (each * aspect + label_height))
    grid = figure.add_gridspec(rows, columns, wspace=0.06)
    for index, (label, image) in enumerate(images):
        axes = figure.add_subplot(grid[index])
        _show(axes, image)
        axes.set_title(label)


def draw_curves(figure: Figure, stages: Sequence[tuple[str, np.ndarray]]) -> None:
    """Under each label a grid of (patch, position, feature). Each patch has its own scale, about a line at zero."""
    count, length, features = stages[0][1].shape
    columns = math.ceil(math.sqrt(count / (1.5 if len(stages) == 1 else 4)))
    rows, columns_of = np.divmod(np.arange(count), columns)
    x = columns_of[:, np.newaxis] + np.linspace(0, 0.88, length)
    panels = _panels(figure, len(stages), min(0.5 + 0.7 * (rows[-1] + 1), 10))
    for axes, (label, curves) in zip(panels, stages, strict=True):
        is_finite = np.isfinite(curves)
        peaks = np.abs(curves).max(axis=(1, 2), keepdims=True, where=is_finite, initial=1e-30)
        y = 0.45 * np.where(is_finite, curves, np.nan) / peaks - rows[:, np.newaxis, np.newaxis]
        axes.hlines(
            -rows, x[:, 0], x[:, -1], np.where(is_finite.all(axis=(1, 2)), "#dddddd", "magenta"), lw=0.8
        )
        for feature in range(features):
            axes.plot(x.T, y[..., feature].T, color=f"C{feature}", lw=1)
        axes.set(title=label, ylim=(-rows[-1] - 0.5, 0.5))
        axes.margins(x=0.06 if len(stages) > 1 else 0.01)
        axes.set_axis_off()


def draw_signals(figure: Figure, signals: Sequence[tuple[str, np.ndarray]], columns: int = 1) -> None:
    """Each (position, feature) under its label. The signals of one row share their scale."""
    rows = len(signals) // columns
    figure.set_size_inches(_WIDTH, 0.4 + 1.5 * rows)
    panels = figure.subplots(rows, columns, squeeze=False, sharex=True, sharey="row")
    for axes, (label, signal) in zip(panels.flat, signals, strict=True):
        axes.plot(np.where(np.isfinite(signal), signal, np.nan), lw=1)
        axes.set_title(label)


def draw_comparison(
    figure: Figure, labels: Sequence[str], runs: Sequence[Mapping[str, Measure]], names: Sequence[str]
) -> None:
    """A panel for each measure, with a line for each run."""
    columns = min(len(names), 3)
    rows, legend_columns = -(-len(names) // columns), max(1, 130 // (max(map(len, labels)) + 10))
    figure.set_size_inches(_WIDTH, 2.8 * rows + 0.2 * -(-len(labels) // legend_columns))
    colours = (
        colormaps["tab10"](range(10)) if len(runs) <= 10 else colormaps["turbo"](np.linspace(0, 1, len(runs)))
    )
    for index, name in enumerate(names):
        axes = figure.add_subplot(rows, columns, index + 1, title=name, xlabel="time")
        for run, colour in zip(runs, colours, strict=False):
            if name in run:
                _plot(axes, *run[name], color=colour, lw=1)
    handles = [Line2D([], [], color=colour) for colour in colours[: len(runs)]]
    figure.legend(handles, labels, loc="outside lower center", ncols=legend_columns)


def _plot(axes: Axes, times: np.ndarray, values: np.ndarray, **options: Any) -> None:
    drawable = np.where(np.abs(values) < _LARGEST, values, np.nan)
    axes.plot(times, drawable, **{"color": _MAIN, "marker": "." if len(times) < 40 else "", **options})
    shown = np.concatenate([np.ravel(line.get_ydata()) for line in axes.lines])
    shown = shown[np.isfinite(shown)]
    if len(shown) and 0 < shown.min() < shown.max() / 1000:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(LogFormatter())
        axes.yaxis.set_minor_formatter(LogFormatter(labelOnlyBase=True))


def draw_energy(figure: Figure, energy: Energy, period: float) -> None:
    has_periods = min(len(energy.settled), len(energy.last)) > 1
    panels = _panels(figure, 1 + has_periods)
    if not has_periods:
        records = max(energy.last, energy.settled, key=len)
        _plot(panels[0], records.times, mean_of_batch(records.values))
        panels[0].set(xlabel="time", ylabel="energy")
        return
    for label, records, colour in [("first", energy.first, _FAINT), ("last", energy.last, _MAIN)]:
        start = (np.ceil(records.times[-1:] / period - 1e-9) - 1) * period
        _plot(panels[0], records.times - start, mean_of_batch(records.values), color=colour, label=label)
    panels[0].set(title="Within a display period", xlabel="time since the input changed", ylabel="energy")
    panels[0].legend()
    _plot(panels[1], energy.settled.times, mean_of_batch(energy.settled.values))
    panels[1].set(title="At the end of each display period", xlabel="time")


def draw_probe(figure: Figure, records: ProbeRecords) -> None:
    fields = [name for name in records.fields if name in ("value", "timeScale", "Avg", "Max", "nnz")]
    for axes, field in zip(_panels(figure, len(fields), 2.0), fields, strict=True):
        _plot(axes, records.times, mean_of_batch(records[field]))
        axes.set(xlabel="time", ylabel=field)


def draw_sparsity(figure: Figure, activity: Activity) -> None:
    panels = _panels(figure, 1 + (len(activity.usage) > 1))
    panels[0].plot(activity.times, 100 * activity.active, color=_MAIN, marker=".")
    panels[0].set(title="Sparsity", xlabel="time", ylabel="active neurons (%)", ylim=(0, None))
    for axes in panels[1:]:
        axes.stairs(100 * np.sort(activity.usage)[::-1], fill=True, color=_MAIN)
        axes.set(title="Use of features", xlabel="features, the most used first", ylabel="active (%)")
        axes.set_ylim(0, None)
        axes.locator_params("x", integer=True)


def draw_histograms(figure: Figure, samples: Sequence[tuple[str, np.ndarray]]) -> None:
    for axes, (label, values) in zip(_panels(figure, len(samples), 2.4), samples, strict=True):
        axes.hist(values[np.isfinite(values)].astype(np.float64), bins=40, color=_MAIN)
        axes.set(title=label, xlabel="weight", ylabel="synapses")


def draw_raster(figure: Figure, spikes: Spikes) -> None:
    spikes.plot_raster(_panels(figure, 1, 4.0)[0])


def draw_trace(figure: Figure, trace: Trace) -> None:
    drawable = np.where(np.abs(trace.values) < np.float64(_LARGEST), trace.values, np.nan)
    replace(trace, values=drawable).plot(_panels(figure, 1, 3.0)[0])


def draw_populations(figure: Figure, layers: Sequence[tuple[str, Spikes, float]]) -> None:
    """Each name has a band of the raster, whose height follows its size, and beside that a bar for its rate."""
    figure.set_size_inches(_WIDTH, min(2.5 + 0.4 * len(layers), 10))
    raster, bars = figure.subplots(1, 2, sharey=True, width_ratios=[4, 1])
    names, trains, rates = zip(*layers, strict=True)
    sizes = np.array([spikes.size for spikes in trains])
    heights = np.maximum(sizes / sizes.sum(), 0.4 / len(layers))
    tops, colours = np.cumsum(heights) - heights, [f"C{number}" for number in range(len(layers))]
    start = max(spikes.frame_times[0] for spikes in trains)
    for spikes, top, height, colour in zip(trains, tops, heights, colours, strict=True):
        chosen = evenly(spikes.size, math.ceil(height * _RASTER_ROWS))
        shown = np.isin(spikes.neurons, chosen) & (spikes.times >= start)
        rows = top + height * (chosen.searchsorted(spikes.neurons[shown]) + 0.5) / len(chosen)
        raster.plot(spikes.times[shown], rows, ".", color=colour, ms=3 if shown.sum() < 2000 else 2, mew=0)
        raster.axhline(top, color="#dddddd", lw=0.6)
    raster.set(xlabel="time (ms)", yticks=tops + heights / 2, yticklabels=names, ylim=(heights.sum(), 0))
    raster.margins(x=0)
    bars.bar_label(bars.barh(tops + heights / 2, rates, 0.8 * heights.min(), color=colours), fmt=" %.3g")
    bars.set(xlabel="rate (Hz)", xlim=(0, 1.3 * max(rates) or 1))


def draw_spikes(
    figure: Figure, spikes: Spikes | None, times: np.ndarray, rates: np.ndarray, dt: float
) -> None:
    has_map = spikes is not None and min(spikes.shape[:2]) > 1 and spikes.duration > 0
    panels = _panels(figure, 1 + (spikes is not None) + has_map, 3.0)
    if spikes is not None:
        spikes.plot_raster(panels[0]).set_title("Spikes")
    if spikes is not None and has_map:
        # A frame holds one step, however far apart the frames are.
        counts = np.bincount(spikes.neurons, minlength=spikes.size).reshape(spikes.shape).mean(axis=2)
        image = panels[1].imshow(counts * MS_PER_SECOND / (len(spikes.frame_times) * dt), cmap="gray", vmin=0)
        figure.colorbar(image, location="bottom", shrink=0.7)
        panels[1].set_title("Their rates by position (Hz)")
        panels[1].set_axis_off()
    bins = int(np.clip(np.count_nonzero(rates) // _LEAST_PER_BIN, min(len(times), 5), MOST_POINTS))
    times, rates = means_of_parts(times, bins), means_of_parts(rates, bins)
    panels[-1].plot(times, rates, color=_MAIN)
    for axes in panels:
        axes.locator_params("x", nbins=5)
    panels[-1].set(title="Mean rate of the layer", xlabel="time (ms)", ylabel="rate (Hz)", ylim=(0, None))
