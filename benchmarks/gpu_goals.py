"""Measure a GPU against the three goals for an H100. It exits 1 if one is missed or cannot be measured.

    python benchmarks/gpu_goals.py [--peer FOLDER] [-d N] [GOAL...]

lca           Both LCA benchmarks, as whole runs, are 3 times as fast as PyTorch's CUDA graph at equal precision.
solver        The solver is 10 times as fast as lca-pytorch, to the same energy. FOLDER holds its package `lcapt`.
microcircuit  The full microcircuit takes at most 0.13 s a simulated second, with all its spikes written.

`--backend cpu --scale 0.1` tries the script itself where there is no GPU.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from petapy import shipped
from petapy.backends.choice import BackendChoice
from petapy.gpu_check import speed_checks
from petapy.gpu_check.model_checks import settings_for, started_simulation
from petapy.gpu_check.outcome import Setup
from petapy.io.pvp import PvpFile

LCA_SPEEDUP, SOLVER_SPEEDUP, MICROCIRCUIT_SECONDS = 3, 10, 0.13
# The first stretch plans and compiles, and lets the circuit settle. Each lasts a simulated second.
STRETCHES, STEPS = 3, 10_000


def lca(setup: Setup, options: argparse.Namespace, folder: Path) -> bool:
    holds = True
    for name in ("lca_small", "lca_large"):
        for precision in ("float32", "tf32") if setup.gpu.name == "cuda" else ("float32",):
            choice = setup.with_precision(precision)
            _, ours = (
                speed_checks.timed_run(name, choice, setup, folder / f"{name} {precision} {n}")
                for n in range(2)
            )
            timings, failure = speed_checks.peer_timings(name, precision, setup)
            speedup = min((theirs["whole"] for theirs in timings), default=0) / ours.seconds
            peer = speed_checks.beside_peer(ours, precision, timings, failure)
            print(
                f"{name}, {precision}: {ours.seconds:.3f} s, of which steps {ours.stepping_seconds:.3f} s{peer}"
            )
            holds &= not failure and speedup >= LCA_SPEEDUP
    return holds


def solver(setup: Setup, options: argparse.Namespace, folder: Path) -> bool:
    command = [sys.executable, str(Path(__file__).with_name("torch_coding.py")), "--peer", options.peer]
    command += ["--device", speed_checks.torch_device(setup), "--at-least", str(SOLVER_SPEEDUP)]
    return subprocess.run(command).returncode == 0


def microcircuit(setup: Setup, options: argparse.Namespace, folder: Path) -> bool:
    settings, seconds = settings_for(setup, folder) | {"vars.scale": str(options.scale)}, []
    began = time.perf_counter()
    with closing(started_simulation(shipped.models()["microcircuit"], setup.gpu, settings)) as simulation:
        print(f"microcircuit at scale {options.scale:g}: built in {time.perf_counter() - began:.1f} s")
        for _ in range(STRETCHES):
            began = time.perf_counter()
            simulation.step(STEPS)
            seconds.append(time.perf_counter() - began)
        sizes = {layer.name: layer.size[2] for layer in simulation.model.layers}
    spikes = {name: PvpFile(folder / "output" / f"{name}.pvp").entry_counts().sum() for name in sizes}
    print("  seconds for each simulated second: " + ", ".join(f"{each:.3f}" for each in seconds))
    print("  Hz: " + ", ".join(f"{name} {spikes[name] / sizes[name] / STRETCHES:.2f}" for name in sizes))
    return min(seconds[1:]) <= MICROCIRCUIT_SECONDS and all(spikes.values())


GOALS = {goal.__name__: goal for goal in (lca, solver, microcircuit)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("goals", nargs="*", default=list(GOALS), help=", ".join(GOALS))
    parser.add_argument("--peer", metavar="FOLDER", default="", help="where lcapt is")
    parser.add_argument("--backend", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("-d", dest="device", type=int, metavar="N", help="the GPU's number")
    parser.add_argument("--scale", type=float, default=1, help="of the microcircuit")
    options = parser.parse_args()
    if unknown := set(options.goals) - set(GOALS):
        parser.error(f"unknown goal {', '.join(unknown)}")
    sys.stdout.reconfigure(line_buffering=True)
    setup = Setup(
        BackendChoice(options.backend, device=options.device), small=False, torch_python=sys.executable
    )
    missed = 0
    for name in options.goals:
        with tempfile.TemporaryDirectory() as folder:
            holds = GOALS[name](setup, options, Path(folder))
        print(f"{name}: {'met' if holds else 'MISSED'}")
        missed += not holds
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
