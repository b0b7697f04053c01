"""Layers whose V is a simple function of their input."""

from typing import Any, ClassVar

import numpy as np

from petapy.core.quantities import computed
from petapy.core.schema import Real, unread
from petapy.layers.ann import ANNLayer
from petapy.layers.hyper import HyPerLayer
from petapy.modelfile.document import INFINITY


class ANNErrorLayer(ANNLayer):
    """An ANNLayer whose V is the net input times a constant."""

    errScale = Real(1.0, "The constant.")

    def dynamics(self, s: Any) -> None:
        s.V = self.errScale * s.G


def _kept(dt: Any, integration_time: Any) -> Any:
    return np.exp(-dt / integration_time)


class LeakyIntegrator(ANNLayer):
    """An ANNLayer whose V decays, and gains the net input at each update."""

    integrationTime = Real(INFINITY, "The time in which V falls by a factor of e.")

    def dynamics(self, s: Any) -> None:
        s.V = computed(_kept, s.dt, self.integrationTime) * s.V + s.G


class ChannelLayer(HyPerLayer, abstract=True):
    """Its equation reads the first few channels one by one, in place of the net input."""

    channelIndices = unread(())
    channelCoefficients = unread(())

    channels_read: ClassVar[int] = 2

    def uses_channel(self, channel: int) -> bool:
        return channel < self.channels_read

    def allocate(self) -> None:
        super().allocate()
        if self.channels_read > 1 and not any(sender.channelCode > 0 for sender in self.senders):
            raise self.mistake("it needs a connection with channelCode = 1")


class ANNSquaredLayer(ChannelLayer, ANNLayer):
    """An ANNLayer whose V is the square of channel 0."""

    channels_read = 1

    def dynamics(self, s: Any) -> None:
        s.V = s.G0 * s.G0


class PtwiseProductLayer(ChannelLayer, ANNLayer):
    """An ANNLayer whose V is channel 0 times channel 1."""

    def dynamics(self, s: Any) -> None:
        s.V = s.G0 * s.G1


class PtwiseQuotientLayer(ChannelLayer):
    """V and A are channel 0 divided by channel 1. Division by zero gives infinity or NaN."""

    def dynamics(self, s: Any) -> None:
        s.V = s.G0 / s.G1
