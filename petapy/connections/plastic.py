"""Connections that start from an initialiser and may learn on a schedule."""

import math
import sys
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from petapy.connections.written import OwningConnection
from petapy.errors import DataError
from petapy.layers.base import schedule_of_trigger
from petapy.model.schedules import ALWAYS, NEVER, START, Due, Periodic, Schedule
from petapy.model.state import StateEntry, attribute
from petapy.params.schema import REQUIRED, Flag, InputPath, Integer, Real, Reference, Variant, When, on
from petapy.weights import files
from petapy.weights.initializers import Initializer
from petapy.weights.weights import Weights

PLASTIC = on("plasticityFlag")
_BY_PERIOD = When(
    "plasticityFlag is set and there is no trigger", lambda c: c.plasticityFlag and not c.triggerLayerName
)
MOST_ARBORS = 10_000


class PlasticConnection(OwningConnection, abstract=True):
    """A subclass gives the learning rule, as `learn_ops`."""

    sharedWeights = Flag(True, "All positions use the same patches.")
    numAxonalArbors = Integer(1, "Sets of weights, each with its own delay.", at_least=1, at_most=MOST_ARBORS)
    weightInitType = Variant(REQUIRED, "How the weights start.", of=Initializer)
    initWeightsFile = InputPath("", "A weight file to start from, whatever weightInitType says.")
    frameNumber = Integer(0, "Its frame. Negative counts from the end.", when=on("initWeightsFile"))
    useListOfArborFiles = Flag(False, "Must be false: merge the files into one.")
    plasticityFlag = Flag(True, "Whether the weights learn.")
    triggerLayerName = Reference("", "Learn when this layer updates.", to="layers", when=PLASTIC)
    triggerOffset = Real(0.0, "Learn this long before it does.", at_least=0, when=on("triggerLayerName"))
    weightUpdatePeriod = Real(REQUIRED, "Time between updates.", when=_BY_PERIOD)
    initialWeightUpdateTime = Real(0.0, "Sets the phase of the updates.", when=_BY_PERIOD)

    @property
    def shared(self) -> bool:
        return self.sharedWeights

    @property
    def arbors(self) -> int:
        return self.numAxonalArbors

    @property
    def plastic(self) -> bool:
        return self.plasticityFlag

    @cached_property
    def schedule(self) -> Schedule:
        """When it learns."""
        if self.triggerLayerName:
            return schedule_of_trigger(self, self.triggerOffset)
        dt = self.column.dt
        if not self.plasticityFlag or self.weightUpdatePeriod <= 0:
            return NEVER
        if self.weightUpdatePeriod < dt or (
            self.weightUpdatePeriod == dt and self.initialWeightUpdateTime == 0
        ):
            return ALWAYS
        return Periodic(self.weightUpdatePeriod, self.initialWeightUpdateTime, dt)

    def changes(self, due: Due) -> bool:
        return self.schedule in due and START not in due

    def link(self) -> None:
        super().link()
        self.weightInitType.link()
        if self.useListOfArborFiles:
            self.report("useListOfArborFiles is obsolete: merge the files into one", "useListOfArborFiles")
        if self.triggerLayerName and self.given("weightUpdatePeriod"):
            self.report("give either triggerLayerName or weightUpdatePeriod, not both", "weightUpdatePeriod")
        if self.plastic and not self.triggerLayerName and self.weightUpdatePeriod <= 0:
            self.warn("weightUpdatePeriod is not positive, so the weights never learn", "weightUpdatePeriod")
        if self.shared and self.post.broadcastFlag:
            self.warn("weights onto a broadcast layer should have sharedWeights = false", "sharedWeights")
        _ = self.schedule

    def allocate(self) -> None:
        super().allocate()
        self.last_update_time = self.next_update_time = self.initialWeightUpdateTime
        if self.next_update_time < 0:
            self._raise_next_update_time(0)

    def _raise_next_update_time(self, above: float) -> None:
        if (period := self.weightUpdatePeriod or 0) > 0 and self.next_update_time <= above:
            periods = (above - self.next_update_time) / period
            self.next_update_time += period * (math.floor(min(periods, sys.float_info.max)) + 1)

    def schedules(self) -> list[Schedule]:
        return [*super().schedules(), self.schedule]

    def initialize(self) -> None:
        if self.initWeightsFile:
            self.read_file(self.weights, "initWeightsFile", self.frameNumber)
        else:
            with self.weights.edit(0) as data:
                self.weightInitType.fill(self.weights, data)

    def read_file(self, weights: Weights, parameter: str, frame: int, wraps: bool = False) -> None:
        path = self.column.document.find(getattr(self, parameter))
        try:
            files.load(weights, path, frame, self.column.ranks.everyone, wraps=wraps)
        except DataError as error:
            raise self.mistake(f"{parameter}: {error}", parameter) from None

    def after_steps(self, due: Due, times: np.ndarray) -> None:
        super().after_steps(due, times)
        if self.changes(due) and not self.triggerLayerName:
            for time in times.tolist():
                self._raise_next_update_time(time)
            self.last_update_time = float(times[-1])
            self.restored()

    def restored(self) -> None:
        if isinstance(self.schedule, Periodic) and not self.triggerLayerName:
            self.schedule.last = self.last_update_time

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        if self.plasticityFlag and not self.triggerLayerName:
            yield attribute(f"{self.name}_lastUpdateTime", self, "last_update_time")
            yield attribute(f"{self.name}_weightUpdateTime", self, "next_update_time")
