"""How much memory a model needs, known before any is taken."""

import math

from petapy.engine.building import BuiltModel
from petapy.engine.plan import busiest_step
from petapy.ir.fields import Field
from petapy.ir.ops import Op
from petapy.ir.rewrites import optimized
from petapy.units import size_text


def _state_fields(model: BuiltModel) -> set[Field]:
    weights = [x for owner in model.connections for x in owner.held()]
    return {layer.published.field for layer in model.layers} | {x.field for x in weights}


def _fields(model: BuiltModel, ops: list[Op]) -> set[Field]:
    return _state_fields(model) | {view.field for op in ops for view in op.reads() + op.writes()}


def _total(fields: set[Field]) -> int:
    return sum(field.nbytes for field in fields)


def state_bytes(model: BuiltModel) -> int:
    """The least that a checkpoint holds: the activity of each layer."""
    return sum(4 * model.context.settings.nbatch * math.prod(layer.size) for layer in model.layers)


def needed_bytes(model: BuiltModel) -> int:
    """For this rank's fields. Kernels take a little more."""
    return _total(_fields(model, optimized(busiest_step(model))))


def needed_gpu_bytes(model: BuiltModel) -> int:
    from petapy.backends.cuda.context import fields_of_kernels

    ops = optimized(busiest_step(model))
    return _total(_fields(model, ops) | fields_of_kernels(ops))


def is_hopeless(model: BuiltModel) -> bool:
    """Whether this rank's share is beyond any GPU, and so large that even planning it may exhaust the host."""
    return _total(_state_fields(model)) > 2**40


def shortage(model: BuiltModel, available: int, kind: str = "memory") -> str:
    """Why the model does not fit. Empty if it does."""
    # Planning builds tables as long as a layer is wide, so a hopeless model is caught before it.
    fields = _state_fields(model)
    if _total(fields) <= available:
        ops = busiest_step(model)
        if _total(_fields(model, ops)) <= available:
            return ""
        fields = _fields(model, optimized(ops))
    if _total(fields) <= available:
        return ""
    largest = max(fields, key=lambda field: (field.nbytes, field.name))
    # Only the models that have such connections need the module.
    from petapy.connections.sparse import SparseConn

    listed = sum(x.choice.expected for x in model.connections if isinstance(x, SparseConn))
    synapses = f"It has {listed:,.0f} listed synapses. " if listed else ""
    return (
        f"the model needs at least {size_text(_total(fields))} of {kind}, but there is {size_text(available)}. "
        f"{synapses}The largest array is {largest.name}, with {size_text(largest.nbytes)}. "
        "Lower nbatch or the sizes, or spread the run over more MPI ranks"
    )
