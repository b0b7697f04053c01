"""What the parts of one column share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from petapy.backends.base import Backend
from petapy.core.backlog import Backlog
from petapy.core.quantities import QuantityPool
from petapy.core.random import SeedCounter
from petapy.core.records import RECORD_STEPS, Alarm, Recorder
from petapy.core.settings import ColumnSettings
from petapy.core.spike_exchange import SpikeExchange
from petapy.ir.fields import Field, View
from petapy.ir.ops import HostCall, Op
from petapy.modelfile.document import Document
from petapy.parallel.team import Combination, Margin, Ranks, Team


class OutputFiles(Protocol):
    """Where keywords get their files. `storage` provides them."""

    @property
    def enabled(self) -> bool: ...
    def text(self, name: str) -> Any: ...
    def per_element(self, name: str, elements: range, header: str = "") -> Any: ...
    def activity(self, name: str, shape: tuple[int, ...], sparse: bool) -> Any: ...
    def weights(self, name: str) -> Any: ...


class Failure(NamedTuple):
    """Makes the run end with an error. Every rank must note it in the same step."""

    message: str
    spoils_checkpoint: bool
    # True to end the run as soon as all waiting output has been written.
    is_immediate: bool = False


class Context:
    """It has `outputs` from `allocate` on, `backend` and `host_memory` from `attach`."""

    backend: Backend
    outputs: OutputFiles
    # This rank's share, in bytes.
    host_memory: int

    def __init__(self, document: Document, settings: ColumnSettings, ranks: Ranks) -> None:
        self.document, self.settings, self.ranks = document, settings, ranks
        # Every layer, connection and probe, in file order.
        self.components: dict[str, Any] = {}
        # The layers that a split by neuron divides.
        self.divisible: list[Any] = []
        # From then on, margins and delays are final.
        self.is_linked = False
        self.time = 0.0
        # Completed steps. While the ops of step n run, their views see step n.
        self.step = 0
        self.seeds = SeedCounter(lambda: settings.randomSeed)
        self.backlog = Backlog()
        self.alarms: list[Alarm] = []
        self.recorders: list[Recorder] = []
        self.per_step_inputs: list[tuple[Field, Callable[[np.ndarray], Any]]] = []
        self.quantities = QuantityPool(self)
        self.spike_exchange = SpikeExchange(self)
        self.failures: list[Failure] = []
        # NaN spreads, so only its first place is worth a warning.
        self.has_found_nan = False

    @property
    def dt(self) -> float:
        return self.settings.dt

    @property
    def local_batch(self) -> int:
        return self.settings.nbatch // self.ranks.everyone.grid.batch_width

    @property
    def elements(self) -> range:
        """The numbers of this rank's batch elements."""
        first = self.ranks.everyone.place.batch * self.local_batch
        return range(first, first + self.local_batch)

    def read(self, view: View) -> np.ndarray:
        return self.backend.read(view, self.step)

    def write(self, view: View, values: Any) -> None:
        self.backend.write(view, values, self.step)

    def run(self, ops: Sequence[Op]) -> None:
        """Run ops once, now, outside the planned steps."""
        if ops:
            self.backend.bind(ops)(self.step, 1)

    def per_step(self, name: str, of_times: Callable[[np.ndarray], Any], dtype: Any = np.float32) -> View:
        """One number for each step, which the host computes ahead from an array of the steps' times."""
        field = Field(name, (1, 1, 1, 1), dtype, slots=RECORD_STEPS)
        self.per_step_inputs.append((field, of_times))
        return field.view()

    def alarm(
        self, name: str, batch: int, sound: Callable[[float, int], None], phase: float = math.inf
    ) -> Alarm:
        self.alarms.append(Alarm(name, batch, sound, phase))
        return self.alarms[-1]

    def combine_ops(self, view: View, how: Combination, team: Team) -> list[Op]:
        """Replace a view's values by their combination over a team."""

        def combine(step: int) -> None:
            self.backend.write(view, team.combine(self.backend.read(view, step), how), step)

        return [] if team.is_alone else [HostCall(combine, (view,))]

    def exchange_ops(self, view: View, margin: Margin) -> list[Op]:
        """Fill the margin of a view from the ranks that own those cells."""
        team = self.ranks.space

        def exchange(step: int) -> None:
            team.exchange_margins(
                view.shape,
                view.dtype,
                margin,
                lambda region: self.backend.read(view[region], step),
                lambda region, values: self.backend.write(view[region], values, step),
            )

        return [HostCall(exchange, (view,))] if any(margin) and not team.is_alone else []
