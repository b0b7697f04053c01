"""Given spikes in the order of their steps, however they are stored, with few of them in memory at a time."""

from typing import NamedTuple

import numpy as np

from petapy.datasets.spike_sources import SpikeChunk, SpikeSource
from petapy.errors import DataError

# Later than any run lasts.
NO_END = 2**53
# A time that is this share of a step after the end of one still belongs to it.
_SLACK = 1e-4
# The spikes that are put in order at once: about so many, or an eighth of a source that is shuffled.
_WINDOW_SPIKES, _MOST_WINDOW_SPIKES = 1 << 20, 1 << 25
_MOST_PASSES = 8
# The step of one in so many spikes is kept, to tell where a window should end.
_SAMPLING = 1 << 10


class SteppedSpikes(NamedTuple):
    """All spikes from some step until before `stop`, by step and then place. No pair of those stands twice."""

    stop: int
    steps: np.ndarray
    places: np.ndarray
    values: np.ndarray


class Timeline:
    """Step n takes the spikes after (n - 1) dt and up to n dt. Those of one place in one step add up.

    The source must have none before step `now` has ended. Those of that very time go into the next step.
    Making a timeline reads the whole source once, and so checks it.
    """

    def __init__(self, source: SpikeSource, neurons: int, dt: float, now: int = 0) -> None:
        self.source, self._places, self._dt, self._now = source, source.batch * neurons, dt, now
        self._chunks, spans, samples = [], [], [np.empty(0, np.int64)]
        for chunk in source.chunks:
            if len(steps := self._steps(source.read(chunk))):
                self._chunks.append(chunk)
                spans.append((steps.min(), steps.max()))
                samples.append(steps[::_SAMPLING].copy())
        self._firsts, self._lasts = np.array(spans, np.int64).reshape(-1, 2).T
        self._samples = np.sort(np.concatenate(samples))
        self.first_step = int(self._firsts.min(initial=NO_END))
        is_shuffled = (self._lasts - self._firsts).sum() > 2 * (self._lasts.max(initial=0) - self.first_step)
        shuffled = min(len(self._samples) // _MOST_PASSES, _MOST_WINDOW_SPIKES // _SAMPLING) * is_shuffled
        self._window_samples = max(_WINDOW_SPIKES // _SAMPLING, shuffled)
        self._window: tuple[int, SteppedSpikes] | None = None

    def _steps(self, spikes: SpikeChunk) -> np.ndarray:
        exact = np.divide(spikes.times, self._dt, dtype=np.float64)
        slack = _SLACK + (np.minimum(exact * spikes.rounding, 0.5) if spikes.rounding else 0)
        if not (is_ahead := (exact + slack >= self._now) & (exact < NO_END)).all():
            time, now = float(spikes.times[is_ahead.argmin()]), self._now * self._dt
            reason = f"the column is at {now:.10g} ms already" if time < now else "no run reaches that time"
            advice = ". To pass over earlier spikes, use resume=True" * (0 <= time < now)
            raise DataError(f"there is a spike at {time:.10g} ms, but {reason}{advice}")
        earliest = self._now + (not self.source.has_start)
        return np.maximum(np.ceil(exact - slack), earliest).astype(np.int64)

    def starting_at(self, first: int, most: int) -> SteppedSpikes:
        """The spikes of as many whole steps as have no more than `most`, which must be enough for any one step."""
        if not (self._window and self._window[0] <= first < self._window[1].stop):
            self._window = first, self._read_window(first)
        stop, steps, places, values = self._window[1]
        start = int(steps.searchsorted(first))
        if start + most < len(steps):
            stop = int(steps[start + most])
        rows = slice(start, steps.searchsorted(stop))
        return SteppedSpikes(stop, steps[rows], places[rows], values[rows])

    def _read_window(self, first: int) -> SteppedSpikes:
        later = self._samples[self._samples.searchsorted(first) + self._window_samples :]
        # A step and a place must fit into one number.
        stop = min(int(later[0]) + 1 if len(later) else NO_END, first + 2**62 // self._places)
        keys, values = [np.empty(0, np.int64)], []
        for number in np.flatnonzero((self._firsts < stop) & (self._lasts >= first)):
            spikes = self.source.read(self._chunks[number])
            steps, kept = self._steps(spikes), slice(None)
            if self._firsts[number] < first or self._lasts[number] >= stop:
                kept = np.flatnonzero((steps >= first) & (steps < stop))  # type: ignore[assignment]
            keys.append((steps[kept] - first) * self._places + spikes.places[kept])
            values += [] if spikes.values is None else [spikes.values[kept]]
        distinct, sums = _added_up(np.concatenate(keys), np.concatenate(values) if values else None)
        steps = distinct // self._places
        return SteppedSpikes(stop, steps + first, distinct - steps * self._places, sums.astype(np.float32))


def _added_up(keys: np.ndarray, values: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    if values is None:
        keys = keys.astype(
            np.uint32 if keys.max(initial=0) < 2**32 else np.int64
        )  # short numbers sort faster
        keys.sort()
    elif (keys[1:] > keys[:-1]).all():
        return keys, values
    else:
        order = np.argsort(keys, kind="stable")
        keys, values = keys[order], values[order]
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    firsts = np.flatnonzero(is_first)
    sums = np.diff(firsts, append=len(keys)) if values is None else np.add.reduceat(values, firsts)
    return keys[firsts].astype(np.int64), sums
