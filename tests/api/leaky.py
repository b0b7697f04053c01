"""A user's own layer."""

from typing import ClassVar

import petapy
from petapy.plugin import Real


class LeakyLayer(petapy.HyPerLayer):
    keep = Real(0.5, "The fraction of V that a step keeps.")

    extra_state: ClassVar = {"total": 0.0}

    def dynamics(self, s):
        s.V = self.keep * s.V + s.G
        s.total = s.total + s.V
