"""When `auto` takes a GPU. The emulator stands in for one."""

import logging
import subprocess
import sys
from contextlib import closing

import pytest

import petapy
from petapy import shipped
from petapy.backends import cuda
from petapy.backends.choice import BackendChoice
from petapy.backends.cuda import GpuUnusable, trial
from petapy.backends.cuda.backend import CudaBackend
from petapy.backends.cuda.context import kernel_ops
from petapy.backends.cuda.emulator import EmulatedDevice
from petapy.backends.cuda.presence import GpuHidden
from petapy.engine import placement
from petapy.engine.building import build_model
from petapy.engine.memory import needed_bytes, needed_gpu_bytes
from petapy.engine.plan import busiest_step
from petapy.engine.workload import step_work
from petapy.errors import Findings
from petapy.gpu_check import self_test
from petapy.gpu_check.model_checks import started_simulation
from petapy.ir.rewrites import optimized
from petapy.modelfile.reading import read_model
from tests.support.gpu import count_calls, plant_fault
from tests.support.keyword_models import MODELS
from tests.support.running import ENVIRONMENT, MPIEXEC, contents, open_column, write_model

MODEL = """
column: {nx: 8, ny: 4, nbatch: 2, stopTime: 4, outputPath: out, lastCheckpointDir: out/last, randomSeed: 1234567890}
layers:
  A: {type: ConstantLayer, nf: 3, InitVType: UniformRandomV}
  B: {type: ANNLayer, nf: 5, nxScale: 0.5, nyScale: 0.5, phase: 1, writeStep: 1}
connections:
  AToB: {type: HyPerConn, preLayerName: A, postLayerName: B, channelCode: 0, nxp: 3, nyp: 3,
         weightInitType: UniformRandomWeight, normalizeMethod: none, plasticityFlag: false}
"""
LISTED = """
column: {{nx: 1, ny: 1, nbatch: 2, stopTime: 4}}
layers:
  A: {{type: CurrentLIF, nf: 1000}}
connections:
  AToA: {{type: SparseConn, pre: A, post: A, channelCode: 0, inDegree: 100, weight: 1, {learning}}}
"""


def open_stand_in(**options):
    return CudaBackend("cuda", EmulatedDevice(options["device"]), options["precision"])


def pretend(monkeypatch, memory):
    """A GPU and CuPy are there, any model gains, and the self-test is cut to one case. `memory` keeps its verdicts."""
    find_spec = placement.importlib.util.find_spec
    monkeypatch.setattr(placement.importlib.util, "find_spec", lambda name: name == "cupy" or find_spec(name))
    monkeypatch.setattr(cuda, "gpu_is_present", lambda: True)
    monkeypatch.setattr(cuda, "open_cuda", open_stand_in)
    monkeypatch.setattr(placement, "LEAST_WORK", 0)
    monkeypatch.setattr(placement, "_in_use", {})
    monkeypatch.setattr(self_test, "SHORT_LIST", ["strided convolution, fused"])
    monkeypatch.setattr(
        self_test,
        "cached",
        lambda name, make: memory[name] if name in memory else memory.setdefault(name, make()),
    )
    monkeypatch.setattr(trial, "try_gpu", self_test.trial_here)


@pytest.fixture
def model(monkeypatch, tmp_path, caplog):
    pretend(monkeypatch, {})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("petapy"), "propagate", True)
    caplog.set_level(logging.INFO, "petapy")
    return write_model(tmp_path, MODEL)


def chosen(model, steps=0, **options):
    with closing(petapy.load(model, threads=1, **options)) as column:
        if steps:
            column.step(steps)
            column.checkpoint("out/last")
        return column.backend


def test_a_sound_gpu_is_taken_and_tested_once_for_each_identity(model, monkeypatch):
    calls = count_calls(monkeypatch, self_test, "_first_fault")
    for identity, tests in [("old driver", 1), ("old driver", 1), ("new driver", 2)]:
        monkeypatch.setattr(EmulatedDevice, "identity", lambda self, identity=identity: identity)
        placement._in_use.clear()
        assert chosen(model) == "cuda"
        assert calls["_first_fault"] == tests


def test_a_planted_fault_makes_auto_take_the_cpu(model, monkeypatch, caplog):
    assert not self_test.trial_here(None, 0, "float32").obstacle
    plant_fault(monkeypatch)
    assert chosen(model) == "cpu"
    assert "failed its self-test (strided convolution, fused: the result differs" in caplog.text
    assert chosen(model, backend="cuda") == "cuda"
    with pytest.raises(GpuUnusable, match="failed its self-test"):
        chosen(model, device=0)


@pytest.mark.process
@pytest.mark.parametrize(
    ("prelude", "expected", "said"),
    [
        ("pass", "cuda", ""),
        ("plant_fault(patch)", "cpu", "failed its self-test"),
        ("os._exit(9)", "cpu", "self-test crashed (exit code 9)"),
    ],
)
def test_this_process_opens_only_a_gpu_that_passed_in_another(
    monkeypatch, tmp_path, caplog, prelude, expected, said
):
    try_gpu = trial.try_gpu
    pretend(monkeypatch, {})
    program = (
        "import os, pytest; from tests.cuda.test_auto import *; patch = pytest.MonkeyPatch(); pretend(patch, {}); "
        f"{prelude}; self_test.main()"
    )
    monkeypatch.setattr(trial, "COMMAND", [sys.executable, "-c", program])
    monkeypatch.setattr(trial, "try_gpu", try_gpu)
    opened = []
    monkeypatch.setattr(cuda, "open_cuda", lambda **options: opened.append(1) or open_stand_in(**options))
    assert chosen(write_model(tmp_path, MODEL)) == expected
    assert bool(opened) == (expected == "cuda")
    assert said in caplog.text


@pytest.mark.parametrize(
    ("is_present", "has_cupy", "least_work", "said"),
    [
        (False, True, 0, None),
        (True, False, 1e9, None),
        (True, False, 0, "CuPy is not installed"),
        (True, True, 1e9, "too small to gain"),
    ],
)
def test_without_a_prospect_no_gpu_is_tried(
    model, monkeypatch, caplog, is_present, has_cupy, least_work, said
):
    monkeypatch.setattr(cuda, "gpu_is_present", lambda: is_present)
    monkeypatch.setattr(placement.importlib.util, "find_spec", lambda name: has_cupy or None)
    monkeypatch.setattr(placement, "LEAST_WORK", least_work)
    monkeypatch.delattr(trial, "try_gpu")
    monkeypatch.delattr(cuda, "open_cuda")
    assert chosen(model) == "cpu"
    assert [(x.levelname, said in x.message) for x in caplog.records if "CPU" in x.message] == (
        [("INFO", True)] if said else []
    )


def test_a_gpu_that_the_driver_hides_is_not_mentioned(model, monkeypatch, caplog):
    def hidden(**options):
        raise GpuHidden("no GPU")

    monkeypatch.setattr(cuda, "open_cuda", hidden)
    assert chosen(model) == "cpu"
    assert "GPU" not in caplog.text


def test_a_model_that_does_not_fit_takes_the_cpu_or_names_the_gpu(model, monkeypatch, caplog):
    monkeypatch.setattr(EmulatedDevice, "free_memory", lambda self: 2**20)
    large = {"column.nx": 512, "column.ny": 512}
    assert chosen(model, set=large) == "cpu"
    assert "but the GPU has 1" in caplog.text
    with pytest.raises(petapy.PetapyError, match=r"of GPU memory.*--backend cpu"):
        chosen(model, set=large, backend="cuda")


def test_the_work_counts_neurons_and_synapses(model):
    with open_column(model) as simulation:
        assert step_work(simulation.model) == 50 * 2 * (8 * 4 * 3 + 4 * 2 * 5) + 2 * 8 * 4 * 3 * (3 * 3 * 5)


def unopened(path, **settings):
    return build_model(read_model(path, Findings(), settings), Findings())


def test_the_work_counts_listed_synapses_and_their_learning_before_any_is_wired(tmp_path):
    def work(learning):
        return step_work(unopened(write_model(tmp_path, LISTED.format(learning=learning))))

    assert work("plasticityFlag: false") == pytest.approx(50 * 2 * 1000 + 0.1 * 2 * 1000 * 100)
    assert work("plasticityFlag: true, aPlus: 0.1, aMinus: 0.1") == pytest.approx(
        50 * 2 * 1000 + 3 * 0.1 * 2 * 1000 * 100
    )
    tenth, full = (
        step_work(unopened(shipped.models()["microcircuit"], **{"vars.scale": x})) for x in ("0.1", "1")
    )
    assert tenth < placement.LEAST_WORK < full


@pytest.mark.parametrize(
    ("name", "settings"),
    [("lca", {}), ("dictionary", {}), ("coba", {}), ("stdp", {}), ("microcircuit", {"vars.scale": "0.03"})],
)
def test_the_memory_that_is_foreseen_is_about_what_a_run_takes(name, settings, tmp_path, monkeypatch):
    path = shipped.models()[name]
    foreseen = needed_gpu_bytes(unopened(path, **settings))
    monkeypatch.setattr(EmulatedDevice, "load", lambda device, launches, announce: launches)
    monkeypatch.setattr(EmulatedDevice, "prepare", lambda *given: lambda: None)
    settings = settings | {"column.outputPath": str(tmp_path), "column.lastCheckpointDir": ""}
    with closing(started_simulation(path, BackendChoice("cuda-emulated"), settings)) as simulation:
        backend = simulation.context.backend
        backend.compile(list(kernel_ops(optimized(busiest_step(simulation.model)))))
        taken = sum(buffer.nbytes for buffer in backend._buffers.values())
    assert foreseen / 2 < taken < placement.HEADROOM * foreseen


@pytest.mark.parametrize("path", MODELS.values(), ids=MODELS)
def test_both_estimates_know_every_keyword(path):
    model = unopened(path)
    assert step_work(model) > 0
    assert needed_gpu_bytes(model) >= needed_bytes(model)


@pytest.mark.parametrize(("backend", "least_work"), [("cpu", 0), ("numpy", 0), ("cuda", 1e9)])
def test_a_resumed_run_stays_on_its_back_end(model, monkeypatch, tmp_path, backend, least_work):
    monkeypatch.setattr(placement, "LEAST_WORK", least_work)
    chosen(model, 4, backend=backend, output=True)
    unbroken = contents((tmp_path / "out").rename(tmp_path / "unbroken"))
    chosen(model, 2, backend=backend, output=True)
    assert chosen(model, 2, output=True, resume=True) == backend
    assert contents(tmp_path / "out") == unbroken
    assert unbroken["pv.params"].decode().splitlines()[1] == f"// Back end: {backend}"


def test_a_resumed_run_that_has_lost_its_gpu_goes_on_and_says_so(model, monkeypatch, caplog):
    assert chosen(model, 2, output=True) == "cuda"
    placement._in_use.clear()
    monkeypatch.setattr(cuda, "gpu_is_present", lambda: False)
    assert chosen(model, 2, output=True, resume=True) == "cpu"
    assert "was on the back end cuda and goes on with cpu" in caplog.text


RANKS = """
import sys, pytest
from mpi4py import MPI
from petapy.cli.main import program
from tests.cuda.test_auto import *

def full(**options):
    raise GpuUnusable("GPU 1 is out of memory")

pretend(patch := pytest.MonkeyPatch(), {{}})
if MPI.COMM_WORLD.rank:
    {on_second_rank}
sys.exit(program())
"""


@pytest.mark.mpi
@pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec")
@pytest.mark.parametrize(
    ("on_second_rank", "said"),
    [
        ("pass", "Back end: cuda"),
        ("plant_fault(patch)", "on rank 1, it failed its self-test"),
        (
            "cuda.open_cuda, trial.try_gpu = full, lambda *_: trial.Trial('', 'b', 1e9)",
            "on rank 1, GPU 1 is out",
        ),
    ],
)
def test_all_ranks_take_a_gpu_or_none_does(tmp_path, on_second_rank, said):
    program = RANKS.format(on_second_rank=on_second_rank)
    command = [
        MPIEXEC,
        "-n",
        "2",
        sys.executable,
        "-c",
        program,
        "run",
        write_model(tmp_path, MODEL),
        "-t",
        "1",
    ]
    job = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=120)
    assert job.returncode == 0, job.stderr
    assert (job.stdout + job.stderr).count(said) == 1
    assert ("Back end: cpu" in job.stdout + job.stderr) == (on_second_rank != "pass")
