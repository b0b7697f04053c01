"""Compare petapy.torch with lca-pytorch, in processor time on one thread, or in elapsed time on a GPU.

    python benchmarks/torch_coding.py [--peer FOLDER] [--device cuda:0] [--at-least RATIO] [PROBLEM...]

FOLDER holds lca-pytorch's package `lcapt`, unless that is installed. Each problem takes a few steps:

1. lca-pytorch gets the best of several time constants, and the fewest iterations that reach petapy's energy.
   The two treat the edges differently, so each energy counts as a multiple of its own minimum.
2. Each side is timed in a process of its own, in which memory is the growth of the peak resident size.
   A GPU computes in float32 on both sides, and its memory is not compared.
3. Both solve closely, and their codes are compared away from the edges.

It exits 1 if a ratio misses its goal or the codes differ. It needs Linux.
"""

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import coding
import numpy as np
import torch

import petapy.torch
from petapy.api.coding.models import SolverSettings
from petapy.api.coding.tiling import Tiling
from petapy.torch.solving import solve

# Time constants are these fractions of the largest curvature. With a small one, an LCA may swing for ever.
TIME_CONSTANTS = (0.25, 0.5, 0.18, 0.125)
STRETCH, MOST_ITERATIONS = 5, 2000
CLOSE_TOL, MOST_DIFFERENCE = 1e-3, 0.02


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
    device: str = "cpu"

    def sources(self) -> torch.Tensor:
        """Photographs, their rows end to end as signals, or clips that pan across them."""
        photographs = torch.from_numpy(coding.photographs(8, 128, self.channels)).movedim(-1, 1)
        if len(self.size) == 1:
            return photographs.flatten(2)
        if len(self.size) == 3:
            return torch.stack([photographs[..., t : t + 96] for t in range(32)], 2)
        return photographs

    def tensors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The input, and random features."""
        torch.manual_seed(0)
        signal = self.sources()[: self.batch, :, *map(slice, self.size)]
        weight = torch.randn(self.features, self.channels, *self.patch)
        weight = torch.nn.functional.normalize(weight.flatten(1)).view(weight.shape)
        return (signal / signal.std()).to(self.device), weight.to(self.device)

    def clock(self) -> float:
        if self.device == "cpu":
            return time.process_time()
        torch.cuda.synchronize(self.device)
        return time.perf_counter()

    def corner(self, signal: torch.Tensor) -> torch.Tensor:
        return signal[:1, :, *(slice(2 * step) for step in self.stride)]

    def ours(self, weight: torch.Tensor, tol: float = 0.05) -> torch.nn.Module:
        kind = getattr(petapy.torch, f"SparseCoding{len(self.size)}d")
        layer = kind(self.channels, self.features, self.patch, self.stride, self.threshold, tol=tol)
        layer.load_state_dict({"weight": weight})
        return layer.to(self.device)

    def theirs(self, weight: torch.Tensor, tau: float, iterations: int, **more: object) -> torch.nn.Module:
        from lcapt import lca

        with tempfile.TemporaryDirectory() as folder:
            layer = getattr(lca, f"LCAConv{len(self.size)}D")(
                *(self.features, self.channels, folder, self.patch, self.stride, self.threshold, tau),
                lca_iters=iterations,
                input_zero_mean=False,
                input_unit_var=False,
                **more,
            ).to(self.device)
        layer.assign_weight_values(weight, normalize=False)
        return layer


# lca-pytorch pads only odd patches.
PROBLEMS = {
    "2-D training": Problem(2, 3, (96, 96), 64, (7, 7), (2, 2), True, least_speedup=10, least_saving=5),
    "1-D": Problem(4, 3, (1024,), 64, (31,), (2,), False, least_speedup=5),
    "3-D": Problem(1, 3, (32, 48, 48), 32, (5, 7, 7), (2, 2, 2), False, least_speedup=5),
}


def energy(problem: Problem, error: torch.Tensor, code: torch.Tensor) -> float:
    return (error.double().square().sum() / 2 + problem.threshold * code.double().abs().sum()).item()


def our_energy(problem: Problem, tol: float) -> float:
    signal, weight = problem.tensors()
    layer = problem.ours(weight, tol)
    code = layer(signal)
    return energy(problem, signal - layer.decode(code, problem.size), code)


def their_energy(problem: Problem) -> tuple[Callable[[torch.Tensor], float], torch.Tensor]:
    """lca-pytorch's energy, in which the input goes on as zeros beyond its edges, and petapy's minimiser of it."""
    signal, weight = problem.tensors()
    axes = list(zip(problem.patch, problem.stride, strict=True))
    padded = torch.nn.functional.pad(signal, [n for p, s in axes[::-1] for n in (p // 2, p // 2 + 1 - s)])
    spread = getattr(torch.nn.functional, f"conv_transpose{len(axes)}d")
    settings = SolverSettings(Tiling(problem.patch, problem.stride, (0,) * len(axes)), problem.threshold)
    best, _ = solve(padded, weight, replace(settings, tol=CLOSE_TOL), weight)
    return lambda code: energy(problem, padded - spread(code, weight, stride=problem.stride), code), best


def largest_curvature(layer: torch.nn.Module, signal: torch.Tensor) -> float:
    code = torch.randn_like(layer(signal[:1]))
    for _ in range(20):
        code = (code / code.norm()).requires_grad_()
        with torch.enable_grad():
            (code,) = torch.autograd.grad(layer.decode(code).square().sum() / 2, code)
    return code.norm().item()


@torch.no_grad()
def tune(problem: Problem) -> tuple[float, int]:
    """lca-pytorch's time constant and iterations."""
    signal, weight = problem.tensors()
    energy_of, minimiser = their_energy(problem)
    goal = energy_of(minimiser) * our_energy(problem, 0.05) / our_energy(problem, CLOSE_TOL)
    curvature = largest_curvature(problem.ours(weight), signal)
    at_rest, best = energy_of(0 * minimiser), (np.nan, MOST_ITERATIONS)
    for tau in (max(1.0, fraction * curvature) for fraction in TIME_CONSTANTS):
        theirs, states = problem.theirs(weight, tau, STRETCH, return_vars=["acts", "states"]), None
        for iterations in range(STRETCH, best[1], STRETCH):
            code, states = theirs(signal, initial_states=states)
            reached = energy_of(code)
            if reached <= goal:
                best = tau, iterations
            if reached <= goal or (iterations >= 4 * STRETCH and not reached < at_rest):
                break
    if np.isnan(best[0]):
        raise SystemExit(f"lca-pytorch did not reach petapy's energy in {MOST_ITERATIONS} iterations")
    return best


def resident_mebibytes(key: str) -> float:
    return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(problem: Problem, tuning: list | None) -> dict[str, float]:
    """The fastest of a few passes. A tiny one comes first, so that loading libraries does not count as memory."""
    signal, weight = problem.tensors()
    layer = problem.theirs(weight, *tuning, req_grad=problem.has_backward) if tuning else problem.ours(weight)

    def timed_pass(layer: torch.nn.Module, signal: torch.Tensor) -> float:
        began = problem.clock()
        with torch.set_grad_enabled(problem.has_backward):
            code = layer(signal.detach().requires_grad_(problem.has_backward))
        if problem.has_backward:
            code.square().sum().backward()
        return problem.clock() - began

    timed_pass(problem.theirs(weight, 2, 2, req_grad=True) if tuning else layer, problem.corner(signal))
    if problem.device != "cpu":
        return {"seconds": min(timed_pass(layer, signal) for _ in range(5))}
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would serve again, unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, seconds = resident_mebibytes("VmRSS"), timed_pass(layer, signal)
    growth = resident_mebibytes("VmHWM") - before
    seconds = min(seconds, *(timed_pass(layer, signal) for _ in range(1 if tuning else 4)))
    return {"seconds": seconds, "MiB": growth, "MiB before": before}


@torch.no_grad()
def differences(problem: Problem, tau: float, iterations: int) -> tuple[float, float]:
    """Of the first input's codes, over their norm: in the middle third, and everywhere if petapy gets the zeros too."""
    signal, weight = problem.tensors()
    theirs = problem.theirs(weight, tau, 6 * iterations)(signal[:1])
    middle = (..., *(slice(n // 3, -(n // 3)) for n in theirs.shape[2:]))
    ours, padded = problem.ours(weight, CLOSE_TOL)(signal[:1]), their_energy(problem)[1][:1]
    return float((ours - theirs)[middle].norm() / theirs[middle].norm()), float(
        (padded - theirs).norm() / theirs.norm()
    )


def compare(name: str, problem: Problem, peer: str) -> bool:
    tuning = tune(problem)
    print(f"{name}: lca-pytorch takes {tuning[1]} iterations with tau = {tuning[0]:.3g}", flush=True)
    measure(problem, None)  # fills the compiler's cache
    command = [sys.executable, __file__, name, "--peer", peer, "--device", problem.device, "--json"]
    ours, theirs = (
        json.loads(subprocess.check_output([*command, side])) for side in ("[]", json.dumps(tuning))
    )
    speedup = theirs["seconds"] / ours["seconds"]
    saving = theirs["MiB"] / ours["MiB"] if problem.device == "cpu" else None
    inside, padded = differences(problem, *tuning)
    for side, figures in (("petapy", ours), ("lca-pytorch", theirs)):
        print(f"  {side}: " + ", ".join(f"{value:.4g} {key}" for key, value in figures.items()))
    print(f"  {speedup:.1f}x the speed" + (f", 1/{saving:.1f} of the memory" if saving else ""))
    print(f"  codes are {inside:.2%} apart in the middle, and {padded:.2%} on a padded input", flush=True)
    return (
        speedup >= problem.least_speedup
        and (saving is None or saving >= problem.least_saving)
        and max(inside, padded) <= MOST_DIFFERENCE
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    parser.add_argument("--peer", metavar="FOLDER", default="", help="where lcapt is")
    parser.add_argument("--device", default="cpu", help="as PyTorch names it")
    parser.add_argument(
        "--at-least", type=float, metavar="RATIO", help="in place of each problem's goal of speed"
    )
    parser.add_argument("--json", help=argparse.SUPPRESS)
    options = parser.parse_args()
    sys.path.append(options.peer)
    torch.backends.cudnn.allow_tf32 = False
    changes = {"device": options.device} | ({"least_speedup": options.at_least} if options.at_least else {})
    problems = {name: PROBLEMS[name]._replace(**changes) for name in options.problems}
    if options.json:
        print(json.dumps(measure(problems[options.problems[0]], json.loads(options.json))))
        return 0
    holds = [compare(name, problem, options.peer) for name, problem in problems.items()]
    return int(not all(holds))


if __name__ == "__main__":
    sys.exit(main())
