"""Delivery through shared weights. Each kernel turns to events for a batch element that is sparse enough."""

from functools import partial
from types import ModuleType

from petapy.backends.cpu.delivery import direct, events, winograd
from petapy.backends.cpu.delivery.blocks import Blocking, Blocks
from petapy.backends.cpu.delivery.events import SAMPLES, Bands, Sample
from petapy.backends.cpu.delivery.geometry import Shapes, ceil_divide, round_up
from petapy.backends.cpu.stages import Loop, Receiver, Stage
from petapy.backends.registry import kernel
from petapy.program.delivery import Deliver

# A shorter task is not worth handing to another thread.
SHORTEST_TASK_CYCLES = 25_000
# A layer with fewer bands than this is also split by features, so that one image can fill the cores.
FEWEST_TASKS = 4
FEWEST_FEATURES = 128
USUAL_SPARSE_DENSITY = 0.02


def _bands(op: Deliver, blocking: Blocking, cycles: float) -> Bands:
    most = max(1, int(cycles / SHORTEST_TASK_CYCLES))
    block_rows, features = blocking.rows * blocking.y.group, op.target.shape[3]
    # Sources near an edge serve both bands, so bands should be well higher than a patch.
    patches_down = op.target.shape[1] // ceil_divide(op.y.taps, op.y.target_step)
    patches_a_band = 3 if op.expect_sparse else 2
    wanted = max(1, min(most, max(patches_down // patches_a_band, min(FEWEST_TASKS, patches_down // 2))))
    blocks = ceil_divide(blocking.count_down, 1 << (wanted.bit_length() - 1))
    bands = ceil_divide(blocking.count_down, blocks)
    parts = min(most // bands, ceil_divide(FEWEST_TASKS, bands), features // FEWEST_FEATURES)
    part = round_up(ceil_divide(features, parts), blocking.tile.width) if parts > 1 else features
    return Bands(blocks * block_rows, blocking.y.shift, bands, part, ceil_divide(features, part))


def _stages(op: Deliver, method: ModuleType, name: str) -> list[Stage]:
    shapes = Shapes.of(op)
    blocking = method.best_blocking(shapes)
    cycles = blocking.cycles
    if op.expect_sparse:
        cycles = min(cycles, events.cycles(shapes, USUAL_SPARSE_DENSITY))
    bands = _bands(op, blocking, cycles)
    blocks = Blocks.of(blocking, shapes.source.nf, bands.features)
    sample = Sample.of(op.source, partial(events.cycles, shapes), blocking.cycles)
    dense, pack_dense = method.plan(op.weights, shapes, blocks, bands.features)
    sparse, pack_sparse = events.plan(op.weights, shapes, bands)
    arguments = {
        "source": op.source,
        "target": shapes.target,
        "receiver": Receiver(op.target, op.accumulate, op.epilogue),
        "bands": bands,
        "sample": sample,
        "events": sparse,
        "blocks": blocks,
        "dense": dense,
    }
    work = Stage(
        Loop("delivery", "deliver", (name,)), arguments, op.target.shape[0], bands.bands * bands.parts, cycles
    )
    needed = [(pack_dense, sample.limit <= SAMPLES), (pack_sparse, sample.limit > 0), (work, True)]
    return [stage for stage, is_needed in needed if is_needed]


@kernel(Deliver, "cpu", cost=lambda op: direct.best_blocking(Shapes.of(op)).cycles)
def direct_convolution(op: Deliver) -> list[Stage]:
    return _stages(op, direct, "direct")


@kernel(Deliver, "cpu", cost=lambda op: winograd.best_blocking(Shapes.of(op)).cycles)
def winograd_convolution(op: Deliver) -> list[Stage]:
    return _stages(op, winograd, "winograd")
