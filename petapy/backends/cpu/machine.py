"""The processor that code is compiled for: this one, unless Numba's variables name another."""

import os

import llvmlite.binding as llvm

NAME = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
FEATURES = os.environ.get(
    "NUMBA_CPU_FEATURES", "" if NAME == "generic" else llvm.get_host_cpu_features().flatten()
)
TRIPLE = llvm.get_process_triple()
IS_X86 = TRIPLE.startswith("x86_64")


def has(feature: str) -> bool:
    return f"+{feature}" in FEATURES.split(",")


# How many float32 values fill a vector register, and how many such registers there are.
# Tests set the variable to run the tiles of wider processors, whose vectors LLVM then splits.
LANES = int(os.environ.get("PETAPY_VECTOR_LANES") or (16 if has("avx512f") else 8 if has("avx") else 4))
REGISTERS = 16 if IS_X86 and LANES < 16 else 32
