"""Pooling, and its way back."""

from functools import cached_property
from typing import Any

from petapy.connections.base import Connection
from petapy.connections.layout import FOLLOWS, FollowedLayout, PatchLayout, placed_axes
from petapy.connections.parts import Has
from petapy.core.schema import REQUIRED, Choice, Flag, Reference, on, unread
from petapy.ir.fields import View
from petapy.ir.ops import Op, assign
from petapy.ir.pooling import MOST_WINDOW_CELLS, NO_WINNER, MaxPool, SumPool, Unpool, window_length
from petapy.layers.activity import Window
from petapy.layers.neighbours import around, whole
from petapy.layers.pooling_index import Pooled, PoolingIndexLayer
from petapy.weights.geometry import PatchGeometry

_TYPES = ["maxpooling", "sumpooling", "avgpooling"]
_SPELLINGS = {f"{name[:3]}{gap}{name[3:]}": name for name in _TYPES for gap in " _"}


class WindowedConnection(Connection, abstract=True):
    """Combines the pre neurons whose patches cover a post neuron, each feature by itself."""

    delay = unread((0.0,))
    layout = Has(PatchLayout)

    @property
    def geometry(self) -> PatchGeometry:
        return self.layout.geometry

    @property
    def needs_whole_pre(self) -> bool:
        return self.post.broadcastFlag and self.pre.extent.is_split

    def seen(self, lag: int) -> tuple[list[Op], Window]:
        """The pre layer's activity as far as this rank's windows reach, and the ops that bring it."""
        if self.needs_whole_pre:
            return whole(self.pre, self.pre.published.interior(lag))
        return [], self.pre.published.window(lag, self.geometry.margin)

    def ends(self, source: Window, target: View, accumulate: bool = False) -> dict[str, Any]:
        axes = placed_axes(self.geometry, source.origin, self.post.extent.origin)
        return {"source": source.view, "target": target, "accumulate": accumulate, **axes}

    def sum_ops(self, target: View, accumulate: bool, divisor: float) -> list[Op]:
        ops, source = self.seen(self.lag())
        return [*ops, SumPool(**self.ends(source, target, accumulate), divisor=divisor)]


class PoolingConn(WindowedConnection):
    """Each post neuron gets the maximum, sum or average of the pre neurons whose patches cover it."""

    pvpatchAccumulateType = Choice(REQUIRED, "How a window is combined.", of=_TYPES, aliases=_SPELLINGS)
    needPostIndexLayer = Flag(False, "Record where each maximum came from.")
    postIndexLayerName = Reference(
        REQUIRED, "The PoolingIndexLayer that records it.", to="layers", when=on("needPostIndexLayer")
    )

    @property
    def takes_maximum(self) -> bool:
        return self.pvpatchAccumulateType == "maxpooling"

    @property
    def divisor(self) -> float:
        if self.pvpatchAccumulateType != "avgpooling":
            return 1
        y, x = self.geometry.y, self.geometry.x
        return (y.patch * y.pre / y.post) * (x.patch * x.pre / x.post)

    @cached_property
    def index_layer(self) -> PoolingIndexLayer | None:
        if not self.needPostIndexLayer:
            return None
        if not self.postIndexLayerName:
            raise self.mistake("needPostIndexLayer is set, so postIndexLayerName must name a layer")
        return self.find("postIndexLayerName", PoolingIndexLayer)

    def link(self) -> None:
        pre, post = self.pre, self.post
        if pre.nf != post.nf:
            raise self.mistake(
                f"pooling keeps features apart, but nf is {pre.nf} in {pre.name} and {post.nf} in {post.name}"
            )
        super().link()
        y, x = self.geometry.y.taps, self.geometry.x.taps
        if self.takes_maximum:
            if window_length(y) * window_length(x) > MOST_WINDOW_CELLS:
                raise self.mistake(
                    f"a window of max pooling may have at most {MOST_WINDOW_CELLS} cells", "nxp"
                )
            # Even a margin of zeros can win.
            pre.published.stores_margin |= any(self.geometry.margin)
        if index := self.index_layer:
            if index.size_text != post.size_text:
                message = f"{index.name} is {index.size_text}, but must be like {post.name}, {post.size_text}"
                raise self.mistake(message, "postIndexLayerName")
            if index.pooled:
                message = f"{index.name} already records {index.pooled.name}: give each pooling its own"
                raise self.mistake(message, "postIndexLayerName")
            index.pooled = Pooled(self.name, pre, y, x)

    def deliver_ops(self, target: View, accumulate: bool) -> list[Op]:
        winners = self.index_layer.found if self.index_layer else None
        if not self.takes_maximum:
            no_winners = [assign(winners, NO_WINNER)] if winners else []
            return [*no_winners, *self.sum_ops(target, accumulate, self.divisor)]
        ops, source = self.seen(self.lag())
        skips_zeros = self.pre.sparseLayer and not self.layout.updateGSynFromPostPerspective
        ends = self.ends(source, target, accumulate)
        return [*ops, MaxPool(**ends, ties="last", skips_zeros=skips_zeros, winners=winners)]


class TransposePoolingConn(WindowedConnection):
    """Sends each value back over its window, or after max pooling to the window's winner."""

    # No margins are tied: there are no weights to line up, and a wider one would change the original's indices.
    layout = Has(FollowedLayout)
    pvpatchAccumulateType = Choice(None, FOLLOWS, of=_TYPES, aliases=_SPELLINGS)

    is_transposed = True

    @cached_property
    def original(self) -> PoolingConn:
        return self.find("originalConnName", PoolingConn)

    def link(self) -> None:
        super().link()
        if self.pvpatchAccumulateType not in (None, kind := self.original.pvpatchAccumulateType):
            message = f"pvpatchAccumulateType must be {kind}, as in the original, or be left out"
            self.report(message, "pvpatchAccumulateType")

    def deliver_ops(self, target: View, accumulate: bool) -> list[Op]:
        if not self.original.takes_maximum:
            return self.sum_ops(target, accumulate, self.original.divisor)
        index, reach = self.original.index_layer, self.geometry.margin
        ops, own_winners = ([], index.winners) if index else self._winners_found_again()
        if self.needs_whole_pre:
            (bringing, source), (sharing, winners) = self.seen(self.lag()), whole(self.pre, own_winners)
            ops += bringing
        else:
            source = self.pre.published.window(self.lag(), reach, real_only=True)
            sharing, winners = around(self.pre, own_winners, reach)
        ends = self.ends(source, target, accumulate)
        return [*ops, *sharing, Unpool(**ends, winners=winners.view, keeps_strongest=index is not None)]

    def _winners_found_again(self) -> tuple[list[Op], View]:
        original = self.original
        ops, source = original.seen(original.pre.lag_seen_by(self.post))
        maxima, winners = (self.pre.new_field(name, scratch=True) for name in ("maxima", "winners"))
        return [*ops, MaxPool(**original.ends(source, maxima), winners=winners)], winners
