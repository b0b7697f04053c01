"""Ops on random lists of synapses."""

import math
from collections.abc import Callable

import numpy as np

from petapy.gpu_check.samples import Samples
from petapy.ir.fields import Shape
from petapy.ir.ops import Op
from petapy.ir.sparse import DeliverSparse, Incoming, Outgoing, PairSparse


def _lists(samples: Samples, sources: int, targets: int, probability: float) -> tuple[Outgoing, Incoming]:
    pre, post = np.nonzero(samples.random.random((sources, targets)) < probability)
    weights = samples.random.standard_normal(len(pre))
    return Outgoing.of("listed", pre, post, weights, sources), Incoming.of("listed", pre, post, targets)


def deliver_sparse(
    samples: Samples, source: Shape, target: Shape, *, probability: float = 0.1, accumulate: bool = False
) -> DeliverSparse:
    synapses, _ = _lists(samples, math.prod(source[1:]), math.prod(target[1:]), probability)
    ends = {"source": samples.framed("source", source, active=0.1), "target": samples.view("target", target)}
    return DeliverSparse(**ends, synapses=synapses, accumulate=accumulate)


def pair_sparse(
    samples: Samples, batch: int, sources: int, targets: int, probability: float = 0.4
) -> PairSparse:
    synapses, incoming = _lists(samples, sources, targets, probability)
    pre, post = (batch, 1, 1, sources), (batch, 1, 1, targets)
    return PairSparse(
        source=samples.view("source", pre, active=0.2),
        source_trace=samples.view("source trace", pre),
        target=samples.view("target", post, active=0.2),
        target_trace=samples.view("target trace", post),
        synapses=synapses,
        incoming=incoming,
        lowest=-1.0,
        highest=1.5,
    )


SPARSE_OPS: dict[str, Callable[[Samples], list[Op]]] = {
    "listed synapses": lambda s: [deliver_sparse(s, (2, 5, 9, 25), (2, 3, 7, 31))],
    "few listed synapses, added": lambda s: [deliver_sparse(s, (3, 2, 3, 7), (3, 1, 5, 9), accumulate=True)],
    "pairs of spikes": lambda s: [pair_sparse(s, 2, 110, 95)],
}
