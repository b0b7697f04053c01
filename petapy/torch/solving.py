"""Carries tensors to the solver, and its codes back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from petapy.api.coding.models import SolverSettings
from petapy.api.coding.solver import Solver
from petapy.errors import DataError, PetapyError
from petapy.torch.resident import encode_in_place


def solve(signal: Tensor, weight: Tensor, settings: SolverSettings, owner: object) -> tuple[Tensor, bool]:
    """The codes, channels first, and whether all converged. The solver's memory is kept while `owner` lives."""
    for name, tensor in (("input", signal), ("weight", weight)):
        if not tensor.isfinite().all():
            raise DataError(f"the {name} must be finite, but holds NaN or infinity")
    grid = settings.tiling.grid(tuple(signal.shape[2:]))
    if not len(signal):
        return signal.new_empty(0, len(weight), *grid), True
    data, features = (tensor.detach().movedim(1, -1) for tensor in (signal, weight))
    if signal.is_cuda:
        codes = signal.new_empty(len(signal), *grid, len(weight))
        settings = replace(settings, backend="cuda", device=signal.device.index)
        with _as_cupy(data, features, codes) as arrays:
            has_converged = encode_in_place(*arrays, settings=settings, owner=owner)
    else:
        settings = replace(settings, backend="cpu", threads=torch.get_num_threads())
        found, has_converged = Solver(settings, features.numpy(), owner).encode(data.numpy())
        codes = torch.from_numpy(found)
    return codes.movedim(-1, 1).clone(memory_format=torch.contiguous_format), bool(has_converged.all())


@contextmanager
def _as_cupy(*tensors: Tensor) -> Iterator[list[Any]]:
    """The same memory. DLPack makes CuPy's stream wait for what PyTorch has queued, and the end waits for CuPy's."""
    try:
        import cupy
    except ImportError:
        raise PetapyError(
            "sparse coding on a GPU needs CuPy: install petapy[cuda12] or petapy[cuda13], to match PyTorch's CUDA"
        ) from None
    with torch.cuda.device(tensors[0].device), cupy.cuda.Device(tensors[0].device.index):
        try:
            yield [cupy.from_dlpack(tensor) for tensor in tensors]
        finally:
            cupy.cuda.get_current_stream().synchronize()
