"""Recorders of a layer's spikes and frames. Each hands what it has kept to a function."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from petapy.core.records import RECORD_STEPS, Recorder, steps_within
from petapy.io.sparse_frames import SparseFrames
from petapy.ir.fields import Field
from petapy.ir.logs import LogSpikes
from petapy.ir.ops import Op, assign
from petapy.layers.activity import PublishedActivity
from petapy.layers.spike_lists import SpikeHistory
from petapy.parallel.team import Team

# A log has room for every neuron to spike in every step. The host's memory is taken only as far as they do.
_SPIKE_LOG_BYTES, _ALL_SPIKE_LOGS_BYTES = 96 << 20, 384 << 20
_SPIKE_BYTES = 8
# Reading a log and opening a file take as long as some thousand spikes do.
_SPIKE_LOG_STEPS = 4 * RECORD_STEPS
_FRAME_RING_BYTES = 4 << 20


def _neurons_per_rank(activity: PublishedActivity) -> int:
    """Over this rank's batch elements. It is the same number on all ranks, so that their stretches agree."""
    extent = activity.extent
    shares = activity.context.ranks.space.grid.size if extent.is_split else 1
    return extent.local[0] * math.ceil(math.prod(extent.whole[1:]) / shares)


def _steps_of_spike_log(activity: PublishedActivity) -> int:
    layers = (x for x in activity.context.components.values() if getattr(x, "sparseLayer", False))
    own, of_all = _neurons_per_rank(activity), sum(_neurons_per_rank(layer.published) for layer in layers)
    most = steps_within(_ALL_SPIKE_LOGS_BYTES, _SPIKE_BYTES * max(own, of_all), _SPIKE_LOG_STEPS)
    return steps_within(_SPIKE_LOG_BYTES, _SPIKE_BYTES * own, most)


class FrameRecorder(Recorder):
    """Gives the times of steps, and this rank's activity as (step, batch, y, x, feature), which it only lends."""

    def __init__(self, activity: PublishedActivity, give: Callable[[np.ndarray, np.ndarray], None]) -> None:
        super().__init__(activity.name, steps_within(_FRAME_RING_BYTES, 4 * _neurons_per_rank(activity)))
        self._activity, self._give = activity, give
        self._ring = Field(f"{activity.name} history", activity.extent.local, slots=self.room)

    def ops(self) -> list[Op]:
        return [assign(self._ring.view(), self._activity.interior())]

    def read(self, first_step: int, times: np.ndarray) -> None:
        for values in self._activity.context.backend.borrow_steps(self._ring, first_step, len(times)):
            self._give(times[: len(values)], values)
            times = times[len(values) :]


class SpikeRecorder(Recorder):
    """Gives the times of steps, and a frame for each step and batch element of a team, as its files have them.

    On all but the team's leader those frames are empty, unless `for_all`.
    """

    def __init__(
        self,
        spikes: SpikeHistory,
        team: Team,
        give: Callable[[np.ndarray, SparseFrames], None],
        *,
        for_all: bool = False,
    ) -> None:
        spikes.require_own()
        self._spikes, activity = spikes, spikes.published
        name, extent = activity.name, activity.extent
        super().__init__(name, _steps_of_spike_log(activity))
        self._activity, self._team, self._give = activity, team, give
        self._gather = team.gather_all if for_all else team.gather
        self._shape = team.whole_shape(extent.local, extent.spread)
        batch, neurons = extent.local[0], math.prod(extent.local[1:])
        self._ends = Field(f"{name} ends of spike log", (batch, 1, 1, 1), np.int32, slots=self.room + 1)
        self._log = {
            part: Field(f"{name} spike log", (batch, 1, 1, self.room * neurons), dtype).view()
            for part, dtype in (("neurons", np.int32), ("values", np.float32))
        }

    def ops(self) -> list[Op]:
        return [
            LogSpikes(lists=self._spikes.own, start=self._ends.view(1), end=self._ends.view(), **self._log)
        ]

    def read(self, first_step: int, times: np.ndarray) -> None:
        own = self._own_frames(first_step, len(times))
        self._give(times, own if self._team.is_alone else self._joined(own, len(times)))

    def _own_frames(self, first_step: int, steps: int) -> SparseFrames:
        """It empties the log."""
        context = self._activity.context
        ends = context.backend.read_steps(self._ends, first_step - 1, steps + 1)[:, :, 0, 0, 0].T
        context.write(self._ends.view(), 0)
        neurons, values = (
            np.concatenate(
                [context.read(log[b : b + 1, :, :, :end]) for b, end in enumerate(ends[:, -1].tolist())], None
            )
            for log in self._log.values()
        )
        frames = SparseFrames((ends[:, 1:] - ends[:, :-1]).reshape(-1), neurons, values)
        if len(ends) == 1:
            return frames
        return frames.reordered(np.arange(len(ends) * steps).reshape(-1, steps).T.reshape(-1))

    @cached_property
    def _places(self) -> np.ndarray:
        """The flat index of each of this rank's neurons in the team's part of the layer, (batch, neuron)."""
        extent = self._activity.extent
        position = np.unravel_index(extent.indices().reshape(extent.local[0], -1), extent.whole)
        return np.ravel_multi_index(position, self._shape, mode="wrap")

    def _joined(self, own: SparseFrames, steps: int) -> SparseFrames:
        step, element = np.divmod(own.frame_numbers(), len(self._places))
        keys = step * math.prod(self._shape) + self._places[element, own.indices]
        parts = self._gather((keys, own.values)) or [(keys[:0], own.values[:0])]
        keys, values = map(np.concatenate, zip(*parts, strict=True))
        # Several ranks hold the whole of a layer that is not split.
        keys, firsts = np.unique(keys, return_index=True)
        frames, neurons = np.divmod(keys, math.prod(self._shape[1:]))
        return SparseFrames(np.bincount(frames, minlength=steps * self._shape[0]), neurons, values[firsts])
