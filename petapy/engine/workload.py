"""A rough measure of a step's work, in multiply-adds, to tell which models can gain from a GPU."""

import math
from collections.abc import Iterable

from petapy.engine.building import BuiltModel
from petapy.engine.plan import busiest_step
from petapy.ir.delivery import Deliver, DeliverPatches, Delivery
from petapy.ir.listed import DeliverListed
from petapy.ir.ops import Op
from petapy.ir.release import Release
from petapy.ir.shifting import CopyShifted, DeliverShifted
from petapy.ir.solving import Repeat, SolveCode
from petapy.ir.visiting import VisitSynapses

# Estimates, none of them measured on a GPU. A neuron's update mostly waits for memory, and a spike's synapse
# does too, but few of those are used in any one step.
PER_NEURON, PER_LISTED_SYNAPSE = 50, 0.1
SPARSE_SHARE = 0.1
ITERATIONS = 50


def _synapses(op: Delivery | Release) -> float:
    if isinstance(op, DeliverPatches):
        return (op.target if op.reverse else op.source).size * math.prod(op.weights.size)
    features = op.source.shape[3] if isinstance(op, Deliver | DeliverShifted | Release) else 1
    if isinstance(op, CopyShifted | DeliverShifted):
        return op.target.size * features
    return op.target.size * features * op.y.taps * op.x.taps / (op.y.source_step * op.x.source_step)


def _delivery_work(ops: Iterable[Op]) -> float:
    work = 0.0
    for op in ops:
        if isinstance(op, SolveCode | Repeat):
            work += ITERATIONS * _delivery_work((op.descent if isinstance(op, SolveCode) else op).ops)
        elif isinstance(op, Delivery):
            work += _synapses(op) * (SPARSE_SHARE if op.expect_sparse else 1)
        elif isinstance(op, Release):
            work += _synapses(op)
        elif isinstance(op, DeliverListed):
            work += PER_LISTED_SYNAPSE * sum(x.target.shape[0] * x.rows.targets.size for x in op.projections)
        elif isinstance(op, VisitSynapses) and op.fan.others:
            work += PER_LISTED_SYNAPSE * op.batch * op.fan.others.size
    return work


def step_work(model: BuiltModel) -> float:
    """Of all ranks together, so that the split does not change it. Every rank must call this."""
    neurons = model.context.settings.nbatch * sum(math.prod(layer.size) for layer in model.layers)
    own = _delivery_work(busiest_step(model))
    return PER_NEURON * neurons + sum(model.context.ranks.everyone.gather_all(own))
