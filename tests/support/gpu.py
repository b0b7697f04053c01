"""Helpers for tests of the GPU back end."""

from collections import Counter

import pytest

from petapy.backends.cuda import code


def nvrtc_compiler():
    pytest.importorskip("cupy", reason="needs cupy-cuda12x and nvidia-cuda-nvrtc-cu12, but no GPU")
    from petapy.backends.cuda import compiler

    return compiler


def plant_fault(monkeypatch):
    """Make the dense convolution a little wrong."""

    def header(name, real=code._header):
        return real(name).replace("fmaf(", "1.001f * fmaf(") if name == "tile_product.cuh" else real(name)

    monkeypatch.setattr(code, "_header", header)


def count_calls(monkeypatch, owner, *names):
    """A counter that rises whenever one of these methods is called."""
    calls = Counter()

    def counted(name, method):
        def call(*arguments):
            calls[name] += 1
            return method(*arguments)

        return call

    for name in names:
        monkeypatch.setattr(owner, name, counted(name, getattr(owner, name)))
    return calls
