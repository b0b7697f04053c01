"""Every back end that tests run on, by name."""

import importlib.util
import subprocess
import sys

from petapy.backends.choice import BackendChoice
from petapy.backends.cuda import gpu_is_present, open_cuda


def _has_real_gpu():
    """Another process asks the driver. A GPU that would fail its self-test counts, so that the tests fail too."""
    if not (gpu_is_present() and importlib.util.find_spec("cupy")):
        return False
    asking = "from petapy.backends.cuda.presence import driver_status; raise SystemExit(driver_status() != 0)"
    return subprocess.run([sys.executable, "-c", asking]).returncode == 0


# Names that a user can choose too.
BACKEND_NAMES = ["numpy", "cpu", "cuda-emulated", *(["cuda"] if _has_real_gpu() else [])]
# The emulator with its last thread first. A race makes the two orders differ.
REVERSED = "cuda-emulated-reversed"
THREAD_ORDERS = ["cuda-emulated", REVERSED]
# For property tests of ops, which open their back end with `open_backend`.
ALL_BACKEND_NAMES = [*BACKEND_NAMES, REVERSED]


def open_backend(name, threads=2, precision="float32"):
    if name == REVERSED:
        return open_cuda(emulated=True, precision=precision, reverse_threads=True)
    return BackendChoice(name, threads=threads, precision=precision).open()
