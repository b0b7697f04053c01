"""Times the benchmark models of a checkout, checks their results, and times PyTorch on the same GPU."""

import json
import os
import runpy
import subprocess
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from petapy.backends.choice import BackendChoice
from petapy.backends.cuda import GpuUnusable
from petapy.engine.running import advance
from petapy.gpu_check.model_checks import settings_for, started_simulation
from petapy.gpu_check.outcome import ROOT, Check, Outcome, Setup, judged

BENCHMARKS = ROOT / "benchmarks"
SECTION = "Benchmarks"
MODELS_OF_PEER = ("lca_small", "lca_large", "conv_pool")
PEER_SECONDS = 40
SMALL_STEPS = 2


class Timing(NamedTuple):
    # From reading the model to its last checkpoint.
    seconds: float
    # Without start-up, planning and checkpoints, but with input and output.
    stepping_seconds: float
    steps: int


def _expected() -> dict:
    return json.loads((BENCHMARKS / "models" / "expected.json").read_text(encoding="utf-8"))


def timed_run(name: str, choice: BackendChoice, setup: Setup, folder: Path) -> Timing:
    began = time.perf_counter()
    model = BENCHMARKS / "models" / f"{name}.params"
    with closing(started_simulation(model, choice, settings_for(setup, folder))) as simulation:
        if setup.small:
            simulation.step(SMALL_STEPS)
        else:
            advance(simulation)
    stepping = simulation.timers["steps"] - simulation.stepper.planning_seconds
    return Timing(time.perf_counter() - began, stepping, simulation.steps_done)


def _worst_figure(name: str, output: Path) -> tuple[float, str]:
    """The largest relative error among the figures that only a right run reproduces."""
    found = runpy.run_path(str(BENCHMARKS / "measure.py"))["figures"](name, output)
    expected = _expected()[name]["results"]
    errors = [(abs(found[what] / expected[what] - 1), what) for what in expected]
    return max(errors, key=lambda error: (error[0] != error[0], error[0]))  # NaN is the worst


def torch_device(setup: Setup) -> str:
    return f"cuda:{setup.gpu.device or 0}" if setup.gpu.name == "cuda" else "cpu"


def peer_timings(name: str, precision: str, setup: Setup) -> tuple[list[dict], str]:
    """One for each way of running it, and what went wrong.

    Like petapy, the peer is timed on its second run in one process, when all is imported, compiled and tuned.
    """
    if setup.torch_python is None or name not in MODELS_OF_PEER:
        return [], ""
    peer = [
        str(BENCHMARKS / "torch_peer.py"),
        name,
        "2",
        torch_device(setup),
        "--precision",
        precision,
        "--warm",
    ]
    try:
        job = subprocess.run(
            [setup.torch_python, *peer], capture_output=True, text=True, timeout=PEER_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return [], f"PyTorch did not run: {getattr(error, 'strerror', 'it took too long')}"
    failure = f"PyTorch failed: {job.stderr.strip().rpartition(os.linesep)[2]}" if job.returncode else ""
    return list(map(json.loads, job.stdout.splitlines())), failure


def beside_peer(ours: Timing, precision: str, timings: list[dict], failure: str) -> str:
    return "".join(
        f"; PyTorch, {theirs['way']}, {precision}: steps {theirs['steps']:.3f} s "
        f"({theirs['steps'] / ours.stepping_seconds:.2f} times petapy's), "
        f"whole run {theirs['whole']:.3f} s ({theirs['whole'] / ours.seconds:.2f} times petapy's)"
        for theirs in timings
    ) + (failure and f"; {failure}")


def time_model(name: str, precision: str, setup: Setup, folder: Path) -> Outcome:
    choice = setup.with_precision(precision)
    try:
        first = timed_run(name, choice, setup, folder / "first")
    except GpuUnusable as reason:
        if precision == "float32":
            raise
        return Outcome("does not apply", str(reason))
    warm = timed_run(name, choice, setup, folder / "second")
    summary = (
        f"{warm.seconds:.3f} s (first run {first.seconds:.1f} s), of which steps {warm.stepping_seconds:.3f} s, "
        f"{1e6 * warm.stepping_seconds / warm.steps:,.1f} µs each"
    )
    if setup.small:
        return Outcome("passed", f"{summary}; cut to {SMALL_STEPS} steps, so the results are not checked")
    error, what = _worst_figure(name, folder / "second" / "output")
    summary += f"; largest error {error:.1e}, in {what}"
    peer = beside_peer(warm, precision, *peer_timings(name, precision, setup))
    return judged(error <= _expected()[name]["tolerance"], summary + peer)


def _no_checkout(setup: Setup, folder: Path) -> Outcome:
    return Outcome("does not apply", "the benchmark models are only in a checkout of petapy's repository")


def speed_checks() -> list[Check]:
    if not (BENCHMARKS / "models" / "expected.json").exists():
        return [Check(SECTION, "all", _no_checkout)]
    runs = [(name, "float32") for name in _expected()]
    runs += [(name, "tf32") for name in _expected() if name.startswith("lca")]
    return [
        Check(SECTION, f"{name}, {precision}", partial(time_model, name, precision))
        for name, precision in runs
    ]
