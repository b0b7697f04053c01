"""The loops of `VisitSynapses`: over batch elements, lags, spikes and synapses."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from petapy.backends.cpu.codegen import arithmetic, memory
from petapy.backends.cpu.codegen.arguments import STAGE_PARAMETERS, Call, ViewSlot
from petapy.backends.cpu.codegen.assembly import ADDRESS, Function, Value
from petapy.backends.cpu.codegen.elementary import seldom
from petapy.backends.cpu.codegen.signatures import BoundMap
from petapy.backends.cpu.machine import LANES
from petapy.ir.expressions import Apply, ConstantNode, Expression, Load
from petapy.ir.fields import View
from petapy.ir.listed import DELAYS_PER_WORD
from petapy.ir.visiting import Visited, VisitSynapses

_INDEX = np.dtype(np.int64)
_ONE_LANE = memory.Lanes(1)
# Scattered synapses are fetched this many entries ahead.
_AHEAD = 32
# Each value is computed in the outermost loop in which it is known.
_ELEMENT, _RUN, _ENTRY = range(3)


class BoundVisit(BoundMap):
    """A task has the neurons whose number leaves its own as the remainder. `tasks` is a power of two."""

    def __init__(self, op: VisitSynapses, tasks: int) -> None:
        super().__init__(op.equation, {})
        leaves = [node for node in self.op.nodes if isinstance(node, Load | Visited)]
        views = [*(node.view for node in leaves), *op.writes()]
        self.slots: dict[View, ViewSlot] = {view: self.block.add(view) for view in dict.fromkeys(views)}
        self.count, self.neurons, _ = map(self.block.add, op.spikes.at(op.lags.start))
        self.fan: dict[str, ViewSlot] = {name: self.block.add(view) for name, view in op.fan.given().items()}
        self.batch, self.lags, self.tasks = map(self.block.add, (op.batch, len(op.lags), tasks))
        self._layout = (
            [(x.place, x.delayed) for x in leaves if isinstance(x, Visited)],
            [self.slots[view].start.position for view in views],
            [(name, view.dtype.str) for name, view in op.fan.given().items()],
        )

    def signature(self) -> str:
        return f"{super().signature()} {self._layout}"


class _Items:
    """A view in one batch element."""

    def __init__(self, slot: ViewSlot, call: Call, element: Value) -> None:
        self.dtype, self._code, words = slot.start.dtype, element.code, slot.start.position
        self._slots, self._slot_size = call.word(words + 1), call.word(words + 3)
        self._present = self._wrapped((call.step - call.word(words + 2)) % self._slots)
        self._ring = call.word(words, ADDRESS).offset(element * slot.strides[0].read(call), self.dtype)
        self._first = self._ring.offset(self._present * self._slot_size, self.dtype)

    def _wrapped(self, slot: Value) -> Value:
        return self._code.where(slot < 0, slot + self._slots, slot)

    def address(self, index: Value | int, delay: Value | None = None) -> Value:
        if delay is None:
            return self._first.offset(index, self.dtype)
        return self._ring.offset(self._wrapped(self._present - delay) * self._slot_size + index, self.dtype)

    def load(self, index: Value | int, delay: Value | None = None) -> Value:
        return memory.load(self.address(index, delay), self.dtype, _ONE_LANE)

    def index(self, index: Value | int, delay: Value | None = None) -> Value:
        return arithmetic.cast(self.load(index, delay), _INDEX)


class VisitWriter:
    def __init__(self, bound: BoundVisit) -> None:
        self.bound, self.code = bound, Function(**STAGE_PARAMETERS)
        self.call, self.zero = Call.of(self.code), self.code.constant(0, _INDEX)
        self.values: dict[int, Value] = {}
        self.places: dict[str, Value] = {}
        self.depths: dict[int, int] = {}
        for node in bound.op.nodes:
            self.depths[id(node)] = self._depth(node)

    def _depth(self, node: Expression) -> int:
        if not isinstance(node, Visited):
            return max((self.depths[id(operand)] for operand in node.operands), default=_ELEMENT)
        by_entry = node.place in ("other", "synapse") or (node.delayed and "delays" in self.bound.fan)
        return _ENTRY if by_entry else _RUN

    def write(self) -> str:
        bound, code, call = self.bound, self.code, self.call
        with code.loop(self.zero, bound.batch.read(call)) as element:
            self.items = {view: _Items(slot, call, element) for view, slot in bound.slots.items()}
            self.fan = {name: _Items(slot, call, self.zero) for name, slot in bound.fan.items()}
            counts, neurons = (_Items(slot, call, element) for slot in (bound.count, bound.neurons))
            self._compute(_ELEMENT)
            with (
                code.loop(self.zero, bound.lags.read(call)) as delay,
                code.loop(self.zero, counts.index(0, delay)) as spike,
            ):
                neuron = neurons.index(spike, delay)
                self.places.update(spike=spike, neuron=neuron, delay=delay)
                is_own = (neuron & bound.tasks.read(call) - 1).equals(call.task)
                with code.when(is_own), self._run(neuron, delay) as run:
                    self._visit(run)
        return code.text()

    @contextmanager
    def _run(self, neuron: Value, delay: Value) -> Iterator[Value]:
        """Code that runs if the neuron has synapses with this delay."""
        if not (directory := self.fan.get("directory")):
            yield neuron
            return
        words_each = self.bound.fan["directory"].shape[2].read(self.call)
        place, bit = (neuron * words_each + delay / DELAYS_PER_WORD) * 2, delay % DELAYS_PER_WORD
        mask = directory.index(place)
        with self.code.when((mask >> bit & 1).differs(0)):
            yield directory.index(place + 1) + self.code.intrinsic("ctpop", mask ^ (mask >> bit << bit))

    def _visit(self, run: Value) -> None:
        runs = self.fan.get("runs")
        first, end = (runs.index(run), runs.index(run + 1)) if runs else (run, run + 1)
        self._compute(_RUN)
        if "synapses" in self.fan:
            with self.code.loop(first, self.code.intrinsic("smin", first + _AHEAD, end)) as early:
                self._fetch(early)
        rest = first + (end - first & -LANES) if runs else first
        if runs:
            self._visit_entries(first, rest, end, memory.Lanes(LANES))
        self._visit_entries(rest, end, end, _ONE_LANE)

    def _visit_entries(self, first: Value, stop: Value, end: Value, lanes: memory.Lanes) -> None:
        """No synapse stands twice in a run, so several can be visited at once."""
        with self.code.loop(first, stop, lanes.width) as entry:
            for lane in range(lanes.width if "synapses" in self.fan else 0):
                self._fetch(self.code.intrinsic("smin", entry + _AHEAD + lane, end - 1))
            self.places.update(other=entry, synapse=entry)
            for place, name in [("other", "others"), ("synapse", "synapses"), ("delay", "delays")]:
                if items := self.fan.get(name):
                    self.places[place] = arithmetic.cast(
                        memory.load(items.address(entry), items.dtype, lanes), _INDEX
                    )
            self._compute(_ENTRY, lanes)
            self._store(lanes)

    def _fetch(self, entry: Value) -> None:
        """For synapses that do not lie side by side, which the processor cannot foresee."""
        op, synapse = self.bound.op, self.fan["synapses"].index(entry)
        read = [node.view for node in op.nodes if isinstance(node, Visited) and node.place == "synapse"]
        hints = [self.code.constant(number, np.int32) for number in (0, 3, 1)]
        for view in dict.fromkeys([*read, *(output.target for output in op.outputs if not output.reduction)]):
            self.code.call("llvm.prefetch.p0", [self.items[view].address(synapse), *hints], None)

    def _compute(self, depth: int, lanes: memory.Lanes = _ONE_LANE) -> None:
        for node in self.bound.op.nodes:
            if self.depths[id(node)] == depth:
                self.values[id(node)] = self._value(node, lanes)

    def _value(self, node: Expression, lanes: memory.Lanes) -> Value:
        if isinstance(node, ConstantNode):
            return self.bound.constants[id(node)].read(self.call)
        if isinstance(node, Load):
            return self.items[node.view].load(0)
        if isinstance(node, Visited):
            delay = self.places["delay"] if node.delayed else None
            return memory.load(
                self.items[node.view].address(self.places[node.place], delay), node.dtype, lanes
            )
        assert isinstance(node, Apply)
        return arithmetic.apply(node, [self.values[id(operand)] for operand in node.operands])

    def _store(self, lanes: memory.Lanes = _ONE_LANE) -> None:
        for output in self.bound.op.outputs:
            items, value = self.items[output.target], self.values[id(output.value)]
            if output.reduction:
                with seldom(value):
                    items.address(0).store(self.code.constant(1, items.dtype))
            else:
                memory.store(items.address(self.places["synapse"]), items.dtype, lanes, value)
