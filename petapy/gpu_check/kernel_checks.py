"""Each kernel against NumPy, twice, and the time that the large ones take."""

import platform
import time
from contextlib import closing
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np

from petapy.backends.choice import BackendChoice
from petapy.backends.cuda import GpuUnusable
from petapy.backends.cuda.trial import try_gpu
from petapy.gpu_check.cases import BENCHMARK_CASES, CASES, TOLERANCES, Case, worst_error
from petapy.gpu_check.outcome import Check, Outcome, Setup, judged
from petapy.version import __version__

_PACKAGES = ("numpy", "numba", "cupy", "nvidia-cuda-nvrtc", "torch", "mpi4py")
# Enough to record every graph before the timing starts, and to hide the wait at its end.
WARMING_STEPS, TIMED_STEPS = 9, 320


def open_device(setup: Setup, folder: Path) -> Outcome:
    with closing(setup.gpu.open()) as backend:
        device = f"{backend.description} with {backend.free_memory() / 2**30:.1f} GiB free"
    installed = {f"{package.name} {package.version}" for package in metadata.distributions()}
    related = sorted(package for package in installed if package.split()[0].lower().startswith(_PACKAGES))
    software = ", ".join([f"petapy {__version__}", f"Python {platform.python_version()}", *related])
    return Outcome("passed", f"{device}; {platform.platform()}; {software}")


def _results(case: Case, choice: BackendChoice) -> dict[str, np.ndarray]:
    with closing(choice.open()) as backend:
        return case.run(backend)


def _microseconds(case: Case, choice: BackendChoice) -> float:
    with closing(choice.open()) as backend:
        ops = case.ops()
        program, one_number = backend.compile(ops), ops[0].writes()[-1][:1, :1, :1, :1]
        seconds = 0.0
        for steps in (WARMING_STEPS, TIMED_STEPS):
            began = time.perf_counter()
            program(0, steps)
            backend.read(one_number)  # waits for the device
            seconds = time.perf_counter() - began
        return 1e6 * seconds / TIMED_STEPS


def compare_case(name: str, setup: Setup, folder: Path) -> Outcome:
    case = next(case for case in [*CASES, *BENCHMARK_CASES] if case.name == name)
    choice = setup.with_precision(case.precision)
    try:
        choice.open().close()
    except GpuUnusable as reason:
        if case.precision == "float32":
            raise
        return Outcome("does not apply", str(reason))
    first, second = _results(case, choice), _results(case, choice)
    error, where = worst_error(first, _results(case, BackendChoice("numpy")))
    repeats = all(first[key].tobytes() == second[key].tobytes() for key in first)
    is_close = error <= TOLERANCES[case.precision]
    summary = f"error {error:.1e}" + ("" if is_close else f" in result {where}")
    summary += ", same bits twice" if repeats else ", two runs differ"
    if case in BENCHMARK_CASES:
        summary += f", {_microseconds(case, choice):.1f} µs"
    return judged(is_close and repeats, summary)


def try_as_auto_does(setup: Setup, folder: Path) -> Outcome:
    if setup.gpu.name != "cuda":
        return Outcome("does not apply", "auto never tries the emulator")
    trial = try_gpu(setup.gpu.device, 0, "float32")
    return judged(not trial.obstacle, trial.obstacle or "auto takes this GPU for a large model")


DEVICE_CHECK = Check("Device", "start", open_device)


def kernel_checks(setup: Setup) -> list[Check]:
    sections = {"Kernels": CASES, "Kernels at the benchmark shapes": [] if setup.small else BENCHMARK_CASES}
    return [
        Check("Device", "self-test", try_as_auto_does),
        *(
            Check(section, case.name, partial(compare_case, case.name))
            for section, cases in sections.items()
            for case in cases
        ),
    ]
