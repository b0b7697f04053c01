"""From LLVM IR to the address of a function, by way of the disk cache."""

import ctypes
import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any

import llvmlite.binding as llvm

from petapy.backends.cache import cached, digest
from petapy.backends.cpu import machine
from petapy.backends.cpu.codegen.fingerprint import fingerprint
from petapy.backends.cpu.codegen.maps import Generated
from petapy.backends.cpu.stages import Loop

_lock = threading.RLock()
_addresses: dict[str, int] = {}


def function_of_map(code: Generated, on_compile: Callable[[], None]) -> int:
    def build() -> llvm.ModuleRef:
        from petapy.backends.cpu.codegen import map_functions

        return llvm.parse_assembly(getattr(map_functions, code.writer)(code.bound, *code.settings))

    identity = f"{code.writer} {code.bound.signature()} {code.settings}"
    return _function("map", identity, build, on_compile)


def function_of_loop(loop: Loop, slots: Mapping[str, Any], on_compile: Callable[[], None]) -> int:
    def build() -> llvm.ModuleRef:
        from petapy.backends.cpu.codegen.entries import loop_module
        from petapy.backends.cpu.loops.calling import jit_enabled

        with jit_enabled():
            return loop_module(loop, slots)

    return _function(loop.function, f"{loop} {slots}", build, on_compile)


def _function(
    label: str, identity: str, build: Callable[[], llvm.ModuleRef], on_compile: Callable[[], None]
) -> int:
    symbol = f"{label}_{digest(identity, fingerprint())}"

    def make() -> bytes:
        on_compile()
        return _object_code(build(), symbol)

    with _lock:
        if symbol not in _addresses:
            engine = _engine()
            engine.add_object_file(llvm.ObjectFileRef.from_data(cached(f"cpu-{symbol}.o", make)))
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


def _object_code(module: llvm.ModuleRef, symbol: str) -> bytes:
    """Everything but the function `entry` becomes private, and goes if it is not used."""
    target = _target()
    module.triple, module.data_layout = machine.TRIPLE, str(target.target_data)
    for value in [*module.functions, *module.global_variables]:
        if value.name == "entry":
            value.name = symbol
        elif not value.is_declaration and not value.name.startswith("llvm."):
            value.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
    options.slp_vectorization = False
    passes = llvm.create_pass_builder(target, options)
    passes.getModulePassManager().run(module, passes)
    process = ctypes.CDLL(None)
    for value in [*module.functions, *module.global_variables]:
        if value.is_declaration and not value.name.startswith("llvm.") and not hasattr(process, value.name):
            raise TypeError(f"{symbol} uses {value.name}, which does not exist without Numba")
    return target.emit_object(module)
