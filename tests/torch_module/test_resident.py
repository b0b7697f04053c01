"""The way of GPU tensors through the solver, with the emulator in place of a GPU."""

import contextlib
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from petapy.backends.choice import BackendChoice
from petapy.backends.cuda.emulator import EmulatedDevice
from petapy.errors import PetapyError
from petapy.gpu_check import torch_checks
from petapy.gpu_check.outcome import Setup

torch = pytest.importorskip("torch")
modules = pytest.importorskip("petapy.torch")
resident = pytest.importorskip("petapy.torch.resident")
solving = pytest.importorskip("petapy.torch.solving")
pytestmark = [pytest.mark.slow, pytest.mark.emulated]


@pytest.fixture
def pretend(monkeypatch):
    """Gives a function, after which tensors claim to be on a GPU, and NumPy stands in for CuPy."""
    stream = SimpleNamespace(synchronize=lambda: None)
    cuda = SimpleNamespace(Device=contextlib.nullcontext, get_current_stream=lambda: stream)
    encode = solving.encode_in_place

    def emulated(*arrays, settings, owner):
        assert settings.backend == "cuda"
        return encode(*arrays, settings=replace(settings, backend="cuda-emulated"), owner=owner)

    def begin():
        monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda, from_dlpack=np.from_dlpack))
        monkeypatch.setattr(torch.Tensor, "is_cuda", True)
        monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
        monkeypatch.setattr(solving, "encode_in_place", emulated)

    return begin


@pytest.mark.parametrize("size", [(17,), (6, 7), (5, 4, 3)], ids=str)
def test_codes_are_those_of_the_cpu_and_no_array_visits_the_host(size, pretend, monkeypatch):
    torch.manual_seed(0)
    layer = getattr(modules, f"SparseCoding{len(size)}d")(2, 4, patch=3, stride=2, tol=1e-3)
    calls = [({"weight": torch.randn_like(layer.weight) / 3}, torch.randn(2, 2, *size)) for _ in range(2)]
    wanted = [torch.func.functional_call(layer, *call) for call in calls]
    pretend()
    torch.testing.assert_close(torch.func.functional_call(layer, *calls[0]), wanted[0], atol=0.01, rtol=0)

    carried = []
    for name in ("upload", "download"):

        def counted(device, buffer, offset, values, carry=getattr(EmulatedDevice, name)):  # noqa: B008
            carried.append(values.size)
            carry(device, buffer, offset, values)

        monkeypatch.setattr(EmulatedDevice, name, counted)
    torch.testing.assert_close(torch.func.functional_call(layer, *calls[1]), wanted[1], atol=0.01, rtol=0)
    # A flag or a number for each plane, of which a clip has three.
    assert max(carried) <= 6


@pytest.mark.parametrize(
    ("name", "is_sound"), [*((name, True) for name in torch_checks.SIZES), ("SparseCoding2d", False)]
)
def test_gpu_check_tells_sound_modules_from_faulty_ones(name, is_sound, pretend, monkeypatch, tmp_path):
    setup = Setup(BackendChoice("cuda-emulated"), small=True)
    assert torch_checks.compare_module(name, setup, tmp_path).verdict == "does not apply"
    monkeypatch.setattr(torch_checks, "_obstacle", lambda setup: "")
    monkeypatch.setattr(torch_checks, "_on_gpu", lambda setup: pretend() or contextlib.nullcontext("cpu"))
    if not is_sound:
        monkeypatch.setattr(resident, "step_to_code", lambda column: np.zeros(2))
    outcome = torch_checks.compare_module(name, setup, tmp_path)
    assert outcome.verdict == ("passed" if is_sound else "FAILED"), outcome.summary
    assert set(torch_checks.SIZES) == set(modules.__all__)


def test_a_missing_cupy_is_named(pretend, monkeypatch):
    pretend()
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(PetapyError, match="pip install cupy-cuda12x"):
        modules.SparseCoding1d(1, 2)(torch.ones(1, 9))
