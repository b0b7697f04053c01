import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

from petapy import ops, shipped
from petapy.backends.choice import BackendChoice
from petapy.backends.cuda import code
from petapy.cli.main import main
from petapy.gpu_check import index_checks, kernel_checks, model_checks, operator_checks, speed_checks, visit
from petapy.gpu_check.model_checks import agreement
from petapy.gpu_check.outcome import ROOT, Check, Outcome, Setup
from petapy.gpu_check.worker import Worker
from petapy.storage.checkpoints import store
from tests.support.gpu import plant_fault

EMULATED = Setup(BackendChoice("cuda-emulated"), small=True)


def passes(setup, folder):
    return Outcome("passed", "a | b")


def raises(setup, folder):
    raise RuntimeError("illegal address")


def dies(setup, folder):
    os._exit(7)


def hangs(setup, folder):
    time.sleep(600)


def test_the_visit_goes_on_after_an_error_and_a_crash():
    checks = [Check("Trials", function.__name__, function) for function in (raises, dies, passes)]
    results = list(visit.run_checks(checks, EMULATED, 600))
    report = visit.report(results, 4)
    assert "4 of 4 checks. passed: 2; FAILED: 2" in report
    assert "| raises | FAILED | RuntimeError: illegal address |" in report
    assert "| dies | FAILED | the process died, with exit code 7 |" in report
    assert r"| passes | passed | a \| b |" in report
    assert "    Traceback" in report


def test_a_hung_check_is_ended_and_the_next_one_runs():
    worker = Worker(EMULATED)
    assert worker.run(Check("", "", hangs), 1) == Outcome("FAILED", "no answer within 1 s")
    assert worker.run(Check("", "", passes), 60).verdict == "passed"
    worker.close()


def test_it_works_from_an_uninstalled_checkout(tmp_path):
    for part in ("petapy", "configs"):
        shutil.copytree(ROOT / part, tmp_path / part)
    command = [
        sys.executable,
        "-m",
        "petapy",
        "gpu-check",
        "--backend",
        "cuda-emulated",
        "--only",
        "CPU: lca",
    ]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    job = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert job.returncode == 0, job.stderr
    assert "| lca | passed | largest error" in (tmp_path / "gpu-check.md").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"petapy", "configs", "gpu-check.md"}


def test_a_device_that_does_not_start_ends_the_visit_with_a_report(tmp_path, capsys):
    report = tmp_path / "report.md"
    assert main(["gpu-check", "--backend", "cuda-emulated", "-d", "3", "-o", str(report)]) == 1
    assert "there is no GPU 3" in capsys.readouterr().err
    assert "| start | FAILED | there is no GPU 3" in report.read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "nonesuch"], "no check has"),
        (["--time-limit", "0"], "from 1 to"),
        (["-o", "."], "a folder"),
    ],
)
def test_wrong_flags_are_refused(capsys, flags, message):
    assert main(["gpu-check", *flags]) == 1
    assert message in capsys.readouterr().err


def test_a_wrong_or_unsteady_kernel_fails(monkeypatch, tmp_path):
    assert kernel_checks.compare_case("few features", EMULATED, tmp_path).verdict == "passed"
    for scales, complaint in [([1.001, 1.001, 1], "in result 0: target"), ([1, 1.001, 1], "two runs differ")]:
        answers = ({"0: target": np.ones(3) * scale} for scale in scales)
        monkeypatch.setattr(kernel_checks, "_results", lambda case, choice, left=answers: next(left))
        outcome = kernel_checks.compare_case("few features", EMULATED, tmp_path)
        assert outcome.verdict == "FAILED"
        assert complaint in outcome.summary


def test_every_operator_is_checked_and_passes(tmp_path):
    assert set(operator_checks.CALLS) == set(ops.__all__) - {"ArgumentError", "flops", "output_shape"}
    for check in operator_checks.operator_checks():
        assert check.run(EMULATED, tmp_path).verdict == "passed", check.name


def test_a_wrong_operator_fails(monkeypatch, tmp_path):
    plant_fault(monkeypatch)
    assert operator_checks.compare_operator("conv2d", EMULATED, tmp_path).verdict == "FAILED"


def test_an_index_that_wraps_around_fails(monkeypatch, tmp_path):
    assert index_checks.fill_huge_array(EMULATED, tmp_path).verdict == "passed"
    real = code.KernelCode.indices
    # The stride of an image loses its only bit.
    monkeypatch.setattr(
        code.KernelCode,
        "indices",
        lambda self, values: real(self, [0 if x == 2**12 and n == 0 else x for n, x in enumerate(values)]),
    )
    assert index_checks.fill_huge_array(EMULATED, tmp_path).verdict == "FAILED"


def test_a_restart_that_loses_state_fails(monkeypatch, tmp_path):
    model, setup = shipped.models()["lca"], Setup(BackendChoice("numpy"), small=True)
    assert model_checks.compare_restart(model, setup, tmp_path / "whole").verdict == "passed"

    def load(context, entries, folder, real=store.load):
        real(context, [x for x in entries if not x[1].file_name.endswith("_V.pvp")], folder)

    monkeypatch.setattr(store, "load", load)
    assert "_V.pvp" in model_checks.compare_restart(model, setup, tmp_path / "lossy").summary


def test_a_few_tipped_neurons_agree_but_many_or_nan_do_not():
    expected = {"A": np.ones(1000, np.float32)}
    for count, value, agrees in [(5, 0, True), (50, 0.99, False), (1, np.nan, False), (1, np.inf, False)]:
        found = {"A": np.where(np.arange(1000) < count, value, expected["A"])}
        assert agreement(found, expected)[0] == agrees
    assert not agreement({}, expected)[0]


def test_a_full_benchmark_is_checked_against_its_expected_results(tmp_path):
    """The CPU stands in for the GPU, and this interpreter for one whose PyTorch does not work."""
    setup = Setup(BackendChoice("cpu"), small=False, torch_python=str(tmp_path / "no-python"))
    outcome = speed_checks.time_model("lca_small", "float32", setup, tmp_path)
    assert outcome.verdict == "passed"
    assert "largest error" in outcome.summary
    assert "PyTorch did not run: No such file" in outcome.summary


def test_an_op_at_a_benchmark_shape_is_checked_and_timed(monkeypatch, tmp_path):
    monkeypatch.setattr(kernel_checks, "WARMING_STEPS", 1)
    monkeypatch.setattr(kernel_checks, "TIMED_STEPS", 1)
    outcome = kernel_checks.compare_case("lca_large: reconstruction, 3% active", EMULATED, tmp_path)
    assert outcome.verdict == "passed"
    assert outcome.summary.endswith(" µs")
