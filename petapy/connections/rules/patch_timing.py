"""Spike-timing-dependent plasticity of weights in patches."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from petapy.connections.pairing import for_whole_batch
from petapy.connections.rules.spike_timing import SpikeTiming
from petapy.connections.sums import PatchSums
from petapy.core.quantities import planned
from petapy.core.schema import INT32_MAX
from petapy.core.state import Frames, StateEntry
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op, trace
from petapy.ir.sparse import Incoming, Outgoing, starts_of
from petapy.layers.activity import PublishedActivity, Window
from petapy.layers.base import Layer
from petapy.parallel.team import Margin
from petapy.weights.geometry import PatchGeometry


class PatchSpikeTiming(SpikeTiming):
    @property
    def _post_reach(self) -> Margin:
        """A rank keeps up whole patches of its own, but for shared ones adds only what its neurons teach."""
        return (0, 0) if self.owner.shared else self.owner.geometry.patch_shape[:2]

    def link(self) -> None:
        super().link()
        self.owner.post.published.require_neighbours(self._post_reach)

    def reserve(self) -> None:
        super().reserve()
        if self.may_wake:
            self.owner.post.published.require_neighbours(self._post_reach)

    def traces(self) -> list[View]:
        return [memory.field.view() for memory in (*self.pre_traces, self.post_trace)]

    def _like_activity(self, layer: Layer, name: str) -> PublishedActivity:
        """A value for each neuron of a layer, and for each cell that the layer stores around them."""
        model = layer.published
        values = PublishedActivity(
            self.context, f"{self.owner.name} {name}", layer.extent, model.mirrors, model.stores_margin
        )
        values.require_margin(model.margin)
        values.require_neighbours(model.halo)
        return values

    @cached_property
    def pre_traces(self) -> list[PublishedActivity]:
        return [self._like_activity(self.owner.pre, "pre trace") for _ in range(self.owner.arbors)]

    @cached_property
    def post_trace(self) -> PublishedActivity:
        return self._like_activity(self.owner.post, "post trace")

    @cached_property
    def earlier_post_trace(self) -> PublishedActivity:
        return self._like_activity(self.owner.post, "earlier post trace")

    def pairing_windows(self, arbor: int) -> tuple[Window, Window, Window, Window]:
        """The arriving spikes and their trace, then the post spikes and theirs."""
        return (
            self.owner.source(arbor),
            self.pre_traces[arbor].window(0, self.owner.geometry.margin),
            self.owner.post.published.window(0, self._post_reach, real_only=True),
            self.earlier_post_trace.window(0, self._post_reach, real_only=True),
        )

    def update_ops(self) -> list[Op]:
        return self._update

    @planned
    def _update(self) -> list[Op]:
        pre, post = self.owner.pre.published.field, self.owner.post.published.field
        ops: list[Op] = [
            self.pre_trace_op(memory.field.view(), pre.view(self.owner.lag(arbor)))
            for arbor, memory in enumerate(self.pre_traces)
        ]
        earlier = self.earlier_post_trace.field.view()
        ops.append(self.post_trace_op(self.post_trace.field.view(), post.view(), earlier))
        return ops + (self._shared_ops() if self.owner.shared else self._per_spike_ops())

    def _per_spike_ops(self) -> list[Op]:
        """Patches are taken as listed synapses, so that only those of active neurons are visited."""
        geometry, ops = self.owner.geometry, list[Op]()
        if geometry.num_patches * geometry.patch_size > INT32_MAX:
            raise self.mistake(
                f"one process can hold {INT32_MAX} weights of an arbor: split the image over ranks"
            )
        pre_origin = int(geometry.positions(0)[0]), int(geometry.positions(1)[0])
        post, post_trace = self.pairing_windows(0)[2:]
        # One more row, which stays silent, stands for all that lies outside the post layer.
        _, ny, nx, nf = post.view.shape
        post_views = [for_whole_batch(self.owner, x.view, ops, (ny + 1, nx, nf)) for x in (post, post_trace)]
        starts, targets, incoming = _as_lists(self.owner.name, geometry, post)
        for arbor in range(self.owner.arbors):
            pre_views = [
                for_whole_batch(
                    self.owner, view, ops, geometry.extended_shape, tuple(np.subtract(origin, pre_origin))
                )
                for view, origin in self.pairing_windows(arbor)[:2]
            ]
            weights = self.owner.weights.field.view()[:, arbor : arbor + 1].reshape(1, 1, 1, targets.size)
            synapses = Outgoing(starts, targets, weights)
            ops.append(self.pairing_op([*pre_views, *post_views], synapses, incoming))
        return ops

    def _shared_ops(self) -> list[Op]:
        summing, terms = PairSums(self).terms()
        return [*summing, *(trace(self._change, W=weights, dW=change) for weights, change in terms)]

    def _change(self, s: Any) -> None:
        s.W = np.where(s.dW != 0, np.clip(s.W + s.dW, self.minWeight, self.maxWeight), s.W)

    def _trace_state(self, suffix: str, layer: Layer, traces: list[PublishedActivity]) -> Frames:
        margin: Margin = layer.published.margin if layer.fills_margin else (0, 0)
        views = [memory.window(0, margin).view for memory in traces]
        return Frames(f"{self.owner.name}_{suffix}", views, replace(layer.extent.spread, margin=margin))

    def state(self) -> Iterator[StateEntry]:
        yield self._trace_state("preTrace", self.owner.pre, self.pre_traces)
        yield self._trace_state("postTrace", self.owner.post, [self.post_trace])

    def loaded(self) -> None:
        self.context.run([op for x in [*self.pre_traces, self.post_trace] for op in x.margin_ops()])


def _as_lists(name: str, geometry: PatchGeometry, post: Window) -> tuple[View, View, Incoming]:
    """Where each patch starts, each entry's neuron in the window, and each of those neurons' entries.

    An entry that misses the window gets the number after the window's last. All is made when first used.
    """
    (_, ny, nx, nf), size = post.view.shape, geometry.patch_size
    neurons, entries = ny * nx * nf, geometry.num_patches * size

    def find_targets() -> np.ndarray:
        y, x = (
            axis.start(geometry.positions(number))[:, None] + np.arange(axis.patch) - post.origin[number]
            for number, axis in enumerate([geometry.y, geometry.x])
        )
        y, x = y[:, None, None, :, None, None], x[None, :, None, None, :, None]
        numbers = np.where(
            (y >= 0) & (y < ny) & (x >= 0) & (x < nx), (y * nx + x) * nf + np.arange(nf), neurons
        )
        return np.broadcast_to(numbers, (*geometry.extended_shape, *geometry.patch_shape)).reshape(-1)

    def listed(purpose: str, length: int, contents: Callable[[], np.ndarray]) -> View:
        return Field(f"{name} {purpose}", (1, 1, 1, length), np.int32, contents=contents).view()

    by_target = cache(lambda: np.argsort(find_targets(), kind="stable").astype(np.int32))
    with_silent_row = neurons + nx * nf
    incoming = Incoming(
        listed("incoming starts", with_silent_row + 1, lambda: starts_of(find_targets(), with_silent_row)),
        listed("sources", entries, lambda: by_target() // size),
        listed("entries", entries, by_target),
    )
    starts = listed("starts", geometry.num_patches + 1, lambda: np.arange(0, entries + 1, size))
    return starts, listed("targets", entries, find_targets), incoming


class PairSums(PatchSums):
    """For shared weights: Hebbian sums in which each side's spikes meet the other side's trace."""

    def __init__(self, rule: PatchSpikeTiming) -> None:
        super().__init__(rule.owner)
        self.rule = rule

    def _pairs(self) -> Iterator[tuple[int, Window, Window, bool]]:
        for arbor in range(self.connection.arbors):
            pre, pre_trace, post, post_trace = self.rule.pairing_windows(arbor)
            yield arbor, pre_trace, post, False
            yield arbor, pre, post_trace, True
