"""Every back end that tests run on, by name."""

from petapy.backends.choice import BackendChoice
from petapy.backends.cuda import open_cuda

# Names that a user can choose too.
BACKEND_NAMES = ["numpy", "cpu", "cuda-emulated"]
# The emulator with its last thread first. A race makes the two orders differ.
REVERSED = "cuda-emulated-reversed"
THREAD_ORDERS = ["cuda-emulated", REVERSED]
# For property tests of ops, which open their back end with `open_backend`.
ALL_BACKEND_NAMES = [*BACKEND_NAMES, REVERSED]


def open_backend(name, threads=2, precision="float32"):
    if name == REVERSED:
        return open_cuda(emulated=True, precision=precision, reverse_threads=True)
    return BackendChoice(name, threads=threads, precision=precision).open()
