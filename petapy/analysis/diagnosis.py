"""The usual ways in which a run fails, as far as its output shows them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from petapy.analysis.probes import ProbeRecords
from petapy.analysis.sampling import mean_of_batch
from petapy.analysis.survey import Survey

DIVERGING = "Diverging"

# An energy has settled if it changes by less than this fraction in the last tenth of a display period.
_SETTLED = 0.01
# A code is far from its minimiser if the energy has this fraction yet to lose. Similar features stand in for one
# another at little cost, so in a learned dictionary that is about a quarter of the code.
_FAR = 0.0025
# That is believed only while the energy loses this fraction in the last tenth.
_STILL_FALLING = 0.001
# It diverges if it ends this many times above its lowest value in the period, or above its first period's highest.
_RISE_IN_PERIOD, _RISE_IN_RUN = 2, 100
_HUGE = 1e12
_MANY_UNUSED = 0.25
_LEAST_FRAMES_FOR_UNUSED = 8


class Symptom(NamedTuple):
    title: str
    explanation: str


def failures(survey: Survey) -> list[Symptom]:
    """Divergence explains everything else, so it stands alone."""
    return list(_diverging(survey)) or [*_silent(survey), *_unsettled(survey), *_unused(survey)]


def _diverging(survey: Survey) -> Iterator[Symptom]:
    signs = [*_rising_energies(survey), *_overflows(survey)]
    if signs:
        advice = "Lengthen timeConstantTau, or lower dt, the time-scale probe's steps or dWMax."
        yield Symptom(DIVERGING, " ".join([*signs, advice]))


def _rising_energies(survey: Survey) -> Iterator[str]:
    for name in survey.energy_probes:
        first, last, settled = survey.energy(name)
        latest = survey.probes[name].at([np.inf])
        if not np.isfinite(latest.values).all():
            yield f"{name} is not finite at t = {latest.times[-1]:.10g}."
        elif not survey.only_solves and (rise := _rise(last) or _rise(first)):
            yield f"{name} {rise}, while one input was shown."
        elif not survey.only_solves and len(first):
            start = mean_of_batch(first.values).max()
            highest = mean_of_batch(np.concatenate([settled.values, latest.values])).max(initial=0)
            if highest > _RISE_IN_RUN * start > 0:
                yield f"{name} grew from {start:.4g} to {highest:.4g}."


def _rise(period: ProbeRecords) -> str:
    """A period begins with the code of the input before, so a jump in its first steps does not count."""
    values = mean_of_batch(period.values)[len(period) // 10 :]
    if len(values) and values[-1] > _RISE_IN_PERIOD * values.min() > 0:
        return f"rose from {values.min():.4g} to {values[-1]:.4g} by t = {period.times[-1]:.10g}"
    return ""


def _overflows(survey: Survey) -> Iterator[str]:
    for name in [*survey.layers, *survey.dictionaries]:
        moment = survey.history(name)[-1]
        peak = np.max([np.abs(frame).max() for frame in moment.some_frames()])
        if not peak < _HUGE:
            what = f"values of {peak:.3g}" if np.isfinite(peak) else "NaN or infinity"
            yield f"{name} holds {what} at t = {moment.time:.10g}."


def _silent(survey: Survey) -> Iterator[Symptom]:
    for name in survey.sparse_codes:
        if (activity := survey.activity(name)).times[-1] > 0 and not activity.usage.any():
            yield Symptom(
                "All silent",
                f"No neuron of {name} is active in {activity.frames_counted} frames from the later half of the run. "
                "Lower VThresh, strengthen the input, or lengthen displayPeriod.",
            )
    for name, (times, rates) in survey.rates.items():
        if not (late := rates[len(rates) // 2 :]).any():
            yield Symptom(
                "All silent",
                f"{name} has no spike in {len(late)} steps from t = {times[-len(late)]:.10g} on. "
                "Strengthen its input or its noise, or lower its threshold.",
            )


def _unsettled(survey: Survey) -> Iterator[Symptom]:
    for name in [] if survey.only_solves else survey.energy_probes:
        last = survey.energy(name).last
        if len(last) < 2 or not (survey.has_ended or 0 < survey.period <= last.times[-1] + survey.dt / 2):
            continue
        tail = mean_of_batch(last.values)[-max(len(last) // 10 + 1, 2) :]
        span, longer = ("display period", "displayPeriod") if survey.period else ("run", "stopTime")
        change, falls = np.ptp(tail) / tail.max() if tail.max() > 0 else 0, (np.diff(tail) <= 0).all()
        is_sinking = tail[0] > (1 + _STILL_FALLING) * tail[-1]
        if change > _SETTLED:
            yield Symptom(
                "Not converged",
                f"{name} still {'falls' if falls else 'moves'} by {change:.1%} in the last tenth of the {span}. "
                + (
                    f"Lengthen {longer}, shorten timeConstantTau, or let a time-scale probe take longer steps."
                    if falls
                    else "The steps may be too long: lengthen timeConstantTau, or lower the time-scale probe's steps."
                ),
            )
        elif survey.steps_to_codes and is_sinking and (rest := _yet_to_fall(last)) > _FAR:
            yield Symptom(
                "Not converged",
                f"At the end of the {span}, {name} is on course to fall by another {rest:.1%} or more, so the codes "
                f"may be far from the best ones. That can be enough to learn from. For the codes themselves, lengthen "
                f"{longer} several times, or solve for them with a SparseCodeLayer.",
            )


def _yet_to_fall(period: ProbeRecords) -> float:
    """As a fraction of the energy, if its fall in the last two quarters goes on shrinking by one factor.

    A descent slows down ever less, so this is too low rather than too high.
    """
    times = period.times[0] + np.ptp(period.times) * np.array([0.5, 0.75, 1])
    half, later, end = np.interp(times, period.times, mean_of_batch(period.values))
    if not half > later > end > 0:
        return 0
    factor = min((later - end) / (half - later), 0.5)
    return (later - end) * factor / (1 - factor) / end


def _unused(survey: Survey) -> Iterator[Symptom]:
    for name in survey.sparse_codes:
        activity = survey.activity(name)
        unused, features = np.count_nonzero(activity.usage == 0), len(activity.usage)
        if (
            activity.frames_counted >= _LEAST_FRAMES_FOR_UNUSED
            and _MANY_UNUSED * features < unused < features
        ):
            yield Symptom(
                "Unused features",
                f"{unused} of the {features} features of {name} are never active in {activity.frames_counted} "
                "frames from the later half of the run. Lower VThresh, learn for longer, or use fewer features.",
            )


def blind_spots(survey: Survey) -> Iterator[str]:
    """What could not be judged, and what would let it be."""
    network = survey.network
    if network is None:
        yield "The folder has no pv.params, so the network, its energy and its reconstructions are unknown."
        return
    if survey.steps_to_codes and not survey.energy_probes:
        yield "No energy is recorded, so convergence is not judged. Give a ColumnEnergyProbe a probeOutputFile."
    for name in [] if survey.only_solves else survey.energy_probes:
        if len(survey.energy(name).last) < 2:
            yield f"{name} has too few lines in a display period to judge convergence."
    for pair in network.reconstructions:
        if survey.best_time(pair) is None:
            yield f"{pair.target} and {pair.copy} have not been saved at one time, so they are not compared."
    for name, layer in network.layers.items():
        if layer.spikes and name not in survey.rates:
            yield f"The spikes of {name} are not recorded. Set its writeStep to dt."
        elif name in survey.rates and layer.get("writeStep", 0) > 1.5 * network.dt:
            yield f"{name} is not written in every step, so its raster lacks spikes."
