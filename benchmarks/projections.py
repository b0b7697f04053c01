"""What delivery through listed synapses costs as the same synapses get more delays, or more projections.

    python benchmarks/projections.py

8,000 Poisson neurons at 5 Hz reach 8,000 others through 8 million synapses. Each line gives the microseconds
of a step on one thread, and those that remain after taking away a step of the same layers without synapses.
"""

import time

import petapy

NEURONS, SYNAPSES, STEPS = 8000, 8 * 10**6, 5000


def step_time(populations: int, delays: int, synapses: int) -> float:
    model, size = petapy.Model(nx=1, ny=1, dt=0.1, randomSeed=1), NEURONS // populations
    source = {"backgroundRate": 5, "refractoryPeriod": 0, "absRefractoryPeriod": 0}
    for number in range(populations):
        model.add(petapy.Retina, f"Pre{number}", nf=size, **source)
        model.add(petapy.CurrentLIF, f"Post{number}", nf=size)
    for pre in range(populations if synapses else 0):
        for post in range(populations):
            model.add(
                petapy.SparseConn,
                f"Pre{pre}ToPost{post}",
                channelCode=0,
                numSynapses=synapses // populations**2,
                weight={"normal": (0, 1)},
                delay={"uniform": (0.051, 0.049 + 0.1 * delays)},
            )
    with petapy.load(model, backend="cpu", threads=1) as column:
        column.step(1024)
        times = []
        for _ in range(3):
            began = time.process_time()
            column.step(STEPS)
            times.append(time.process_time() - began)
    return min(times) / STEPS * 1e6


def main() -> None:
    print("| Projections | Delays | A step | Its delivery |\n|--:|--:|--:|--:|")
    for populations, delays in [(1, 1), (1, 30), (1, 1000), (8, 1), (8, 30)]:
        whole, idle = (step_time(populations, delays, synapses) for synapses in (SYNAPSES, 0))
        print(f"| {populations**2} | {delays} | {whole:.1f} | {whole - idle:.1f} |", flush=True)


if __name__ == "__main__":
    main()
