"""What the user is told when the GPU is missing or unusable."""

import sys

import pytest

from petapy.backends.choice import BackendChoice
from petapy.backends.cuda import GpuUnusable, gpu_is_present, presence


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Pretend to have a driver that gives this status, and these cards."""

    def pretend(status, *cards):
        monkeypatch.setattr(presence, "driver_status", lambda: status)
        monkeypatch.setattr(presence, "PCI_DEVICES", tmp_path)
        monkeypatch.setattr(presence, "DEVICE_FILES", tmp_path)
        monkeypatch.setattr(presence, "WSL_DRIVER", tmp_path / "none")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        for number, (vendor, kind) in enumerate(cards):
            (card := tmp_path / str(number)).mkdir()
            (card / "vendor").write_text(f"{vendor}\n")
            (card / "class").write_text(f"{kind}\n")

    return pretend


NVIDIA_GPU, NVIDIA_SOUND, OTHER_GPU = ("0x10de", "0x030200"), ("0x10de", "0x040300"), ("0x1002", "0x030000")


@pytest.mark.parametrize(
    ("cards", "visible", "present"),
    [
        ([NVIDIA_SOUND, OTHER_GPU], "0", False),
        ([NVIDIA_GPU], "0", True),
        ([NVIDIA_GPU], "", False),
        ([NVIDIA_GPU], "-1", False),
    ],
)
def test_presence_is_told_without_the_driver(machine, monkeypatch, cards, visible, present):
    machine(0, *cards)
    monkeypatch.delattr(presence, "driver_status")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpu_is_present() == present


def test_a_device_file_shows_a_gpu_where_there_is_no_pci_bus(machine, tmp_path):
    machine(0)
    (tmp_path / "nvidia3").touch()
    assert gpu_is_present()


@pytest.mark.parametrize(
    ("status", "message"), [(None, "driver is not installed"), (presence.NO_DEVICE, "driver finds no GPU")]
)
def test_a_missing_driver_or_gpu_is_named(machine, status, message):
    machine(status)
    with pytest.raises(GpuUnusable, match=message):
        BackendChoice("cuda").open()


def test_a_missing_cupy_is_named(machine, monkeypatch):
    machine(0)
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "petapy.backends.cuda.cupy_device", raising=False)
    with pytest.raises(GpuUnusable, match=r"CuPy is not installed. Run pip install 'cupy-cuda12x"):
        BackendChoice("cuda").open()


def test_devices_are_taken_in_turn_unless_one_is_named():
    assert [presence.choose_device(None, rank, 2) for rank in range(3)] == [0, 1, 0]
    assert presence.choose_device(1, 0, 2) == 1
    with pytest.raises(GpuUnusable, match="there is no GPU -1: this process sees GPUs 0 to 3"):
        presence.choose_device(-1, 0, 4)
    with pytest.raises(GpuUnusable, match="there is no GPU 1: this process sees only GPU 0"):
        BackendChoice("cuda-emulated", device=1).open()
