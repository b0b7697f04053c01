"""Stand-ins for the classes of `cupy.cuda` that petapy uses, on top of the emulator.

A stream does nothing until somebody waits for it, as a busy GPU might. So a missing wait, or host memory
that is reused too early, gives wrong numbers.
"""

import ctypes
import threading
from types import SimpleNamespace

import numpy as np

from petapy.backends.cuda.emulator import EmulatedDevice
from petapy.backends.cuda.emulator.building import build_kernel


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._stream, self._done, self._captured = None, False, None

    @property
    def done(self):
        return self._done

    def synchronize(self):
        while not self._done:
            self._stream._queue.pop(0)()


class Graph:
    """Of the nodes that are ready, it runs the one that was recorded last."""

    def __init__(self):
        self._nodes = []

    def launch(self, stream=None):
        done = set()
        while waiting := [n for n in range(len(self._nodes)) if n not in done]:
            number = max(n for n in waiting if self._nodes[n][1] <= done)
            stream._queue.append(self._nodes[number][0])
            done.add(number)


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        # While it captures: the graph, and the nodes that its next one follows.
        self._queue, self._graph, self._follows = [], None, frozenset()
        self._branches = set()

    def __enter__(self):
        return self

    def __exit__(self, *args):
        pass

    def _add(self, work, capturable=False):
        if self._graph is None:
            self._queue.append(work)
        else:
            assert capturable
            self._graph._nodes.append((work, self._follows))
            self._follows |= {len(self._graph._nodes) - 1}

    def synchronize(self):
        assert self._graph is None
        while self._queue:
            self._queue.pop(0)()

    def record(self, event=None):
        event._stream = self
        if self._graph is None:
            self._add(lambda: setattr(event, "_done", True))
        else:
            event._captured = self._follows
        return event

    def wait_event(self, event):
        if event._captured is None:
            self._add(event.synchronize)
            return
        if self._graph is None:
            self._graph, self._follows = event._stream._graph, frozenset()
            event._stream._branches.add(self)
        self._follows |= event._captured

    def begin_capture(self, mode=None):
        self._graph, self._follows = Graph(), frozenset()

    def end_capture(self):
        graph = self._graph
        assert len(self._follows) == len(graph._nodes), "a branch was not joined"
        for stream in [self, *self._branches]:
            stream._graph = None
        return graph


class MemoryPointer:
    def __init__(self, buffer, offset):
        self._buffer, self._offset = buffer, offset
        self.ptr = buffer.address + offset

    def __add__(self, offset):
        return MemoryPointer(self._buffer, self._offset + offset)

    def _add(self, stream, size, function, *arguments):
        assert all(type(argument) is int for argument in arguments)
        assert self._offset + size <= self._buffer.nbytes
        stream._add(lambda: function(*arguments, size))

    def memset_async(self, value, size, stream=None):
        self._add(stream, size, ctypes.memset, self.ptr, value)

    def copy_from_host_async(self, mem, size, stream=None):
        self._add(stream, size, ctypes.memmove, self.ptr, mem)

    def copy_to_host_async(self, mem, size, stream=None):
        self._add(stream, size, ctypes.memmove, mem, self.ptr)


class MemoryPool:
    def __init__(self, allocator=None):
        self._buffers = []

    def malloc(self, size):
        self._buffers.append(EmulatedDevice().allocate(size))
        return MemoryPointer(self._buffers[-1], 0)

    def free_bytes(self):
        return 0

    def free_all_blocks(self, stream=None):
        pass


class Module:
    def load(self, cubin):
        """The tests pass the source in place of machine code."""
        self._source = cubin.decode()

    def get_function(self, name):
        assert self._source.startswith("#define SIZE("), "a GPU has no table of sizes to look in"
        kernel = build_kernel(name, self._source)

        def call(grid, block, args, shared_mem=0, stream=None):
            assert all(isinstance(argument, np.generic) for argument in args)
            launch = SimpleNamespace(name=name, blocks=grid[0], threads=block[0], sizes=())
            stream._add(EmulatedDevice().prepare(kernel, launch, args), capturable=True)

        return call


class Contexts(threading.local):
    """Each thread's current GPU. As in CUDA 12, choosing a GPU opens a context on it, and the default is GPU 0."""

    current = None

    def __init__(self, opened):
        self.opened = opened

    def choose(self, number):
        self.current = number
        self.opened.add(number)


class Device:
    compute_capability = "90"
    pci_bus_id = "0000:01:00.0"

    def __init__(self, device=None):
        self.id = device


class _Pinned(bytearray):
    """It is overwritten when it is dropped, as if a pool had passed it on."""

    @property
    def ptr(self):
        return ctypes.addressof(ctypes.c_char.from_buffer(self))

    def __del__(self):
        self[:] = b"\xff" * len(self)


CLASSES = [Device, Event, Graph, MemoryPointer, MemoryPool, Module, Stream]


def install(monkeypatch, cupy):
    """Returns the caller's own stream, with the `contexts`. Only names that the real CuPy has can be replaced."""
    callers = Stream()
    for stand_in in CLASSES:
        monkeypatch.setattr(cupy.cuda, stand_in.__name__, stand_in)
    monkeypatch.setattr(cupy.cuda, "alloc_pinned_memory", _Pinned)
    monkeypatch.setattr(cupy.cuda, "get_current_stream", lambda: callers)
    callers.contexts = contexts = Contexts(set())
    monkeypatch.setattr(cupy.cuda.driver, "ctxGetCurrent", lambda: int(contexts.current is not None))
    monkeypatch.setattr(cupy.cuda.runtime, "getDevice", lambda: contexts.current or 0)
    monkeypatch.setattr(cupy.cuda.runtime, "setDevice", contexts.choose)
    monkeypatch.setattr(cupy.cuda.runtime, "driverGetVersion", lambda: 12090)
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", lambda: 2)
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", lambda number: {"name": b"Stand-in"})
    monkeypatch.setattr(cupy.cuda.runtime, "memGetInfo", lambda: (2**30, 2**31))
    return callers
