"""Time the CPU kernels on many shapes, beside PyTorch, and check how they scale.

    python benchmarks/shapes.py [--torch PYTHON] [--threads N] [LAYER...]

Each layer is run forward (a convolution), backward (its transpose, from the code) and for its weight
gradient. Times come from `turns`, with the weights already packed, as they are in a simulation.
"Share of peak" counts the multiply-adds that the chosen algorithm needs, without padding or transforms,
against a loop of nothing but multiply-adds. The exit status is 1 if PyTorch wins anywhere, or if ten times
the work costs more than twelve times the time or the memory.
"""

import argparse
import math
import sys
import tracemalloc
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import turns

from petapy.backends.cpu import CpuBackend, machine
from petapy.backends.cpu.delivery import winograd
from petapy.backends.cpu.delivery.events import SAMPLES
from petapy.backends.cpu.delivery.geometry import Shapes
from petapy.backends.host import aligned_zeros
from petapy.backends.registry import select
from petapy.ir.delivery import Deliver, DeliverPatches, Filter, Gradient, Patches, PatchGradient, TapAxis
from petapy.ir.fields import Field, dense_strides
from petapy.parallel.resources import available_cores

DIRECTIONS = ("forward", "backward", "gradient")
SCALING_LIMIT = 12


@dataclass(frozen=True)
class Layer:
    """`channels` at each of `size` pixels, and a code of `features` at each stride, `density` of it active."""

    batch: int
    size: tuple[int, int]
    channels: int
    features: int
    patch: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    density: float = 1.0
    shared: bool = True

    @property
    def padding(self):
        return tuple((patch - stride + 1) // 2 for patch, stride in zip(self.patch, self.stride, strict=True))

    @property
    def code_size(self):
        lengths = zip(self.size, self.padding, self.patch, self.stride, strict=True)
        return tuple((size + 2 * pad - patch) // stride + 1 for size, pad, patch, stride in lengths)

    @property
    def synapses(self):
        return math.prod((self.batch, *self.code_size, self.features, *self.patch, self.channels))


LAYERS = {
    "lca-small": Layer(32, (32, 32), 3, 128, (8, 8), (2, 2), 0.03),
    "lca-large": Layer(2, (128, 128), 3, 256, (16, 16), (4, 4), 0.03),
    "grey-12": Layer(8, (64, 64), 1, 64, (12, 12), (2, 2), 0.05),
    "patch-18": Layer(4, (96, 96), 3, 96, (18, 18), (2, 2), 0.05),
    "stride-8": Layer(4, (256, 256), 3, 384, (16, 16), (8, 8), 0.02),
    "dense-code": Layer(8, (64, 64), 3, 64, (8, 8), (4, 4)),
    "first-layer": Layer(4, (128, 128), 3, 32, (5, 5)),
    "odd-sizes": Layer(3, (45, 37), 7, 19, (5, 5)),
    "stride-3": Layer(2, (99, 99), 5, 50, (9, 9), (3, 3)),
    "oblong": Layer(4, (48, 160), 16, 40, (3, 11)),
    "sound": Layer(4, (1, 4096), 64, 128, (1, 16), (1, 4), 0.05),
    "one-image": Layer(1, (56, 56), 64, 64, (3, 3)),
    "halving": Layer(4, (56, 56), 64, 128, (3, 3), (2, 2)),
    "deep": Layer(4, (14, 14), 512, 512, (3, 3)),
    "pointwise": Layer(4, (28, 28), 256, 128, (1, 1)),
    "whole-image": Layer(16, (16, 16), 3, 512, (16, 16), (16, 16), 0.05),
    "one-channel": Layer(1, (255, 255), 1, 1, (7, 7)),
    "spikes": Layer(1, (256, 256), 1, 1, (21, 21), density=0.003),
    "non-shared": Layer(2, (64, 64), 4, 8, (7, 7), shared=False),
    "non-shared-spikes": Layer(1, (128, 128), 1, 1, (21, 21), density=0.01, shared=False),
}
SCALED_LAYER = Layer(4, (64, 64), 3, 128, (8, 8), (2, 2), 0.03)


def random_view(name, shape, density=1.0):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(shape, np.float32) * (rng.random(shape, np.float32) < density)
    return Field(name, shape, contents=lambda: values).view()


def make_op(layer, direction):
    """The code owns the patches, as in a sparse-coding model."""
    image = random_view("image", (layer.batch, *layer.size, layer.channels))
    code = random_view("code", (layer.batch, *layer.code_size, layer.features), layer.density)
    y, x = (TapAxis(s, 1, p, pad) for s, p, pad in zip(layer.stride, layer.patch, layer.padding, strict=True))
    owners = (1, 1, 1, layer.features) if layer.shared else (1, *code.shape[1:])
    shape = (math.prod(owners), *layer.patch, layer.channels)
    field = Field("sums", shape, np.float64) if direction == "gradient" else random_view("w", shape).field
    if layer.shared:
        weights = Filter(field, *(np.arange(n) * s for n, s in zip(shape, dense_strides(shape), strict=True)))
    else:
        table = Field("table", owners, np.int32, contents=lambda: np.arange(shape[0]).reshape(owners))
        weights = Patches(field, 0, shape[1:], table.view())
    from_code = {"source": code, "target": image, "y": y, "x": x, "expect_sparse": layer.density < 1}
    if direction == "gradient":
        return (Gradient if layer.shared else PatchGradient)(**from_code, sums=weights)
    if direction == "backward":
        return (Deliver if layer.shared else DeliverPatches)(**from_code, weights=weights)
    if layer.shared:
        return Deliver(source=image, target=code, y=y.reversed(), x=x.reversed(), weights=weights.reversed())
    return DeliverPatches(source=image, target=code, y=y, x=x, weights=weights, reverse=True)


def algorithm(layer, direction, op):
    """Its name, and the multiply-adds that it needs."""
    density = 1.0 if direction == "forward" else layer.density
    if not layer.shared:
        return "patches", layer.synapses * density
    kernel = select(op, "cpu")
    if density * SAMPLES < kernel.lower(op)[-1].arguments["sample"].limit:
        return "events", layer.synapses * density
    if kernel.name != "winograd_convolution":
        return "direct", layer.synapses
    _, *axes = winograd.choice(Shapes.of(op))
    per_target = math.prod(axis.channels * axis.points / winograd.OUTPUTS for axis in axes)
    return "Winograd", op.target.size * op.source.shape[3] * per_target


def peak_of_one_core():
    """Multiply-adds a second."""
    import numba

    from petapy.backends.cpu.loops.vectors import LoopVariable, routine

    chains, repeats = machine.REGISTERS - 4, 1_000_000

    @routine
    def multiply_add_only(code):
        totals = [LoopVariable(code.vector(chain)) for chain in range(chains)]
        for _ in code.range(0, repeats):
            for total in totals:
                total.value = code.multiply_add(total.value, code.vector(0.99), code.vector(0.5))
        return code.nonzero_bits(sum((total.value for total in totals), code.vector(0)))

    loop = numba.njit(lambda: multiply_add_only())
    return repeats * chains * machine.LANES / min(turns.turn(loop) for _ in range(turns.TURNS))


def compare(name, direction, threads, torch, peak):
    """Print one row of the table, and return how many times as fast as PyTorch the kernel is."""
    layer = LAYERS[name]
    op, has_peer = make_op(layer, direction), torch and layer.shared
    if has_peer:
        torch([asdict(layer) | {"padding": layer.padding}, direction])
    with closing(CpuBackend(threads)) as backend:
        step = partial(backend.compile([op]), 0, 1)
        ours, theirs, ratio = turns.in_turns(
            partial(turns.turn, step), torch if has_peer else lambda: math.inf
        )
    method, multiply_adds = algorithm(layer, direction, op)
    versus = f"{1e3 * theirs:.3f} | {ratio:.2f}" if has_peer else " | "
    share = multiply_adds / ours / peak
    print(f"| {name} | {direction} | {method} | {1e3 * ours:.3f} | {share:.0%} | {versus} |", flush=True)
    return ratio


def turn_and_bytes(layer, backend):
    """For all three directions."""
    ops = [make_op(layer, direction) for direction in DIRECTIONS]
    tracemalloc.start()
    step = partial(backend.compile(ops), 0, 1)
    step()
    _, memory = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return partial(turns.turn, step), memory


def worst_scaling(threads):
    layer, (height, width) = SCALED_LAYER, SCALED_LAYER.size
    larger = {
        "batch": replace(layer, batch=10 * layer.batch),
        "pixels": replace(layer, size=(5 * height // 2, 4 * width)),
    }
    ratios = []
    with closing(CpuBackend(threads)) as backend:
        # Arrays that are cut from memory reserved earlier would not be counted.
        backend._arena.zeros = aligned_zeros
        turn_and_bytes(layer, backend)  # so that the compiler's memory is not counted
        small_turn, small_bytes = turn_and_bytes(layer, backend)
        for what, scaled in larger.items():
            large_turn, large_bytes = turn_and_bytes(scaled, backend)
            seconds, memory = turns.in_turns(small_turn, large_turn)[-1], large_bytes / small_bytes
            print(f"Ten times the {what}: {seconds:.1f} times the time, {memory:.1f} times the memory")
            ratios += [seconds, memory]
    return max(ratios)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("layers", nargs="*", metavar="LAYER", help=f"by default all: {', '.join(LAYERS)}")
    parser.add_argument("--torch", metavar="PYTHON", help="an interpreter that has PyTorch")
    parser.add_argument("--threads", type=int, default=available_cores())
    options = parser.parse_args()
    if unknown := [name for name in options.layers if name not in LAYERS]:
        parser.error(f"unknown layer {unknown[0]}; choose from {', '.join(LAYERS)}")
    peak = options.threads * peak_of_one_core()
    print(f"{machine.NAME}, {options.threads} threads, peak {2 * peak / 1e9:.0f} GFLOP/s\n")
    print("| Layer | Direction | Algorithm | ms | Share of peak | PyTorch, ms | Times as fast |")
    print("|---|---|---|--:|--:|--:|--:|")
    command = [options.torch, Path(__file__).with_name("torch_shapes.py"), str(options.threads)]
    with turns.peer(*command) if options.torch else nullcontext() as torch:
        ratios = [
            compare(name, direction, options.threads, torch, peak)
            for name in options.layers or LAYERS
            for direction in DIRECTIONS
        ]
    print()
    scales = bool(options.layers) or worst_scaling(options.threads) <= SCALING_LIMIT
    return 0 if scales and min(ratios) >= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
