"""The loops of a map over a box of neurons: vectors along the last axis, and the rest hoisted out of it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from petapy.backends.cpu.codegen import arithmetic, elementary, memory
from petapy.backends.cpu.codegen.arguments import Call
from petapy.backends.cpu.codegen.assembly import Value, Variable
from petapy.backends.cpu.codegen.memory import Lanes
from petapy.backends.cpu.codegen.passes import Pass, Step, plan_passes
from petapy.backends.cpu.codegen.signatures import BoundMap, Spacing, fixed_shift, neutral, register_type
from petapy.ir.expressions import Apply, ConstantNode, Expression, Load, Take
from petapy.ir.fields import View
from petapy.ir.ops import Output

# How often a node is computed.
PER_CALL, PER_RUN, PER_VECTOR = range(3)
_NEURONS_PER_STRIP = 128
_NEURONS_AHEAD = 256
_COMBINE: dict[Any, Any] = {
    "sum": Value.__add__,
    "min": arithmetic.smaller,
    "max": arithmetic.larger,
    "any": Value.__or__,
}


class Operand(NamedTuple):
    """Memory that is walked: where the box begins in it, and a stride for each loop."""

    start: Value
    strides: Sequence[Value]
    spacing: Spacing
    varies: bool

    @property
    def frequency(self) -> int:
        return PER_VECTOR if self.spacing != "broadcast" else PER_RUN if self.varies else PER_CALL


def _buffer_type(node: Expression) -> np.dtype:
    return np.dtype(np.int32) if node.dtype.kind == "b" else register_type(node.dtype)


class LoopNest:
    """Writes the loops. `operands` has an entry for the id of each Load, Take and Output.

    Reductions start anew inside the first `kept` loops. If they are `partial`, they are combined with what
    their targets hold. If the data `is_cached`, only what is written without being read is prefetched.
    """

    def __init__(
        self,
        call: Call,
        bound: BoundMap,
        operands: dict[int, Operand],
        *,
        width: int,
        kept: int = 0,
        partial: bool = False,
        is_cached: bool = False,
    ) -> None:
        self.call, self.code, self.bound = call, call.block.code, bound
        self.nodes, self.outputs, self.operands = bound.op.nodes, bound.op.outputs, operands
        self.width, self.kept, self.partial, self.is_cached = width, kept, partial, is_cached
        self.values: dict[int, Value] = {}
        self.totals: dict[Output, Variable] = {}
        self.frequencies: dict[int, int] = {}
        for node in self.nodes:
            own = self.operands[id(node)].frequency if isinstance(node, Load | Take) else PER_CALL
            self.frequencies[id(node)] = max([own, *(self.frequencies[id(x)] for x in node.operands)])

    def write(self, lengths: Sequence[Value]) -> None:
        self._hoist(PER_CALL, [])
        self._loops(lengths, [])

    def _loops(self, lengths: Sequence[Value], point: list[Value]) -> None:
        reductions = [output for output in self.outputs if output.reduction and len(point) == self.kept]
        for output in reductions:
            # A vector of flags is cheaper to carry through a loop as integers.
            dtype = np.int32 if output.reduction == "any" else register_type(output.value.dtype)
            self.totals[output] = Variable(self.code.constant(neutral(output), dtype, self.width))
        if len(point) == len(lengths) - 1:
            self._run(lengths[-1], point)
        else:
            with self.code.loop(self.code.constant(0, np.int64), lengths[len(point)]) as index:
                self._loops(lengths, [*point, index])
        for output in reductions:
            self._finish(output, point)

    def _run(self, length: Value, point: list[Value]) -> None:
        code = self.code
        self._hoist(PER_RUN, point)
        whole = length & -self.width
        nodes = [node for node in self.nodes if self.frequencies[id(node)] == PER_VECTOR]
        everything = Pass([Step([node], {}, []) for node in nodes], [], [], list(self.outputs))
        passes = plan_passes(nodes, self.outputs) if self.width > 1 else [everything]
        if len(passes) > 1:
            self._strips(passes, whole, point)
        else:
            with code.loop(code.constant(0, np.int64), whole, self.width) as index:
                self._body(passes[0], [*point, index], Lanes(self.width))
        if self.width > 1:
            with code.when(whole < length):
                left = (length - whole).convert("trunc", np.int32)
                mask = code.vector(list(range(self.width)), np.int32) < left
                self._body(everything, [*point, whole], Lanes(self.width, mask))

    def _strips(self, passes: list[Pass], length: Value, point: list[Value]) -> None:
        code, lanes, strip = self.code, Lanes(self.width), _NEURONS_PER_STRIP
        zero = code.constant(0, np.int64)
        buffers: dict[int, Value] = {}
        with code.loop(zero, length, strip) as first:
            count = code.intrinsic("smin", length - first, strip)
            for part in passes:
                with code.loop(zero, count, self.width) as index:
                    for node in part.incoming:
                        dtype = _buffer_type(node)
                        value = buffers[id(node)].offset(index, dtype).load(dtype, self.width)
                        self.values[id(node)] = value < 0 if node.dtype.kind == "b" else value
                    self._body(part, [*point, first + index], lanes)
                    for node in part.outgoing:
                        dtype = _buffer_type(node)
                        buffers[id(node)] = code.reserve(f"[{strip * dtype.itemsize} x i8], align 64")
                        value = self.values[id(node)].convert("sext", dtype)
                        buffers[id(node)].offset(index, dtype).store(value)

    def _body(self, part: Pass, point: list[Value], lanes: Lanes) -> None:
        if lanes.width > 1 and lanes.mask is None:
            self._prefetch(part, point)
        for step in part.steps:
            self._step(step, point, lanes)
        for output in part.outputs:
            value, dtype = self.values[id(output.value)], output.target.dtype
            if output.reduction is None:
                memory.store(self._address(output, dtype, point), dtype, lanes, value)
                continue
            if output.reduction == "any":
                value = value.convert("sext", np.int32)
            if lanes.mask is not None:
                value = self.code.where(lanes.mask, value, neutral(output))
            total = self.totals[output]
            total.set(_COMBINE[output.reduction](value, total.get()))

    def _step(self, step: Step, point: list[Value], lanes: Lanes) -> None:
        if not step.branch:
            self.values |= {id(node): self._value(node, point, lanes) for node in step.nodes}
            return
        results = [Variable(self.values[id(node.operands[2])].spread(lanes.width)) for node in step.nodes]
        with elementary.seldom(self.values[id(step.nodes[0].operands[0])]):
            for node in step.branch:
                self.values[id(node)] = self._value(node, point, lanes)
            for node, result in zip(step.nodes, results, strict=True):
                result.set(self._value(node, point, lanes))
        self.values |= {id(node): result.get() for node, result in zip(step.nodes, results, strict=True)}

    def _prefetch(self, part: Pass, point: list[Value]) -> None:
        """The processor does not foresee many streams that advance in bursts, or stores that follow no load."""
        read = {node.view.field for node in self.nodes if isinstance(node, Load)}
        written = {output.target.field for output in self.outputs}
        loads = [node for step in part.steps for node in step.nodes if isinstance(node, Load)]
        walked: dict[View, Expression | Output] = {load.view: load for load in loads}
        walked |= {output.target: output for output in part.outputs if not output.reduction}
        for view, owner in walked.items():
            if self.operands[id(owner)].spacing == "dense" and not (self.is_cached and view.field in read):
                ahead = self._address(owner, view.dtype, [*point[:-1], point[-1] + _NEURONS_AHEAD])
                # A line that was fetched for reading may be shared, and a store would then wait to own it.
                to_write, keep, is_data = view.field in written, 3, 1
                hints = [self.code.constant(hint, np.int32) for hint in (to_write, keep, is_data)]
                self.code.call("llvm.prefetch.p0", [ahead, *hints], None)

    def _finish(self, output: Output, point: list[Value]) -> None:
        combine, total = _COMBINE[output.reduction], self.totals[output].get()
        while total.lanes > 1:
            every, half = list(range(total.lanes)), total.lanes // 2
            total = combine(total.pick(every[:half]), total.pick(every[half:]))
        dtype = output.target.dtype
        address = self._address(output, dtype, point)
        if output.reduction == "any":
            with self.code.when(total.differs(0)):
                address.store(self.code.constant(1, dtype))
            return
        total = arithmetic.cast(total, dtype)
        if self.partial:
            total = combine(total, memory.load(address, dtype, Lanes(1)))
        memory.store(address, dtype, Lanes(1), total)

    def _index(self, owner: Expression | Output, point: list[Value]) -> Value:
        """How far a point is from the operand's start. A point may lack its inner coordinates."""
        operand = self.operands[id(owner)]
        index = self.code.constant(0, np.int64)
        for coordinate, stride in zip(point, operand.strides[:-1], strict=False):
            index = index + coordinate * stride
        if len(point) < len(operand.strides) or operand.spacing == "broadcast":
            return index
        if operand.spacing == "dense" and not isinstance(owner, Take):
            return index + point[-1]
        lanes = self.code.vector(list(range(self.width)), np.int64) if self.width > 1 else 0
        return index + point[-1] * operand.strides[-1] + operand.strides[-1] * lanes

    def _address(self, owner: Expression | Output, dtype: np.dtype, point: list[Value]) -> Value:
        return self.operands[id(owner)].start.offset(self._index(owner, point), dtype)

    def _hoist(self, frequency: int, point: list[Value]) -> None:
        for node in self.nodes:
            if self.frequencies[id(node)] == frequency:
                self.values[id(node)] = self._value(node, point, Lanes(1))

    def _value(self, node: Expression, point: list[Value], lanes: Lanes) -> Value:
        operands = [self.values[id(operand)] for operand in node.operands]
        if isinstance(node, ConstantNode):
            return self.bound.constants[id(node)].read(self.call)
        if isinstance(node, Load):
            return memory.load(self._address(node, node.dtype, point), node.dtype, lanes)
        if isinstance(node, Take):
            index = self._index(node, point)
            for coordinate, stride in zip(operands, self.bound.take_strides[id(node)], strict=True):
                index = index + coordinate.convert("sext", np.int64) * stride.read(self.call)
            address = self.operands[id(node)].start.offset(index.spread(lanes.width), node.dtype)
            return memory.load(address, node.dtype, lanes)
        assert isinstance(node, Apply)
        if (count := fixed_shift(node)) is not None:
            operands[1] = self.code.constant(count.value, count.dtype)
        return arithmetic.apply(node, operands)
