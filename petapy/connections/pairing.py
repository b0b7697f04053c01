"""What a rule sees of the neurons. The batch shares its weights, so every rank sees all of the batch."""

import math
from functools import cache
from typing import Any

import numpy as np

from petapy.connections.base import Connection
from petapy.ir.expressions import load, take
from petapy.ir.fields import Field, Shape, View, table
from petapy.ir.listed import ListSpikes, SpikeLists
from petapy.ir.ops import HostCall, Op, assign
from petapy.layers.base import Layer


def for_whole_batch(
    connection: Connection,
    values: View,
    ops: list[Op],
    size: Shape | None = None,
    corner: tuple[int, ...] = (0, 0),
) -> View:
    """Dense values of all ranks' batch elements, placed at `corner` among zeros of `size`. Adds to `ops`."""
    context = connection.context
    team, elements, size = context.ranks.batch, context.elements, size or values.shape[1:]
    if team.is_alone and values.is_dense and size == values.shape[1:]:
        return values
    whole = Field(f"{connection.name} pairing", (context.settings.nbatch, *size), values.dtype).view()
    (y, x), (_, ny, nx, _) = corner, values.shape
    ops += [] if team.is_alone else [assign(whole, 0)]
    ops.append(assign(whole[elements.start : elements.stop, y : y + ny, x : x + nx], values))
    ops += context.combine_ops(whole, "sum", team)
    return whole


def for_whole_layer(connection: Connection, layer: Layer, values: View, ops: list[Op]) -> View:
    """A layer's values from all ranks, in a row. Adds to `ops`."""
    context, extent = connection.context, layer.extent
    if not extent.is_split:
        return for_whole_batch(connection, values, ops).in_a_row()
    whole = Field(values.field.name, (extent.local[0], 1, 1, math.prod(layer.size)), values.dtype).view()
    neurons = cache(lambda: np.concatenate(context.ranks.space.gather_all(extent.neurons())))

    def gather(step: int) -> None:
        parts = context.ranks.space.gather_all(context.backend.read(values, step).reshape(whole.shape[0], -1))
        gathered = np.empty(whole.shape, whole.dtype)
        gathered[:, 0, 0, neurons()] = np.concatenate(parts, axis=1)
        context.backend.write(whole, gathered, step)

    ops.append(HostCall(gather, (values, whole)))
    return for_whole_batch(connection, whole, ops)


def at_post_neurons(connection: Connection, layer: Layer, values: View, ops: list[Op]) -> Any:
    """An expression for this rank's post neurons in a row, from a layer of their size or of one neuron."""
    post = connection.post.extent
    if (layer.extent.local, layer.extent.spread) == (post.local, post.spread):
        return load(for_whole_batch(connection, values, ops).in_a_row())
    whole = for_whole_layer(connection, layer, values, ops)
    if whole.shape[3] == 1:
        return load(whole)
    return take(whole, 0, 0, table("post neurons", post.neurons().astype(np.int32), 3))


def spikes_of(name: str, values: View, ops: list[Op]) -> SpikeLists:
    """The values that are not zero. Adds to `ops`."""
    lists = SpikeLists.new(name, values.shape[0], values.size // values.shape[0], slots=1)
    ops.append(ListSpikes(source=values, lists=lists))
    return lists


class Arrivals:
    """The pre layer's spikes in the whole batch, as they reach a connection with these lags."""

    def __init__(self, connection: Connection, lags: range) -> None:
        self._context, self._own, self._lags = connection.context, connection.pre.spike_history.lists, lags
        self._is_gathered = not self._context.ranks.batch.is_alone
        self.lists = self._own
        self._latest = -len(lags)
        if self._is_gathered:
            batch, neurons = self._context.settings.nbatch, math.prod(connection.pre.size)
            self.lists = SpikeLists.new(f"{connection.name} arriving", batch, neurons, len(lags))

    def at(self, lags: range) -> range:
        """Where `lists` has the spikes of these lags of the pre layer."""
        start = lags.start - self._lags.start * self._is_gathered
        return range(start, start + len(lags))

    def ops(self) -> list[Op]:
        return [HostCall(self.catch_up, (*self._own, *self.lists))] if self._is_gathered else []

    def catch_up(self, step: int) -> None:
        """Gather the spikes of this step, and of those earlier ones in which `ops` did not run."""
        if self._is_gathered:
            for missed in range(max(self._latest, step - len(self._lags)) + 1, step + 1):
                self._gather(missed)
            self._latest = step

    def _gather(self, step: int) -> None:
        backend, own = self._context.backend, self._own.at(self._lags.start)
        longest = max(1, backend.read(own.count, step).max())
        parts = [backend.read(view[:, :, :, :longest], step) for view in own]
        for rank, theirs in enumerate(self._context.ranks.batch.gather_all(parts)):
            for view, part in zip(self.lists, theirs, strict=True):
                place = view[rank * len(part) : (rank + 1) * len(part), :, :, : part.shape[3]]
                backend.write(place, part, step)
