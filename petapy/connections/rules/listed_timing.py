"""Spike-timing-dependent plasticity of listed synapses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from petapy.connections.rules.listed_events import ListedEvents
from petapy.connections.rules.listed_step import ListedStep
from petapy.connections.rules.spike_timing import SpikeTiming
from petapy.connections.sparse_saving import is_from_0_1_0
from petapy.core.context import Context
from petapy.core.exact_state import ExactFrames
from petapy.core.state import Frames, StateEntry


class ListedSpikeTiming(SpikeTiming, ListedEvents):
    # From a checkpoint of 0.1.0: the only lags of the pre trace's ring that it has filled.
    filled_lags: Sequence[int] = ()

    def paused(self) -> None:
        """Spikes from before a pause must not pair with those after it."""
        self.stored.reset_neurons()

    def state(self) -> Iterator[StateEntry]:
        pre = self.stored.neuron_entry("preTrace")
        yield _PreTrace(pre.name, pre.views, pre.spread, self)
        yield self.stored.neuron_entry("postTrace")

    def loaded(self) -> None:
        """The lags between those follow from the spikes that are under way."""
        filled, self.filled_lags = self.filled_lags, ()
        if not any(self.context.read(self.stored.of_neurons("preTrace", lag)).any() for lag in filled):
            return
        step = ListedStep(self)
        step.update_pre_neurons()
        self.arrivals.catch_up(self.context.step)
        advance = self.context.backend.bind(step.ops)
        for lag in sorted(set(range(max(filled))) - set(filled), reverse=True):
            advance(self.context.step - lag, 1)


@dataclass
class _PreTrace(ExactFrames):
    """Release 0.1.0 saved a trace for each of the model's delays, in their order there."""

    rule: Any

    def load(self, context: Context, path: Path, borrowing: bool) -> None:
        connection = self.rule.owner
        if not is_from_0_1_0(connection, path.parent):
            super().load(context, path, borrowing)
            return
        delays = connection.attributes.listed_steps
        if connection.attributes.delayFile:
            own = np.unique(connection.store.own_synapses().delays)
            delays = np.unique(np.concatenate(context.ranks.everyone.gather_all(own)))
        lags = (delays - connection.attributes.step_range.start).tolist()
        Frames(self.name, [self.views[lag] for lag in lags], self.spread).load(context, path, borrowing)
        self.rule.filled_lags = lags
