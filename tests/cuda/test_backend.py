"""The host's side: graphs, packed weights, transfers and memory."""

from dataclasses import replace

import numpy as np
import pytest

from petapy.backends.cuda import code
from petapy.backends.cuda.kernels import gradients
from petapy.backends.registry import select
from petapy.errors import PetapyError
from petapy.gpu_check.cases import CASES, TOLERANCES, worst_error
from petapy.gpu_check.samples import Samples, results
from petapy.ir.expressions import load
from petapy.ir.fields import Field
from petapy.ir.ops import assign
from tests.support.backends import open_backend
from tests.support.gpu import count_calls

CASE = {case.name: case for case in CASES}


@pytest.fixture
def gpu():
    return open_backend("cuda-emulated")


def assert_same_bits(found, expected):
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], name)


@pytest.mark.parametrize("name", ["rings", "changing weights"])
def test_graphs_give_the_bits_of_single_launches(gpu, name):
    without = open_backend("cuda-emulated")
    without.uses_graphs = False
    assert_same_bits(CASE[name].run(gpu), CASE[name].run(without))


def test_steps_may_start_anywhere_and_programs_may_alternate(gpu):
    ops = CASE["rings"].ops()
    found = []
    for backend in (gpu, open_backend("numpy")):
        one, other = backend.compile(ops), backend.compile(ops)
        for program, first, count in [(one, 5, 40), (other, 45, 1), (one, 0, 3), (other, 2**33, 21)]:
            program(first, count)
        found.append(backend.read_steps(ops[0].outputs[0].target.field, 7, 5))
    np.testing.assert_array_equal(*found)


def test_a_program_records_its_graphs_once_and_moves_no_data(gpu, monkeypatch):
    program = gpu.compile(CASE["strided convolution, fused"].ops())
    program(0, 22)
    calls = count_calls(monkeypatch, gpu.device, "capture", "upload", "download", "synchronize", "allocate")
    program(22, 21)
    assert not calls


def test_weights_are_packed_again_only_after_they_were_written(gpu, monkeypatch):
    op = Samples().deliver((1, 4, 4, 3), (1, 4, 4, 9), 3)
    weights = op.weights.field.view()
    deliver, double = gpu.compile([op]), gpu.compile([assign(weights, 2 * load(weights))])
    launched, prepare = [], gpu.device.prepare
    monkeypatch.setattr(
        gpu.device, "prepare", lambda *given: launched.append(given[1].name) or prepare(*given)
    )

    deliver(0, 3)
    deliver(3, 3)
    first = gpu.read(op.target)
    assert launched.count("pack_weights") == 1
    double(6, 1)
    deliver(7, 1)
    np.testing.assert_array_equal(gpu.read(op.target), 2 * first)
    gpu.write(weights, gpu.read(weights) * 2)
    deliver(8, 1)
    np.testing.assert_array_equal(gpu.read(op.target), 4 * first)
    assert launched.count("pack_weights") == 3


def test_strided_views_of_a_ring_are_read_and_written(gpu):
    ring = Field("ring", (2, 5, 6, 3), np.int32, slots=3)
    window = ring.view(1)[1:, 1:4, ::2].transpose(0, 2, 1, 3)
    values = np.arange(window.size).reshape(window.shape)
    expected = open_backend("numpy")
    for backend in (gpu, expected):
        backend.write_steps(ring, 2, np.full((2, *ring.shape), 7))
        backend.write(window, values, step=4)
    np.testing.assert_array_equal(gpu.read_steps(ring, 1, 4), expected.read_steps(ring, 1, 4))
    np.testing.assert_array_equal(gpu.read(window, step=7), values)


def test_a_program_follows_a_newly_adopted_array(gpu):
    field = Field("given", (1, 1, 2, 3))
    program = gpu.compile([assign(field.view(), 1, add=True)])
    arrays = [np.zeros(field.shape, np.float32) for _ in range(2)]
    for array, steps in zip(arrays, (5, 9), strict=True):
        gpu.adopt(field, array)
        program(0, steps)
    assert [set(array.flat) for array in arrays] == [{5}, {9}]
    with pytest.raises(ValueError, match="cannot adopt float64"):
        gpu.adopt(field, np.zeros(field.shape))


def test_running_out_of_memory_is_one_clear_message(gpu):
    huge = Field("V of Giant", (2**10, 2**12, 2**12, 2**6))
    with pytest.raises(PetapyError, match=r"out of memory: V of Giant needs 4,194,304 MiB.*Lower nbatch"):
        gpu.compile([assign(huge.view(), 1)])


@pytest.mark.parametrize(
    "name", ["strided convolution, fused", "sparse reconstruction", "sparse patches", "gradient"]
)
def test_wide_indices_give_the_same_bits(gpu, monkeypatch, name):
    narrow = CASE[name].run(gpu)
    monkeypatch.setattr(code, "NARROW_INDEX_LIMIT", 0)
    assert_same_bits(CASE[name].run(open_backend("cuda-emulated")), narrow)


def test_a_gradient_in_turns_gives_the_same_bits(gpu, monkeypatch):
    at_once = CASE["gradient"].run(gpu)
    monkeypatch.setattr(gradients, "MOST_PARTIAL_SUMS", 1)
    assert_same_bits(CASE["gradient"].run(open_backend("cuda-emulated")), at_once)


def test_the_twins_of_reconstruction_give_the_same_bits(gpu):
    sparse = Samples().deliver((2, 9, 8, 37), (2, 18, 16, 3), 5, sparse=True)
    dense = replace(sparse, expect_sparse=False)
    assert [select(op, "cuda").name for op in (sparse, dense)] == [
        "sparse_reconstruction",
        "dense_reconstruction",
    ]
    gpu.switched_off.add("dense twin")
    assert_same_bits(results(gpu, [sparse]), results(open_backend("cuda-emulated"), [dense]))


def test_tf32_is_less_exact_than_float32():
    case = CASE["strided convolution, tf32"]
    error, _ = worst_error(
        case.run(open_backend("cuda-emulated", precision="tf32")), case.run(open_backend("numpy"))
    )
    assert TOLERANCES["float32"] < error < TOLERANCES["tf32"]
