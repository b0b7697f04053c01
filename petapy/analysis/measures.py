"""The numbers by which runs are compared, each over time."""

from typing import NamedTuple

import numpy as np

from petapy.analysis.network import Reconstruction
from petapy.analysis.sampling import MOST_POINTS, evenly, mean_of_batch, means_of_parts
from petapy.analysis.survey import Survey

_MOST_RECONSTRUCTIONS = 30


class Measure(NamedTuple):
    times: np.ndarray
    values: np.ndarray

    @property
    def final(self) -> float:
        """The mean over the last tenth of the time, since one batch may be easier than another."""
        with np.errstate(all="ignore"):
            return float(self.values[self.times > 0.9 * self.times[-1]].mean())


def measures(survey: Survey) -> dict[str, Measure]:
    """By their headings."""
    found = {}
    for name in survey.energy_probes:
        settled = survey.energy(name).settled
        records = settled if survey.period else survey.records(name)
        found[name] = Measure(records.times, mean_of_batch(records.values))
    for name in survey.sparse_codes:
        activity = survey.activity(name)
        found[f"{name} active (%)"] = Measure(activity.times, 100 * activity.active)
    for pair in survey.network.reconstructions if survey.network else []:
        found[f"{pair.copy} error (%)"] = _error(survey, pair)
    for name, (times, rates) in survey.rates.items():
        parts = min(len(times), MOST_POINTS)
        found[f"{name} rate (Hz)"] = Measure(means_of_parts(times, parts), means_of_parts(rates, parts))
    for name in survey.probes:
        if name not in survey.energy_probes and len(records := survey.records(name)):
            found[name] = Measure(records.times, mean_of_batch(records.values))
    later = {name: Measure(x.times[x.times > 0], x.values[x.times > 0]) for name, x in found.items()}
    return {name: measure for name, measure in later.items() if len(measure.times)}


def _error(survey: Survey, pair: Reconstruction) -> Measure:
    """The norm of the difference, in percent of the input's."""
    times = survey.shared_times(pair)
    times = times[evenly(len(times), _MOST_RECONSTRUCTIONS)]
    squares = np.zeros((len(times), 2))
    with np.errstate(all="ignore"):
        for sums, time in zip(squares, times, strict=True):
            frames = (survey.history(name).at(time).some_frames() for name in pair)
            for target, copy in zip(*frames, strict=True):
                sums += [np.square(x, dtype=np.float64).sum() for x in (target - copy, target)]
        return Measure(times, 100 * np.sqrt(squares[:, 0] / squares[:, 1]))
