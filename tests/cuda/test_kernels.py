import numpy as np
import pytest

from petapy.backends.choice import BackendChoice
from petapy.backends.cuda.context import kernel_ops
from petapy.backends.registry import kernels, select
from petapy.gpu_check.cases import CASES, TOLERANCES, worst_error
from petapy.gpu_check.kernel_checks import compare_case
from petapy.gpu_check.outcome import Setup
from petapy.gpu_check.self_test import SHORT_LIST, short_cases
from tests.support.backends import BACKEND_NAMES, THREAD_ORDERS, open_backend


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_both_thread_orders_give_the_same_bits_and_match_numpy(case):
    forwards, backwards = (case.run(open_backend(name, precision=case.precision)) for name in THREAD_ORDERS)
    error, where = worst_error(forwards, case.run(open_backend("numpy")))
    assert error <= TOLERANCES[case.precision], where
    for name in forwards:
        np.testing.assert_array_equal(forwards[name], backwards[name], name)


@pytest.mark.skipif("cuda" not in BACKEND_NAMES, reason="needs a GPU")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_real_gpu_gives_the_same_bits_twice_and_matches_numpy(case, tmp_path):
    outcome = compare_case(case.name, Setup(BackendChoice("cuda"), small=True), tmp_path)
    assert outcome.is_good, outcome.summary


def test_the_self_test_launches_every_kernel():
    def launched(cases):
        return {x.name for case in cases for launch in case.launches() for x in (launch, *launch.parts)}

    assert launched(short_cases("float32")) == launched(CASES)
    assert len(short_cases("tf32")) == len(SHORT_LIST)


def test_every_op_has_a_case():
    reached = {type(op) for case in CASES for op in kernel_ops(case.ops())}
    assert reached == {kernel.operator for kernel in kernels("numpy")}


def test_the_cases_reach_every_kernel():
    reached = {select(op, "cuda").name for case in CASES for op in kernel_ops(case.ops())}
    assert reached == {kernel.name for kernel in kernels("cuda")}
