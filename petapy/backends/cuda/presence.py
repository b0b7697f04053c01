"""Is there a GPU? This is answered without CuPy, which is slow to import and may be missing."""

import ctypes
import os
from pathlib import Path

from petapy.errors import PetapyError

PCI_DEVICES = Path("/sys/bus/pci/devices")
# The driver's device files, and its library under WSL, which has neither those nor a PCI bus.
DEVICE_FILES, WSL_DRIVER = Path("/dev"), Path("/usr/lib/wsl/lib/libcuda.so.1")
INSTALL_CUPY = "Run pip install 'cupy-cuda12x[ctk]', or 'cupy-cuda13x[ctk]' if nvidia-smi shows CUDA 13"
NO_GPU = "NVIDIA's driver finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or run models on the CPU"
NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"
# Answers of the driver's cuInit.
STUB_LIBRARY, NO_DEVICE = 34, 100


class GpuUnusable(PetapyError):
    """The GPU back end cannot start. The message says what is missing."""


class GpuHidden(GpuUnusable):
    """This process has been given no GPU."""


def driver_status() -> int | None:
    """What NVIDIA's driver answers when it is started: 0 if all is well. None if there is no driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None
    status = driver.cuInit(0)
    return None if status == STUB_LIBRARY else status


def require_driver() -> None:
    status = driver_status()
    if status is None:
        raise GpuUnusable("NVIDIA's driver is not installed. Install it, or run models on the CPU")
    if status == NO_DEVICE:
        raise GpuHidden(NO_GPU)


def gpu_is_present() -> bool:
    """Whether this process may have an NVIDIA GPU. The driver is not asked: once started, it fails after a fork."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if any(DEVICE_FILES.glob("nvidia[0-9]*")) or WSL_DRIVER.exists():
        return True
    return any(
        vendor.read_text().startswith(NVIDIA_VENDOR)
        and vendor.with_name("class").read_text().startswith(DISPLAY_CLASS)
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def choose_device(wanted: int | None, local_rank: int, count: int) -> int:
    """The GPU that was asked for. Otherwise the ranks of a host take its GPUs in turn."""
    if wanted is None:
        return local_rank % count
    if wanted not in range(count):
        numbers = "only GPU 0" if count == 1 else f"GPUs 0 to {count - 1}"
        raise GpuUnusable(f"there is no GPU {wanted}: this process sees {numbers}. Correct -d")
    return wanted
