"""The gradient of weights that are not shared, a few patches at a time, and all that can follow while those are hot."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.delivery.geometry import Shapes, even_part, offsets, spread_stride, vectors_in
from petapy.backends.cpu.learning import LearnPatches
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import CalledMaps, Loop, Receiver, Scratch, Stage
from petapy.backends.registry import kernel
from petapy.backends.sizes import ceil_divide, round_up
from petapy.ir.delivery import PatchGradient
from petapy.ir.expressions import Expression, Load, cast
from petapy.ir.fields import Field, View, dense_strides
from petapy.ir.ops import Map, assign
from petapy.ir.rewrites import with_nodes

# The sums and the weights of a block stay in the first cache, beside the activity.
BLOCK_FLOATS = 4096
# For each number of patches that are summed together, the most vectors of each that fit the registers.
# The patches of one position share what they load.
LONGEST_CHUNKS = {1: 8, 2: 4, 3: 4}


class Pairs(NamedTuple):
    """Where the neurons are that the entries of each patch join. The target is read from a padded copy."""

    # For each patch, its owner's place in a batch element of the source, or -1, and its corner in the copy.
    owners: np.ndarray
    corners: np.ndarray
    # For each vector of a patch, its place after the corner, and in the patch.
    windows: np.ndarray
    entries: np.ndarray
    vectors: int
    chunk: int
    most_patches: int


def _padding(op: PatchGradient, patches: int) -> tuple[Stage, View, Pairs]:
    """The stage that makes the copy, the copy, and how to read it."""
    (y, x), (batch, _, _, nf), table = Shapes.of(op).reaches(), op.target.shape, op.sums.table
    top, left, (patch_rows, patch_columns, _) = int(y.starts[0]), int(x.starts[0]), op.sums.size
    rows, columns = int(y.starts[-1]) - top + patch_rows, int(x.starts[-1]) - left + patch_columns
    stride, run = spread_stride(columns * nf + LANES), patch_columns * nf
    padded = Field("padded target", (batch, 1, 1, spread_stride(rows * stride))).view()
    arguments = {"source": op.target, "padded": padded, "corner": (top, left), "columns": columns}
    stage = Stage(
        Loop("patch_learning", "pad_row"), arguments | {"stride": stride}, batch, rows, rows * stride
    )

    numbers, (owners, corners) = _numbers(table), np.full((2, patches), -1)
    owners[numbers.ravel()] = offsets(*zip(op.source.shape[1:], op.source.strides[1:], strict=True))
    corners[numbers] = ((y.starts[:, None] - top) * stride + (x.starts - left) * nf)[..., None]
    vectors = patch_rows * vectors_in(run)
    most_patches = min(op.source.shape[3], max(LONGEST_CHUNKS))
    chunk = even_part(vectors, LONGEST_CHUNKS[most_patches])
    # The last vector is repeated to fill the last chunk.
    chosen = np.minimum(np.arange(round_up(vectors, chunk)), vectors - 1)
    windows, entries = (
        offsets((patch_rows, step), (vectors_in(run), LANES))[chosen] for step in (stride, run)
    )
    return stage, padded, Pairs(owners, corners, windows, entries, len(chosen), chunk, most_patches)


def _numbers(table: View) -> np.ndarray:
    assert table.field.contents
    return table.select(np.ascontiguousarray(table.field.contents(), table.dtype).reshape(-1), 0)[0]


def _stages(
    op: PatchGradient, sums: View, update: Map, block: int, followers: list[Map], is_adding: bool
) -> list[Stage]:
    """`update` reads `sums`, which have a row for each patch, and gets the gradient in their place."""
    tile, patches, size = Field("gradient", sums.shape).view(), sums.shape[1], math.prod(op.sums.size)

    def from_tile(node: Expression) -> Expression:
        if not isinstance(node, Load) or node.view != sums:
            return node
        return node + cast(tile, sums.dtype) if is_adding else cast(tile, sums.dtype)

    padding, padded, pairs = _padding(op, patches)
    arguments = {
        "source": op.source,
        "padded": padded,
        "pairs": pairs,
        "shape": (patches, block, *sums.shape[2:]),
        "is_adding": is_adding,
        "receiver": Receiver(tile, epilogue=Map(update.shape, with_nodes(update, from_tile))),
        "followers": CalledMaps(tuple(followers)),
        "sums": Scratch(block * (size + LANES)),
        "factors": Scratch((op.source.shape[0] + 1) * max(LONGEST_CHUNKS)),
        "elements": Scratch(op.source.shape[0] + 1, np.int64),
        # It only steers the prefetching.
        "weights": update.writes()[0],
    }
    work = patches * (50 + size * (1 + op.source.shape[0] / LANES))
    loop = Loop("patch_learning", "learn_block", (len(followers),))
    return [padding, Stage(loop, arguments, tasks=ceil_divide(patches, block), work=work)]


def _most_patches(op: PatchGradient) -> int:
    return max(1, BLOCK_FLOATS // math.prod(op.sums.size))


@kernel(PatchGradient, "cpu")
def patch_gradient(op: PatchGradient) -> list[Stage]:
    shape = (1, int(_numbers(op.sums.table).max()) + 1, 1, math.prod(op.sums.size))
    sums = View(op.sums.field, 0, op.sums.offset, shape, dense_strides(shape))
    return _stages(op, sums, assign(sums, sums), _most_patches(op), [], is_adding=True)


def _by_block(follower: Map, block: int) -> Map:
    """With a batch element for each block of patches."""

    def split(shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[2] // block, 1, block, shape[3])

    def view_by_block(view: View) -> View:
        return view.reshape(*split(view.shape)) if view.shape[2] > 1 else view

    def node_by_block(node: Expression) -> Expression:
        return Load(view_by_block(node.view)) if isinstance(node, Load) else node

    outputs = (replace(x, target=view_by_block(x.target)) for x in with_nodes(follower, node_by_block))
    return Map(split(follower.shape), tuple(outputs))


@kernel(LearnPatches, "cpu")
def learn_patches(op: LearnPatches) -> list[Stage]:
    patches, sums = op.update.shape[1], op.gradient.sums.field.view().reshape(*op.update.shape)
    sizes = [size for size in range(1, _most_patches(op.gradient) + 1) if patches % size == 0]
    block = max(sizes, key=lambda size: (size % op.gradient.source.shape[3] == 0, size))
    followers = [_by_block(follower, block) for follower in op.followers]
    return _stages(op.gradient, sums, op.update, block, followers, is_adding=False)
