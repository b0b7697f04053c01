"""Compiles a loop with Numba, and gives it an entry with the signature that all stages have."""

import collections
import functools
import importlib
from collections.abc import Mapping
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.core import registry

from petapy.backends.cpu.codegen.arguments import (
    STAGE_PARAMETERS,
    Call,
    CallbackSlot,
    NumberSlot,
    TupleSlot,
    ViewSlot,
)
from petapy.backends.cpu.codegen.assembly import Function, Value
from petapy.backends.cpu.codegen.translation import link_into
from petapy.backends.cpu.stages import Loop, Plane


def warm_up() -> None:
    """Have Numba load its tables."""
    registry.cpu_target.target_context.refresh()


def loop_module(loop: Loop, slots: Mapping[str, Any]) -> llvm.ModuleRef:
    function = getattr(importlib.import_module(f"petapy.backends.cpu.loops.{loop.module}"), loop.function)
    if loop.variant is not None:
        function = function(*loop.variant)
    code = Function(**STAGE_PARAMETERS)
    call = Call.of(code)
    given = {name: (types.int64, [code.parameters[name]]) for name in ("step", "element", "task")}
    given |= {name: _argument(slot, call) for name, slot in slots.items()}
    names = function.translated.signature.parameters
    if mismatched := (names.keys() - given.keys()) | (slots.keys() - names.keys()):
        raise TypeError(f"{loop} and its stage disagree about the arguments {sorted(mismatched)}")
    signature = tuple(given[name][0] for name in names)
    result = function.translated.for_types(signature)
    # Numba's convention: where the result goes, where an exception goes, then all tuples spelt out.
    leaves = [leaf for name in names for leaf in given[name][1]]
    code.call(result.fndesc.mangled_name, [code.reserve("[8 x i64]"), code.reserve("ptr"), *leaves], np.int32)
    module = llvm.parse_assembly(code.text())
    link_into(module, result.library)
    return module


@functools.cache
def _named_tuple(names: tuple[str, ...]) -> type:
    return collections.namedtuple("Arguments", names)


def _pointer_to(dtype: np.dtype) -> Any:
    return types.CPointer(types.uint16 if dtype == np.float16 else numba.from_dtype(dtype))


def _argument(slot: Any, call: Call) -> tuple[Any, list[Value]]:
    """Its type in Numba, and the scalars that it consists of."""
    if isinstance(slot, TupleSlot):
        items = [_argument(item, call) for item in slot.items]
        named = slot.named_tuple or (_named_tuple(slot.names) if slot.names else None)
        leaves = [leaf for _, item_leaves in items for leaf in item_leaves]
        return types.BaseTuple.from_types([kind for kind, _ in items], named), leaves
    if isinstance(slot, ViewSlot):
        numbers = [number.read(call) for number in slot.shape + slot.strides]
        kinds = [_pointer_to(slot.start.dtype), *[types.int64] * len(numbers)]
        return types.BaseTuple.from_types(kinds, Plane), [slot.read(call), *numbers]
    if isinstance(slot, NumberSlot):
        return numba.from_dtype(slot.dtype), [slot.read(call)]
    dtype = np.dtype(np.int64) if isinstance(slot, CallbackSlot) else slot.dtype
    return _pointer_to(dtype), [slot.read(call)]
