"""A layer that shows another's activity on a new scale."""

import logging
import math
from typing import Any

import numpy as np

from petapy.core.component import Part
from petapy.core.quantities import planned
from petapy.core.records import Alarm
from petapy.core.schedules import Due
from petapy.core.schema import REQUIRED, Integer, Real, Variant
from petapy.ir.expressions import load
from petapy.ir.fields import Field
from petapy.ir.ops import Op, assign, reduce
from petapy.layers.derived import DerivedLayer
from petapy.parallel.team import Combination

log = logging.getLogger("petapy")


class Statistics:
    """Reduces values over each batch element, or over the features of each position, and collects the ops.

    Methods multiply by the inverse of a sum, since dividing each neuron in float64 takes longer than all else.
    """

    def __init__(self, layer: DerivedLayer, by_position: bool) -> None:
        self.layer, extent = layer, layer.extent
        self.ops: list[Op] = []
        self._shape = (*extent.local[:3], 1) if by_position else (extent.local[0], 1, 1, 1)
        self._count = layer.nf if by_position else math.prod(layer.size)
        self._spans_ranks = extent.is_split and not by_position

    def of(self, how: Combination, values: Any) -> Any:
        """A float64 sum, or a float32 extreme."""
        context, dtype = self.layer.context, np.float64 if how == "sum" else np.float32
        result = Field(f"{self.layer.name} {how}", self._shape, dtype, scratch=True).view()
        self.ops.append(reduce(how, result, values))
        if self._spans_ranks:
            self.ops += context.combine_ops(result, how, context.ranks.space)
        return load(result)

    def mean(self, values: Any) -> Any:
        return self.of("sum", values) / self._count

    def root_mean_square(self, values: Any) -> Any:
        return np.sqrt(self.mean(values.astype(np.float64) ** 2))


class Rescaling(Part, abstract=True):
    """The values of rescaleMethod."""

    # Whether its statistics are over the features of one position, and not over the whole layer.
    by_position = False

    def allocate(self) -> None:
        """Declare what the equation needs."""

    def rescaled(self, x: Any, statistics: Statistics) -> Any:
        raise NotImplementedError


class MaxMin(Rescaling):
    """Stretch the layer between two values. A constant layer becomes 0."""

    known_as = "maxmin"
    targetMin = Real(-1.0, "What the lowest value becomes.")
    targetMax = Real(1.0, "What the highest value becomes.")

    def rescaled(self, x: Any, statistics: Statistics) -> Any:
        lowest, highest = statistics.of("min", x), statistics.of("max", x)
        fraction = (x - lowest) / (highest - lowest)
        return np.where(highest == lowest, 0, self.targetMin + (self.targetMax - self.targetMin) * fraction)


class MeanStd(Rescaling):
    """Give the layer a mean and a standard deviation. A constant layer stays as it is."""

    known_as = "meanstd"
    targetMean = Real(0.0, "The mean.")
    targetStd = Real(1.0, "The standard deviation.")

    def rescaled(self, x: Any, statistics: Statistics) -> Any:
        centred = x - statistics.mean(x)
        deviation = statistics.root_mean_square(centred)
        return np.where(deviation == 0, x, self.targetMean + centred * (self.targetStd / deviation))


class PointMeanStd(MeanStd):
    """Like meanstd, for the features of each position."""

    known_as = "pointmeanstd"
    by_position = True


class L2NoMean(Rescaling):
    """Scale the layer so that a patch has a mean square norm of 1. A layer of zeros stays as it is."""

    known_as = "l2NoMean"
    patchSize = Integer(1, "The number of values in a patch.", at_least=1)

    def allocate(self) -> None:
        name, batch = f"{self.owner.name} not rescaled", self.context.local_batch
        self.alarm: Alarm = self.context.alarm(name, batch, self._left_alone, self.owner.phase)

    def _left_alone(self, time: float, element: int) -> None:
        if self.context.ranks.space.leads:
            message = "%s: %s: batch element %d was constant, and so was not rescaled, first at t = %.15g"
            log.warning(message, self.location(), self.subject, self.context.elements[element], time)

    def centred(self, x: Any, statistics: Statistics) -> Any:
        return x

    def rescaled(self, x: Any, statistics: Statistics) -> Any:
        centred = self.centred(x, statistics)
        norm = statistics.root_mean_square(centred) * math.sqrt(self.patchSize)
        statistics.ops.append(self.alarm.watch(norm == 0))
        return np.where(norm == 0, x, centred * (1 / norm))


class L2(L2NoMean):
    """Take away the layer's mean, and then scale it as l2NoMean does. A constant layer stays as it is."""

    known_as = "l2"

    def centred(self, x: Any, statistics: Statistics) -> Any:
        return x - statistics.mean(x)


class PointResponseNormalization(Rescaling):
    """Give the features of each position a Euclidean length of 1, unless all are 0."""

    known_as = "pointResponseNormalization"
    by_position = True

    def rescaled(self, x: Any, statistics: Statistics) -> Any:
        length = np.sqrt(statistics.of("sum", x.astype(np.float64) ** 2))
        return np.where(length == 0, x, x * (1 / length))


class Softmax(Rescaling):
    """The exponentials of each position's features, divided by their sum."""

    known_as = "softmax"
    by_position = True

    def rescaled(self, x: Any, statistics: Statistics) -> Any:
        odds = np.exp(x - statistics.of("max", x))
        return odds * (1 / statistics.of("sum", odds))


class LogReg(Rescaling):
    """1/(1 + exp(x)), which falls as x rises."""

    known_as = "logreg"

    def rescaled(self, x: Any, statistics: Statistics) -> Any:
        return 1 / (1 + np.exp(x))


class ZeroToNegative(Rescaling):
    """Turn 0 into -1."""

    known_as = "zerotonegative"

    def rescaled(self, x: Any, statistics: Statistics) -> Any:
        return np.where(x == 0, -1, x)


class RescaleLayer(DerivedLayer):
    """A is the A of another layer, rescaled for each batch element."""

    rescaleMethod = Variant(REQUIRED, "How it is rescaled.", of=Rescaling)

    def allocate(self) -> None:
        super().allocate()
        self.rescaleMethod.allocate()

    @planned
    def _update(self) -> list[Op]:
        statistics = Statistics(self, self.rescaleMethod.by_position)
        rescaled = self.rescaleMethod.rescaled(self.live_activity(self.original, starting=False), statistics)
        return [*statistics.ops, assign(self.published.interior(), rescaled)]

    def update_ops(self, due: Due) -> list[Op]:
        return self._update
