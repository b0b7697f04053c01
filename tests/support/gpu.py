"""Helpers for tests of the GPU back end."""

from collections import Counter

import pytest


def nvrtc_compiler():
    pytest.importorskip("cupy", reason="needs cupy-cuda12x and nvidia-cuda-nvrtc-cu12, but no GPU")
    from petapy.backends.cuda import compiler

    return compiler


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
