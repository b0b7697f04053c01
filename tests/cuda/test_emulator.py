"""The emulator notices the mistakes that it is there to find."""

import numpy as np
import pytest

from petapy.backends.cuda.code import KernelCode
from petapy.backends.cuda.emulator import KernelFault
from petapy.ir.fields import Field
from tests.support.backends import THREAD_ORDERS, open_backend

THREADS = 64


def run(order, *statements):
    backend, out = open_backend(order), Field("out", (1, 1, 1, THREADS)).view()
    code = KernelCode("planted")
    code.output("out", out)
    launch = code.launch(1, THREADS, ["const int t = threadIdx.x;", *statements])
    backend.prepare(backend.device.load([launch], print)[0], launch)()
    return backend.read(out).ravel()


@pytest.mark.parametrize(
    ("order", "statement", "complaint"),
    [
        (0, "out[t + 1] = 1;", "index outside its view in block 0, thread 63"),
        (0, "out.data[t + 1] = 1;", "access outside a buffer"),
        (1, "out.data[t - 1] = 1;", "access outside a buffer"),
        (0, "__shared__ float tile[63]; tile[t] = 1; __syncthreads(); out[t] = tile[0];", "outside an array"),
        (0, "out[0] = reinterpret_cast<float4 &>(out[1]).x;", "misaligned"),
        (0, "if (t < 32) __syncthreads();", "not reached by all warps"),
        (0, "if (t % 2) out[t] = __ballot_sync(ALL_LANES, true);", "lanes of a warp wait in different"),
        (0, "__shared__ float tile[13000]; tile[t] = 1; out[t] = tile[t / 2];", "48 KiB"),
    ],
)
def test_a_wrong_kernel_is_stopped_and_the_next_one_runs(order, statement, complaint):
    with pytest.raises(KernelFault, match=complaint):
        run(THREAD_ORDERS[order], statement)
    found = run(THREAD_ORDERS[order], "out[t] = __shfl_down_sync(ALL_LANES, t, 1);")
    np.testing.assert_array_equal(found, [*range(1, 32), 31, *range(33, 64), 63])


@pytest.mark.parametrize("barrier", ["__syncthreads();", ""])
def test_a_missing_barrier_shows_between_the_orders(barrier):
    statements = ["__shared__ float tile[64];", "tile[t] = t;", barrier, "out[t] = tile[63 - t];"]
    forwards, backwards = (run(order, *statements) for order in THREAD_ORDERS)
    assert np.array_equal(forwards, backwards, equal_nan=True) == bool(barrier)
    assert np.isnan(forwards).any() != bool(barrier)
