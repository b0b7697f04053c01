"""Runs every op on an NVIDIA GPU, or on an emulator of one.

    kernels/     one module for each family of ops: it chooses a kernel and fills in its arguments
    include/     the CUDA C++ that those kernels call
    code.py      puts a kernel's source together; `pointwise.py` adds an equation to it
    waves.py     finds the launches that can run together, and folds small ones into one kernel
    backend.py   turns launches into graphs; `memory.py` owns the fields' memory
    device.py    the seam under all that: `cupy_device.py` is a GPU, `emulator/` a CPU that acts as one
    presence.py  looks for a GPU without starting its driver; `trial.py` has another process test it

To add a kernel, write a function of one neuron in a new `include/NAME.cuh`, and a new module in `kernels/`,
which the table in `kernels/__init__.py` names:

    @kernel(Pool, "cuda")
    def pool(op: Pool, context: LoweringContext) -> list[Launch]:
        code = KernelCode("pool", "pool.cuh")
        code.view("source", op.source)
        code.axes(op.y, op.x)
        return deliver_by_point(code, op, "largest(source, along_y, along_x, at)", context)

That runs one thread for each target neuron `at`, and fuses the op's epilogue. For anything else, end with
`code.launch_per_point`, `code.launch_warps` or `code.launch`. What a kernel writes is declared with
`code.output`, since launches are ordered by the views that they declare. One with more than about 1 KiB of
shared memory is launched as `heavy`. `include/prelude.cuh` has the types; `kernels/pooling.py` is a short
example. Use no float atomics, and let no order of summation depend on the batch size. Only the CUDA functions
of `emulator/cuda.h` exist on the emulator. Add a case to `petapy.gpu_check.cases`, which the tests and
`petapy gpu-check` compile, run and compare with NumPy, and name it in `gpu_check.self_test`.
"""

from petapy.backends.base import Backend
from petapy.backends.cuda.presence import INSTALL_CUPY, GpuUnusable, gpu_is_present, require_driver

__all__ = ["GpuUnusable", "gpu_is_present", "open_cuda"]


def open_cuda(
    *,
    emulated: bool = False,
    device: int | None = None,
    local_rank: int = 0,
    precision: str = "float32",
    reverse_threads: bool = False,
) -> Backend:
    """`reverse_threads` makes the emulator run its last thread first, so that a race changes the result."""
    from petapy.backends.cuda.backend import CudaBackend

    if emulated:
        from petapy.backends.cuda.emulator import EmulatedDevice

        return CudaBackend("cuda-emulated", EmulatedDevice(device, reverse_threads), precision)
    require_driver()
    try:
        from petapy.backends.cuda.cupy_device import CupyDevice
    except ImportError as error:
        reason = "is not installed" if error.name == "cupy" else f"cannot be imported ({error})"
        raise GpuUnusable(f"CuPy {reason}. {INSTALL_CUPY}") from None
    return CudaBackend("cuda", CupyDevice(device, local_rank), precision)
