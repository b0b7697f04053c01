"""Compiles kernels with NVRTC. That needs no GPU, no driver and no header, so tests take this very path."""

from dataclasses import dataclass

from cupy.cuda import nvrtc

from petapy.backends.cache import cached, digest
from petapy.backends.cuda.presence import GpuUnusable

# Only an explicit fmaf fuses, so that the GPU rounds like the emulator and NumPy.
OPTIONS = ("--std=c++17", "--fmad=false", "--device-as-default-execution-space", "--ptxas-options=-v")


@dataclass(frozen=True)
class CompiledKernel:
    image: bytes
    # It says how many registers the kernel takes, and whether it spills.
    log: str


def architecture_for(capability: int) -> str:
    """Machine code if NVRTC knows this GPU. Otherwise PTX for an older one, which the driver finishes."""
    known = nvrtc.getSupportedArchs()
    if capability in known:
        return f"sm_{capability}"
    if capability < min(known):
        raise GpuUnusable(
            f"this GPU has compute capability {capability / 10}, but CUDA {nvrtc.getVersion()[0]} needs "
            f"{min(known) / 10} or more. The package cupy-cuda12x supports the oldest GPUs"
        )
    return f"compute_{max(older for older in known if older < capability)}"


def compile_source(source: str, architecture: str) -> CompiledKernel:
    # From 12.9 NVRTC starts the driver for a cache of its own, and what it finds there comes without a log.
    uncached = ["--no-cache"] if nvrtc.getVersion() >= (12, 9) else []
    program = nvrtc.createProgram(source, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*OPTIONS, *uncached, f"--gpu-architecture={architecture}"))
        image = nvrtc.getCUBIN(program) if architecture.startswith("sm_") else nvrtc.getPTX(program)
        # CuPy takes the last byte for a string's end, and cuts it off.
        return CompiledKernel(image + b"\0", nvrtc.getProgramLog(program))
    except nvrtc.NVRTCError as error:
        raise RuntimeError(
            f"NVRTC could not compile a kernel: {error}\n{nvrtc.getProgramLog(program)}"
        ) from None
    finally:
        nvrtc.destroyProgram(program)


def cache_name(source: str, architecture: str) -> str:
    return f"cuda-{digest(source, architecture, str(nvrtc.getVersion()), *OPTIONS)}.bin"


def cached_image(source: str, architecture: str) -> bytes:
    return cached(cache_name(source, architecture), lambda: compile_source(source, architecture).image)
