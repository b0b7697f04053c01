"""Time the shipped `brunel` and `microcircuit` with every spike written, beside Brian2, and check their rates.

    python benchmarks/networks.py --brian2 PYTHON      # coba.py says how to install Brian2

Each network runs in a process of its own, for one simulated second after its first ten steps, and then writes a
checkpoint. Brian2's time is that of its C++ loop alone. It is not run at full scale.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import microcircuit_facts as facts
import numpy as np

import petapy

HERE = Path(__file__).resolve().parent
WANTED_RATIO = 5


class Network(NamedTuple):
    model: str
    scale: float | None
    threads: int
    # In Hz. Those of the tenth are NEST 3.10's.
    rates: dict[str, float]
    tolerance: float


TENTH_HZ = [0.47, 2.12, 4.07, 5.01, 6.73, 7.89, 0.81, 7.03]
NETWORKS = {
    "brunel": Network("brunel", None, 1, {"E": 37.7, "I": 37.7}, 0.05),
    "tenth": Network("microcircuit", 0.1, 1, dict(zip(facts.NAMES, TENTH_HZ, strict=True)), 0.2),
    "full": Network("microcircuit", 1, 2, dict(zip(facts.NAMES, facts.FULL_SCALE_HZ, strict=True)), 0.12),
}


def run_petapy(network: Network) -> tuple[float, float, float, bool]:
    """Seconds until it is ready and for the simulated second, GiB at the peak, and whether the rates are right."""
    path, changes = (
        HERE.parent / f"configs/{network.model}.yaml",
        {"vars.scale": network.scale} if network.scale else {},
    )
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        with petapy.load(path, set=changes, backend="cpu", threads=network.threads, output=folder) as column:
            column.step(10)
            ready = time.perf_counter()
            column.step(10_000)
            seconds = time.perf_counter() - ready
            column.checkpoint(Path(folder, "saved"))
        rates = [
            petapy.read_spikes(f"{folder}/{name}.pvp").between(200).rates().mean() for name in network.rates
        ]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return (
        ready - began,
        seconds,
        peak,
        np.allclose(rates, list(network.rates.values()), network.tolerance, 0),
    )


def run_brian2(python: Path, network: Network) -> float:
    command = [
        python,
        HERE / "networks_brian2.py",
        network.model,
        *([str(network.scale)] if network.scale else []),
    ]
    return float(subprocess.check_output(command, text=True).splitlines()[-1].split()[0])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=NETWORKS, action="append")
    parser.add_argument(
        "--brian2", type=Path, metavar="PYTHON", help="the Python of an environment with Brian2"
    )
    arguments, has_failed = parser.parse_args(), False
    print("| Network | Threads | Ready, s | Peak, GiB | A simulated second, s | Brian2, s | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in arguments.only or NETWORKS:
        network, theirs = NETWORKS[name], " | "
        with ProcessPoolExecutor(1) as process:
            ready, seconds, peak, is_right = process.submit(run_petapy, network).result()
        if arguments.brian2 and name != "full":
            peer = run_brian2(arguments.brian2, network)
            theirs, has_failed = (
                f"{peer:.2f} | {peer / seconds:.1f}",
                has_failed or peer < WANTED_RATIO * seconds,
            )
        row = f"| {name} | {network.threads} | {ready:.1f} | {peak:.2f} | {seconds:.2f} | {theirs} |"
        print(row if is_right else f"{row} WRONG RATES", flush=True)
        has_failed |= not is_right
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
