"""What threads need and Numba lacks: atomic words, and ways to wait."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from petapy.backends.cpu import machine
from petapy.backends.cpu.loops.calling import intrinsic

_WORDS = types.CPointer(types.int64)

yield_processor: Any = types.ExternalFunction("sched_yield", types.int32())
sleep_microseconds: Any = types.ExternalFunction("usleep", types.int32(types.int32))
read_bytes: Any = types.ExternalFunction("read", types.int64(types.int32, _WORDS, types.int64))
write_bytes: Any = types.ExternalFunction("write", types.int64(types.int32, _WORDS, types.int64))


def _word(builder: Any, arguments: Any) -> Any:
    return builder.gep(arguments[0], [arguments[1]])


@intrinsic
def peek(_: Any, words: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_word(builder, arguments), "seq_cst", 8)

    return types.int64(_WORDS, types.int64), emit


@intrinsic
def exchange(_: Any, words: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("xchg", _word(builder, arguments), arguments[2], "seq_cst")

    return types.int64(_WORDS, types.int64, types.int64), emit


@intrinsic
def increase(_: Any, words: Any, index: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", _word(builder, arguments), arguments[2], "seq_cst")

    return types.int64(_WORDS, types.int64, types.int64), emit


@intrinsic
def replace_if(_: Any, words: Any, index: Any, expected: Any, value: Any) -> Any:
    """Whether the word held what was expected, and so was replaced."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        outcome = builder.cmpxchg(_word(builder, arguments), arguments[2], arguments[3], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(_WORDS, types.int64, types.int64, types.int64), emit


@intrinsic
def pause(_: Any) -> Any:
    """Tell the processor that this is a waiting loop."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if machine.IS_X86:
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), [])

    return types.void(), emit


@intrinsic
def exchange_float_mode(_: Any, mode: Any) -> Any:
    """Set x86's MXCSR register and return what it held. Other processors have no need of this."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not machine.IS_X86:
            return arguments[0]
        before = cgutils.alloca_once(builder, arguments[0].type)
        for name, address in [("st", before), ("ld", cgutils.alloca_once_value(builder, arguments[0]))]:
            kind = ir.FunctionType(ir.VoidType(), [address.type])
            function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}mxcsr")
            builder.call(function, [address])
        return builder.load(before)

    return types.int32(types.int32), emit


@intrinsic
def call_stage(_: Any, function: Any, block: Any, step: Any, element: Any, task: Any, scratch: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 5)
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.void(*[types.int64] * 6), emit
