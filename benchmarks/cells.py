"""Time the standard cells and their Poisson drive on one thread, without synapses or output."""

import argparse
import time

import numpy as np

import petapy

CASES = {
    "CurrentLIF": (petapy.CurrentLIF, {"current": 500}),
    "  with a drive of 2 kHz": (petapy.CurrentLIF, {"poissonRate": 2e3}),
    "  with a drive of 20 kHz": (petapy.CurrentLIF, {"poissonRate": 2e4}),
    "  with a drive of 1 MHz": (petapy.CurrentLIF, {"poissonRate": 1e6}),
    "  with 20 kHz given by neuron": (petapy.CurrentLIF, {"poissonRate": np.full(1, 2e4)}),
    "  with a long time constant": (petapy.CurrentLIF, {"current": 500, "tau": 1e4}),
    "ConductanceLIF": (petapy.ConductanceLIF, {"current": 500}),
    "Izhikevich": (petapy.Izhikevich, {"current": 10}),
    "AdEx": (petapy.AdEx, {"current": 800}),
    "HodgkinHuxley": (petapy.HodgkinHuxley, {"current": 1000}),
}


def seconds_per_step(kind: type, parameters: dict, cells: int, steps: int) -> float:
    model, times = petapy.Model(nx=1, ny=1, dt=0.1), []
    model.add(kind, "Cells", nf=cells, **parameters)
    with petapy.load(model, backend="cpu", threads=1) as column:
        for _ in range(4):
            began = time.process_time()
            column.step(steps)
            times.append(time.process_time() - began)
    return min(times) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parser.parse_args()
    for name, (kind, parameters) in CASES.items():
        seconds = seconds_per_step(kind, parameters, arguments.cells, arguments.steps)
        print(f"{name:32}{seconds / arguments.cells * 1e9:6.2f} ns a cell and step")


if __name__ == "__main__":
    main()
