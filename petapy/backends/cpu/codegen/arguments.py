"""The block of 64-bit words from which compiled code takes its arguments.

Adding an argument gives its slot, which says where the words are and writes the code that reads them.
Slots know types but no values, so they are all that compiled code depends on.
"""

import dataclasses
import itertools
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from petapy.backends.cpu.codegen.assembly import ADDRESS, Function, Value, Variable
from petapy.backends.cpu.stages import Records, Scratch
from petapy.backends.host import CACHE_LINE
from petapy.backends.sizes import round_up
from petapy.ir.expressions import AdjustableConstant
from petapy.ir.fields import Field, View

# The signature of every stage.
STAGE_PARAMETERS: dict[str, Any] = {
    "block": ADDRESS,
    "step": np.int64,
    "element": np.int64,
    "task": np.int64,
    "scratch": ADDRESS,
}

_INT64 = np.dtype(np.int64)


class Call(NamedTuple):
    """What a stage is called with."""

    block: Value
    step: Value
    element: Value
    task: Value

    @classmethod
    def of(cls, code: Function) -> "Call":
        return cls(*(code.parameters[name] for name in cls._fields))

    def word(self, position: int, dtype: Any = np.int64) -> Value:
        return self.block.offset(position, np.int64).load(dtype)


class NumberSlot(NamedTuple):
    position: int
    dtype: np.dtype

    def read(self, call: Call) -> Value:
        return call.word(self.position, self.dtype)


class TableSlot(NamedTuple):
    position: int
    dtype: np.dtype

    def read(self, call: Call) -> Value:
        return call.word(self.position, ADDRESS)


class RecordsSlot(NamedTuple):
    """A word that says where in the block they begin."""

    position: int
    dtype: np.dtype = _INT64

    def read(self, call: Call) -> Value:
        return call.block.offset(call.word(self.position), np.int64)


class ScratchSlot(NamedTuple):
    position: int
    dtype: np.dtype

    def read(self, call: Call) -> Value:
        return call.block.code.parameters["scratch"].offset(call.word(self.position), np.uint8)


class FieldSlot(NamedTuple):
    """Four words: the address, the number of slots, the lag, and the size of a slot."""

    position: int
    dtype: np.dtype

    def read(self, call: Call) -> Value:
        code = call.block.code
        address, slots = Variable(call.word(self.position, ADDRESS)), call.word(self.position + 1)
        with code.when(slots > 1):
            slot = (call.step - call.word(self.position + 2)) % slots
            slot = code.where(slot < 0, slot + slots, slot)
            address.set(address.get().offset(slot * call.word(self.position + 3), self.dtype))
        return address.get()


class ViewSlot(NamedTuple):
    start: FieldSlot
    shape: tuple[NumberSlot, ...]
    strides: tuple[NumberSlot, ...]

    def read(self, call: Call) -> Value:
        """Where the call's batch element begins."""
        return self.start.read(call).offset(call.element * self.strides[0].read(call), self.start.dtype)


class CallbackSlot(NamedTuple):
    """Two words: the address of a function, and that of its own block."""

    position: int

    def read(self, call: Call) -> Value:
        """The address of five words: the function, then its Call."""
        record = call.block.code.reserve("[5 x i64]")
        function, block = call.word(self.position), call.word(self.position + 1)
        for position, value in enumerate([function, block, call.step, call.element, call.task]):
            record.offset(position, np.int64).store(value)
        return record

    @staticmethod
    def call_in(record: Value) -> Call:
        block, *numbers = (record.offset(position, np.int64) for position in range(1, 5))
        return Call(block.load(ADDRESS), *(number.load(np.int64) for number in numbers))


class TupleSlot(NamedTuple):
    items: tuple[Any, ...]
    names: tuple[str, ...] | None
    named_tuple: type | None


class Callback(NamedTuple):
    """An argument that a loop can call."""

    function: int
    block: "Block"


class AddressPlace(NamedTuple):
    """words[position] is to hold the address of a field, plus an offset in bytes."""

    words: memoryview
    position: int
    field: Field
    offset: int


class Block:
    def __init__(self) -> None:
        self.scratch_bytes = 0
        self._words: list[bytes] = []
        self._tables: list[np.ndarray] = []
        self._views: list[tuple[int, View]] = []
        self._whole_fields: list[tuple[int, Field]] = []
        self._records: list[tuple[int, Records]] = []
        self._listed_views: list[tuple[int, View]] = []
        self._callbacks: list[tuple[int, Block]] = []
        self._adjustable: list[tuple[int, AdjustableConstant]] = []

    def views(self) -> list[View]:
        """The views of which a call is given its own batch element."""
        return [view for _, view in self._views] + [v for _, block in self._callbacks for v in block.views()]

    def whole_fields(self) -> list[Field]:
        listed = (
            x for _, records in self._records for row in records.rows for x in row if isinstance(x, View)
        )
        return [field for _, field in self._whole_fields] + [view.field for view in listed]

    def add(self, value: Any) -> Any:
        position = len(self._words)
        if isinstance(value, (int, np.integer, np.bool_)):
            self._words.append(int(value).to_bytes(8, "little", signed=True))
            return NumberSlot(position, _INT64)
        if isinstance(value, float | np.floating):
            return self.add_number(value if isinstance(value, np.float64) else np.float32(value))
        if isinstance(value, View):
            self._views.append((position, value))
            strides = (0 if value.shape[0] == 1 else value.strides[0], *value.strides[1:])
            start = self._add_field(value.field, value.lag)
            return ViewSlot(start, tuple(map(self.add, value.shape)), tuple(map(self.add, strides)))
        if isinstance(value, Field):
            self._whole_fields.append((position, value))
            return self._add_field(value, 0)
        if isinstance(value, np.ndarray):
            self._tables.append(np.ascontiguousarray(value))
            return TableSlot(self.add(self._tables[-1].ctypes.data).position, value.dtype)
        if isinstance(value, Records):
            self._records.append((position, value))
            return RecordsSlot(self.add(0).position)
        if isinstance(value, Scratch):
            self.add(self.scratch_bytes)
            self.scratch_bytes += round_up(value.count * np.dtype(value.dtype).itemsize, CACHE_LINE)
            return ScratchSlot(position, np.dtype(value.dtype))
        if isinstance(value, Callback):
            self._callbacks.append((position + 1, value.block))
            self.add((value.function, 0))
            return CallbackSlot(position)
        return self._add_tuple(value)

    def add_number(self, number: np.generic) -> NumberSlot:
        self._words.append(number.tobytes().ljust(8, b"\0"))
        return NumberSlot(len(self._words) - 1, number.dtype)

    def add_adjustable(self, node: AdjustableConstant) -> NumberSlot:
        self._adjustable.append((len(self._words), node))
        return self.add_number(node.value)

    def adjust(self) -> None:
        """Take up the present values of adjustable constants."""
        for position, node in self._adjustable:
            self._memory[position : position + 1].view(node.dtype)[0] = node.value
        for _, block in self._callbacks:
            block.adjust()

    def _add_field(self, field: Field, lag: int) -> FieldSlot:
        slot = FieldSlot(len(self._words), field.dtype)
        self.add((0, field.slots, lag, field.size))
        return slot

    def _add_tuple(self, value: Any) -> TupleSlot:
        if dataclasses.is_dataclass(value):
            names = tuple(field.name for field in dataclasses.fields(value))
            return TupleSlot(tuple(self.add(getattr(value, name)) for name in names), names, None)
        if not isinstance(value, tuple):
            raise TypeError(f"a loop cannot take {value!r}")
        fields = getattr(value, "_fields", None)
        return TupleSlot(tuple(map(self.add, value)), fields, type(value) if fields else None)

    @cached_property
    def _memory(self) -> np.ndarray:
        """Nothing can be added once this exists. Records come last, so that their length moves no slot."""
        for position, records in self._records:
            self._words[position] = np.int64(len(self._words)).tobytes()
            for value in itertools.chain.from_iterable(records.rows):
                if isinstance(value, View):
                    self._listed_views.append((len(self._words), value))
                self.add(0 if isinstance(value, View) else value)
        memory = np.frombuffer(bytearray().join(self._words), np.uint64)
        for position, block in self._callbacks:
            memory[position] = block.address
        return memory

    @property
    def address(self) -> int:
        return self._memory.ctypes.data

    def places(self) -> list[AddressPlace]:
        """Where this block, and those of its callbacks, must be told the addresses of fields."""
        words = self._memory.data
        places = [
            AddressPlace(words, at, view.field, view.offset * view.dtype.itemsize)
            for at, view in self._views + self._listed_views
        ]
        places += [AddressPlace(words, at, field, 0) for at, field in self._whole_fields]
        return places + [place for _, block in self._callbacks for place in block.places()]
