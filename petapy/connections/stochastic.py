"""Stochastic delivery: its streams, and how ranks share them.

A stream serves all batch elements in turn. A rank with only some elements skips the draws of the others.
A rank with only a part of the image makes all the draws of each stream that it needs.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from petapy.connections.base import Connection
from petapy.connections.layout import placed_axes
from petapy.core.random import Streams
from petapy.core.state import RandomFrames, StateEntry
from petapy.ir.expressions import load
from petapy.ir.fields import Field, View, table
from petapy.ir.ops import HostCall, Op, assign, reduce
from petapy.ir.release import AddressedWeights, ReleaseBySource, ReleaseByTarget
from petapy.ir.taus import COMPONENTS, skipped
from petapy.layers.activity import NO_MARGIN, Extent, Window
from petapy.parallel.team import Margin
from petapy.weights.geometry import PatchGeometry
from petapy.weights.weights import Weights


def _by_feature(places: np.ndarray, neurons: View) -> View:
    """A place for each neuron that depends only on its feature."""
    values = table("places of features", places.astype(np.int64), 3)
    return replace(values, shape=(1, *neurons.shape[1:]), strides=(0, 0, 0, 1))


def synapses(weights: Weights, arbor: int, pre: Window, post: Window) -> AddressedWeights:
    """One arbor, between views of the layers that the weights were made for."""
    if weights.shared:
        taps = weights.filter(arbor)
        sources, targets = _by_feature(taps.sources, pre.view), _by_feature(taps.targets, post.view)
        return AddressedWeights(weights.field, sources, taps.rows, taps.columns, targets)
    geometry, patches = weights.geometry, weights.patches(arbor, *pre)

    def starts() -> np.ndarray:
        numbers = patches.table.select(weights.lookup.reshape(-1), 0)
        return patches.offset + numbers.astype(np.int64) * geometry.patch_size

    rows, columns = (
        np.arange(axis.taps.taps) // axis.cell * stride
        for axis, stride in zip([geometry.y, geometry.x], geometry.patch_strides, strict=False)
    )
    sources = Field(f"{weights.name} patch starts", patches.table.shape, np.int64, contents=starts).view()
    return AddressedWeights(
        weights.field, sources, rows, columns, _by_feature(np.arange(geometry.nfp), post.view)
    )


class StochasticDelivery:
    """Has a stream for each neuron of one layer, out to `reach`. Seeds are numbered with the layer's `margin`."""

    def __init__(
        self, connection: Connection, geometry: PatchGeometry, extent: Extent, margin: Margin, reach: Margin
    ) -> None:
        self.connection, self.context, self.geometry = connection, connection.context, geometry
        first_seed, shape = self.context.seeds.take(extent.count(margin)), (1, *extent.extended(reach)[1:])

        def seeds() -> np.ndarray:
            y, x = margin[0] - reach[0], margin[1] - reach[1]
            indices = extent.indices(margin)[0, y : y + shape[1], x : x + shape[2]]
            return first_seed + indices % (extent.count(margin) // extent.whole[0])

        self.streams = list(Streams(connection.name, shape, seeds).operands.values())
        self.spread = replace(extent.spread, by_batch=False, margin=reach)
        self._ops: dict[View, list[Op]] = {}

    def ops(
        self, sources: list[Window], target: View, accumulate: bool, weights: Weights, transposed: bool
    ) -> list[Op]:
        """`sources` has a window of the pre layer for each arbor."""
        if target not in self._ops:
            post, self._ops[target] = Window(target, self.connection.post.extent.origin), []
            for arbor, pre in enumerate(sources):
                between = (
                    synapses(weights, arbor, post, pre).reversed()
                    if transposed
                    else synapses(weights, arbor, pre, post)
                )
                axes = placed_axes(self.geometry, pre.origin, post.origin)
                self._ops[target] += self.release_ops(
                    pre.origin, source=pre.view, target=target, weights=between, dt=self.context.dt, **axes
                )
        return [*([] if accumulate else [assign(target, 0)]), *self._ops[target]]

    def release_ops(self, source_origin: tuple[int, int], **arguments: Any) -> list[Op]:
        """One arbor's delivery, given the op's arguments that do not depend on the perspective."""
        raise NotImplementedError

    def skip(self, streams: tuple[View, ...], draws: np.ndarray, step: int) -> None:
        backend = self.context.backend
        for name, view in zip(COMPONENTS, streams, strict=True) if draws.any() else ():
            backend.write(view, skipped(name, backend.read(view, step), draws), step)

    def state(self) -> Iterator[StateEntry]:
        yield RandomFrames(f"{self.connection.name}_rand_state", self.streams, self.spread, optional=True)


class PrePerspective(StochasticDelivery):
    """Only active neurons draw, so the ranks of a split batch tell each other how often each was."""

    def __init__(self, connection: Connection, geometry: PatchGeometry) -> None:
        pre = connection.pre
        super().__init__(connection, geometry, pre.extent, pre.published.margin, geometry.margin)

    def release_ops(self, source_origin: tuple[int, int], **arguments: Any) -> list[Op]:
        pre, post, (_, ny, nx, _) = self.connection.pre, self.connection.post, arguments["source"].shape
        y, x = (source_origin[axis] - pre.extent.origin[axis] + self.spread.margin[axis] for axis in (0, 1))
        streams = tuple(words[:, y : y + ny, x : x + nx] for words in self.streams)
        rows, columns = (range(-post.extent.origin[n], post.size[n] - post.extent.origin[n]) for n in (0, 1))
        release = ReleaseBySource(streams=streams, rows=rows, columns=columns, **arguments)
        return [release] if self.context.ranks.batch.is_alone else self._in_turn(release, source_origin)

    def _in_turn(self, release: ReleaseBySource, source_origin: tuple[int, int]) -> list[Op]:
        geometry, team, streams = self.geometry, self.context.ranks.batch, release.streams
        rows, columns = (
            axis.in_use(first + np.arange(length)).sum(1)
            for axis, first, length in zip(
                [geometry.y, geometry.x], source_origin, streams[0].shape[1:3], strict=True
            )
        )
        draws_if_active = np.outer(rows, columns)[None, :, :, None] * geometry.nfp
        active = Field(f"{self.connection.name} active", streams[0].shape, np.float64, scratch=True).view()
        by_rank: list[np.ndarray] = []

        def skip_ranks(ranks: slice, step: int) -> None:
            self.skip(streams, sum(by_rank[ranks]) * draws_if_active, step)

        def skip_earlier(step: int) -> None:
            by_rank[:] = team.gather_all(self.context.backend.read(active, step).astype(np.int32))
            skip_ranks(slice(team.rank), step)

        return [
            reduce("sum", active, load(release.source) != 0),
            HostCall(skip_earlier, (active, *streams)),
            release,
            HostCall(lambda step: skip_ranks(slice(team.rank + 1, None), step), streams),
        ]


class PostPerspective(StochasticDelivery):
    """Every neuron makes the same number of draws for each batch element."""

    def __init__(self, connection: Connection, geometry: PatchGeometry) -> None:
        super().__init__(connection, geometry, connection.post.extent, NO_MARGIN, NO_MARGIN)

    def release_ops(self, source_origin: tuple[int, int], **arguments: Any) -> list[Op]:
        release, elements = ReleaseByTarget(streams=tuple(self.streams), **arguments), self.context.elements
        window = math.prod(axis.taps // axis.source_step for axis in (release.y, release.x))
        draws = np.array(window * self.connection.pre.nf)

        def skipping(count: int) -> list[Op]:
            call = HostCall(lambda step: self.skip(release.streams, count * draws, step), release.streams)
            return [call] if count else []

        return [*skipping(elements.start), release, *skipping(self.context.settings.nbatch - elements.stop)]
