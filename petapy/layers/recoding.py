"""Layers that spread the published activity of another over new features."""

from functools import cached_property
from typing import Any

import numpy as np

from petapy.core.quantities import ever, possibly, single
from petapy.core.schema import Flag, Integer, Real
from petapy.ir.expressions import load, take
from petapy.ir.fields import Field, View, table
from petapy.ir.ops import Op, assign, reduce
from petapy.layers.activity import MOST_DELAY_STEPS
from petapy.layers.derived import DerivedLayer


class RecodingLayer(DerivedLayer, abstract=True):
    """Receives the original's activity as a connection would, and keeps it in `received` for the equation."""

    @property
    def delay_steps(self) -> int:
        return 0

    @cached_property
    def received(self) -> View:
        return self.original.new_field(f"as seen by {self.name}", scratch=True)

    def numbers_along(self, axis: int) -> Any:
        """Each neuron's index along one axis of this rank's block."""
        return load(table(f"{self.name} index", np.arange(self.extent.local[axis], dtype=np.int32), axis))

    def link(self) -> None:
        super().link()
        self.original.published.require_delay(self.delay_steps)

    @property
    def sent(self) -> View:
        return self.original.published.interior(self.original.lag_seen_by(self, self.delay_steps))

    def receive_ops(self) -> list[Op]:
        return [assign(self.received, self.sent)]


class BackgroundLayer(RecodingLayer):
    """Another layer's features, after a new first one that is 1 where all of those are 0."""

    repFeatureNum = Integer(1, "How often each feature is repeated, the new one too.", at_least=1)

    @property
    def fitting_size(self) -> tuple[int, int, int]:
        ny, nx, nf = self.original.size
        return ny, nx, (nf + 1) * self.repFeatureNum

    @cached_property
    def received(self) -> View:
        """The new feature, and then the original's."""
        shape = (*self.extent.local[:3], self.original.nf + 1)
        return Field(f"{self.name} features", shape, scratch=True).view()

    def receive_ops(self) -> list[Op]:
        is_silent = load(self.sent) == 0
        return [
            reduce("min", self.received[:, :, :, :1], is_silent),
            assign(self.received[:, :, :, 1:], self.sent),
        ]

    def equation(self, s: Any) -> None:
        if self.repFeatureNum == 1:
            s.A = load(self.received)
            return
        sources = table(f"{self.name} sources", np.arange(self.nf, dtype=np.int32) // self.repFeatureNum, 3)
        s.A = take(self.received, self.numbers_along(1), self.numbers_along(2), load(sources))


class BinningLayer(RecodingLayer):
    """Each feature is a bin, and responds where the one feature of another layer falls into it."""

    binMin = Real(0.0, "Where the first bin begins. Lower values count as this.")
    binMax = Real(1.0, "Where the last bin ends. Higher values count as this.")
    delay = Integer(0, "In steps.", at_least=0, at_most=MOST_DELAY_STEPS)
    binSigma = Real(0.0, "The width of a Gaussian response, in bins. 0: one bin is 1, and the rest are off.")
    zeroNeg = Flag(True, "Off is 0. If false, it is -1.")
    zeroDCR = Flag(False, "All bins are off where the value is 0.")
    normalDist = Flag(True, "Without effect, as in PetaVision.")

    @property
    def delay_steps(self) -> int:
        return self.delay

    @property
    def fitting_size(self) -> tuple[int, int, int]:
        return *self.original.size[:2], self.nf

    def link(self) -> None:
        super().link()
        if self.original.nf != 1:
            self.report(f"{self.original.name} must have nf = 1, not {self.original.nf}", "originalLayerName")

    def check_values(self) -> None:
        if ever(self.binMax <= self.binMin):
            self.report("binMax must be above binMin", "binMax")

    def equation(self, s: Any) -> None:
        value = np.clip(load(self.received), self.binMin, self.binMax)
        # In float32, which decides the bin of a value on an edge.
        width = (single(self.binMax) - single(self.binMin)) / np.float32(self.nf)
        bins, off = self.numbers_along(3).astype(np.float32), 0.0 if self.zeroNeg else -1.0
        hit = np.minimum(np.floor((value - self.binMin) / width), self.nf - 1)
        response = np.where(bins == hit, 1.0, off)
        if possibly(self.binSigma):
            distance = value - (self.binMin + (bins + 0.5) * width)
            bell = np.exp(-(distance**2) / (2 * (single(self.binSigma) * width) ** 2))
            response = np.where(self.binSigma == 0, response, bell) if possibly(self.binSigma == 0) else bell
        s.A = np.where(value == 0, off, response) if self.zeroDCR else response
