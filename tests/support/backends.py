"""Every back end that tests run on, by name."""

from petapy.backends.choice import BackendChoice

BACKEND_NAMES = ["numpy", "cpu", "cuda-emulated"]


def open_backend(name, threads=2):
    return BackendChoice(name, threads=threads).open()
