"""From LLVM IR to the address of a function, by way of the disk cache."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

import llvmlite.binding as llvm

from petapy.backends.cache import cache_folder, cached, digest
from petapy.backends.cpu import machine
from petapy.backends.cpu.codegen.fingerprint import fingerprint
from petapy.backends.cpu.codegen.maps import Generated
from petapy.backends.cpu.stages import Loop

_lock = threading.RLock()
_addresses: dict[str, int] = {}


class LoopCall:
    """A loop with the types of its arguments, which is all that its code depends on."""

    def __init__(self, loop: Loop, slots: Mapping[str, Any]) -> None:
        self.loop, self.slots, self.identity = loop, slots, f"{loop} {slots}"

    @property
    def symbol(self) -> str:
        return _symbol(self.loop.function, self.identity)

    @property
    def is_compiled(self) -> bool:
        return self.symbol in _addresses or os.path.exists(cache_folder() / _entry(self.symbol))

    def object_code(self) -> bytes:
        return cached(_entry(self.symbol), self._compile)

    def _compile(self) -> bytes:
        from petapy.backends.cpu.codegen.entries import loop_module
        from petapy.backends.cpu.loops.calling import jit_enabled

        with _lock, jit_enabled():
            return _object_code(loop_module(self.loop, self.slots), self.symbol, is_vector_code=False)


def function_of_map(code: Generated, on_compile: Callable[[], None]) -> int:
    symbol = _symbol("map", f"{code.writer} {code.bound.signature()} {code.settings}")

    def make() -> bytes:
        from petapy.backends.cpu.codegen import map_functions

        on_compile()
        text = getattr(map_functions, code.writer)(code.bound, *code.settings)
        return _object_code(llvm.parse_assembly(text), symbol, is_vector_code=True)

    return _function(symbol, make)


def function_of_loop(call: LoopCall, on_compile: Callable[[], None]) -> int:
    def make() -> bytes:
        on_compile()  # which may compile this loop among others
        return call.object_code()

    return _function(call.symbol, make)


def _symbol(label: str, identity: str) -> str:
    return f"{label}_{digest(identity, fingerprint())}"


def _entry(symbol: str) -> str:
    return f"cpu-{symbol}.o"


def _function(symbol: str, make: Callable[[], bytes]) -> int:
    with _lock:
        if symbol not in _addresses:
            engine = _engine()
            engine.add_object_file(llvm.ObjectFileRef.from_data(cached(_entry(symbol), make)))
            engine.finalize_object()
            _addresses[symbol] = engine.get_function_address(symbol)
        return _addresses[symbol]


def _target() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(machine.TRIPLE).create_target_machine(
        machine.NAME, machine.FEATURES, opt=3, reloc="static" if machine.IS_X86 else "default", jit=True
    )


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())
    # Never freed: threads may be running its code while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def _object_code(module: llvm.ModuleRef, symbol: str, is_vector_code: bool) -> bytes:
    """Everything but the function `entry` becomes private, and goes if it is not used."""
    target = _target()
    module.triple, module.data_layout = machine.TRIPLE, str(target.target_data)
    for value in [*module.functions, *module.global_variables]:
        if value.name == "entry":
            value.name = symbol
        elif not value.is_declaration and not value.name.startswith("llvm."):
            value.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=2 if is_vector_code else 3)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = not is_vector_code
    options.slp_vectorization = False
    passes = llvm.create_pass_builder(target, options)
    passes.getModulePassManager().run(module, passes)
    process = ctypes.CDLL(None)
    for value in [*module.functions, *module.global_variables]:
        if value.is_declaration and not value.name.startswith("llvm.") and not hasattr(process, value.name):
            raise TypeError(f"{symbol} uses {value.name}, which does not exist without Numba")
    return target.emit_object(module)
