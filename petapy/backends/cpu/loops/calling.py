"""What every loop needs: the decorator, and the way to hand over a finished tile."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types

from petapy.backends.cpu.codegen.translation import Translated

# Its functions are called without their first parameter, which a type checker cannot know.
intrinsic: Any = extending.intrinsic


def compiled(function: Callable[..., Any]) -> Any:
    """Marks a loop, or a helper of loops."""
    return Translated(function, is_inlined=False).callable()


def inlined(function: Callable[..., Any]) -> Any:
    return Translated(function, is_inlined=True).callable()


@contextmanager
def jit_enabled() -> Iterator[None]:
    """Loops cannot run as plain Python, so NUMBA_DISABLE_JIT holds only for the user's own functions."""
    settings: Any = numba.config
    was_disabled, settings.DISABLE_JIT = settings.DISABLE_JIT, False
    try:
        yield
    finally:
        settings.DISABLE_JIT = was_disabled


@intrinsic
def receive(
    _: Any,
    receiver: Any,
    values: Any,
    y: Any,
    x: Any,
    f: Any,
    rows: Any,
    columns: Any,
    features: Any,
    row_stride: Any,
    column_stride: Any,
) -> Any:
    """Neuron (y + i, x + j, f + k) of the target gets values[i * row_stride + j * column_stride + k].

    A call costs some 50 cycles, so a tile should hold hundreds of values. Whole dense rows
    (features == column_stride == nf) run as one vector loop, however small nf is.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(builder.load(arguments[0]), kind.as_pointer()), arguments)

    return types.void(receiver, values, *[types.int64] * 8), emit
