import numpy as np
import pytest

from petapy.backends.registry import kernels, select
from petapy.diagnostics.cases import CASES, TOLERANCES, worst_error
from petapy.diagnostics.samples import holding, results
from petapy.program.expressions import load, multiply_add
from petapy.program.fields import Field
from petapy.program.ops import assign
from tests.support.backends import THREAD_ORDERS, open_backend


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_both_thread_orders_give_the_same_bits_and_match_numpy(case):
    forwards, backwards = (case.run(open_backend(name, precision=case.precision)) for name in THREAD_ORDERS)
    error, where = worst_error(forwards, case.run(open_backend("numpy")))
    assert error <= TOLERANCES[case.precision], where
    for name in forwards:
        np.testing.assert_array_equal(forwards[name], backwards[name], name)


def test_the_cases_reach_every_kernel():
    reached = {select(op, "cuda").name for case in CASES for op in case.ops()}
    assert reached == {kernel.name for kernel in kernels("cuda")}


def assert_matches_numpy(function, *arrays):
    value = function(*(load(holding("operand", array.reshape(1, 1, 1, -1))) for array in arrays))
    ops = [assign(Field("result", value.shape, value.dtype).view(), value)]
    found, expected = (results(open_backend(name), ops) for name in ("cuda-emulated", "numpy"))
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.int64])
def test_a_remainder_has_the_sign_of_the_divisor(dtype):
    numbers = [0, 1, -1, 2, -2, 7.5, -7.5, *([np.inf, np.nan] if np.dtype(dtype).kind == "f" else [])]
    assert_matches_numpy(np.remainder, *np.array(np.meshgrid(numbers, numbers)).astype(dtype))


def test_multiply_add_takes_float64():
    assert_matches_numpy(multiply_add, *np.arange(12.0).reshape(3, 4))
