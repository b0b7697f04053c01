"""Weights in patches that learn by spike-timing-dependent plasticity."""

from petapy.connections.clocks import LearningClock
from petapy.connections.hyper import HyPerConn
from petapy.connections.parts import Has
from petapy.connections.rules.patch_timing import PatchSpikeTiming
from petapy.core.schema import Variant, unread
from petapy.layers.base import EVERY_STEP
from petapy.weights.normalizers import Normalizer


class STDPConn(HyPerConn):
    """Weights in patches that learn from the timing of pairs of spikes, in every step."""

    clock = Has(LearningClock)
    rule = Has(PatchSpikeTiming)

    normalizeMethod = Variant("none", "How patches are normalised after each step.", of=Normalizer)
    triggerLayerName = unread("")
    triggerOffset = unread(0.0)
    weightUpdatePeriod = unread(EVERY_STEP)
    initialWeightUpdateTime = unread(0.0)
