"""Pointers from the addresses in `Records`, and the few instructions that loops over lists need."""

from typing import Any

from llvmlite import ir
from numba import types

from petapy.backends.cpu.loops.calling import intrinsic
from petapy.backends.cpu.loops.vectors import Code, LoopValue


@intrinsic
def pointer(_: Any, address: Any, kind: Any) -> Any:
    """As in `pointer(address, np.float32)`."""
    result = types.CPointer(kind.instance_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, kind), emit


@intrinsic
def address_of(_: Any, given: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], ir.IntType(64))

    return types.int64(given), emit


@intrinsic
def as_pointer_to(_: Any, given: Any, kind: Any) -> Any:
    result = types.CPointer(kind.instance_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(given, kind), emit


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code = Code(builder)
        code.prefetch(LoopValue(code, builder.inttoptr(arguments[0], ir.FloatType().as_pointer())))

    return types.void(types.int64), emit


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit
