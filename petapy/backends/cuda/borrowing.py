"""Sees another library's arrays on a GPU as CuPy's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from petapy.errors import PetapyError


@contextmanager
def borrowed(gpu: int, *arrays: Any) -> Iterator[list[Any]]:
    """The same memory. DLPack makes CuPy's stream wait for what the owner has queued, and the end waits for CuPy's."""
    try:
        import cupy
    except ImportError:
        raise PetapyError(
            "sparse coding on a GPU needs CuPy: pip install cupy-cuda12x or cupy-cuda13x, to match PyTorch's CUDA"
        ) from None
    with cupy.cuda.Device(gpu):
        try:
            yield [cupy.from_dlpack(array) for array in arrays]
        finally:
            cupy.cuda.get_current_stream().synchronize()
