"""However threads share a program, the bits are the same."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from petapy.backends.cpu import CpuBackend, machine
from petapy.backends.numpy import NumpyBackend
from petapy.errors import PetapyError
from petapy.ir.expressions import load
from petapy.ir.fields import Field
from petapy.ir.ops import assign, reduce

START = np.random.default_rng(0).uniform(-1, 1, (8, 90, 70, 5)).astype(np.float32)


def diffusion(start, coupled=False):
    """Each step needs its neighbours' last values and a sum over them, so a missing barrier shows."""
    batch = len(start)
    state = Field("state", start.shape, slots=2, contents=lambda: start)
    energy = Field("energy", (1 if coupled else batch, 1, 1, 1), np.float64, slots=64)
    before = state.view(1)
    spread = (load(before[:, :-2]) + load(before[:, 2:])) * np.exp(-load(energy.view()) * 1e-6) / 2
    ops = [reduce("sum", energy.view(), load(before) ** 2), assign(state.view()[:, 1:-1], spread)]
    return ops, state, energy


def run(backend, start, counts=(20,), coupled=False):
    ops, state, energy = diffusion(start, coupled)
    program, step = backend.compile(ops), 0
    for count in counts:
        program(step, count)
        step += count
    return backend.read(state.view(), step - 1), backend.read_steps(energy, 0, step).swapaxes(0, 1)


def assert_same_bits(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("batch", [1, 3, 8])
def test_threads_and_the_length_of_calls_change_nothing(batch, coupled):
    alone = run(CpuBackend(1), START[:batch], coupled=coupled)
    for found, expected in zip(alone, run(NumpyBackend(), START[:batch], coupled=coupled), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7)
    for threads in (2, 3, 7):
        assert_same_bits(run(CpuBackend(threads), START[:batch], (1, 12, 0, 7), coupled), alone)


def test_an_element_does_not_depend_on_the_rest_of_the_batch():
    together = run(CpuBackend(2), START)
    assert_same_bits(run(CpuBackend(2), START[5:6]), [result[5:6] for result in together])


def test_elements_wait_for_each_other_if_one_reads_the_next():
    ring = Field("ring", START.shape, contents=lambda: START).view()
    moved = Field("moved", (7, *START.shape[1:])).view()
    backend = CpuBackend(1)
    backend.compile([assign(moved, ring[1:]), assign(ring[:-1], moved)])(0, 3)
    np.testing.assert_array_equal(backend.read(ring)[:5], START[3:])


@pytest.mark.parametrize("seed", range(4))
def test_ops_that_run_side_by_side_keep_their_dependencies(seed):
    rng = np.random.default_rng(seed)
    views = [Field("values", START[:1].shape, contents=lambda n=n: START[n : n + 1]).view() for n in range(8)]
    totals = [Field("total", (1, 1, 1, 1), np.float64).view() for _ in range(2)]
    ops = []
    for _ in range(15):
        source, other, target = (views[n] for n in rng.choice(8, 3, replace=False))
        scale = load(totals[rng.integers(2)]).astype(np.float32) / source.size
        ops.append(assign(target[:, 1:], load(source[:, :-1]) * 0.5 - scale))
        ops.append(reduce("max", totals[rng.integers(2)], load(other)))
    results = []
    for backend in (NumpyBackend(), CpuBackend(1), CpuBackend(3)):
        backend.compile(ops)(0, 5)
        results.append([backend.read(view) for view in views + totals])
    assert_same_bits(results[1], results[0])
    assert_same_bits(results[2], results[0])


def test_back_ends_run_side_by_side_and_may_be_shared():
    expected = run(CpuBackend(1), START[:3])
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(lambda backend: run(backend, START[:3]), [CpuBackend(2), CpuBackend(3)] * 3):
            assert_same_bits(results, expected)


def test_workers_wake_after_sleeping_and_leave_when_closed():
    before = set(threading.enumerate())
    backend = CpuBackend(3)
    expected = run(backend, START)
    workers = set(threading.enumerate()) - before
    time.sleep(0.05)
    assert_same_bits(run(backend, START), expected)
    backend.close()
    assert [worker.is_alive() for worker in workers] == [False, False]
    assert_same_bits(run(backend, START), expected)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_runs_without_the_workers():
    backend = CpuBackend(2)
    expected = run(backend, START)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same_bits(run(backend, START), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_threads_that_the_system_refuses_are_reported(monkeypatch):
    def refuse():
        raise OSError("Too many open files")

    monkeypatch.setattr(os, "pipe", refuse)
    with pytest.raises(PetapyError, match="cannot start 4 threads"):
        run(CpuBackend(4), START)


def test_a_program_follows_a_field_to_adopted_memory():
    backend, field = CpuBackend(1), Field("values", (1, 1, 1, 11))
    double = backend.compile([assign(field.view(), load(field.view()) * 2)])
    first, second = np.ones(11, np.float32), np.full(12, 3, np.float32)
    for array in (first, second[1:]):
        backend.adopt(field, array)
        double(0, 1)
    assert first.tolist() == [2] * 11
    assert second.tolist() == [3] + [6] * 11


@pytest.mark.skipif(not machine.IS_X86, reason="other processors are fast with subnormal numbers")
def test_every_thread_decays_to_zero_and_the_caller_keeps_its_subnormals():
    backend, trace = CpuBackend(2), Field("trace", START.shape, contents=lambda: 1e-37).view()
    backend.compile([assign(trace, load(trace) * 0.975)])(0, 200)
    assert not backend.read(trace).any()
    assert np.float32(1e-37) * np.float32(1e-3) > 0
