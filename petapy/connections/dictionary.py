"""DictionaryConn: the features of a sparse code, which may learn."""

from petapy.connections.clocks import BY_PERIOD
from petapy.connections.hyper import HyPerConn
from petapy.connections.layout import PatchLayout
from petapy.connections.parts import Has
from petapy.connections.rules.turning import Turning
from petapy.core.schema import Integer, Real, Variant, unread
from petapy.core.variation import SCHEDULES
from petapy.layers.base import EVERY_STEP
from petapy.layers.channels import CHANNELS
from petapy.weights.initializers import Initializer
from petapy.weights.normalizers import Normalizer
from petapy.weights.tiled import TiledGeometry


class TiledLayout(PatchLayout):
    geometry_kind = TiledGeometry


class DictionaryConn(HyPerConn):
    """Features from a code to its residual, of any size and stride. If plastic, each turns by a set distance."""

    channelCode = Integer(
        -1, "-1 delivers nothing. 0 adds the reconstruction, 1 subtracts it.", at_least=-1, below=CHANNELS
    )
    sharedWeights = unread(True)
    numAxonalArbors = unread(1)
    layout = Has(TiledLayout)
    weightInitType = Variant("GaussianRandomWeight", "How the weights start.", of=Initializer)
    normalizeMethod = Variant(
        "normalizeL2", "How patches are normalised; none for not at all.", of=Normalizer
    )
    weightUpdatePeriod = Real(EVERY_STEP, "Time between updates.", when=BY_PERIOD, varies=SCHEDULES)
    rule = Has(Turning)
