"""Equations on the synapses of neurons that spike. Their code is generated, as that of maps is."""

from petapy.backends.cpu.codegen.maps import Generated
from petapy.backends.cpu.codegen.visits import BoundVisit
from petapy.backends.registry import kernel
from petapy.ir.visiting import VisitSynapses

_LEAST_SYNAPSES_PER_TASK = 2**19
_MOST_TASKS = 16
# The cycles of a step, for each synapse, if neurons fire at some hertz, and if all are visited.
_WORK_PER_SYNAPSE, _WORK_PER_VISIT = 0.01, 10


@kernel(VisitSynapses, "cpu", types=("any",))
def visit_synapses(op: VisitSynapses) -> list[Generated]:
    synapses = op.fan.others.size if op.fan.others else 0
    tasks = min(_MOST_TASKS, 1 << (synapses // _LEAST_SYNAPSES_PER_TASK).bit_length())
    work = op.batch * (
        (_WORK_PER_VISIT if op.expect_all else _WORK_PER_SYNAPSE) * synapses + 10 * len(op.lags)
    )
    return [Generated("visit_function", BoundVisit(op, tasks), (), tasks=tasks, work=work)]
