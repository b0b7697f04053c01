"""The shipped models on the GPU, against the CPU, against a second run, across a restart, and on two MPI ranks."""

import importlib.util
import os
import shutil
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from petapy import shipped
from petapy.backends.choice import BackendChoice
from petapy.engine.launch import launch
from petapy.engine.options import RunOptions
from petapy.engine.simulation import Simulation
from petapy.errors import Findings
from petapy.gpu_check.outcome import ROOT, Check, Outcome, Setup, judged
from petapy.io.pvp import read_pvp
from petapy.modelfile.reading import read_model
from petapy.storage.checkpoints.folders import UNLISTED
from petapy.storage.checkpoints.manifest import MANIFEST
from petapy.storage.record import RECORD

# Past the first change of images and weights in the shipped models.
STEPS, SMALL_STEPS = 250, 4
SEED = 1234567890
# A value agrees if it is within this part of its array's largest. Rounding may tip a few neurons over a
# threshold, so a small share of each array may disagree.
TOLERANCE, MOST_DISAGREEING = 1e-3, 0.01
SOLVING_TOL = 1e-4
MPI_SECONDS = 45
# Open MPI otherwise refuses to start as root, as in most containers.
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def settings_for(setup: Setup, folder: Path) -> dict[str, str]:
    """Keeps all that a run writes inside the folder."""
    settings = {
        "column.outputPath": str(folder / "output"),
        "column.checkpointWrite": "false",
        "column.lastCheckpointDir": str(folder / "last"),
    }
    return settings | ({"column.nbatch": "2"} if setup.small else {})


def started_simulation(
    model: Path, choice: BackendChoice, settings: dict[str, str], restart: Path | None = None
) -> Simulation:
    options = RunOptions(choice, seed=SEED, restart=restart)
    return launch(lambda findings: read_model(model, findings, settings), options)


def _steps(setup: Setup) -> int:
    return SMALL_STEPS if setup.small else STEPS


def _solving_settings(model: Path, setup: Setup) -> dict[str, str]:
    """Back ends solve by different methods, which agree only on a tight code. Learning magnifies what is left."""
    solvers = [x.name for x in read_model(model, Findings()).groups if x.keyword == "SparseCodeLayer"]
    smaller = {"column.nx": "8", "column.ny": "8"} if setup.small else {}
    tight = {f"{name}.tol": str(SOLVING_TOL) for name in solvers}
    return {**tight, **smaller, "column.stopTime": "1"} if solvers else {}


def _saved_state(checkpoint: Path) -> dict[str, np.ndarray]:
    return {path.stem: np.asarray(read_pvp(path).values) for path in sorted(checkpoint.glob("*.pvp"))}


def _state_after_steps(
    model: Path, choice: BackendChoice, setup: Setup, folder: Path
) -> dict[str, np.ndarray]:
    settings = settings_for(setup, folder) | _solving_settings(model, setup)
    with closing(started_simulation(model, choice, settings)) as simulation:
        simulation.step(min(_steps(setup), simulation.steps_left))
        simulation.checkpoint(folder / "last")
    return _saved_state(folder / "last")


def agreement(found: dict[str, np.ndarray], expected: dict[str, np.ndarray]) -> tuple[bool, str]:
    if not expected or {n: x.shape for n, x in found.items()} != {n: x.shape for n, x in expected.items()}:
        return False, f"the state is {', '.join(found)}, but should be {', '.join(expected)} in like shapes"
    if spoilt := [name for name in expected if not np.isfinite([found[name], expected[name]]).all()]:
        return False, f"NaN or infinity in {', '.join(spoilt)}"
    errors = {
        name: np.abs(found[name] - wanted.astype(float)) / (np.abs(wanted).max() or 1)
        for name, wanted in expected.items()
    }
    largest, where = max((error.max(), name) for name, error in errors.items())
    share = max(np.mean(error > TOLERANCE) for error in errors.values())
    summary = f"largest error {largest:.1e}, in {where}" if largest else "no difference"
    if share:
        summary += f"; up to {share:.2%} of an array is off by more than {TOLERANCE:g}"
    return bool(share <= MOST_DISAGREEING), summary


def compare_model(model: Path, setup: Setup, folder: Path) -> Outcome:
    first, second, on_cpu = (
        _state_after_steps(model, choice, setup, folder / name)
        for name, choice in [("first", setup.gpu), ("second", setup.gpu), ("cpu", BackendChoice("cpu"))]
    )
    agrees, summary = agreement(first, on_cpu)
    repeats = all(first[name].tobytes() == second[name].tobytes() for name in first)
    return judged(agrees and repeats, f"{summary}; {'same bits twice' if repeats else 'two runs differ'}")


def _files(checkpoint: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in checkpoint.iterdir() if path.name != UNLISTED}


def compare_restart(model: Path, setup: Setup, folder: Path) -> Outcome:
    """The checkpoint holds a mark of each output file, so those are compared too."""
    solving = _solving_settings(model, setup)
    half = 1 if solving else _steps(setup) // 2
    for name, stretches in [("unbroken", [2 * half]), ("restarted", [half, half])]:
        settings, last = settings_for(setup, folder / name) | solving, folder / name / "last"
        for number, steps in enumerate(stretches):
            with closing(
                started_simulation(model, setup.gpu, settings, last if number else None)
            ) as simulation:
                simulation.step(steps)
                simulation.checkpoint(last)
    one, other = (_files(folder / name / "last") for name in ("unbroken", "restarted"))
    # The record names the run's own folder, and the manifest has the record's checksum.
    names = sorted(name for name in one | other if not name.startswith((RECORD, MANIFEST)))
    differing = ", ".join(name for name in names if one.get(name) != other.get(name))
    return judged(
        not differing, f"other bytes in {differing}" if differing else f"same bytes in {len(names)} files"
    )


def _launcher() -> str | None:
    beside_python = shutil.which("mpiexec", path=Path(sys.executable).parent)
    return (beside_python or shutil.which("mpiexec")) if importlib.util.find_spec("mpi4py") else None


def compare_ranks(model: Path, split: str, setup: Setup, folder: Path) -> Outcome:
    """The model must have a time step of 1."""
    launcher = _launcher()
    if launcher is None:
        return Outcome("does not apply", "mpi4py or mpiexec is not installed")
    settings = settings_for(setup, folder / "two") | {"column.stopTime": str(_steps(setup))}
    command = [launcher, "-n", "2", sys.executable, "-m", "petapy", "run", str(model), split, "2"]
    command += ["--backend", setup.gpu.name, "-s", str(SEED)]
    command += [] if setup.gpu.device is None else ["-d", str(setup.gpu.device)]
    command += [f"--set={name}={value}" for name, value in settings.items()]
    # Both MPICH and Open MPI end their ranks themselves after MPIEXEC_TIMEOUT.
    environment = os.environ | {"MPIEXEC_TIMEOUT": str(MPI_SECONDS)} | AS_ROOT
    job = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, errors="backslashreplace"
    )
    if job.returncode:
        return Outcome("FAILED", f"mpiexec ended with status {job.returncode}", job.stdout + job.stderr)
    alone = _state_after_steps(model, setup.gpu, setup, folder / "one")
    return judged(*agreement(_saved_state(folder / "two" / "last"), alone))


def model_checks() -> list[Check]:
    models = shipped.models()
    return [
        *(
            Check("Models against the CPU", name, partial(compare_model, path))
            for name, path in models.items()
        ),
        *(Check("Restarts", name, partial(compare_restart, path)) for name, path in models.items()),
        *(
            Check(
                "Two MPI ranks against one", f"lca, {split} 2", partial(compare_ranks, models["lca"], split)
            )
            for split in ("-batchwidth", "-rows")
        ),
    ]
