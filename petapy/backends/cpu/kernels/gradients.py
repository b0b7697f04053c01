"""The gradient of shared weights."""

from functools import partial

from petapy.backends.cpu.delivery import events, gradients
from petapy.backends.cpu.delivery.geometry import Shapes
from petapy.backends.cpu.stages import Stage
from petapy.backends.registry import kernel
from petapy.ir.delivery import Gradient


@kernel(Gradient, "cpu")
def weight_gradient(op: Gradient) -> list[Stage]:
    """Each batch element is taken either by the dense stages or by the sparse one."""
    shapes = Shapes.of(op)
    sample = events.Sample.of(
        op.source, partial(events.cycles_by_neuron, shapes), gradients.dense_cycles(shapes)
    )
    return [*gradients.dense_stages(op, sample), gradients.sparse_stage(op, sample)]
