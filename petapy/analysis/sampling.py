"""Samples of a run that are of bounded size, however long the run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from petapy.analysis.counting import SpikeCounter
from petapy.analysis.folders import Output
from petapy.analysis.probes import ProbeFiles, ProbeRecords
from petapy.analysis.spikes import Spikes, spikes_of
from petapy.io.sparse_reading import batch_size, frame_blocks, listed_counts, read_sparse
from petapy.storage.spike_files import origin_of

MOST_ELEMENTS = 16
MOST_POINTS = 150
MOST_RECORDS = 2000
# How many values of one layer are looked at.
_MOST_VALUES = 5 * 10**7
_MOST_SPIKES = 10**6


def evenly(count: int, most: int) -> np.ndarray:
    """Up to `most` indices below `count`, with the first and the last."""
    return np.unique(np.linspace(count - 1, 0, min(count, most)).round().astype(int))


def mean_of_batch(values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return values.mean(axis=1)


def means_of_parts(values: np.ndarray, parts: int) -> np.ndarray:
    return np.array([part.mean() for part in np.array_split(values, parts)])


class Moment(NamedTuple):
    """The frames of one write: a layer's batch elements, or a connection's weights."""

    time: float
    output: Output
    frames: range

    def read(self, element: int = 0) -> np.ndarray:
        return self.output.values[self.frames[element]]

    def some_frames(self) -> Iterator[np.ndarray]:
        return map(self.read, evenly(len(self.frames), MOST_ELEMENTS))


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

    def active_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """Times after 0, and the share of active neurons: at every write if the file's index tells it."""
        output, times = self._output, self.written_times
        if output and (counts := listed_counts(output)) is not None:
            counts = counts[: len(times) * self._batch].reshape(len(times), self._batch)
            shares = counts.mean(axis=1) / math.prod(self.frame_shape)
        else:
            activity = Activity.of(self, MOST_RECORDS // 2)
            times, shares = activity.times, activity.active
        return times[times > 0], shares[times > 0]

    def spike_shares(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Times after 0, and the spikes for each neuron. None if they cannot be counted, or only at too high a cost."""
        output, times, size = self._output, self.written_times, math.prod(self.frame_shape)
        assert output
        counts, counter = listed_counts(output), SpikeCounter(*origin_of(output)[1:])
        if (len(output) * size if counts is None else counts.sum()) > _MOST_VALUES:
            return None
        pieces = (read_sparse(output, block) for block in frame_blocks(output))
        totals = [np.bincount(x.frame_numbers(), counter.numbers(x.values), len(x.counts)) for x in pieces]
        shares = (
            np.concatenate(totals)[: len(times) * self._batch].reshape(len(times), -1).mean(axis=1) / size
        )
        return (times[times > 0], shares[times > 0]) if counter.has_counted_all else None

    def is_binary(self) -> bool:
        """Whether it looks like spikes."""
        return all(np.isin(moment.read(), (0, 1)).all() for moment in self.sample(MOST_ELEMENTS))


@dataclass(frozen=True)
class Activity:
    """A layer at some of its writes. `usage` is each feature's share of active neurons, in their later half."""

    times: np.ndarray
    active: np.ndarray
    usage: np.ndarray
    frames_counted: int

    @classmethod
    def of(cls, history: History, most: int = MOST_POINTS) -> "Activity":
        frames = int(np.clip(_MOST_VALUES // math.prod(history.frame_shape), 2, MOST_RECORDS))
        moments = list(history.sample(min(most, frames)))
        elements = evenly(len(moments[0].frames), min(frames // len(moments), MOST_ELEMENTS))
        shares = np.zeros((len(moments), history.frame_shape[2]))
        for index, moment in enumerate(moments):
            for frame in map(moment.read, elements):
                shares[index] += (frame != 0).mean(axis=(0, 1)) / len(elements)
        later = shares[len(moments) // 2 :]
        times = np.array([moment.time for moment in moments])
        return cls(times, shares.mean(axis=1), later.mean(axis=0), len(later) * len(elements))


def last_spikes(history: History) -> Spikes:
    """The first batch element's spikes, as far back from the end as the limits allow."""
    last = history[len(history.written_times) - 1]
    output, stop, batch = last.output, last.frames.stop, len(last.frames)
    counts, size = listed_counts(output), math.prod(history.frame_shape)
    # What it costs to read each write, from the last one back.
    costs = np.full(stop, size * _MOST_SPIKES / _MOST_VALUES) if counts is None else counts[:stop]
    affordable = np.cumsum(costs.reshape(-1, batch).sum(axis=1)[::-1]).searchsorted(_MOST_SPIKES)
    start = max(0, stop - batch * int(np.clip(affordable, 2, MOST_RECORDS)))
    blocks = (range(max(x.start, start), min(x.stop, stop)) for x in frame_blocks(output))
    return spikes_of(output, 0, filter(None, blocks))


def probe_sample(probe: ProbeFiles, start: float, stop: float, dt: float) -> ProbeRecords:
    """The records between two times, thinned out if there are many."""
    if (stop - start) / dt <= MOST_RECORDS:
        return probe.between(start - dt / 2, stop + dt / 2)
    return probe.at(np.linspace(start, stop, MOST_POINTS) + dt / 2)


class Energy(NamedTuple):
    """An energy within the first and the last whole display period, and at the ends of periods."""

    first: ProbeRecords
    last: ProbeRecords
    settled: ProbeRecords
