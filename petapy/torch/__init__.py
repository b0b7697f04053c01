"""Sparse coding as PyTorch modules. Nothing else in petapy imports PyTorch."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("petapy.torch needs PyTorch: pip install torch", name="torch")

from petapy.torch.modules import SparseCoding1d, SparseCoding2d, SparseCoding3d

__all__ = ["SparseCoding1d", "SparseCoding2d", "SparseCoding3d"]
