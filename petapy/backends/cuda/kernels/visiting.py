"""Equations on the synapses of neurons that spike."""

from dataclasses import replace

from petapy.backends.cuda.code import KernelCode, Launch, c_type
from petapy.backends.cuda.context import LoweringContext
from petapy.backends.cuda.expressions import apply_text, constant_text
from petapy.backends.cuda.pointwise import broadcast
from petapy.backends.registry import kernel
from petapy.ir.expressions import Apply, ConstantNode, Expression, Load
from petapy.ir.fields import View
from petapy.ir.visiting import Visited, VisitSynapses

# Every warp looks through all the spikes, so more of them would cost more than they share.
_MOST_WARPS = 1024
_NEURONS_PER_WARP = 4


def _for_batch(op: VisitSynapses, view: View) -> View:
    return broadcast(view, (op.batch, *view.shape[1:]))


def _declare_ring(code: KernelCode, name: str, view: View) -> None:
    code.view(f"{name}_now", replace(view, lag=0))
    lag, slots, size = map(code.fixed, (view.lag, view.field.slots, view.field.size))
    slot = f"ring_slot(clock, steps_ahead, 0, {slots})"
    code.declare(f"const Ring<{c_type(view.dtype)}> {name}{{{name}_now, {lag}, {slot}, {slots}, {size}}};")


def _finding(op: VisitSynapses) -> list[str]:
    run = "run_in(directory, neuron, delay)" if op.fan.directory else "neuron"
    entries = "runs[run], runs[run + 1]" if op.fan.runs else "run, run + 1"
    return [f"const Index run = {run};", f"return run < 0 ? Span{{0, 0}} : Span{{{entries}}};"]


def _visiting(op: VisitSynapses, code: KernelCode) -> list[str]:
    names: dict[int, str] = {}

    def value(name: str, node: Expression) -> str:
        if isinstance(node, ConstantNode):
            return constant_text(code, name, node)
        if isinstance(node, Apply):
            return apply_text(node, [names[id(operand)] for operand in node.operands])
        assert isinstance(node, Load | Visited)
        if isinstance(node, Visited) and node.delayed:
            _declare_ring(code, name, _for_batch(op, node.view))
            return f"{name}(delay, b, {node.place})"
        code.view(name, _for_batch(op, node.view))
        return f"{name}(b, 0, 0, {node.place if isinstance(node, Visited) else 0})"

    statements = [
        f"[[maybe_unused]] const Index other = {'others[entry]' if op.fan.others else 'entry'};",
        f"[[maybe_unused]] const Index synapse = {'synapses[entry]' if op.fan.synapses else 'entry'};",
        *(["delay = delays[entry];"] if op.fan.delays else []),
    ]
    for node in op.equation.nodes:
        name = names[id(node)] = f"value{len(names)}"
        statements.append(f"const {c_type(node.dtype)} {name} = {value(f'{name}_given', node)};")
    for number, output in enumerate(op.outputs):
        target, result = f"output{number}", names[id(output.value)]
        code.output(target, _for_batch(op, output.target))
        flagging, storing = (
            f"if ({result}) {target}(b, 0, 0, 0) = 1;",
            f"{target}(b, 0, 0, synapse) = {result};",
        )
        statements.append(flagging if output.reduction else storing)
    return statements


@kernel(VisitSynapses, "cuda", types=("any",))
def visit_synapses(op: VisitSynapses, context: LoweringContext) -> list[Launch]:
    code, lists = KernelCode("visit_synapses", "directory.cuh", "visiting.cuh"), op.spikes.at(op.lags.start)
    warps = min(_MOST_WARPS, lists.neurons.shape[3] // _NEURONS_PER_WARP)
    _declare_ring(code, "counts", lists.count)
    _declare_ring(code, "neurons", lists.neurons)
    for name, view in op.fan.given().items():
        code.view(name, view)
    code.sizes(batch=op.batch, lags=len(op.lags), warps=warps)
    statements = [
        "const auto entries_of = [&](Index neuron, Index delay) {",
        *(f"    {statement}" for statement in _finding(op)),
        "};",
        "const auto visit = [&](Index b, Index delay, Index spike, Index neuron, Index entry) {",
        *(f"    {statement}" for statement in _visiting(op, code)),
        "};",
        "follow_spikes(counts, neurons, batch, lags, warps, entries_of, visit);",
    ]
    return [code.launch_warps(warps, statements)]
