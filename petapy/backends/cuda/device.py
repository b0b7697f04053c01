"""The seam under the GPU back end. A device only allocates, copies, compiles, launches and captures."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from petapy.backends.cuda.code import Launch

# Queues work on the device, and returns without waiting for it.
Start = Callable[[], None]


@dataclass(frozen=True)
class Buffer:
    """Device memory. It has no arithmetic on purpose: only kernels compute."""

    address: int
    nbytes: int
    # The memory lives as long as this object does.
    owner: Any


class Device(ABC):
    """Work is done in the order in which it was queued. Only `download` and `synchronize` wait for it."""

    description: str
    has_tensor_cores: bool
    # Tells this card from all others of a job.
    place: str

    @abstractmethod
    def identity(self) -> str:
        """The kind of card, and the versions of the software under petapy. A self-test holds for one identity."""

    @abstractmethod
    def allocate(self, nbytes: int) -> Buffer:
        """Memory with undefined contents, aligned to 16 bytes if its size is. Raises MemoryError."""

    @abstractmethod
    def wrap(self, array: Any) -> Buffer:
        """The memory of a caller's dense array."""

    @abstractmethod
    def clear(self, buffer: Buffer) -> None: ...

    @abstractmethod
    def upload(self, buffer: Buffer, offset: int, values: np.ndarray) -> None:
        """Copy a dense array to `offset` bytes into the buffer. The caller may change the array at once."""

    @abstractmethod
    def download(self, buffer: Buffer, offset: int, values: np.ndarray) -> None:
        """Fill a dense array from `offset` bytes into the buffer."""

    @abstractmethod
    def load(self, launches: Sequence[Launch], announce: Callable[[str], None]) -> list[Any]:
        """The compiled kernel of each launch."""

    @abstractmethod
    def prepare(self, kernel: Any, launch: Launch, arguments: Sequence[np.generic]) -> Start:
        """The arguments have exactly the types of the kernel's parameters; addresses are uint64."""

    @abstractmethod
    def capture(self, waves: Sequence[Sequence[Start]]) -> Start:
        """Record prepared launches as one graph, without running them. Those of a wave may run side by side."""

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def free_memory(self) -> int: ...

    @contextmanager
    def in_turn_with_caller(self) -> Iterator[None]:
        """What is queued inside follows the caller's earlier work on its arrays, and precedes its later."""
        yield

    def close(self) -> None:  # noqa: B027 (optional)
        """Give back the memory of buffers that are no longer held."""
