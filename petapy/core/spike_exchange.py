"""The one exchange in which the ranks share the spikes of all layers, as seldom as the shortest delay allows."""

import itertools
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from petapy.backends.base import Program
from petapy.backends.host import HostBackend
from petapy.ir.fields import Field, View, table
from petapy.ir.listed import SpikeLists
from petapy.ir.mail import HEAD_WORDS, PostSpikes, TakeSpikes, all_places
from petapy.ir.ops import HostCall, Op, assign

# All ranks send as many words, which are this much more than the longest message of the latest exchanges.
_HEADROOM = 1.25
_EXCHANGES_REMEMBERED = 64
_FEWEST_WORDS = 16


class Correspondent(NamedTuple):
    """A layer that is split. `own` has this step's spikes of this rank's `neurons`, and `lists` are the whole."""

    own: SpikeLists
    neurons: Callable[[], np.ndarray]
    lists: SpikeLists
    # Each gives the lags at which one reader on this rank needs the lists.
    readers: list[Callable[[], Iterable[int]]]

    def shortest_lag(self) -> int:
        return min([self.lists.count.field.slots, *(lag for lags in self.readers for lag in lags())])


class SpikeExchange:
    """Between two stretches of steps, every rank has all spikes so far. Every rank must make the same calls."""

    def __init__(self, context: Any) -> None:
        self.context = context
        self.layers: list[Correspondent] = []
        self._words = self._longest = _FEWEST_WORDS
        self._exchanges = 0
        self._route = cache(self._new_route)

    def join(self, layer: Correspondent) -> int:
        """While the model is allocated. Gives the layer's number."""
        self.layers.append(layer)
        return len(self.layers) - 1

    @cached_property
    def _message(self) -> View:
        """It has room for whole rings. A rank's share of a layer is at most one above the mean."""
        ranks, words = self.context.ranks.space.grid.size, 1
        for layer in self.layers:
            places, *_, neurons = all_places(layer.lists).neurons.shape
            words += places * (HEAD_WORDS + 2 * (neurons // ranks + 1))
        return Field("spikes to send", (1, 1, 1, max(words, _FEWEST_WORDS)), np.int32).view()

    @cached_property
    def _inbox(self) -> View:
        words = 1 + self.context.ranks.space.grid.size * self._message.size
        return Field("spikes received", (1, 1, 1, words), np.int32).view()

    def post_op(self, number: int) -> PostSpikes:
        own, neurons, lists, _ = self.layers[number]
        slots, shape = lists.count.field.slots, lists.count.shape
        places = Field(
            "places",
            shape,
            np.int32,
            slots=slots,
            contents=lambda: np.arange(slots * shape[0]).reshape(slots, *shape),
        )
        return PostSpikes(
            layer=number,
            own=own,
            numbers=table("own neurons", neurons().astype(np.int32), 3),
            places=places.view(),
            counts=lists.count,
            message=self._message,
        )

    @cached_property
    def _take(self) -> Program:
        ranks = self.context.ranks.space.grid.size
        taking = [
            TakeSpikes(layer=number, ranks=ranks, inbox=self._inbox, lists=all_places(layer.lists))
            for number, layer in enumerate(self.layers)
        ]
        return self.context.backend.bind([*taking, assign(self._message[:, :, :, :1], 0)])

    def _new_route(self, words: int) -> Callable[[], int]:
        """Brings so many words of each rank's message into the inbox, and gives the length of the longest."""
        backend, team = self.context.backend, self.context.ranks.space
        message, inbox = self._message[:, :, :, :words], self._inbox[:, :, :, : 1 + team.grid.size * words]
        reach = backend.array if isinstance(backend, HostBackend) else backend.read
        sent, received = reach(message).reshape(-1), reach(inbox).reshape(-1)
        share, cells, counts = (
            team.sharing(sent, received[1:], "spikes"),
            received.data,
            received.data[1::words],
        )

        def in_place() -> int:
            share()
            cells[0] = words
            return 1 + max(counts)

        def through_host() -> int:
            sent[:] = backend.read(message).reshape(-1)
            length = in_place()
            backend.write(inbox, received)
            return length

        return in_place if isinstance(backend, HostBackend) else through_host

    def _fit(self) -> None:
        """To one of a few lengths, so that there are few routes."""
        words = _FEWEST_WORDS
        while words < _HEADROOM * self._longest:
            words += words // 4
        self._words = min(words, self._message.size)

    def exchange(self, _step: int = 0) -> None:
        """Deliver all that has been posted. If a message does not fit, all ranks see that and send again."""
        length = self._route(self._words)()
        if length > self._longest:
            self._longest = length
            if length > self._words:
                self._fit()
                self._route(self._words)()
        self._take(0, 1)
        self._exchanges += 1
        if self._exchanges % _EXCHANGES_REMEMBERED == 0:
            self._fit()
            self._longest = 0

    @cached_property
    def exchange_op(self) -> HostCall:
        return HostCall(self.exchange, (self._message, *(view for x in self.layers for view in x.lists)))

    def bind(self, ops: list[Op]) -> Program:
        """The steps, cut wherever a rank would need spikes that it does not have yet."""
        if not self.layers:
            return self.context.backend.bind(ops)
        own = [layer.shortest_lag() for layer in self.layers]
        lags = self.context.ranks.space.combine(np.array(own), "min").tolist()
        planned, is_waiting = list[Op](), False
        for are_posts, neighbours in itertools.groupby(ops, lambda op: isinstance(op, PostSpikes)):
            group: list[Any] = list(neighbours)
            planned += group
            if are_posts and not (is_waiting := all(lags[op.layer] for op in group)):
                planned.append(self.exchange_op)
        program, window = self.context.backend.bind(planned), min(filter(None, lags), default=1)

        def run(first_step: int, count: int) -> None:
            end = first_step + count
            for step in range(first_step, end, window):
                program(step, min(window, end - step))
                self.exchange()

        return run if is_waiting else program
