"""Delivery from many features to few, as when a sparse code is turned back into an image.

First each source site adds up its features' patches. Then each target neuron adds up the patches that cover
it. The first half comes in two twins: from lists of active features, and as a dense matrix product. A source
that is expected to be sparse gets both, and the device gives each batch element to one by its present activity.
"""

import math
from dataclasses import replace

import numpy as np

from petapy.backends.cuda.code import BLOCK, WARP, KernelCode, Launch
from petapy.backends.cuda.context import LoweringContext, owner_of
from petapy.backends.cuda.kernels.convolution import (
    TILE_COLUMNS,
    TILE_THREADS,
    CellAxis,
    TiledConvolution,
    padded,
)
from petapy.backends.cuda.pointwise import deliver_by_point
from petapy.backends.registry import kernel
from petapy.backends.sizes import ceil_divide, round_up
from petapy.ir.delivery import Deliver, TapAxis
from petapy.ir.fields import View

FEWEST_FEATURES = 16
# The sites' patches are kept in memory, and may take this many times the room of the source.
MOST_GROWTH = 16
VECTOR = 4
# A lane keeps at most this many vectors of a patch in its registers.
MOST_VECTORS = 3
# As in include/twins.cuh.
SAMPLES = 512
# Above this share of active neurons the dense twin is expected to be faster. It does 16 multiply-adds, or 48 on
# tensor cores, in the time that the sparse one takes to load a weight.
CROWDED_SHARE = {"float32": 1 / 16, "tf32": 1 / 48}
ONE_TO_ONE = CellAxis(TapAxis(1, 1, 1, 0))


def _patch_size(op: Deliver) -> int:
    return op.y.taps * op.x.taps * op.target.shape[3]


def _has_small_patches(op: Deliver) -> bool:
    features = op.source.shape[3]
    unstrided = op.y.target_step == op.x.target_step == 1
    return unstrided and features >= FEWEST_FEATURES and _patch_size(op) <= MOST_GROWTH * features


def _has_narrow_cells(op: Deliver) -> bool:
    """Whether `convolution` would leave part of its widest tile empty, where this kernel fills more."""
    columns = op.y.source_step * op.x.source_step * op.target.shape[3]
    return columns < TILE_COLUMNS[-1] and _patch_size(op) > columns and op.target.shape[3] < FEWEST_FEATURES


def _pointwise(op: Deliver, context: LoweringContext) -> tuple[TiledConvolution, View, View, Launch]:
    """The first half, which is a 1 x 1 convolution: its shapes, result and weights, and their packing."""
    shape = (*op.source.shape[:3], round_up(_patch_size(op), VECTOR))
    shapes = TiledConvolution(op.source, shape, ONE_TO_ONE, ONE_TO_ONE)

    def indices() -> np.ndarray:
        return padded(op.weights.indices().reshape(op.source.shape[3], -1), shapes.padded_shape)

    weights, packing = context.packed(op.weights, ("by feature",), shapes.padded_shape, indices)
    return shapes, context.workspace("patches that sites send", shape, owner=owner_of(op)), weights, packing


def _overlap(op: Deliver, sent: View, context: LoweringContext) -> list[Launch]:
    code = KernelCode("overlap", "gather.cuh")
    code.view("sent", sent)
    code.sizes(features=op.target.shape[3])
    code.axes(op.y, op.x)
    return deliver_by_point(code, op, "overlap_patches(sent, features, along_y, along_x, at)", context)


def _is_crowded(code: KernelCode, shapes: TiledConvolution, threads: int, precision: str) -> str:
    """C++ for whether `group` is the dense twin's."""
    code.include("block_scan.cuh")
    code.include("twins.cuh")
    code.view("sampled", shapes.source)
    code.extent("sampled_group", (shapes.cells[0], *shapes.source.shape[1:]))
    limit = code.indices([int(CROWDED_SHARE[precision] * SAMPLES)])
    return f"is_crowded<{threads}>(sampled, sampled_group, group, {limit})"


def _send_active(shapes: TiledConvolution, weights: View, sent: View, twins_precision: str | None) -> Launch:
    warps, vectors_per_lane = BLOCK // WARP, ceil_divide(sent.shape[3], VECTOR * WARP)
    pieces = (*shapes.cells[:3], ceil_divide(vectors_per_lane, MOST_VECTORS))
    vectors, blocks = ceil_divide(vectors_per_lane, pieces[3]), ceil_divide(math.prod(pieces), warps)
    code = KernelCode("send_active", "active_lists.cuh")
    code.view("source", shapes.source)
    code.view("weights", weights)
    code.output("sent", sent)
    code.extent("pieces", pieces)
    code.sizes(blocks=blocks)
    statements = [f"send_active_patches<{warps}, {vectors}>(source, weights, sent, pieces, blocks);"]
    if twins_precision:
        code.declare("const Index group = quotient(blockIdx.x, blocks);")
        statements.insert(0, f"if ({_is_crowded(code, shapes, BLOCK, twins_precision)}) return;")
    return code.launch(shapes.groups * blocks, BLOCK, statements, heavy=True)


def _first_half(op: Deliver, sent: View) -> Deliver:
    return replace(op, target=sent, accumulate=False, epilogue=None)


@kernel(
    Deliver,
    "cuda",
    shapes=f"a sparse source of at least {FEWEST_FEATURES} features, not strided",
    accepts=lambda op: op.expect_sparse and _has_small_patches(op),
    cost=lambda op: 1,
)
def sparse_reconstruction(op: Deliver, context: LoweringContext) -> list[Launch]:
    shapes, sent, weights, packing = _pointwise(op, context)
    if "dense twin" in context.switched_off:
        return [packing, _send_active(shapes, weights, sent, None), *_overlap(op, sent, context)]
    # Where batch elements share one choice, it must change no bit.
    precision = "float32" if shapes.tiles_span_batch else context.precision

    def unless_sparse(code: KernelCode) -> list[str]:
        return [f"if (!{_is_crowded(code, shapes, TILE_THREADS, precision)}) return;"]

    sparse = _send_active(shapes, weights, sent, precision)
    dense = shapes.launch(_first_half(op, sent), weights, context, precision, unless_sparse)
    return [packing, sparse, replace(dense, is_twin=True), *_overlap(op, sent, context)]


@kernel(
    Deliver,
    "cuda",
    shapes=f"from at least {FEWEST_FEATURES} features to fewer, not strided",
    accepts=lambda op: _has_small_patches(op) and _has_narrow_cells(op),
    cost=lambda op: 3,
)
def dense_reconstruction(op: Deliver, context: LoweringContext) -> list[Launch]:
    shapes, sent, weights, packing = _pointwise(op, context)
    sending = shapes.launch(_first_half(op, sent), weights, context, context.precision)
    return [packing, sending, *_overlap(op, sent, context)]
