"""Other ways than the plain LCA to descend to a sparse code."""

from typing import Any, ClassVar

import numpy as np

from petapy.core.quantities import ever
from petapy.core.schema import Real
from petapy.layers.lca import DescendingLayer, HyPerLCALayer
from petapy.modelfile.document import INFINITY


class MomentumLCALayer(HyPerLCALayer):
    """A HyPerLCALayer whose V also gains a fraction of the drive of the update before."""

    LCAMomentumRate = Real(0.0, "The fraction.")

    extra_state: ClassVar = {"prevDrive": 0.0}

    def dynamics(self, s: Any) -> None:
        decay, drive = self.decay_and_drive(s)
        s.V = decay * s.V + drive + self.LCAMomentumRate * s.prevDrive
        s.prevDrive = drive


class ISTALayer(DescendingLayer):
    """Iterative shrinkage: V follows the net input, less VThresh times the sign of A."""

    def check_values(self) -> None:
        super().check_values()
        if not self.has_threshold or ever(abs(self.VThresh) >= INFINITY):
            raise self.mistake("it needs a finite VThresh, and no verticesV", "VThresh")

    def dynamics(self, s: Any) -> None:
        s.V = s.V + s.h.astype(np.float32) * (s.G - self.effective_threshold * np.sign(s.A))
