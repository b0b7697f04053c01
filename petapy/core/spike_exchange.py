"""The one exchange in which the ranks share the spikes of all layers, as seldom as the shortest delay allows."""

import itertools
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from petapy.backends.base import Program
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
    # The lags at which this rank reads the lists.
    lags: Callable[[], list[int]]


class SpikeExchange:
    """Between two stretches of steps, every rank has all spikes so far. Every rank must make the same calls."""

    def __init__(self, context: Any) -> None:
        self.context = context
        # They join while the model is allocated.
        self.layers: list[Correspondent] = []
        self._words = self._longest = _FEWEST_WORDS
        self._exchanges = 0
        self._route = cache(self._new_route)
        self.post_op = cache(self._post_op)

    @cached_property
    def _message(self) -> View:
        """It has room for whole rings. The shares of a layer differ by one neuron at most."""
        ranks, words = self.context.ranks.space.grid.size, 1
        for layer in self.layers:
            places, *_, neurons = all_places(layer.lists).neurons.shape
            words += places * (HEAD_WORDS + 2 * (neurons // ranks + 1))
        return Field("spikes to send", (1, 1, 1, max(words, _FEWEST_WORDS)), np.int32).view()

    @cached_property
    def _inbox(self) -> View:
        words = 1 + self.context.ranks.space.grid.size * self._message.size
        return Field("spikes received", (1, 1, 1, words), np.int32).view()

    def _post_op(self, number: int) -> PostSpikes:
        own, neurons, lists, _ = self.layers[number]
        slots, shape = lists.count.field.slots, lists.count.shape
        places = Field("places", shape, np.int32, slots=slots, contents=lambda: np.arange(slots * shape[0]).reshape(slots, *shape))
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
        sent, fetch = backend.to_host(self._message[:, :, :, :words])
        received, store = backend.from_host(self._inbox[:, :, :, : 1 + team.grid.size * words])
        share, flat = team.sharing(sent.reshape(-1), received.reshape(-1)[1:], "spikes"), received.reshape(-1).data
        counts = flat[1::words]

        def route() -> int:
            fetch()
            share()
            flat[0] = words
            store()
            return 1 + max(counts)

        return route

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
        own = [min(layer.lags(), default=layer.lists.count.field.slots) for layer in self.layers]
        lags = self.context.ranks.space.combine(np.array(own), "min").tolist()
        planned, is_waiting = list[Op](), False
        for are_posts, neighbours in itertools.groupby(ops, lambda op: isinstance(op, PostSpikes)):
            group: list[Any] = list(neighbours)
            planned += group
            if are_posts and not (is_waiting := all(lags[op.layer] for op in group)):
                planned.append(self.exchange_op)
        program, window = self.context.backend.bind(planned), max(1, min(lags))

        def run(first_step: int, count: int) -> None:
            end = first_step + count
            for step in range(first_step, end, window):
                program(step, min(window, end - step))
                self.exchange()

        return run if is_waiting else program
