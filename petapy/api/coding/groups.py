"""The layers and the connection that only a SparseCoder's own models have. They run in one process."""

from dataclasses import dataclass
from functools import cached_property

from petapy.connections.dictionary import DictionaryConn, TiledLayout
from petapy.connections.parts import Has
from petapy.core.schedules import Due
from petapy.core.schema import Integer, Real
from petapy.ir.clips import Clips
from petapy.ir.delivery import Deliver, TapAxis
from petapy.ir.descent import descent
from petapy.ir.ops import Op
from petapy.ir.settling import settling
from petapy.layers.sparse_code import SparseCodeLayer
from petapy.weights.geometry import PatchGeometry
from petapy.weights.tiled import TiledAxis


@dataclass(frozen=True)
class _PlacedAxis(TiledAxis):
    stride: int = 1
    offset: int = 0

    @property
    def taps(self) -> TapAxis:
        return TapAxis(self.stride, 1, self.patch, self.offset)

    def objection(self, name: str) -> str:
        return ""


class _PlacedGeometry(PatchGeometry):
    axis_kind = _PlacedAxis


class _PlacedLayout(TiledLayout):
    yStride = Integer(1, "Rows from one patch to the next.", at_least=1)
    xStride = Integer(1, "Columns from one patch to the next.", at_least=1)
    yOffset = Integer(0, "How far above the post layer the first patch begins.")
    xOffset = Integer(0, "How far to its left.")

    def whole_geometry(self) -> PatchGeometry:
        pre, post = self.owner.pre.size, self.owner.post.size
        geometry = _PlacedGeometry(pre, post, self.nxp, self.nyp)
        geometry.y = _PlacedAxis(pre[0], post[0], self.nyp, self.yStride, self.yOffset)
        geometry.x = _PlacedAxis(pre[1], post[1], self.nxp, self.xStride, self.xOffset)
        geometry.pre_halo = geometry.margin
        return geometry


class PlacedConn(DictionaryConn):
    """A dictionary whose stride and offset are given, so that the layers' sizes are free."""

    layout = Has(_PlacedLayout)


class CoderLayer(SparseCodeLayer):
    """Its batch elements may be overlapping windows on clips. Those of one clip then explain it together."""

    windows = Integer(1, "The batch elements of one clip.", at_least=1)
    frames = Integer(1, "The frames that a window holds along its features.", at_least=1)
    hop = Integer(1, "The frames from one window to the next.", at_least=1)
    hardTau = Real(0.0, "Above 0, the time constant of an LCA with a hard threshold.", at_least=0)

    @cached_property
    def _solving_ops(self) -> list[Op]:
        do_overlap = self.windows > 1 and self.hop < self.frames
        clips = Clips(self.windows, self.frames, self.hop) if do_overlap else None
        if self.hardTau:
            return [*self.problem.clearing_ops(), settling(self.problem, self.hardTau, clips)]
        if not clips:
            return super()._solving_ops
        return [*self.problem.clearing_ops(), descent(self.problem, clips=clips)]


class MatchLayer(CoderLayer):
    """A is each feature's inner product with the input under it."""

    def update_ops(self, due: Due) -> list[Op]:
        problem = self.problem
        weights, y, x = problem.weights.reversed(), problem.y.reversed(), problem.x.reversed()
        return [Deliver(source=problem.input, target=problem.code, weights=weights, y=y, x=x)]
