"""Which pictures show what a run did."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from petapy.analysis import figures, mosaics
from petapy.analysis.run import single_run
from petapy.analysis.sampling import Moment, evenly
from petapy.analysis.survey import Survey
from petapy.analysis.sweeps import RunComparison
from petapy.analysis.traces import MOST_LINES, read_trace
from petapy.probes.state import StateProbe

_MOST_EXAMPLES = 8
_MOST_WEIGHTS = 10**5
_STAGES = 4
_MOST_POPULATIONS = 24
_MOST_TRACE_VALUES = 10**7
_MOST_RUNS, _MOST_MEASURES = 40, 9


class Picture(NamedTuple):
    """`kind` and `subject`, the name of an object, make the name of its file."""

    kind: str
    subject: str
    caption: str
    drawing: figures.Drawing


def weights_picture(
    kind: str, name: str, moments: Sequence[Moment], most: int = mosaics.MOST_PATCHES, frames: int = 1
) -> Picture:
    """Weights at these times, side by side: as patches, curves or histograms, by the axes that a patch has."""
    labelled = ((f"t = {moment.time:.10g}", moment.read()) for moment in moments)
    patch = moments[0].output.values.shape[3:5]
    if patch == (1, 1) and frames == 1:
        samples = [(label, frame.flat[evenly(frame.size, _MOST_WEIGHTS)]) for label, frame in labelled]
        caption = f"the distribution of {len(samples[0][1])} weights"
        return Picture(kind, name, caption, partial(figures.draw_histograms, samples=samples))
    if 1 in patch and frames == 1:
        stages = [(label, *mosaics.weights_curves(frame, most)) for label, frame in labelled]
        return Picture(kind, name, stages[0][2], partial(figures.draw_curves, stages=[x[:2] for x in stages]))
    stages = [(label, *mosaics.weights_image(frame, most, frames)) for label, frame in labelled]
    images = [(label, image) for label, image, _ in stages]
    return Picture(kind, name, stages[0][2], partial(figures.draw_images, images=images, columns=len(images)))


def dictionaries(survey: Survey) -> Iterator[Picture]:
    for name in survey.dictionaries:
        yield weights_picture("weights", name, [survey.history(name)[-1]], frames=survey.stacked_frames(name))


def dictionaries_over_time(survey: Survey) -> Iterator[Picture]:
    for name in survey.dictionaries:
        is_fixed = survey.network and not survey.network.learns(survey.network.members[name])
        if len(history := survey.history(name)) > 1 and not is_fixed:
            yield weights_picture(
                "learning", name, list(history.sample(_STAGES)), most=64, frames=survey.stacked_frames(name)
            )


def is_signal(shape: tuple[int, ...]) -> bool:
    """Whether a layer is one row or column, of few enough features to have a line for each."""
    return min(shape[:2]) == 1 < max(shape[:2]) and shape[2] <= mosaics.MOST_LINES


def signal_of(frame: np.ndarray) -> np.ndarray:
    return frame.reshape(-1, frame.shape[2])


def reconstructions(survey: Survey) -> Iterator[Picture]:
    for pair in survey.network.reconstructions if survey.network else []:
        if (time := survey.best_time(pair)) is None:
            continue
        target, copy = (survey.history(name).at(time) for name in pair)
        ny, nx, _ = shape = target.output.values.shape[1:]
        caption, stacked = (
            f"reconstructs {pair.target}, at t = {time:.10g}",
            survey.stacked_frames(pair.target),
        )
        if stacked == 1 and is_signal(shape):
            signals = [
                (name, signal_of(moment.read(element)))
                for element in evenly(len(target.frames), _MOST_EXAMPLES // 2)
                for name, moment in zip(pair, (target, copy), strict=True)
            ]
            yield Picture(
                "reconstruction",
                pair.copy,
                caption,
                partial(figures.draw_signals, signals=signals, columns=2),
            )
            continue
        examples = []
        for element in evenly(len(target.frames), _MOST_EXAMPLES if ny * nx <= 128**2 else 2):
            frames = target.read(element), copy.read(element)
            low, high = mosaics.finite_range(frames[0])
            examples.append([mosaics.activity_image(frame, low, high, stacked) for frame in frames])
        images = [
            (name, mosaics.tiled(np.stack(row), columns=len(row) if stacked == 1 else 1))
            for name, row in zip(pair, zip(*examples, strict=True), strict=True)
        ]
        drawing = partial(
            figures.draw_images, images=images, columns=1 if len(examples) > 1 and stacked == 1 else 2
        )
        yield Picture("reconstruction", pair.copy, caption, drawing)


def energies(survey: Survey) -> Iterator[Picture]:
    for name in survey.energy_probes:
        drawing = partial(figures.draw_energy, energy=survey.energy(name), period=survey.period)
        yield Picture("energy", name, _mean_of(survey, name), drawing)


def _mean_of(survey: Survey, probe: str) -> str:
    count = len(survey.probes[probe].paths)
    return f"the mean of {count} batch elements" if count > 1 else "one batch element"


def other_probes(survey: Survey) -> Iterator[Picture]:
    for name in survey.probes:
        if name not in survey.energy_probes and len(records := survey.records(name)):
            yield Picture("probe", name, _mean_of(survey, name), partial(figures.draw_probe, records=records))


def sparsities(survey: Survey) -> Iterator[Picture]:
    for name in survey.sparse_codes:
        activity = survey.activity(name)
        caption = f"{100 * activity.active[-1]:.3g}% active at t = {activity.times[-1]:.10g}"
        if len(activity.usage) > 1:
            unused, features = np.count_nonzero(activity.usage == 0), len(activity.usage)
            caption += f"; {unused} of {features} features unused in {activity.frames_counted} late frames"
        yield Picture("sparsity", name, caption, partial(figures.draw_sparsity, activity=activity))


def _rate_caption(survey: Survey, layer: str) -> str:
    times, rates = survey.rates[layer]
    caption, steps = f"{rates.mean():.3g} Hz on average", round(np.ptp(times) / survey.dt) + 1
    if len(times) < steps:
        caption += f", estimated from {len(times)} of {steps} steps"
    if layer in survey.undercounted:
        caption += ", counting at most one spike of a neuron in a step"
    return caption


def spike_trains(survey: Survey) -> Iterator[Picture]:
    if len(names := list(survey.rasters)[:_MOST_POPULATIONS]) > 1:
        layers = [(name, survey.rasters[name], float(survey.rates[name][1].mean())) for name in names]
        caption = "the latest spikes of some neurons of each, and its mean rate in the whole run"
        yield Picture("spiking", "Populations", caption, partial(figures.draw_populations, layers=layers))
    for name, (times, rates) in survey.rates.items():
        spikes = survey.rasters.get(name)
        drawing = partial(figures.draw_spikes, spikes=spikes, times=times, rates=rates, dt=survey.dt)
        yield Picture("spikes", name, _rate_caption(survey, name), drawing)


def traces(survey: Survey) -> Iterator[Picture]:
    for name, probe in survey.network.probes.items() if survey.network else []:
        if probe.is_a(StateProbe) and name in survey.outputs:
            trace = read_trace(survey.outputs[name], probe, _MOST_TRACE_VALUES)
            shown = evenly(len(trace.neurons), MOST_LINES)
            caption = f"{trace.variable} in {probe.get('targetLayer')}"
            caption += f", of {len(shown)} among {len(trace.neurons)} neurons" * (
                len(shown) < len(trace.neurons)
            )
            trace = replace(trace, values=trace.values[:, :1, shown], neurons=trace.neurons[shown])
            yield Picture("trace", name, caption, partial(figures.draw_trace, trace=trace))


def compared(comparison: RunComparison) -> Iterator[Picture]:
    if names := comparison.measured[:_MOST_MEASURES]:
        every, shown = comparison.labels(), evenly(len(comparison.rows), _MOST_RUNS)
        labels, runs = [every[n] for n in shown], [comparison.measures[n] for n in shown]
        drawing = partial(figures.draw_comparison, labels=labels, runs=runs, names=names)
        yield Picture("sweep", "The runs", f"a line for each of {len(shown)}", drawing)


def final_pictures(folder: Path) -> Iterator[tuple[str, bytes]]:
    """A run's dictionaries, reconstructions, energies, spikes and traces, as PNG files with their names."""
    survey = Survey(single_run(folder))
    for find in (dictionaries, reconstructions, energies, spike_trains, traces):
        for picture in find(survey):
            title = f"{picture.subject}: {picture.caption}"
            yield f"{picture.kind}_{picture.subject}.png", figures.rendered(picture.drawing, title)
