"""Time STDP on ten million synapses in petapy and in Brian2's C++ standalone mode, one thread each.

Each of 10,000 cells has 1,000 of 10,000 Poisson inputs, whose spikes are the same in both programs.
Brian2 runs twice: with two traces in each synapse, as its manual writes STDP, and with one in each neuron,
as petapy keeps them. It needs an environment of its own:

    python -m venv /tmp/brian && /tmp/brian/bin/pip install brian2 'numpy<2.3' setuptools
    python benchmarks/stdp.py --brian2 /tmp/brian/bin/python
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import petapy

STEPS_PER_SECOND = 10_000
# Weights are in nS. They learn fast, so that their distribution changes within a short run.
NETWORK = {"rate": 14, "strongest": 0.1, "aPlus": 0.01, "aMinus": 0.0105}
WANTED_RATIO = 3
# Between cumulative distributions of the weights, as a share of how far petapy's has moved from its start.
MOST_DISAGREEMENT = 0.1


class Result(NamedTuple):
    name: str
    # Seconds of processor time, which is what Brian2 reports for its loop.
    loop: float
    spikes: int
    weights: np.ndarray


def input_steps(numbers: dict[str, Any]) -> np.ndarray:
    """Row n has the step of each input's nth spike. There are more rows than a run needs."""
    shape = (round(2 * numbers["rate"] * numbers["seconds"]) + 30, numbers["neurons"])
    return np.random.default_rng(1).geometric(numbers["rate"] / STEPS_PER_SECOND, shape).cumsum(axis=0)


def run_petapy(numbers: dict[str, Any], threads: int) -> Result:
    model, size, top = (
        petapy.Model(nx=1, ny=1, dt=0.1, randomSeed=1),
        numbers["neurons"],
        numbers["strongest"],
    )
    model.add(petapy.SpikeLayer, "Inputs", nf=size)
    cell = {"tau": 10, "capacitance": 100, "Vrest": -74, "Vreset": -60, "Vth": -54, "refractoryPeriod": 0}
    model.add(
        petapy.ConductanceLIF, "Cells", nf=size, tauE=5, valueV={"uniform": [-74, -54]}, phase=1, **cell
    )
    wiring = {"channelCode": 0, "probability": numbers["probability"], "weight": {"uniform": [0, top]}}
    rule = {"plasticityFlag": True, "aPlus": numbers["aPlus"], "aMinus": numbers["aMinus"], "maxWeight": top}
    model.add(petapy.SparseConn, "InputsToCells", **wiring, **rule)
    with petapy.load(model, backend="cpu", threads=threads) as column:
        steps = input_steps(numbers)
        column["Inputs"].feed(times=0.1 * steps.ravel(), neurons=np.indices(steps.shape)[1].ravel())
        spikes = column.record("Cells")
        column.step()  # which compiles, and sorts the synapses by post neuron
        clock = time.process_time if threads == 1 else time.perf_counter
        began = clock()
        column.step(round(numbers["seconds"] * STEPS_PER_SECOND) - 1)
        loop = clock() - began
        return Result("petapy", loop, len(spikes), column["InputsToCells"].matrix.data)


def run_brian2(python: Path, numbers: dict[str, Any], traces: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "steps.npy"), input_steps(numbers))
        command = [python, Path(__file__).with_name("stdp_brian2.py"), json.dumps(numbers), traces, folder]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{python} failed:\n{done.stderr}")
        found, weights = json.loads(done.stdout.splitlines()[-1]), np.load(Path(folder, "weights.npy"))
    return Result(f"Brian2 {found['version']}, traces in {traces}", found["loop"], found["spikes"], weights)


def cumulative(weights: np.ndarray) -> np.ndarray:
    """The share of weights in the first 1, 2, ... hundredths of their range."""
    hundredths = np.minimum(weights * (100 / NETWORK["strongest"]), 99).astype(np.intp)
    return np.cumsum(np.bincount(hundredths, minlength=100)) / len(weights)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--brian2", type=Path, metavar="PYTHON", help="the Python of an environment with Brian2"
    )
    parser.add_argument("--seconds", type=float, default=1, help="simulated time (default: 1)")
    parser.add_argument("--neurons", type=int, default=10_000, help="of each layer (default: 10,000)")
    parser.add_argument(
        "--threads", type=int, default=1, help="for petapy; with more than 1 it times by the wall clock"
    )
    arguments = parser.parse_args()
    if arguments.neurons < 1000 or arguments.threads < 1 or not arguments.seconds >= 0.01:
        parser.error("--neurons must be at least 1000, --threads at least 1 and --seconds at least 0.01")
    if arguments.brian2 and not arguments.brian2.is_file():
        parser.error(f"there is no {arguments.brian2}")
    size, seconds = arguments.neurons, arguments.seconds
    numbers = NETWORK | {"neurons": size, "probability": 1000 / size, "seconds": seconds}
    ours = run_petapy(numbers, arguments.threads)
    theirs = [run_brian2(arguments.brian2, numbers, x) for x in ("synapses", "neurons") if arguments.brian2]
    print(f"{'':36}{'synapses':>12}{'µs a step':>11}{'rate, Hz':>10}{'mean weight':>13}{'deviation':>11}")
    for name, loop, spikes, weights in [ours, *theirs]:
        timing = f"{loop / seconds / STEPS_PER_SECOND * 1e6:11.1f}{spikes / size / seconds:10.1f}"
        print(
            f"{name:36}{len(weights):12,}{timing}{weights.mean(dtype=float):13.5f}{weights.std(dtype=float):11.5f}"
        )
    moved, has_failed = np.abs(cumulative(ours.weights) - np.arange(1, 101) / 100).max(), False
    print(f"petapy's cumulative distribution of weights has moved by {moved:.4f}")
    for other in theirs:
        ratio = other.loop / ours.loop
        apart = np.abs(cumulative(other.weights) - cumulative(ours.weights)).max()
        print(
            f"{other.name}: petapy is {ratio:.1f} times as fast, and the distributions are {apart:.4f} apart"
        )
        has_failed |= ratio < WANTED_RATIO or apart > MOST_DISAGREEMENT * moved
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
