"""The way of CuPy arrays through petapy.ops, with stand-ins for the arrays and the GPU."""

from types import SimpleNamespace

import numpy as np
import pytest

from petapy import ops
from petapy.backends.cuda import presence
from petapy.ops import running
from tests.support import brute_force, fake_cupy

cupy = pytest.importorskip("cupy")
cupy_device = pytest.importorskip("petapy.backends.cuda.cupy_device")


class DeviceArray:
    """Like CuPy's arrays, it cannot be turned into a NumPy array by accident."""

    def __init__(self, values, gpu=1):
        self.values, self.device = values, fake_cupy.Device(gpu)
        self.data = SimpleNamespace(ptr=values.ctypes.data)
        vars(self).update(
            {name: getattr(values, name) for name in ("shape", "dtype", "size", "nbytes", "flags")}
        )
        # A real pool does not give freed memory away until the stream has passed.
        _ALIVE.append(values)

    def copy(self, order):
        return DeviceArray(self.values.copy(order), self.device.id)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_function__(self, function, types, arguments, options):
        assert function is np.empty_like
        return DeviceArray(function(self.values, **options), self.device.id)


_ALIVE = []


@pytest.fixture
def callers_stream(monkeypatch):
    monkeypatch.setattr(presence, "driver_status", lambda: 0)
    monkeypatch.setattr(cupy_device, "cached_image", lambda source, architecture: source.encode())
    monkeypatch.setattr(cupy, "ndarray", DeviceArray)
    monkeypatch.setattr(running, "_runners", {})
    return fake_cupy.install(monkeypatch, cupy)


def test_results_stay_on_the_gpu_and_are_ready_in_the_callers_stream(callers_stream):
    for x in np.random.default_rng(0).random((2, 1, 6, 16, 3), np.float32)[:, :, :, ::2]:
        pooled = ops.pool2d(DeviceArray(x), 3, 2, 1)
        callers_stream.synchronize()
        assert (pooled.device.id, list(running._runners)) == (1, [1])
        np.testing.assert_array_equal(pooled.values, brute_force.pool2d(x, (3, 3), (2, 2), (1, 1), "max"))


def test_arrays_must_be_in_one_place(callers_stream):
    x = np.ones((1, 1, 1, 1), np.float32)
    with pytest.raises(ops.ArgumentError, match="w is on the CPU, but x is on GPU 1"):
        ops.conv2d(DeviceArray(x), x)
    with pytest.raises(ops.ArgumentError, match="w is on GPU 0, but x is on GPU 1"):
        ops.conv2d(DeviceArray(x), DeviceArray(x, gpu=0))
