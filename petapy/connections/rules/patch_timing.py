"""Spike-timing-dependent plasticity of weights in patches."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from petapy.connections.pairing import for_whole_batch, spikes_of
from petapy.connections.rules.spike_rule import EVENT_OF, Event
from petapy.connections.rules.spike_timing import SpikeTiming
from petapy.connections.sums import PatchSums
from petapy.core.exact_state import ExactFrames
from petapy.core.quantities import planned
from petapy.core.schema import INT32_MAX
from petapy.core.state import Frames, StateEntry
from petapy.ir.expressions import cast, load
from petapy.ir.fields import Field, View
from petapy.ir.listed import SpikeLists
from petapy.ir.ops import Map, Op, Output
from petapy.ir.visiting import Ends, Fan, Visited, VisitSynapses, incoming_fan, spike_value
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

    def keep_arrivals(self) -> None:
        self.owner.pre.published.reserve_delay(max(map(self.owner.lag, range(self.owner.arbors))))

    def own_weights(self) -> list[np.ndarray]:
        return [self.context.read(self.owner.weights.field.view())]

    def paused(self) -> None:
        """Spikes from before a pause must not pair with those after it."""
        for memory in (*self.pre_traces, self.post_trace):
            self.context.write(memory.field.view(), 0)

    def _like_activity(self, layer: Layer, name: str, dtype: type = np.float32) -> PublishedActivity:
        """A value for each neuron of a layer, and for each cell that the layer stores around them."""
        model = layer.published
        values = PublishedActivity(
            self.context, f"{self.owner.name} {name}", layer.extent, model.mirrors, model.stores_margin, dtype
        )
        values.require_margin(model.margin)
        values.require_neighbours(model.halo)
        return values

    @cached_property
    def pre_traces(self) -> list[PublishedActivity]:
        return [
            self._like_activity(self.owner.pre, "pre trace", np.float64) for _ in range(self.owner.arbors)
        ]

    @cached_property
    def rounded_pre_traces(self) -> list[PublishedActivity]:
        return [self._like_activity(self.owner.pre, "rounded pre trace") for _ in range(self.owner.arbors)]

    @cached_property
    def post_trace(self) -> PublishedActivity:
        return self._like_activity(self.owner.post, "post trace", np.float64)

    @cached_property
    def earlier_post_trace(self) -> PublishedActivity:
        return self._like_activity(self.owner.post, "earlier post trace")

    def pairing_windows(self, arbor: int) -> tuple[Window, Window, Window, Window]:
        """The arriving spikes and their trace, then the post spikes and theirs."""
        return (
            self.owner.source(arbor),
            self.rounded_pre_traces[arbor].window(0, self.owner.geometry.margin),
            self.owner.post.published.window(0, self._post_reach, real_only=True),
            self.earlier_post_trace.window(0, self._post_reach, real_only=True),
        )

    def update_ops(self) -> list[Op]:
        return self._update

    @planned
    def _update(self) -> list[Op]:
        pre, post = self.owner.pre.published.field, self.owner.post.published.field
        ops: list[Op] = [
            self._trace_op(
                "preTrace", memory, pre.view(self.owner.lag(arbor)), self.rounded_pre_traces[arbor]
            )
            for arbor, memory in enumerate(self.pre_traces)
        ]
        ops.append(self._trace_op("postTrace", self.post_trace, post.view(), self.earlier_post_trace))
        return ops + (self._shared_ops() if self.owner.shared else self._per_spike_ops())

    def _trace_op(self, name: str, trace: PublishedActivity, spikes: View, rounded: PublishedActivity) -> Map:
        """`rounded` gets what the other side's spikes meet. Only a pre trace has this step's spikes by then."""
        variable, spike, memory, met = (
            self.variables[name],
            load(spikes),
            trace.field.view(),
            rounded.field.view(),
        )
        before = variable.after_step(load(memory), self.context.dt)
        after = self.traced.bound(EVENT_OF[variable.side], [name], {name: before, "spike": spike}.get)[name]
        value: Any = np.where(spike != 0, after, before)
        copy = cast(value if variable.side == "pre" else before, met.dtype)
        return Map(memory.shape, (Output(memory, value), Output(met, copy)))

    def _per_spike_ops(self) -> list[Op]:
        """Patches are taken as listed synapses, so that only those of active neurons are visited."""
        geometry, ops = self.owner.geometry, list[Op]()
        if (entries := geometry.num_patches * geometry.patch_size) > INT32_MAX:
            raise self.mistake(
                f"one process can hold {INT32_MAX} weights of an arbor: split the image over ranks"
            )
        pre_origin = int(geometry.positions(0)[0]), int(geometry.positions(1)[0])
        # One more row, which stays silent, stands for all that lies outside the post layer.
        _, ny, nx, nf = (windows := self.pairing_windows(0)[2:])[0].view.shape
        post, post_trace = (for_whole_batch(self.owner, x.view, ops, (ny + 1, nx, nf)) for x in windows)
        fired, (outgoing, incoming) = spikes_of(self.owner.name, post, ops), self._fans
        for arbor in range(self.owner.arbors):
            pre, pre_trace = (
                for_whole_batch(
                    self.owner, view, ops, geometry.extended_shape, tuple(np.subtract(origin, pre_origin))
                )
                for view, origin in self.pairing_windows(arbor)[:2]
            )
            weights = self.owner.weights.field.view()[:, arbor : arbor + 1].reshape(1, 1, 1, entries)
            arrived = spikes_of(self.owner.name, pre, ops)
            ops.append(self._visit("on_pre", arrived, outgoing, weights, postTrace=post_trace))
            ops.append(self._visit("on_post", fired, incoming, weights, preTrace=pre_trace))
        return ops

    @cached_property
    def _fans(self) -> tuple[Fan, Fan]:
        return _as_lists(self.owner.name, self.owner.geometry, self.pairing_windows(0)[2])

    def _visit(self, event: Event, spikes: SpikeLists, fan: Fan, weights: View, **traces: View) -> Op:
        meanings = {name: Visited(view.in_a_row(), "other") for name, view in traces.items()}
        meanings |= {"W": Visited(weights, "synapse"), "spike": spike_value(spikes, range(1))}
        changed = self.traced.bound(event, ["W"], meanings.get)["W"]
        outputs = self.weight_outputs(weights, meanings["W"], changed)
        return VisitSynapses(spikes=spikes, fan=fan, outputs=tuple(outputs))

    def _shared_ops(self) -> list[Op]:
        summing, terms = PairSums(self).terms()
        changing = [(x, self.weight_outputs(x, load(x), load(x) + change)) for x, change in terms]
        return [*summing, *(Map(weights.shape, tuple(outputs)) for weights, outputs in changing)]

    def _trace_state(self, suffix: str, layer: Layer, traces: list[PublishedActivity]) -> Frames:
        margin: Margin = layer.published.margin if layer.fills_margin else (0, 0)
        views = [memory.window(0, margin).view for memory in traces]
        return ExactFrames(f"{self.owner.name}_{suffix}", views, replace(layer.extent.spread, margin=margin))

    def state(self) -> Iterator[StateEntry]:
        yield self._trace_state("preTrace", self.owner.pre, self.pre_traces)
        yield self._trace_state("postTrace", self.owner.post, [self.post_trace])

    def loaded(self) -> None:
        self.context.run([op for x in [*self.pre_traces, self.post_trace] for op in x.margin_ops()])


def _as_lists(name: str, geometry: PatchGeometry, post: Window) -> tuple[Fan, Fan]:
    """The entries of each patch, and those onto each neuron of the window.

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

    def ends() -> Ends:
        return Ends(np.arange(entries, dtype=np.int32) // size, find_targets())

    starts = listed("starts", geometry.num_patches + 1, lambda: np.arange(0, entries + 1, size))
    outgoing = Fan(runs=starts, others=listed("targets", entries, find_targets))
    return outgoing, incoming_fan(name, ends, (geometry.num_patches, neurons + nx * nf), entries)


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
