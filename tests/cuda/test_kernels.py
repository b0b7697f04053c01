import numpy as np
import pytest

from petapy.backends.registry import kernels, select
from petapy.gpu_check.cases import CASES, TOLERANCES, worst_error
from tests.support.backends import THREAD_ORDERS, open_backend


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_both_thread_orders_give_the_same_bits_and_match_numpy(case):
    forwards, backwards = (case.run(open_backend(name, precision=case.precision)) for name in THREAD_ORDERS)
    error, where = worst_error(forwards, case.run(open_backend("numpy")))
    assert error <= TOLERANCES[case.precision], where
    for name in forwards:
        np.testing.assert_array_equal(forwards[name], backwards[name], name)


def test_the_cases_reach_every_kernel():
    reached = {select(op, "cuda").name for case in CASES for op in case.kernel_ops()}
    assert reached == {kernel.name for kernel in kernels("cuda")}
