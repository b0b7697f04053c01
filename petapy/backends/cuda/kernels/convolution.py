"""Dense delivery as an implicit matrix product, with the epilogue fused. See include/convolution.cuh."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from petapy.backends.cuda.code import MULTIPROCESSORS, KernelCode, Launch
from petapy.backends.cuda.context import LoweringContext
from petapy.backends.cuda.kernels.gather import as_rows
from petapy.backends.cuda.pointwise import Equation, final_map, totals
from petapy.backends.registry import kernel
from petapy.backends.sizes import ceil_divide, round_up
from petapy.ir.delivery import Deliver, TapAxis
from petapy.ir.fields import Shape, View

# As in include/tile_product.cuh. The depth is a multiple of both kinds of slice.
TILE_ROWS, TILE_THREADS, TILE_DEPTH = 64, 128, 32
TILE_COLUMNS = (16, 32, 64)
# As in include/convolution.cuh.
WIDEST_STRIP = 32
# With fewer blocks, many multiprocessors would have only one, and nothing to do while it waits for memory.
FEWEST_WIDE_TILES = 3 * MULTIPROCESSORS // 2
# With fewer columns or less depth than this, most of a tile would be padding.
FEWEST_COLUMNS, LEAST_DEPTH = 8, 16


def tile_width(columns: int) -> int:
    return next((width for width in TILE_COLUMNS if width >= columns), TILE_COLUMNS[-1])


def chosen_width(columns: int, tiles_down: int, context: LoweringContext) -> int:
    """Narrower than `tile_width` where blocks are few. That depends on the batch, but changes no bit."""
    width = tile_width(columns)
    are_few = tiles_down * ceil_divide(columns, width) < FEWEST_WIDE_TILES
    return min(width, WIDEST_STRIP) if are_few and "narrow tiles" not in context.switched_off else width


def whole_tiles(depth: int, columns: int) -> Shape:
    """The shape in which a kernel wants a matrix of weights."""
    return (1, 1, round_up(depth, TILE_DEPTH), round_up(columns, tile_width(columns)))


def padded(indices: np.ndarray, shape: Shape) -> np.ndarray:
    """A matrix of the places of weights, filled up to `shape` with -1, which stands for a zero."""
    return np.pad(
        indices, ((0, shape[2] - indices.shape[0]), (0, shape[3] - indices.shape[1])), constant_values=-1
    )


def sums_type(width: int, precision: str) -> str:
    """The C++ type that adds up a tile of a delivery."""
    return f"{'TensorSums' if precision == 'tf32' else 'FloatSums'}<{width}>"


@dataclass(frozen=True)
class CellAxis:
    """Groups the targets along one axis into cells, whose `sites` all see the same `window` sources."""

    axis: TapAxis

    @property
    def sites(self) -> int:
        return self.axis.source_step

    @property
    def window(self) -> int:
        return ceil_divide(self.axis.taps, self.sites)

    @property
    def shift(self) -> int:
        """How many sites of the first cell lie before the first target."""
        return self.axis.offset % self.sites

    def cells(self, targets: int) -> int:
        return ceil_divide(targets + self.shift, self.sites)

    def taps(self) -> np.ndarray:
        """The tap between each source of the window and each site. The highest may not exist."""
        return np.arange(self.window * self.sites).reshape(self.window, self.sites)[::-1]

    def declare(self, code: KernelCode, name: str) -> None:
        origin = self.axis.offset // self.sites - (self.window - 1)
        members = code.indices([self.axis.target_step, origin, self.sites, self.shift])
        code.declare(f"const CellAxis {name}{{{members}}};")


@dataclass(frozen=True)
class TiledConvolution:
    """The shapes of a convolution, and the kernel that follows from them."""

    source: View
    target_shape: Shape
    y: CellAxis
    x: CellAxis

    @property
    def depth(self) -> int:
        return self.y.window * self.x.window * self.source.shape[3]

    @property
    def columns(self) -> int:
        return self.y.sites * self.x.sites * self.target_shape[3]

    @property
    def padded_shape(self) -> Shape:
        return whole_tiles(self.depth, self.columns)

    @property
    def cells(self) -> Shape:
        """Of one group of tiles: one batch element, or all of them if one would not fill a tile."""
        batch, height, width, _ = self.target_shape
        down, across = self.y.cells(height), self.x.cells(width)
        return (batch if self.tiles_span_batch else 1, down, across, 1)

    @property
    def tiles_span_batch(self) -> bool:
        return self.y.cells(self.target_shape[1]) * self.x.cells(self.target_shape[2]) < TILE_ROWS

    @property
    def groups(self) -> int:
        return 1 if self.tiles_span_batch else self.target_shape[0]

    def launch(
        self,
        op: Deliver,
        weights: View,
        context: LoweringContext,
        precision: str,
        opening: Callable[[KernelCode], list[str]] = lambda code: [],
    ) -> Launch:
        """`op` gives the target and the epilogue, whose totals must be over whole batch elements.

        The statements of `opening` may send away the blocks of a `group`.
        """
        down = ceil_divide(math.prod(self.cells), TILE_ROWS)
        width = chosen_width(self.columns, self.groups * down, context)
        tiles = (self.groups, 1, down, ceil_divide(self.columns, width))
        features = self.source.shape[3]
        code = KernelCode("convolution", "tile_product.cuh", "convolution.cuh")
        code.view("source", as_rows(self.source))
        code.sizes(features=features)
        code.extent("window", (1, self.y.window, 1, self.x.window * features))
        code.view("weights", weights)
        self.y.declare(code, "along_y")
        self.x.declare(code, "along_x")
        code.extent("cells", self.cells)
        code.extent("tiles", tiles)
        code.extent("target", self.target_shape)
        equation = Equation(code, final_map(op), op)
        end_strip = end = ""
        if totals(final_map(op)):
            strips = down * ceil_divide(self.columns, WIDEST_STRIP)
            destinations = equation.shared_totals("group, 0, 0, 0", self.groups, strips, context)
            end_strip = f"store_part(group, strip, {destinations});"
            end = f"join_in_last_block(group, tiles.x * tiles.f, arrivals, {destinations});"
        statements = [
            "[[maybe_unused]] const Index group = tiles.point(blockIdx.x).b;",
            *opening(code),
            f"convolve<{sums_type(width, precision)}>(",
            "    source, features, window, weights, along_y, along_x, cells, tiles, target, fetch, finish,",
            f"    [&](Index strip) {{ {end_strip} }});",
            end,
        ]
        return code.launch(math.prod(tiles), TILE_THREADS, statements, heavy=True)


def _shapes(op: Deliver) -> TiledConvolution:
    return TiledConvolution(op.source, op.target.shape, CellAxis(op.y), CellAxis(op.x))


def _fills_tiles(op: Deliver) -> bool:
    shapes = _shapes(op)
    return shapes.columns >= FEWEST_COLUMNS and shapes.depth >= LEAST_DEPTH


def _matrix_indices(op: Deliver, shapes: TiledConvolution) -> np.ndarray:
    """(window y, window x, source feature) by (site y, site x, target feature)"""
    taps_y, taps_x = shapes.y.taps(), shapes.x.taps()
    missing = ((0, 0), (0, taps_y.size - op.y.taps), (0, taps_x.size - op.x.taps), (0, 0))
    indices = np.pad(op.weights.indices(), missing, constant_values=-1)[:, taps_y][:, :, :, taps_x]
    return padded(indices.transpose(1, 3, 0, 2, 4, 5).reshape(shapes.depth, -1), shapes.padded_shape)


@kernel(
    Deliver,
    "cuda",
    shapes=f"at least {FEWEST_COLUMNS} neurons share a window of at least {LEAST_DEPTH}",
    accepts=_fills_tiles,
    cost=lambda op: 4,
)
def convolution(op: Deliver, context: LoweringContext) -> list[Launch]:
    shapes = _shapes(op)
    layout = ("by cell", op.y.source_step, op.x.source_step)
    weights, packing = context.packed(
        op.weights, layout, shapes.padded_shape, lambda: _matrix_indices(op, shapes)
    )
    if op.epilogue and (reductions := totals(op.epilogue)):
        by_batch_element = reductions[0].target.shape == (op.target.shape[0], 1, 1, 1)
        if shapes.tiles_span_batch or not by_batch_element:
            delivery = shapes.launch(replace(op, epilogue=None), weights, context, context.precision)
            return [packing, delivery, *context.lower(op.epilogue)]
    return [packing, shapes.launch(op, weights, context, context.precision)]
