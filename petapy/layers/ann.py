"""ANNLayer and its transfer function."""

import itertools
from typing import Any

import numpy as np

from petapy.core.quantities import computed, ever, possibly
from petapy.core.schema import Derived, NumberList, Real, off, on
from petapy.layers.hyper import HyPerLayer
from petapy.modelfile.document import INFINITY

_THRESHOLD_FORM = off("verticesV")
# PetaVision's parameter record rounds infinity to six digits.
_NEARLY_INFINITE = 3.4e38


def _start_of_ramp(threshold: Any, width: Any) -> Any:
    return np.maximum(threshold + np.minimum(width, 0), -INFINITY).astype(np.float32)


class ANNLayer(HyPerLayer):
    """V is the net input. A is a threshold function of V, or a polyline."""

    verticesV = NumberList((), "V at each vertex of a polyline, which then replaces the threshold function.")
    verticesA = NumberList((), "A at each vertex.", when=on("verticesV"))
    slopeNegInf = Real(1.0, "Slope before the first vertex.", when=on("verticesV"))
    slopePosInf = Real(1.0, "Slope after the last vertex.", when=on("verticesV"))
    VThresh = Real(-INFINITY, "Below this V, A is AMin.", when=_THRESHOLD_FORM)
    AMin = Real(
        Derived("VThresh", lambda layer: layer.VThresh), "A below the threshold.", when=_THRESHOLD_FORM
    )
    AMax = Real(INFINITY, "The highest A.", when=_THRESHOLD_FORM)
    AShift = Real(0.0, "Above the threshold, A is V - AShift.", when=_THRESHOLD_FORM)
    VWidth = Real(0.0, "Width of the ramp that starts at the threshold.", when=_THRESHOLD_FORM)

    @property
    def effective_threshold(self) -> Any:
        """VThresh as a float32. A negative VWidth puts the ramp below the VThresh that was written."""
        return computed(_start_of_ramp, self.VThresh, self.VWidth)

    @property
    def has_threshold(self) -> bool:
        return not self.verticesV and possibly(self.VThresh > -_NEARLY_INFINITE)

    @property
    def has_ceiling(self) -> bool:
        return possibly(self.AMax < _NEARLY_INFINITE)

    def link(self) -> None:
        super().link()
        if len(self.verticesA) != len(self.verticesV):
            raise self.mistake("verticesV and verticesA must be equally long", "verticesV")
        if any(np.diff(self.verticesV) < 0):
            raise self.mistake("verticesV must not decrease", "verticesV")

    def check_values(self) -> None:
        top_of_ramp = self.VThresh + computed(np.maximum, self.VWidth, 0) - self.AShift
        if self.has_threshold and ever(self.AMin > top_of_ramp + 1e-6):
            self.warn(
                "the activity drops as V rises past the threshold, because AMin is above VThresh + VWidth - AShift",
                "AMin",
            )

    def transfer(self, s: Any) -> None:
        s.A = self._polyline(s.V) if self.verticesV else self._thresholded(s.V)

    def _thresholded(self, v: Any) -> Any:
        a, threshold, width = v, self.effective_threshold, abs(self.VWidth)
        if self.has_threshold:
            a = v - self.AShift
            if possibly(width):
                slope = computed(np.divide, threshold + width - self.AShift - self.AMin, width)
                a = np.where(v < threshold + width, self.AMin + slope * (v - threshold), a)
            a = np.where(v < threshold, self.AMin, a)
        return np.minimum(a, self.AMax) if self.has_ceiling else a

    def _polyline(self, v: Any) -> Any:
        vertices = list(zip(self.verticesV, self.verticesA, strict=True))
        a = vertices[0][1] + self.slopeNegInf * (v - vertices[0][0])
        for (v0, a0), (v1, a1) in itertools.pairwise(vertices):
            if v1 > v0:
                a = np.where(v >= v0, a0 + (a1 - a0) / (v1 - v0) * (v - v0), a)
        return np.where(v >= vertices[-1][0], vertices[-1][1] + self.slopePosInf * (v - vertices[-1][0]), a)
