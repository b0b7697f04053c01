"""Builds the emulator's runtime once, and each kernel once, with g++."""

import ctypes
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from petapy.backends.cache import cached, digest
from petapy.backends.cuda.presence import GpuUnusable

HERE = Path(__file__).parent
SHARED_LIBRARY = ("-std=c++17", "-O1", "-shared", "-fPIC", "-pipe", "-fno-exceptions")
# glibc's checked longjmp refuses to jump between stacks.
RUNTIME_OPTIONS = (*SHARED_LIBRARY, "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-Wl,--no-as-needed", "-lm")
KERNEL_OPTIONS = (
    *SHARED_LIBRARY,
    *("-nostdlib", "-lgcc", "-fvisibility=hidden", "-fno-gnu-unique", "-fno-strict-aliasing", "-w"),
    # As on the GPU, only an explicit fmaf fuses.
    "-ffp-contract=off",
    *(["-mfma"] if platform.machine() == "x86_64" else []),
    "-fsanitize=bounds-strict,alignment,signed-integer-overflow,shift-exponent",
    "-fsanitize-undefined-trap-on-error",
)


@cache
def _headers() -> str:
    return "".join((HERE / name).read_text(encoding="utf-8") for name in ("runtime.h", "cuda.h"))


@cache
def _compiler_version() -> str:
    return subprocess.run(["g++", "--version"], encoding="utf-8", capture_output=True).stdout


def _library(source: str, options: tuple[str, ...], load: Callable[[str], ctypes.CDLL]) -> ctypes.CDLL:
    name = f"emulated-{digest(source, _headers(), _compiler_version(), platform.machine(), *options)}.so"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)

        def build() -> bytes:
            command = ["g++", "-I", str(HERE), "-x", "c++", "-", "-o", str(path), *options]
            result = subprocess.run(command, input=source, encoding="utf-8", capture_output=True)
            if result.returncode:
                raise RuntimeError(f"g++ could not build a kernel for the emulator:\n{result.stderr}")
            return path.read_bytes()

        path.write_bytes(cached(name, build))
        return load(str(path))


@cache
def launcher() -> Callable[..., Any]:
    """The runtime's function that runs a grid."""
    if sys.platform != "linux" or not shutil.which("g++"):
        raise GpuUnusable("the back end cuda-emulated needs Linux and g++ 12 or later. Use --backend cpu")
    source = (HERE / "runtime.cpp").read_text(encoding="utf-8")
    # The runtime has one set of fibers. PyDLL keeps the interpreter's lock, so launches cannot overlap.
    runtime = _library(source, RUNTIME_OPTIONS, partial(ctypes.PyDLL, mode=ctypes.RTLD_GLOBAL))
    launch = runtime.petapy_emulator_launch
    launch.restype = ctypes.c_char_p
    return launch


@cache
def build_kernel(name: str, source: str) -> ctypes.c_void_p:
    launcher()  # a kernel's library takes its symbols from the runtime
    library = _library(f'#include "cuda.h"\n{source}\nEXPORT_KERNEL({name})\n', KERNEL_OPTIONS, ctypes.CDLL)
    entry = ctypes.addressof(ctypes.c_char.in_dll(library, "emulated_kernel"))
    return ctypes.c_void_p(entry)
