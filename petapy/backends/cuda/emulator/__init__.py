"""A device that runs the same CUDA source on the CPU, and stops at mistakes that a GPU would let pass.

It cannot show speed, races that both thread orders hide, or how CUDA rounds `exp` and the like.
"""

import ctypes
import mmap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from petapy.backends.cuda.code import Launch
from petapy.backends.cuda.device import Buffer, Device, Start
from petapy.backends.cuda.emulator.building import build_kernel, launcher
from petapy.backends.cuda.presence import choose_device
from petapy.backends.sizes import ceil_divide
from petapy.parallel.resources import total_host_memory

# Memory on both sides of a buffer that no kernel may touch.
GUARD_BYTES = 2**20


class KernelFault(RuntimeError):
    """The emulator stopped a kernel that is wrong."""


class EmulatedDevice(Device):
    """Forwards, each buffer ends at a guard; in reverse it starts at one."""

    has_tensor_cores = True
    place = "emulator"

    def __init__(self, number: int | None = None, reverse: bool = False) -> None:
        choose_device(number, 0, 1)
        self.reverse = reverse
        self.description = "emulator, last thread first" if reverse else "emulator"
        self._launch = launcher()
        self._memory = total_host_memory()
        self._libc = ctypes.CDLL(None)

    def identity(self) -> str:
        return self.description

    def allocate(self, nbytes: int) -> Buffer:
        if nbytes > self.free_memory():
            raise MemoryError
        span = ceil_divide(nbytes, mmap.PAGESIZE) * mmap.PAGESIZE
        region = np.frombuffer(mmap.mmap(-1, span + 2 * GUARD_BYTES, mmap.MAP_PRIVATE), np.uint8)
        for guard in (region, region[GUARD_BYTES + span :]):
            if self._libc.mprotect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(GUARD_BYTES), 0):
                raise MemoryError
        start = GUARD_BYTES + (0 if self.reverse else span - nbytes)
        memory = region[start : start + nbytes]
        memory[:] = 0xFF  # NaN until written
        return Buffer(memory.ctypes.data, nbytes, memory)

    def wrap(self, array: Any) -> Buffer:
        return Buffer(array.ctypes.data, array.nbytes, _bytes(array))

    def clear(self, buffer: Buffer) -> None:
        buffer.owner[:] = 0

    def upload(self, buffer: Buffer, offset: int, values: np.ndarray) -> None:
        buffer.owner[offset : offset + values.nbytes] = _bytes(values)

    def download(self, buffer: Buffer, offset: int, values: np.ndarray) -> None:
        _bytes(values)[:] = buffer.owner[offset : offset + values.nbytes]

    def load(self, launches: Sequence[Launch], announce: Callable[[str], None]) -> list[ctypes.c_void_p]:
        return [build_kernel(launch.name, launch.source) for launch in launches]

    def prepare(self, kernel: ctypes.c_void_p, launch: Launch, arguments: Sequence[np.generic]) -> Start:
        addresses = (ctypes.c_char_p * len(arguments))(*(argument.tobytes() for argument in arguments))
        sizes = (ctypes.c_longlong * len(launch.sizes))(*launch.sizes)
        grid = (launch.blocks, launch.threads)

        def start() -> None:
            fault = self._launch(kernel, *grid, sizes, addresses, self.reverse)
            if fault:
                raise KernelFault(f"{launch.name}: {fault.decode()}")

        return start

    def capture(self, waves: Sequence[Sequence[Start]]) -> Start:
        starts = [start for wave in waves for start in (wave[::-1] if self.reverse else wave)]

        def replay() -> None:
            for start in starts:
                start()

        return replay

    def synchronize(self) -> None:
        """Every launch has ended by the time that it returns."""

    def free_memory(self) -> int:
        return self._memory


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)
