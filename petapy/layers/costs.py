"""The cost for which a firm threshold is the best response, and the layers that show it."""

from functools import cached_property
from typing import Any

import numpy as np

from petapy.core.schema import REQUIRED, Real, Reference
from petapy.layers.ann import ANNLayer
from petapy.layers.hyper import HyPerLayer

_FOLLOWS = "Follows from the original. If given, it must agree."


def firm_threshold_cost(a: Any, knee: float) -> Any:
    """Grows like the magnitude near 0, and is flat from `knee` on."""
    return np.where(abs(a) < knee, abs(a) - a * a / (2 * knee), knee / 2) if knee else a * 0


class FirmThresholdCostLayer(HyPerLayer):
    """V is the net input. A grows like its magnitude near 0, and is flat from VThresh + VWidth on."""

    VThresh = Real(REQUIRED, "The threshold.")
    VWidth = Real(0.0, "The width of its ramp.")

    @property
    def knee(self) -> float:
        return self.VThresh + self.VWidth

    def transfer(self, s: Any) -> None:
        s.A = firm_threshold_cost(s.V, self.knee)


class DependentFirmThresholdCostLayer(FirmThresholdCostLayer):
    """A FirmThresholdCostLayer with the threshold of another layer. Its input still comes by connections."""

    originalLayerName = Reference(REQUIRED, "The layer whose VThresh and VWidth apply.", to="layers")
    VThresh = Real(None, _FOLLOWS)
    VWidth = Real(None, _FOLLOWS)

    @cached_property
    def original(self) -> ANNLayer:
        return self.find("originalLayerName", ANNLayer, "a layer with a threshold")

    @property
    def knee(self) -> float:
        return self.original.threshold + abs(self.original.VWidth)

    def link(self) -> None:
        super().link()
        original = self.original
        if not original.has_threshold or original.AMin or original.AShift or original.has_ceiling:
            raise self.mistake(
                f"{original.subject} must have a VThresh, AMin = 0, AShift = 0 and no AMax",
                "originalLayerName",
            )
        # A negative VWidth has two spellings.
        spellings = {
            "VThresh": [original.VThresh, original.threshold],
            "VWidth": [original.VWidth, abs(original.VWidth)],
        }
        for parameter, values in spellings.items():
            own = getattr(self, parameter)
            if own is not None and not np.isclose(own, values, rtol=1e-6, atol=0).any():
                self.report(
                    f"{parameter} must be {values[0]:g}, as in {original.name}, or be left out", parameter
                )
