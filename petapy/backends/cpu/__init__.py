"""The tuned CPU back end: compiled loops and equations, run by native threads."""

from petapy.backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
