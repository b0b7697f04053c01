"""All that decides compiled code, apart from the function that is asked for."""

import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import llvmlite
import numpy as np

from petapy.backends.cache import digest
from petapy.backends.cpu import machine

# Under petapy, the files whose code or constants can reach a kernel.
_SOURCE_PATTERNS = ("ir/*.py", "backends/*.py", "backends/cpu/*.py", "backends/cpu/*/*.py")


def kernel_sources() -> list[Path]:
    package = Path(__file__).parents[3]
    return [path for pattern in _SOURCE_PATTERNS for path in sorted(package.glob(pattern), key=os.fspath)]


def numba_sources() -> list[Path]:
    """Its topmost files, which state its version. Importing it, or its metadata, would slow every start."""
    spec = importlib.util.find_spec("numba")
    return sorted(Path(spec.origin).parent.glob("*.py")) if spec and spec.origin else []


def _contents(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, paths))).hexdigest()


@functools.cache
def fingerprint() -> str:
    versions = f"{sys.version_info[:2]} {np.__version__} {llvmlite.__version__}"
    processor = f"{machine.TRIPLE} {machine.NAME} {machine.FEATURES} {machine.LANES}"
    return digest(_contents(kernel_sources()), _contents(numba_sources()), versions, processor)
