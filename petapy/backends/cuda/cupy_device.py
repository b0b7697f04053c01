"""A real GPU. Every call into CuPy is here, in compiler.py or in borrowing.py; none of them computes anything."""

import platform
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from petapy.backends.cache import cache_folder
from petapy.backends.cuda.code import KernelCode, Launch
from petapy.backends.cuda.compiler import architecture_for, cache_name, cached_image
from petapy.backends.cuda.device import Buffer, Device, Start
from petapy.backends.cuda.presence import GpuUnusable, choose_device

# Uploads wait in pinned memory for their turn on the stream, in pieces of at most this size.
PIECE_BYTES = 2**23
MOST_PIECES_IN_FLIGHT = 32
# A graph has at most this many branches beside its main one.
SIDE_STREAMS = 3
FIRST_WITH_TF32 = 80
# CUDA itself tells only which of its versions the driver supports.
DRIVER_RELEASE = Path("/proc/driver/nvidia/version")
# The same in CUDA's runtime and driver.
OUT_OF_MEMORY = 2
# By GPU and source, for all the back ends of this process.
_LOADED_KERNELS: dict[int, dict[str, Any]] = {}


def _no_room(number: int | None) -> str:
    return f"GPU {number} is out of memory. nvidia-smi shows what uses it, and -d chooses another"


@contextmanager
def on_gpu(number: int) -> Iterator[None]:
    """CuPy's `with device` would end by choosing GPU 0 in a thread that had none, which opens a context there."""
    runtime = cupy.cuda.runtime
    callers = runtime.getDevice() if cupy.cuda.driver.ctxGetCurrent() else None
    if callers != number:
        runtime.setDevice(number)
    try:
        yield
    finally:
        if callers not in (None, number):
            runtime.setDevice(callers)


def array_on(number: int, values: np.ndarray) -> Any:
    with on_gpu(number):
        return cupy.asarray(values)


class CupyDevice(Device):
    """All work goes to one stream of its own. A caller that uses CUDA keeps its device and stream."""

    def __init__(self, number: int | None, local_rank: int) -> None:
        try:
            number = choose_device(number, local_rank, cupy.cuda.runtime.getDeviceCount())
            self._start(number)
        except (RuntimeError, OSError, ImportError) as error:
            if getattr(error, "status", None) == OUT_OF_MEMORY:
                raise GpuUnusable(_no_room(number)) from None
            raise GpuUnusable(
                f"CuPy {cupy.__version__} cannot use the GPU: {str(error).strip()}. Check that nvidia-smi "
                "works, and install cupy-cuda12x or cupy-cuda13x to match the CUDA version that it shows"
            ) from None

    def _start(self, number: int) -> None:
        self._gpu = cupy.cuda.Device(number)
        capability = int(self._gpu.compute_capability)
        self._card = cupy.cuda.runtime.getDeviceProperties(number)["name"].decode()
        self.description = f"GPU {number}, {self._card}"
        self.place = f"{platform.node()} {self._gpu.pci_bus_id}"
        self.has_tensor_cores = capability >= FIRST_WITH_TF32
        self._architecture = architecture_for(capability)
        self._kernels = _LOADED_KERNELS.setdefault(number, {})
        self._uploads: deque[tuple[Any, Any]] = deque()
        with self._selected():
            self._stream, *self._sides = (
                cupy.cuda.Stream(non_blocking=True) for _ in range(1 + SIDE_STREAMS)
            )
        # Another stream only while a branch of a graph is recorded.
        self._launching = self._stream
        self._pool = cupy.cuda.MemoryPool()
        # A compiler and a driver that do not fit together should show now, while another choice is open.
        self.load([KernelCode("nothing").launch(1, 1, [])], lambda message: None)

    def identity(self) -> str:
        release = DRIVER_RELEASE.read_text(encoding="utf-8") if DRIVER_RELEASE.exists() else ""
        versions = (cupy.cuda.runtime.driverGetVersion(), cupy.cuda.nvrtc.getVersion(), cupy.__version__)
        return f"{self._card} {self._architecture} {release} {versions}"

    @contextmanager
    def _selected(self) -> Iterator[None]:
        try:
            with on_gpu(self._gpu.id):
                yield
        except (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
            if error.status != OUT_OF_MEMORY:
                raise
            raise GpuUnusable(_no_room(self._gpu.id)) from None

    def allocate(self, nbytes: int) -> Buffer:
        # The pool gives freed memory only to the stream that had it, so no kernel can still be using it.
        with self._selected(), self._stream:
            memory = self._pool.malloc(max(nbytes, 1))
        return Buffer(memory.ptr, nbytes, memory)

    def wrap(self, array: Any) -> Buffer:
        if not isinstance(array, cupy.ndarray) or array.device.id != self._gpu.id:
            raise ValueError(f"the array must be a CuPy array on {self.description}")
        return Buffer(array.data.ptr, array.nbytes, array.data)

    def clear(self, buffer: Buffer) -> None:
        with self._selected():
            buffer.owner.memset_async(0, buffer.nbytes, self._stream)

    def upload(self, buffer: Buffer, offset: int, values: np.ndarray) -> None:
        raw = values.reshape(-1).view(np.uint8)
        with self._selected():
            for first in range(0, raw.size, PIECE_BYTES):
                self._upload_piece(buffer.owner + (offset + first), raw[first : first + PIECE_BYTES])

    def _upload_piece(self, destination: Any, piece: np.ndarray) -> None:
        while self._uploads and (len(self._uploads) >= MOST_PIECES_IN_FLIGHT or self._uploads[0][0].done):
            self._uploads[0][0].synchronize()
            self._uploads.popleft()
        pinned = cupy.cuda.alloc_pinned_memory(piece.size)
        np.frombuffer(pinned, np.uint8, piece.size)[:] = piece
        destination.copy_from_host_async(pinned.ptr, piece.size, self._stream)
        self._uploads.append((self._mark(self._stream), pinned))

    def download(self, buffer: Buffer, offset: int, values: np.ndarray) -> None:
        with self._selected():
            (buffer.owner + offset).copy_to_host_async(values.ctypes.data, values.nbytes, self._stream)
        self.synchronize()

    def load(self, launches: Sequence[Launch], announce: Callable[[str], None]) -> list[Any]:
        sources = [launch.specialised_source() for launch in launches]
        new = {s: launch.name for s, launch in zip(sources, launches, strict=True) if s not in self._kernels}
        if not all((cache_folder() / cache_name(source, self._architecture)).exists() for source in new):
            announce("compiling GPU kernels for this model's shapes; later runs reuse them")
        # NVRTC releases the interpreter's lock.
        with ThreadPoolExecutor() as pool:
            images = list(pool.map(partial(cached_image, architecture=self._architecture), new))
        with self._selected():
            for (source, name), image in zip(new.items(), images, strict=True):
                module = cupy.cuda.Module()
                module.load(image)
                self._kernels[source] = module.get_function(name)
        return [self._kernels[source] for source in sources]

    def prepare(self, kernel: Any, launch: Launch, arguments: Sequence[np.generic]) -> Start:
        def start() -> None:
            with self._selected():
                kernel((launch.blocks,), (launch.threads,), arguments, stream=self._launching)

        return start

    def capture(self, waves: Sequence[Sequence[Start]]) -> Start:
        with self._selected():
            self._stream.begin_capture()
            try:
                for wave in waves:
                    self._record_wave(wave)
            finally:
                graph = self._stream.end_capture()

        def replay() -> None:
            with self._selected():
                graph.launch(self._stream)

        return replay

    def _record_wave(self, wave: Sequence[Start]) -> None:
        """A stream that waits for an event of a capture becomes a branch, and must join it again."""
        sides = self._sides[: len(wave) - 1]
        for side in sides:
            side.wait_event(self._mark(self._stream))
        try:
            for start, stream in zip(wave, cycle([self._stream, *sides])):
                self._launching = stream
                start()
        finally:
            self._launching = self._stream
            for side in sides:
                self._stream.wait_event(self._mark(side))

    def synchronize(self) -> None:
        with self._selected():
            self._stream.synchronize()
        self._uploads.clear()

    def free_memory(self) -> int:
        with self._selected():
            return cupy.cuda.runtime.memGetInfo()[0] + self._pool.free_bytes()

    @contextmanager
    def in_turn_with_caller(self) -> Iterator[None]:
        with self._selected():
            callers = cupy.cuda.get_current_stream()
            self._stream.wait_event(self._mark(callers))
            try:
                yield
            finally:
                callers.wait_event(self._mark(self._stream))

    @staticmethod
    def _mark(stream: Any) -> Any:
        """An event that is done when the stream has got this far."""
        return stream.record(cupy.cuda.Event(disable_timing=True))

    def close(self) -> None:
        self.synchronize()
        with self._selected():
            self._pool.free_all_blocks()
