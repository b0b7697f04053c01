"""Vector code for Numba loops, written in Python and emitted as LLVM.

The body of a `@routine` runs once, while its caller is compiled. Arithmetic on a `LoopValue` emits an
instruction, `code.range` and `code.when` emit loops and branches, and loops of Python are unrolled.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from petapy.backends.cpu.loops.calling import intrinsic
from petapy.backends.cpu.machine import LANES

INDEX = ir.IntType(64)
INT32 = ir.IntType(32)
FLOAT = ir.FloatType()


def _suffix(kind: ir.Type) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return kind.intrinsic_name


class LoopValue:
    """An integer, a float, a vector or a pointer. A pointer can be indexed, and moved by adding to it."""

    def __init__(self, code: "Code", llvm: Any) -> None:
        self.code, self.llvm = code, llvm

    def _apply(self, instruction: str, other: Any) -> "LoopValue":
        kind = self.llvm.type
        if getattr(kind, "element", kind) == FLOAT:
            instruction = "f" + instruction
        return LoopValue(
            self.code, getattr(self.code.builder, instruction)(self.llvm, self.code.llvm(other, kind))
        )

    def __add__(self, other: Any) -> "LoopValue":
        if isinstance(self.llvm.type, ir.PointerType):
            return LoopValue(self.code, self.code.builder.gep(self.llvm, [self.code.llvm(other)]))
        return self._apply("add", other)

    def __sub__(self, other: Any) -> "LoopValue":
        return self._apply("sub", other)

    def __mul__(self, other: Any) -> "LoopValue":
        return self._apply("mul", other)

    def __and__(self, other: Any) -> "LoopValue":
        return self._apply("and_", other)

    def __or__(self, other: Any) -> "LoopValue":
        return self._apply("or_", other)

    def __xor__(self, other: Any) -> "LoopValue":
        return self._apply("xor", other)

    def __lshift__(self, other: Any) -> "LoopValue":
        return self._apply("shl", other)

    def __rshift__(self, other: Any) -> "LoopValue":
        """Zeros come in, as in an unsigned integer."""
        return self._apply("lshr", other)

    def compare(self, relation: str, other: Any, signed: bool = True) -> "LoopValue":
        builder, right = self.code.builder, self.code.llvm(other, self.llvm.type)
        comparison = builder.icmp_signed if signed else builder.icmp_unsigned
        return LoopValue(self.code, comparison(relation, self.llvm, right))

    def resized(self, kind: ir.Type = INDEX) -> "LoopValue":
        """An integer that is not negative, with more or fewer bits."""
        shorter = isinstance(kind, ir.IntType) and kind.width < self.llvm.type.width
        return LoopValue(
            self.code, (self.code.builder.trunc if shorter else self.code.builder.zext)(self.llvm, kind)
        )

    def __getitem__(self, index: Any) -> "LoopValue":
        return LoopValue(self.code, self.code.builder.load((self + index).llvm))

    def __setitem__(self, index: Any, value: Any) -> None:
        self.code.builder.store(self.code.llvm(value, self.llvm.type.pointee), (self + index).llvm)


class LoopVariable:
    """A value that changes in a loop. It ends up in a register."""

    def __init__(self, first: LoopValue) -> None:
        self._cell = LoopValue(first.code, cgutils.alloca_once(first.code.builder, first.llvm.type))
        self.value = first

    @property
    def value(self) -> LoopValue:
        return self._cell[0]

    @value.setter
    def value(self, new: LoopValue) -> None:
        self._cell[0] = new


class Code:
    """The function that is being emitted."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def llvm(self, value: Any, kind: ir.Type = INDEX) -> Any:
        if isinstance(value, LoopValue):
            return value.llvm
        return ir.Constant(kind, [value] * kind.count if isinstance(kind, ir.VectorType) else value)

    def argument(self, kind: Any, llvm: Any) -> Any:
        """A LoopValue, or for a named tuple an object that has its fields."""
        if not hasattr(kind, "fields"):
            return LoopValue(self, llvm)
        fields = map(self.argument, kind.types, cgutils.unpack_tuple(self.builder, llvm))
        return SimpleNamespace(**dict(zip(kind.fields, fields, strict=True)))

    def integer(self, value: Any) -> LoopValue:
        return LoopValue(self, self.llvm(value))

    def vector(self, value: float) -> LoopValue:
        return LoopValue(self, self.llvm(value, ir.VectorType(FLOAT, LANES)))

    def table(self, name: str, data: bytes) -> LoopValue:
        constant = cgutils.global_constant(self.builder.module, name, cgutils.make_bytearray(data))
        return LoopValue(self, self.builder.bitcast(constant, ir.IntType(8).as_pointer()))

    def call(self, name: str, result: ir.Type, *arguments: Any) -> LoopValue:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return LoopValue(self, self.builder.call(function, arguments))

    def range(self, start: Any, stop: Any, step: Any = 1, unroll: int = 1) -> Iterator[LoopValue]:
        """A loop, for use in a `for` statement. LLVM unrolls it only as told."""
        builder = self.builder
        body, after = builder.append_basic_block("loop"), builder.append_basic_block("after")
        index = LoopVariable(self.integer(start))
        builder.cbranch(index.value.compare("<", stop).llvm, body, after)
        builder.position_at_end(body)
        yield index.value
        index.value = LoopValue(self, builder.add(index.value.llvm, self.llvm(step), flags=["nsw"]))
        branch = builder.cbranch(index.value.compare("<", stop).llvm, body, after)
        branch.set_metadata("llvm.loop", self._loop_hints(unroll))
        builder.position_at_end(after)

    def _loop_hints(self, unroll: int) -> Any:
        module = self.builder.module
        hints = [
            module.add_metadata(["llvm.loop.unroll.count", INT32(unroll)]),
            module.add_metadata(["llvm.loop.isvectorized", INT32(1)]),
        ]
        # LLVM wants a loop's node to begin with itself.
        node = ir.MDValue(module, hints, name=str(len(module.metadata)))
        node.operands = (node, *hints)
        return node

    def when(self, condition: LoopValue) -> AbstractContextManager[Any]:
        return self.builder.if_then(condition.llvm)

    def cases(self, selector: LoopValue, options: Any) -> Iterator[int]:
        """A branch for each of the selector's possible values, for use in a `for` statement."""
        after = self.builder.append_basic_block("after")
        switch = self.builder.switch(selector.llvm, after)
        for option in options:
            block = self.builder.append_basic_block("case")
            switch.add_case(option, block)
            self.builder.position_at_end(block)
            yield option
            self.builder.branch(after)
        self.builder.position_at_end(after)

    def _vector_pointer(self, pointer: LoopValue, lanes: int) -> Any:
        return self.builder.bitcast(
            pointer.llvm, ir.VectorType(pointer.llvm.type.pointee, lanes).as_pointer()
        )

    def load(self, pointer: LoopValue, lanes: int = LANES) -> LoopValue:
        return LoopValue(self, self.builder.load(self._vector_pointer(pointer, lanes), align=1))

    def store(self, pointer: LoopValue, vector: LoopValue) -> None:
        self.builder.store(vector.llvm, self._vector_pointer(pointer, vector.llvm.type.count), align=1)

    def first_lanes(self, count: LoopValue, lanes: int = LANES) -> LoopValue:
        numbers = LoopValue(self, ir.Constant(ir.VectorType(INT32, lanes), list(range(lanes))))
        return numbers.compare("<", self.splat(count.resized(INT32), lanes))

    def load_part(self, pointer: LoopValue, mask: LoopValue) -> LoopValue:
        """Zeros in the other lanes, whose memory is not touched."""
        kind = ir.VectorType(FLOAT, mask.llvm.type.count)
        address = self._vector_pointer(pointer, kind.count)
        return self.call(
            f"llvm.masked.load.{_suffix(kind)}.p0", kind, address, INT32(4), mask.llvm, kind(None)
        )

    def splat(self, scalar: LoopValue, lanes: int = LANES) -> LoopValue:
        empty = ir.VectorType(scalar.llvm.type, lanes)(ir.Undefined)
        first = self.builder.insert_element(empty, scalar.llvm, INT32(0))
        return LoopValue(self, self.builder.shuffle_vector(first, empty, ir.VectorType(INT32, lanes)(None)))

    def joined(self, scalars: list[LoopValue]) -> LoopValue:
        """A vector with one in each lane."""
        vector = ir.VectorType(scalars[0].llvm.type, len(scalars))(ir.Undefined)
        for lane, scalar in enumerate(scalars):
            vector = self.builder.insert_element(vector, scalar.llvm, INT32(lane))
        return LoopValue(self, vector)

    def where(self, condition: LoopValue, chosen: LoopValue, otherwise: LoopValue) -> LoopValue:
        return LoopValue(self, self.builder.select(condition.llvm, chosen.llvm, otherwise.llvm))

    def multiply_add(self, first: LoopValue, second: LoopValue, addend: LoopValue) -> LoopValue:
        kind = addend.llvm.type
        return self.call(f"llvm.fmuladd.{_suffix(kind)}", kind, first.llvm, second.llvm, addend.llvm)

    def lane_sum(self, vector: LoopValue) -> LoopValue:
        """In a fixed order: one half is added to the other until one lane is left."""
        return LoopValue(self, self.builder.extract_element(self._folded(vector.llvm, 1, "fadd"), INT32(0)))

    def _folded(self, vector: Any, lanes: int, instruction: str) -> Any:
        while (half := vector.type.count // 2) >= lanes:
            masks = [ir.VectorType(INT32, half)(list(range(start, start + half))) for start in (0, half)]
            halves = (self.builder.shuffle_vector(vector, vector, mask) for mask in masks)
            vector = getattr(self.builder, instruction)(*halves)
        return vector

    def any_nonzero(self, vector: LoopValue) -> LoopValue:
        """For several vectors in one. Joining their bits first leaves a single comparison."""
        words = self.builder.bitcast(vector.llvm, ir.VectorType(INT32, vector.llvm.type.count))
        joined = self.builder.bitcast(self._folded(words, LANES, "or_"), ir.VectorType(FLOAT, LANES))
        return self.nonzero_bits(LoopValue(self, joined)).compare("!=", 0)

    def nonzero_bits(self, vector: LoopValue) -> LoopValue:
        """Bit i is set where lane i is not zero."""
        lanes = self.builder.fcmp_unordered("!=", vector.llvm, vector.llvm.type(None))
        return LoopValue(self, self.builder.bitcast(lanes, ir.IntType(vector.llvm.type.count))).resized()

    def smaller(self, first: LoopValue, second: LoopValue) -> LoopValue:
        return self.where(first.compare("<", second), first, second)

    def larger(self, first: LoopValue, second: LoopValue) -> LoopValue:
        return self.where(first.compare(">", second), first, second)

    def magnitude(self, value: LoopValue) -> LoopValue:
        return self.call(f"llvm.fabs.{_suffix(value.llvm.type)}", value.llvm.type, value.llvm)

    def count_bits(self, bits: LoopValue) -> LoopValue:
        return LoopValue(self, self.builder.ctpop(bits.llvm))

    def prefetch(self, pointer: LoopValue, cache_level: int = 1) -> None:
        self.call("llvm.prefetch.p0", ir.VoidType(), pointer.llvm, INT32(0), INT32(4 - cache_level), INT32(1))


def routine(body: Callable[..., LoopValue | None]) -> Any:
    """Make `body(code, *arguments)` callable from Numba as `body(*arguments)`. It may return an integer.

    It stays a function of its own, so that its registers do not depend on its caller.
    """
    name = f"petapy_{body.__name__}"

    def define(module: ir.Module, signature: Any, kinds: list[ir.Type]) -> ir.Function:
        function = ir.Function(module, ir.FunctionType(INDEX, kinds), name)
        function.linkage = "internal"
        function.attributes.add("noinline")
        code = Code(ir.IRBuilder(function.append_basic_block()))
        result = body(code, *map(code.argument, signature.args, function.args))
        code.builder.ret(code.llvm(0 if result is None else result))
        return function

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kinds = [argument.type for argument in arguments]
        function = builder.module.globals.get(name) or define(builder.module, signature, kinds)
        return builder.call(function, arguments)

    return _typed(body, types.int64, emit)


def float_routine(body: Callable[..., LoopValue]) -> Any:
    """Like `routine`, for a short body that returns a float. It is emitted within its caller."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code = Code(builder)
        return body(code, *map(code.argument, signature.args, arguments)).llvm

    return _typed(body, types.float32, emit)


def _typed(body: Callable[..., Any], result: Any, emit: Callable[..., Any]) -> Any:
    @functools.wraps(body)
    def typed(_: Any, *given: Any) -> Any:
        whole = types.Integer | types.Boolean
        return result(*(types.int64 if isinstance(kind, whole) else kind for kind in given)), emit

    return intrinsic(typed)


@intrinsic
def at(_: Any, pointer: Any, offset: Any) -> Any:
    """The pointer to pointer[offset]."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, types.int64), emit
