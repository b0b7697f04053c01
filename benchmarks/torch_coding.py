"""Compare petapy.torch with lca-pytorch, in processor time on one thread.

    python benchmarks/torch_coding.py [--peer FOLDER] [PROBLEM...]

FOLDER holds lca-pytorch's package `lcapt`, unless that is installed. Each problem takes a few steps:

1. lca-pytorch gets the best of several time constants, and the fewest iterations that reach petapy's energy.
   That is compared on inputs with a blank border, since the two treat the edges differently.
2. Each side is timed in a process of its own, in which memory is the growth of the peak resident size.
3. Both solve closely, and their codes are compared away from the edges.

It exits 1 if a ratio misses its goal or the codes differ. It needs Linux.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import coding
import numpy as np
import torch

import petapy.torch

# Time constants are these fractions of the largest curvature. Below a half, an LCA may swing for ever.
TIME_CONSTANTS = (0.0625, 0.125, 0.25, 0.5)
STRETCH, MOST_ITERATIONS = 10, 6000
MOST_DIFFERENCE = 0.02


class Problem(NamedTuple):
    batch: int
    channels: int
    size: tuple[int, ...]
    features: int
    patch: tuple[int, ...]
    stride: tuple[int, ...]
    has_backward: bool
    least_speedup: float
    least_saving: float = 0.0
    threshold: float = 0.5

    def sources(self) -> torch.Tensor:
        """Photographs, their rows end to end as signals, or clips that pan across them."""
        photographs = torch.from_numpy(coding.photographs(8, 128, self.channels)).movedim(-1, 1)
        if len(self.size) == 1:
            return photographs.flatten(2)
        if len(self.size) == 3:
            return torch.stack([photographs[..., t : t + 96] for t in range(32)], 2)
        return photographs

    def tensors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The input, which is blank within half a patch of its edges, and features cut from other places."""
        sources, random = self.sources(), np.random.default_rng(0)

        def pieces(count: int, size: tuple[int, ...]) -> torch.Tensor:
            room = np.subtract((len(sources), *sources.shape[2:]), (0, *size))
            places = random.integers(room, size=(count, len(room)))
            return torch.stack([sources[n, :, *map(slice, at, np.add(at, size))] for n, *at in places])

        inside = pieces(self.batch, tuple(n - p + 1 for n, p in zip(self.size, self.patch, strict=True)))
        signal = torch.nn.functional.pad(inside, [p // 2 for p in self.patch[::-1] for _ in range(2)])
        weight = pieces(self.features, self.patch)
        return signal / inside.std(), torch.nn.functional.normalize(weight.flatten(1)).view(weight.shape)

    def ours(self, weight: torch.Tensor, tol: float = 0.05) -> torch.nn.Module:
        kind = getattr(petapy.torch, f"SparseCoding{len(self.size)}d")
        layer = kind(self.channels, self.features, self.patch, self.stride, self.threshold, tol=tol)
        layer.load_state_dict({"weight": weight})
        return layer

    def theirs(self, weight: torch.Tensor, tau: float, iterations: int, **more: object) -> torch.nn.Module:
        from lcapt import lca

        with tempfile.TemporaryDirectory() as folder:
            layer = getattr(lca, f"LCAConv{len(self.size)}D")(
                *(self.features, self.channels, folder, self.patch, self.stride, self.threshold, tau),
                lca_iters=iterations,
                input_zero_mean=False,
                input_unit_var=False,
                **more,
            )
        layer.assign_weight_values(weight, normalize=False)
        return layer


# lca-pytorch pads only odd patches.
PROBLEMS = {
    "2-D training": Problem(4, 3, (48, 48), 64, (7, 7), (2, 2), True, least_speedup=10, least_saving=5),
    "1-D": Problem(4, 3, (1024,), 64, (31,), (2,), False, least_speedup=5),
    "3-D": Problem(1, 3, (12, 32, 32), 32, (5, 7, 7), (1, 2, 2), False, least_speedup=5),
}


def energy(layer: torch.nn.Module, signal: torch.Tensor, code: torch.Tensor) -> float:
    error = signal - layer.decode(code, signal.shape[2:])
    return (error.double().square().sum() / 2 + layer.threshold * code.double().abs().sum()).item()


def largest_curvature(layer: torch.nn.Module, signal: torch.Tensor) -> float:
    code = torch.randn_like(layer(signal[:1]))
    for _ in range(20):
        code = torch.func.grad(lambda x: layer.decode(x).square().sum() / 2)(code / code.norm())
    return code.norm().item()


@torch.no_grad()
def tune(problem: Problem) -> tuple[float, int]:
    """lca-pytorch's time constant and iterations. Its energy is found as petapy's is."""
    signal, weight = problem.tensors()
    ours = problem.ours(weight)
    goal, curvature = energy(ours, signal, ours(signal)), largest_curvature(ours, signal)
    at_rest, best = energy(ours, signal, 0 * ours(signal)), (np.nan, MOST_ITERATIONS)
    for tau in (max(1.0, fraction * curvature) for fraction in TIME_CONSTANTS):
        theirs, states = problem.theirs(weight, tau, STRETCH, return_vars=["acts", "states"]), None
        for iterations in range(STRETCH, best[1], STRETCH):
            code, states = theirs(signal, initial_states=states)
            reached = energy(ours, signal, code)
            if reached <= goal:
                best = tau, iterations
            if reached <= goal or (iterations >= 10 * STRETCH and not reached < at_rest):
                break
    if np.isnan(best[0]):
        raise SystemExit(f"lca-pytorch did not reach petapy's energy in {MOST_ITERATIONS} iterations")
    return best


def resident_mebibytes(key: str) -> float:
    return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(problem: Problem, tuning: list | None) -> dict[str, float]:
    """The fastest of a few passes. The memory includes all that the first one loads."""
    signal, weight = problem.tensors()
    layer = problem.theirs(weight, *tuning, req_grad=problem.has_backward) if tuning else problem.ours(weight)
    signal.requires_grad_(problem.has_backward)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, seconds = resident_mebibytes("VmRSS"), []
    for _ in range(2 if tuning else 5):
        began = time.process_time()
        with torch.set_grad_enabled(problem.has_backward):
            code = layer(signal)
        if problem.has_backward:
            code.square().sum().backward()
        seconds.append(time.process_time() - began)
        del code
    return {"seconds": min(seconds), "MiB": resident_mebibytes("VmHWM") - before, "MiB before": before}


@torch.no_grad()
def difference(problem: Problem, tau: float, iterations: int) -> float:
    """Between the codes of the first input, a patch away from the edges, as a fraction of their norm."""
    signal, weight = problem.tensors()
    inside = (..., *(slice(p // s, -(p // s)) for p, s in zip(problem.patch, problem.stride, strict=True)))
    ours = problem.ours(weight, tol=1e-4)(signal[:1])[inside]
    theirs = problem.theirs(weight, tau, 8 * iterations)(signal[:1])[inside]
    return ((ours - theirs).norm() / theirs.norm()).item()


def compare(name: str, peer: str) -> bool:
    problem = PROBLEMS[name]
    tuning = tune(problem)
    ours, theirs = (
        json.loads(subprocess.check_output([sys.executable, __file__, name, "--peer", peer, "--json", side]))
        for side in ("[]", json.dumps(tuning))
    )
    speedup, saving = (theirs[key] / ours[key] for key in ("seconds", "MiB"))
    apart = difference(problem, *tuning)
    print(f"{name}: lca-pytorch takes {tuning[1]} iterations with tau = {tuning[0]:.3g}")
    for side, figures in (("petapy", ours), ("lca-pytorch", theirs)):
        print(f"  {side}: " + ", ".join(f"{value:.4g} {key}" for key, value in figures.items()))
    print(f"  {speedup:.1f}x the speed, 1/{saving:.1f} of the memory, codes {apart:.2%} apart", flush=True)
    return speedup >= problem.least_speedup and saving >= problem.least_saving and apart <= MOST_DIFFERENCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    parser.add_argument("--peer", metavar="FOLDER", default="", help="where lcapt is")
    parser.add_argument("--json", help=argparse.SUPPRESS)
    options = parser.parse_args()
    sys.path.append(options.peer)
    torch.manual_seed(0)
    if options.json:
        print(json.dumps(measure(PROBLEMS[options.problems[0]], json.loads(options.json))))
        return 0
    holds = [compare(name, options.peer) for name in options.problems]
    return int(not all(holds))


if __name__ == "__main__":
    sys.exit(main())
