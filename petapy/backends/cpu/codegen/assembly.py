"""LLVM IR as text, written with Python's operators on values that have NumPy's types.

Text is quick to make and serves as its own cache key. llvmlite's builder has no vectors of pointers.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

# Addresses have a type of their own, which no field can have.
ADDRESS = np.dtype(object)
_TYPE_NAMES = {"b1": "i1", "f4": "float", "f8": "double", "O8": "ptr"}
# The instruction for floats, for signed integers and for the rest.
_INSTRUCTIONS = {
    "+": ("fadd", "add", "add"),
    "-": ("fsub", "sub", "sub"),
    "*": ("fmul", "mul", "mul"),
    "/": ("fdiv", "sdiv", "udiv"),
    "%": ("frem", "srem", "urem"),
    "&": ("", "and", "and"),
    "|": ("", "or", "or"),
    "^": ("", "xor", "xor"),
    "<<": ("", "shl", "shl"),
    ">>": ("", "ashr", "lshr"),
    "<": ("fcmp olt", "icmp slt", "icmp ult"),
    "<=": ("fcmp ole", "icmp sle", "icmp ule"),
    "==": ("fcmp oeq", "icmp eq", "icmp eq"),
    "!=": ("fcmp une", "icmp ne", "icmp ne"),
}


def type_name(dtype: np.dtype, lanes: int = 1) -> str:
    scalar = _TYPE_NAMES.get(f"{dtype.kind}{dtype.itemsize}", f"i{8 * dtype.itemsize}")
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def _operator(symbol: str, swapped: bool = False) -> Any:
    if swapped:
        return lambda self, other: self.code.binary(symbol, other, self)
    return lambda self, other: self.code.binary(symbol, self, other)


class Value:
    """A scalar or a vector. Numbers and scalars that meet a vector are spread over its lanes."""

    def __init__(self, code: "Function", name: str, dtype: DTypeLike, lanes: int = 1) -> None:
        self.code, self.name, self.dtype, self.lanes = code, name, np.dtype(dtype), lanes
        self.type = type_name(self.dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__, __radd__ = _operator("+"), _operator("+", swapped=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", swapped=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", swapped=True)
    __truediv__, __mod__ = _operator("/"), _operator("%")
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __lt__, __gt__ = _operator("<"), _operator("<", swapped=True)
    __le__, __ge__ = _operator("<="), _operator("<=", swapped=True)
    equals, differs = _operator("=="), _operator("!=")

    def convert(self, instruction: str, dtype: DTypeLike) -> "Value":
        wanted = type_name(np.dtype(dtype), self.lanes)
        if wanted == self.type:
            return Value(self.code, self.name, dtype, self.lanes)
        return self.code.emit(f"{instruction} {self} to {wanted}", dtype, self.lanes)

    def view(self, dtype: DTypeLike) -> "Value":
        """The same bits as another type."""
        return self.convert("bitcast", dtype)

    def spread(self, lanes: int) -> "Value":
        if lanes == self.lanes:
            return self
        vector = type_name(self.dtype, lanes)
        first = self.code.emit(f"insertelement {vector} poison, {self}, i32 0", self.dtype, lanes)
        return first.pick([0] * lanes)

    def pick(self, lanes: list[int]) -> "Value":
        if len(lanes) == 1:
            return self.code.emit(f"extractelement {self}, i32 {lanes[0]}", self.dtype)
        chosen = self.code.vector(lanes, np.int32)
        return self.code.emit(f"shufflevector {self}, {self.type} poison, {chosen}", self.dtype, len(lanes))

    def offset(self, index: "Value | int", dtype: DTypeLike) -> "Value":
        """This address, `index` items of a type further on. A vector of indices gives one of addresses."""
        if not isinstance(index, Value):
            index = self.code.constant(index, np.int64)
        item = f"i{8 * np.dtype(dtype).itemsize}"
        return self.code.emit(f"getelementptr {item}, {self}, {index}", ADDRESS, index.lanes)

    def load(self, dtype: DTypeLike, lanes: int = 1) -> "Value":
        return self.code.emit(f"load {type_name(np.dtype(dtype), lanes)}, {self}, align 1", dtype, lanes)

    def store(self, value: "Value") -> None:
        self.code.lines.append(f"store {value}, {self}, align 1")


class Variable:
    """A value that changes in a loop or a branch. LLVM keeps it in a register."""

    def __init__(self, first: Value) -> None:
        self._dtype, self._lanes = first.dtype, first.lanes
        self._address = first.code.reserve(first.type)
        self.set(first)

    def get(self) -> Value:
        return self._address.load(self._dtype, self._lanes)

    def set(self, value: Value) -> None:
        self._address.store(value)


class Function:
    """A module with one function, `entry`, that returns nothing."""

    def __init__(self, **parameters: DTypeLike) -> None:
        self.parameters = {name: Value(self, f"%{name}", dtype) for name, dtype in parameters.items()}
        self.lines: list[str] = []
        self._reserved: list[str] = []
        self._declarations: dict[str, None] = {}

    def text(self) -> str:
        head = f"define void @entry({', '.join(map(str, self.parameters.values()))}) nounwind {{"
        return "\n".join([*self._declarations, head, *self._reserved, *self.lines, "ret void", "}"])

    def emit(self, instruction: str, dtype: DTypeLike, lanes: int = 1) -> Value:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return Value(self, name, dtype, lanes)

    def reserve(self, kind: str) -> Value:
        """The address of room on the stack."""
        name = f"%room{len(self._reserved)}"
        self._reserved.append(f"{name} = alloca {kind}")
        return Value(self, name, ADDRESS)

    def constant(self, number: Any, dtype: DTypeLike, lanes: int = 1) -> Value:
        dtype = np.dtype(dtype)
        text = "0x" + struct.pack(">d", dtype.type(number)).hex() if dtype.kind == "f" else str(int(number))
        return Value(self, text if lanes == 1 else f"splat ({type_name(dtype)} {text})", dtype, lanes)

    def vector(self, numbers: list[int], dtype: DTypeLike) -> Value:
        items = ", ".join(str(self.constant(number, dtype)) for number in numbers)
        return Value(self, f"<{items}>", dtype, len(numbers))

    def alike(self, *operands: Any, lanes: int = 1) -> list[Value]:
        """Values and numbers, as values of one type and width."""
        values = [operand for operand in operands if isinstance(operand, Value)]
        lanes = max(lanes, *(value.lanes for value in values))
        return [
            item.spread(lanes) if isinstance(item, Value) else self.constant(item, values[0].dtype, lanes)
            for item in operands
        ]

    def binary(self, symbol: str, *operands: Any) -> Value:
        left, right = self.alike(*operands)
        instruction = _INSTRUCTIONS[symbol][{"f": 0, "i": 1}.get(left.dtype.kind, 2)]
        dtype = np.dtype(bool) if "cmp" in instruction else left.dtype
        return self.emit(f"{instruction} {left}, {right.name}", dtype, left.lanes)

    def where(self, condition: Value, *choices: Any) -> Value:
        chosen, other = self.alike(*choices, lanes=condition.lanes)
        return self.emit(
            f"select {condition.spread(chosen.lanes)}, {chosen}, {other}", other.dtype, other.lanes
        )

    def call(self, name: str, arguments: list[Value], dtype: DTypeLike | None, lanes: int = 1) -> Any:
        result = "void" if dtype is None else type_name(np.dtype(dtype), lanes)
        self._declarations[f'declare {result} @"{name}"({", ".join(a.type for a in arguments)})'] = None
        instruction = f'call {result} @"{name}"({", ".join(map(str, arguments))})'
        return self.lines.append(instruction) if dtype is None else self.emit(instruction, dtype, lanes)

    def intrinsic(self, name: str, *operands: Any) -> Value:
        """One of LLVM's functions whose operands and result have one type."""
        values = self.alike(*operands)
        return self.call(f"llvm.{name}.{overload(values[0])}", values, values[0].dtype, values[0].lanes)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        label = len(self.lines)
        self.lines += [f"br {condition}, label %then{label}, label %after{label}", f"then{label}:"]
        yield
        self.lines += [f"br label %after{label}", f"after{label}:"]

    @contextmanager
    def loop(self, start: Value, stop: Value, stride: int = 1) -> Iterator[Value]:
        counter = Variable(start)
        label = len(self.lines)
        self.lines += [f"br label %test{label}", f"test{label}:"]
        index = counter.get()
        self.lines += [f"br {index < stop}, label %body{label}, label %done{label}", f"body{label}:"]
        yield index
        counter.set(index + stride)
        self.lines += [f"br label %test{label}", f"done{label}:"]


def overload(value: Value) -> str:
    """How the name of an intrinsic spells this value's type."""
    scalar = {"float": "f32", "double": "f64", "ptr": "p0"}.get(name := type_name(value.dtype), name)
    return scalar if value.lanes == 1 else f"v{value.lanes}{scalar}"
