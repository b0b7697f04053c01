"""The cost for which a firm threshold is the best response, and the layers that show it."""

from functools import cached_property
from typing import Any

import numpy as np

from petapy.core.quantities import Quantity, ever, possibly
from petapy.core.schema import REQUIRED, Real, Reference
from petapy.core.variation import fixed
from petapy.layers.ann import ANNLayer
from petapy.layers.hyper import HyPerLayer

_FOLLOWS = "Follows from the original. If given, it must agree."
_WITH_ORIGINAL = fixed("it follows the original layer's: leave it out, and change that")


def firm_threshold_cost(a: Any, knee: Any) -> Any:
    """Grows like the magnitude near 0, and is flat from `knee` on."""
    return np.where(abs(a) < knee, abs(a) - a * a / (2 * knee), knee / 2) if possibly(knee) else a * 0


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
    VThresh = Real(None, _FOLLOWS, varies=_WITH_ORIGINAL)
    VWidth = Real(None, _FOLLOWS, varies=_WITH_ORIGINAL)

    @cached_property
    def original(self) -> ANNLayer:
        return self.find("originalLayerName", ANNLayer, "a layer with a threshold")

    @property
    def knee(self) -> float:
        return self.original.effective_threshold + abs(self.original.VWidth)

    def check_values(self) -> None:
        original = self.original
        is_shifted = ever(original.AMin != 0) or ever(original.AShift != 0)
        if not original.has_threshold or is_shifted or original.has_ceiling:
            raise self.mistake(
                f"{original.subject} must have a VThresh, AMin = 0, AShift = 0 and no AMax",
                "originalLayerName",
            )
        # A negative VWidth has two spellings.
        spellings = {
            "VThresh": [original.VThresh, original.effective_threshold],
            "VWidth": [original.VWidth, abs(original.VWidth)],
        }
        for parameter, values in spellings.items():
            own = getattr(self, parameter)
            if own is not None and all(ever(abs(own - value) > 1e-6 * abs(value)) for value in values):
                wanted = values[0] if isinstance(values[0], Quantity) else f"{values[0]:g}"
                self.report(f"{parameter} must be {wanted}, as in {original.name}, or be left out", parameter)
