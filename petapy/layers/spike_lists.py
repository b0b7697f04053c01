"""A layer's recent activity as lists of spikes. It is the delay line of listed synapses."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from petapy.core.context import Context
from petapy.core.spike_exchange import Correspondent
from petapy.core.state import Frames
from petapy.ir.listed import ListSpikes, SpikeLists
from petapy.ir.ops import Op
from petapy.layers.activity import PublishedActivity, TooLate

# The neurons and the values of one batch element.
Spikes = tuple[np.ndarray, np.ndarray]


class SpikeHistory:
    """Every rank has the lists of the whole layer, for its own batch elements."""

    def __init__(self, published: PublishedActivity) -> None:
        self.published, self.context, self.extent = published, published.context, published.extent
        self.levels = self.saved_levels = 0
        self._lists_own = False
        self._readers: list[Callable[[], Iterable[int]]] = []

    def require_delay(self, steps: int) -> None:
        self.reserve_delay(steps)
        self.saved_levels = max(self.saved_levels, steps + 1)

    def reserve_delay(self, steps: int) -> None:
        """Make room for a delay that may be required between steps. Until then, checkpoints leave it out."""
        if "lists" in vars(self) and steps >= self.levels:
            raise TooLate(self.published.name)
        self.levels = max(self.levels, steps + 1)

    def require_own(self) -> None:
        """List this rank's neurons in each step, even if no synapse needs them."""
        self._lists_own = True

    def add_reader(self, lags: Callable[[], Iterable[int]]) -> None:
        """In `allocate`. Whenever steps are planned, it gives the lags at which this rank reads the lists."""
        if self.extent.is_split and not self._readers:
            correspondent = Correspondent(self.own, self.extent.neurons, self.lists, self._readers)
            self._number = self.context.spike_exchange.join(correspondent)
        self._readers.append(lags)

    @cached_property
    def lists(self) -> SpikeLists:
        neurons = math.prod(self.extent.whole[1:])
        return SpikeLists.new(self.published.name, self.extent.local[0], neurons, self.levels)

    @cached_property
    def own(self) -> SpikeLists:
        """This step's spikes of this rank's neurons, numbered among those."""
        if self.levels and not self.extent.is_split:
            return self.lists
        batch, *size = self.extent.local
        return SpikeLists.new(f"{self.published.name} own", batch, math.prod(size), 1)

    def listing_ops(self) -> list[Op]:
        is_wanted = self.levels or self._lists_own
        return [ListSpikes(source=self.published.interior(0), lists=self.own)] if is_wanted else []

    @cached_property
    def posting_ops(self) -> list[Op]:
        """They hand this step's spikes to the next exchange."""
        is_shared = self.extent.is_split and self._readers
        return [self.context.spike_exchange.post_op(self._number)] if is_shared else []

    def always_active(self) -> "SpikeHistory":
        """A stand-in whose lists hold every neuron with the value 1, at any lag."""
        twin, neurons = SpikeHistory(self.published), math.prod(self.extent.whole[1:])
        twin.lists = SpikeLists.new(f"all of {self.published.name}", self.extent.local[0], neurons, 1)
        count, numbers, values = (view.field for view in twin.lists)
        count.contents, values.contents = lambda: neurons, lambda: 1
        numbers.contents = lambda: np.arange(numbers.shape[3])
        return twin

    @cached_property
    def _own_neurons(self) -> np.ndarray:
        return self.extent.neurons()

    def _read(self, lists: SpikeLists, step: int) -> list[Spikes]:
        read = self.context.backend.read
        counts = read(lists.count, step).reshape(-1).tolist()
        neurons, values = (read(view[:, :, :, : max(1, *counts)], step)[:, 0, 0] for view in lists[1:])
        return [(neurons[element, :count], values[element, :count]) for element, count in enumerate(counts)]

    def _share(self, own: list[Spikes], lag: int, step: int) -> None:
        """Fill one slot of the lists from each rank's own spikes."""
        numbered = [(self._own_neurons[neurons], values) for neurons, values in own]
        by_rank = self.context.ranks.space.gather_all(numbered) if self.extent.is_split else [numbered]
        for element, parts in enumerate(zip(*by_rank, strict=True)):
            neurons, values = map(np.concatenate, zip(*parts, strict=True))
            order = np.argsort(neurons)
            for view, listed in zip(
                self.lists.at(lag), (np.array([len(order)]), neurons[order], values[order]), strict=True
            ):
                if len(listed):
                    self.context.backend.write(view[element : element + 1, :, :, : len(listed)], listed, step)

    def activity(self, lag: int) -> np.ndarray:
        """Of this rank's neurons."""
        whole = np.zeros((self.extent.local[0], *self.extent.whole[1:]), np.float32)
        for frame, (neurons, values) in zip(
            whole, self._read(self.lists.at(lag), self.context.step), strict=True
        ):
            frame.reshape(-1)[neurons] = values
        return self.extent.own_part(whole)

    def set_activity(self, lag: int, activity: np.ndarray) -> None:
        """Every rank must call this."""
        frames = activity.reshape(len(activity), -1)
        self._share([(np.flatnonzero(frame), frame[frame != 0]) for frame in frames], lag, self.context.step)


@dataclass
class DelayFrames(Frames):
    """A layer's delay line. `views` are the lags that it keeps dense, and the history has any further ones."""

    history: SpikeHistory

    def _layout(self) -> tuple[int, tuple[int, ...]]:
        return max(len(self.views), self.history.saved_levels), self.views[0].shape

    def arrays(self, context: Context) -> Iterator[np.ndarray]:
        yield from super().arrays(context)
        yield from map(self.history.activity, range(len(self.views), self.history.saved_levels))

    def store(self, context: Context, level: int, values: np.ndarray) -> None:
        if level < len(self.views):
            super().store(context, level, values)
        if level < self.history.levels:
            self.history.set_activity(level, values)
