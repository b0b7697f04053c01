"""Spike-timing-dependent plasticity of listed synapses."""

from collections import defaultdict
from collections.abc import Iterator

from petapy.connections.pairing import for_whole_batch
from petapy.connections.rules.spike_timing import SpikeTiming
from petapy.core.state import Frames, StateEntry
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op
from petapy.parallel.team import Spread


class ListedSpikeTiming(SpikeTiming):
    """Every rank keeps the traces of the whole batch."""

    def allocate(self) -> None:
        owner, batch = self.owner, self.context.settings.nbatch
        pre, post = (batch, *owner.pre.size), (batch, *owner.post.extent.local[1:])
        # By arbor.
        self._pre_traces: dict[int, View] = defaultdict(lambda: Field(f"{owner.name} pre trace", pre).view())
        self._post_trace = Field(f"{owner.name} post trace", post).view()

    def traces(self) -> list[View]:
        return [*self._pre_traces.values(), self._post_trace]

    def update_ops(self) -> list[Op]:
        owner, ops = self.owner, list[Op]()
        post = for_whole_batch(owner, owner.post.published.interior(0), ops)
        earlier = Field(f"{owner.name} earlier post trace", post.shape, scratch=True).view()
        ops.append(self.post_trace_op(self._post_trace, post, earlier))
        for arbor, lists in enumerate(zip(*owner.store.lists, strict=True)):
            pre, memory = (
                for_whole_batch(owner, owner.whole_pre(owner.lag(arbor)), ops),
                self._pre_traces[arbor],
            )
            ops += [self.pre_trace_op(memory, pre), self.pairing_op([pre, memory, post, earlier], *lists)]
        return ops

    def state(self) -> Iterator[StateEntry]:
        name, by_space = self.owner.name, self.owner.post.extent.spread.by_space
        pre_traces = [self._pre_traces[arbor] for arbor in range(self.owner.arbors)]
        yield Frames(f"{name}_preTrace", pre_traces, Spread(by_batch=False, by_space=False))
        yield Frames(f"{name}_postTrace", [self._post_trace], Spread(by_batch=False, by_space=by_space))
