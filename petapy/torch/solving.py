"""Carries tensors to the solver, and its codes back."""

from dataclasses import replace

import torch
from torch import Tensor

from petapy.api.coding.models import SolverSettings
from petapy.api.coding.solver import Solver
from petapy.backends.cuda.borrowing import borrowed
from petapy.errors import DataError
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
        with torch.cuda.device(signal.device), borrowed(signal.device.index, data, features, codes) as arrays:
            has_converged = encode_in_place(*arrays, settings=settings, owner=owner)
    else:
        settings = replace(settings, backend="cpu", threads=torch.get_num_threads())
        found, has_converged = Solver(settings, features.numpy(), owner).encode(data.numpy())
        codes = torch.from_numpy(found)
    return codes.movedim(-1, 1).clone(memory_format=torch.contiguous_format), bool(has_converged.all())
