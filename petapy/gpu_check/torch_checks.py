"""The PyTorch modules on a GPU's tensors, against the same modules on the CPU's."""

import copy
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from petapy.gpu_check.outcome import Check, Outcome, Setup, judged
from petapy.gpu_check.samples import relative_error

SIZES = {"SparseCoding1d": (41,), "SparseCoding2d": (9, 12), "SparseCoding3d": (5, 6, 7)}
RESULTS = ("code", "input's gradient", "weight's gradient")
# The two sides solve by different methods, each to SOLVING_TOL.
SOLVING_TOL, TOLERANCE = 1e-5, 1e-2


def _obstacle(setup: Setup) -> str:
    if setup.gpu.name != "cuda":
        return "PyTorch has no tensors on the emulator"
    if importlib.util.find_spec("torch") is None:
        return "PyTorch is not installed"
    import torch

    return "" if torch.cuda.is_available() else "this build of PyTorch cannot use the GPU"


@contextmanager
def _on_gpu(setup: Setup) -> Iterator[str]:
    """On a stream of its own, so that a missing wait shows, and without TF32, which would hide a small error."""
    import torch

    device = f"cuda:{setup.gpu.device or 0}"
    with torch.cuda.stream(torch.cuda.Stream(device)), torch.backends.cudnn.flags(True, allow_tf32=False):
        yield device


def _results(layer: Any, signal: Any, device: str) -> list[np.ndarray]:
    """The second call has another input, which the solver that was kept must take up."""
    layer, signal = copy.deepcopy(layer).to(device), signal.to(device, copy=True).requires_grad_()
    layer(-signal.detach())
    code = layer(signal)
    code.square().sum().backward()
    return [tensor.detach().cpu().numpy() for tensor in (code, signal.grad, layer.weight.grad)]


def compare_module(name: str, setup: Setup, folder: Path) -> Outcome:
    if obstacle := _obstacle(setup):
        return Outcome("does not apply", obstacle)
    import torch

    import petapy.torch

    torch.manual_seed(0)
    layer = getattr(petapy.torch, name)(2, 4, patch=3, stride=2, tol=SOLVING_TOL)
    signal = torch.randn(2, 2, *SIZES[name])
    expected = _results(layer, signal, "cpu")
    with _on_gpu(setup) as device:
        errors = list(map(relative_error, _results(layer, signal, device), expected))
    summary = ", ".join(
        f"error {error:.1e} in the {what}" for what, error in zip(RESULTS, errors, strict=True)
    )
    return judged(max(errors) <= TOLERANCE, summary)


def torch_checks() -> list[Check]:
    return [Check("PyTorch modules", name, partial(compare_module, name)) for name in SIZES]
