"""Adds a map to a kernel: as the whole kernel, or as the end of a delivery."""

import math
from dataclasses import replace

import numpy as np

from petapy.backends.cuda.code import BLOCK, WARP, KernelCode, Launch, c_type
from petapy.backends.cuda.context import LoweringContext
from petapy.backends.cuda.expressions import apply_text, constant_text
from petapy.backends.sizes import ceil_divide
from petapy.ir.delivery import Delivery
from petapy.ir.expressions import Apply, ConstantNode, Expression, Load, Take
from petapy.ir.fields import Shape, View
from petapy.ir.ops import Map, Output

# A reduction over at most this many points is done by one thread, and up to the next limit by one warp.
ONE_THREAD_LIMIT = 32
ONE_WARP_LIMIT = 256
# Larger ones are split among at most this many blocks.
MOST_PARTS = 512


def broadcast(view: View, shape: Shape) -> View:
    strides = tuple(
        0 if length == 1 else stride for length, stride in zip(view.shape, view.strides, strict=True)
    )
    return replace(view, shape=shape, strides=strides)


def totals(op: Map) -> list[Output]:
    """The reductions whose threads must meet. "any" is just a store."""
    return [output for output in op.outputs if output.reduction not in (None, "any")]


class Equation:
    """Declares two C++ functions in a kernel.

    `fetch(at)` loads what the map reads at a point, and `finish(at, fetched, delivered)` computes and stores.
    They are apart so that a thread can have the loads of many points under way at once.
    `delivered` stands in for the target of `delivery`.
    """

    def __init__(self, code: KernelCode, op: Map, delivery: Delivery | None = None) -> None:
        self._code, self._op = code, op
        self._delivery = delivery
        self._names: dict[int, str] = {}
        self._fetched: dict[View, str] = {}
        self._totals = totals(op)
        statements = [self._define(node) for node in op.nodes]
        statements += [self._store(f"output{number}", output) for number, output in enumerate(op.outputs)]

        members = " ".join(f"{c_type(view.dtype)} {name};" for view, name in self._fetched.items())
        loads = ", ".join(f"{name}(at)" for name in self._fetched.values())
        code.declare(f"struct Fetched {{ {members} }};")
        code.declare(f"const auto fetch = [&](Point at) {{ return Fetched{{{loads}}}; }};")
        code.declare("const auto finish = [&](Point at, const Fetched &fetched, float delivered) {")
        for statement in statements:
            code.declare(f"    {statement}")
        code.declare("};")

    def _total_names(self) -> list[str]:
        return [f"output{self._op.outputs.index(output)}" for output in self._totals]

    def store_own_totals(self, at: str) -> list[str]:
        """Statements for a thread that has seen all points of its reduction."""
        return [f"{name}_total.store({name}({at}));" for name in self._total_names()]

    def shared_totals(self, at: str, groups: int, parts: int, context: LoweringContext) -> str:
        """Declare `arrivals`, and give the destinations for include/block_totals.cuh.

        Each of `groups` reductions has `parts` parts. The workspace is the map's own, so that other maps can run
        beside it.
        """
        owner = self._totals[0].target.field.name
        self._code.include("block_totals.cuh")
        self._code.output("arrivals", context.counters(f"arrivals at {owner}", groups))
        destinations = []
        for name, output in zip(self._total_names(), self._totals, strict=True):
            partial = context.workspace(f"parts of {name}", (1, 1, groups, parts), _total_type(output), owner)
            self._code.output(f"{name}_parts", partial)
            destinations.append(f"destination({name}_total, {name}_parts, {name}({at}))")
        return ", ".join(destinations)

    def _define(self, node: Expression) -> str:
        name = self._names[id(node)] = f"value{len(self._names)}"
        return f"const {c_type(node.dtype)} {name} = {self._value(name, node)};"

    def _value(self, name: str, node: Expression) -> str:
        operands = [self._names[id(operand)] for operand in node.operands]
        if isinstance(node, ConstantNode):
            return constant_text(self._code, f"{name}_given", node)
        if isinstance(node, Load):
            if self._delivery is None or node.view != self._delivery.target:
                return self._fetch(node.view)
            return f"{self._fetch(node.view)} + delivered" if self._delivery.accumulate else "delivered"
        if isinstance(node, Take):
            self._code.view(f"{name}_table", broadcast(node.view, (self._op.shape[0], *node.view.shape[1:])))
            return f"{name}_table(at.b, {', '.join(operands)})"
        assert isinstance(node, Apply)
        return apply_text(node, operands)

    def _fetch(self, view: View) -> str:
        if view not in self._fetched:
            self._fetched[view] = f"input{len(self._fetched)}"
            self._code.view(self._fetched[view], broadcast(view, self._op.shape))
        return f"fetched.{self._fetched[view]}"

    def _store(self, name: str, output: Output) -> str:
        value = self._names[id(output.value)]
        self._code.output(name, broadcast(output.target, self._op.shape))
        if output.reduction is None:
            return f"{name}(at) = {value};"
        if output.reduction == "any":
            return f"if ({value}) {name}(at) = 1;"
        self._code.include("totals.cuh")
        self._code.declare(f"{output.reduction.title()}<{c_type(_total_type(output))}> {name}_total;")
        return f"{name}_total.add({value});"


def _total_type(output: Output) -> np.dtype:
    whole = output.reduction != "sum" and output.value.dtype.kind != "f"
    return np.dtype(np.int64 if whole else np.float64)


def launch_map(
    code: KernelCode,
    op: Map,
    context: LoweringContext,
    delivery: Delivery | None = None,
    delivered: str = "0.0f",
) -> Launch:
    """Run a map at all its points. How a reduction is split depends only on how many points it has."""
    equation = Equation(code, op, delivery)
    visit = f"const Fetched fetched = fetch(at); finish(at, fetched, {delivered});"
    if not totals(op):
        return code.launch_per_point(op.shape, [visit])

    kept = totals(op)[0].target.shape
    reduced = tuple(length if wanted == 1 else 1 for length, wanted in zip(op.shape, kept, strict=True))
    points = math.prod(reduced)
    code.extent("reduced", reduced)
    code.declare(f"const auto visit = [&](Point at) {{ {visit} }};")
    if points <= ONE_THREAD_LIMIT:
        loop = "for (Index n = 0; n < reduced.size(); n++) visit(at + reduced.point(n));"
        return code.launch_per_point(kept, [loop, *equation.store_own_totals("at")])

    threads = WARP if points <= ONE_WARP_LIMIT else BLOCK
    groups, parts = math.prod(kept), min(ceil_divide(points, BLOCK), MOST_PARTS)
    code.extent("kept", kept)
    code.sizes(parts=parts)
    statements = [
        "const Point group = kept.point(blockIdx.x / parts);",
        f"const Index first = blockIdx.x % parts * {threads} + threadIdx.x;",
        f"for (Index n = first; n < reduced.size(); n += parts * {threads}) visit(group + reduced.point(n));",
        f"store_block_totals(parts, arrivals, {equation.shared_totals('group', groups, parts, context)});",
    ]
    return code.launch(groups * parts, threads, statements)


def final_map(op: Delivery) -> Map:
    """The op's epilogue, or else a map that only puts what was delivered into the target."""
    return op.epilogue or Map(op.target.shape, (Output(op.target, Load(op.target)),))


def deliver_by_point(
    code: KernelCode, op: Delivery, delivered: str, context: LoweringContext
) -> list[Launch]:
    """`delivered` is C++ for what the target neuron `at` receives. This adds the rest of the op."""
    return [launch_map(code, final_map(op), context, op, delivered)]
