"""The tables through which the loops of listed synapses get any number of projections."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.stages import Loop, Records, Stage, once
from petapy.ir.fields import Field, View
from petapy.ir.listed import SpikeLists
from petapy.ir.spans import overlapping

# A record of a flight: the three rings, their slots and a list's room, the lags, and then the fields of `Flight`.
COUNTS, NEURONS, VALUES, SLOTS, ROOM, FIRST_LAG, LAGS, BOUNDS, ENTRIES, FLIGHT_WORDS = range(10)
# A spike in flight.
NEURON, LAG, VALUE, ENTRY_WORDS = range(4)

# A record of a projection. It begins with that of `Flight.window`.
WINDOW_BOUNDS, WINDOW_STRIDE, WINDOW_ENTRIES, ENTRY_STRIDE, WINDOW_FIRST, WINDOW_LAGS = range(6)
DIRECTORY, RUNS, TARGETS, WEIGHTS, WORDS_EACH, HAS_WEIGHTS, WEIGHTS_STRIDE = range(6, 13)
FIRST_DELAY, SUMS, SUMS_STRIDE, CLEARED, PROJECTION_WORDS = range(13, 18)

# A spike that may meet a run: its projection, its value, and the address in `runs`, plus 1 if there is a run.
# Once that has been looked up, the same word holds the run's first synapse.
RUN_PROJECTION, RUN_VALUE, RUN_PLACE, RUN_LENGTH, RUN_WORDS = range(5)
# Runs are looked for this many at a time, so that the waits for memory overlap.
RUNS_AT_ONCE = 512


class Flight(NamedTuple):
    """The spikes of several lags in one list. Those of lags[n] are the entries from bounds[n] to bounds[n + 1]."""

    spikes: SpikeLists
    lags: range
    bounds: View
    entries: View

    @classmethod
    def of(cls, spikes: SpikeLists, lags: range) -> "Flight":
        batch, *_, room = spikes.neurons.shape
        bounds = Field("flight bounds", (batch, 1, 1, len(lags) + 1), np.int64)
        entries = Field("spikes in flight", (batch, 1, 1, len(lags) * room * ENTRY_WORDS), np.int32)
        # Planning again takes no more memory.
        return cls(spikes, lags, *once(spikes.count.field, lags, lambda: (bounds.view(), entries.view())))

    @property
    def record(self) -> tuple[int | View, ...]:
        slots, room = self.spikes.count.field.slots, self.spikes.neurons.shape[3]
        return (*self.spikes, slots, room, self.lags.start, len(self.lags), self.bounds, self.entries)

    def window(self, lags: range) -> tuple[int | View, ...]:
        """The words with which a loop finds the spikes of some of the lags."""
        places = (self.bounds, self.bounds.strides[0], self.entries, self.entries.strides[0])
        return (*places, lags.start - self.lags.start, len(lags))


def flights_of(wanted: Sequence[tuple[SpikeLists, range]]) -> dict[tuple[SpikeLists, range], Flight]:
    """Projections from one layer share a flight."""
    flights: dict[tuple[SpikeLists, range], Flight] = {}
    for together in overlapping(wanted, lambda item: (item[0].count.field, item[1])):
        lags = range(min(x.start for _, x in together), max(x.stop for _, x in together))
        flights |= dict.fromkeys(together, Flight.of(together[0][0], lags))
    return flights


def gathering(flights: Iterable[Flight]) -> Stage:
    """The stage that fills them."""
    distinct = list(dict.fromkeys(flights))
    batch = distinct[0].bounds.shape[0]
    arguments = {"flights": Records([flight.record for flight in distinct]), "batch": batch}
    work = sum(len(flight.lags) * (10 + flight.spikes.neurons.shape[3] / 100) for flight in distinct)
    return Stage(Loop("listed", "gather_flight"), arguments, elements=batch, tasks=len(distinct), work=work)
