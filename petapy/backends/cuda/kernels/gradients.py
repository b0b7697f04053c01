"""Weight gradients. Each sum belongs to one thread, so nothing is atomic."""

import math
from dataclasses import replace

from petapy.backends.cuda.code import KernelCode, Launch
from petapy.backends.cuda.context import LoweringContext, flat, offsets
from petapy.backends.cuda.kernels.convolution import TILE_ROWS, TILE_THREADS, tile_width
from petapy.backends.cuda.kernels.patches import declare_patches
from petapy.backends.registry import kernel
from petapy.backends.sizes import ceil_divide
from petapy.ir.delivery import Gradient, PatchGradient
from petapy.ir.fields import View

# One block adds this many sites in float32. The stretches are then added in float64.
STRETCH = 512
# The batch is taken in turns if the stretches' sums would have more elements than this.
MOST_PARTIAL_SUMS = 2**26


def _declare_rounding(code: KernelCode, op: Gradient) -> None:
    """Declare `rounded`, for what one batch element contributes."""
    if op.scale is not None:
        code.view("scale", op.scale)
    value = "share" if op.scale is None else "rint(share * scale[0])"
    code.declare(f"const auto rounded = [&](double share) {{ return {value}; }};")


@kernel(Gradient, "cuda")
def gradient(op: Gradient, context: LoweringContext) -> list[Launch]:
    # The depth of the product runs over the side that has fewer sites.
    if op.y.target_step * op.x.target_step > op.y.source_step * op.x.source_step:
        y, x, sums = op.y.reversed(), op.x.reversed(), op.sums.reversed()
        op = replace(op, source=op.target, target=op.source, y=y, x=x, sums=sums)
    batch, height, width, features = op.source.shape
    one_element = (ceil_divide(height * width, STRETCH), features, op.y.taps * op.x.taps * op.target.shape[3])
    at_once = min(max(MOST_PARTIAL_SUMS // max(math.prod(one_element), 1), 1), batch)
    workspace = context.workspace("partial gradients", (at_once, *one_element))
    launches = []
    for first in range(0, batch, at_once):
        turn = replace(
            op, source=op.source[first : first + at_once], target=op.target[first : first + at_once]
        )
        parts = workspace[: turn.source.shape[0]]
        launches += [_correlate(turn, parts), _add_parts(turn, parts)]
    return launches


def _correlate(op: Gradient, parts: View) -> Launch:
    batch, stretches, features, patch = parts.shape
    width = tile_width(patch)
    tiles = (batch, stretches, ceil_divide(features, TILE_ROWS), ceil_divide(patch, width))
    code = KernelCode("correlation", "tile_product.cuh", "correlation.cuh")
    code.view("source", op.source)
    code.view("target", op.target)
    code.axes(op.y, op.x)
    code.extent("tiles", tiles)
    code.output("parts", parts)
    statement = f"correlate<FloatSums<{width}>>(source, target, along_y, along_x, {STRETCH}, tiles, parts);"
    return code.launch(math.prod(tiles), TILE_THREADS, [statement], heavy=True)


def _add_parts(op: Gradient, parts: View) -> Launch:
    code = KernelCode("add_gradient")
    code.view("parts", parts)
    code.output("sums", flat(op.sums.field))
    for name in ("sources", "rows", "columns", "targets"):
        code.view(name, offsets(f"{name} of {op.sums.field.name}", getattr(op.sums, name)))
    _declare_rounding(code, op)
    statements = [
        "const Index entry = modulo(thread_number(), parts.shape.f);",
        "double sum = 0;",
        "for (Index b = 0; b < parts.shape.b; b++) {",
        "    double share = 0;",
        "    for (Index stretch = 0; stretch < parts.shape.y; stretch++)",
        "        share += parts(b, stretch, at.b, entry);",
        "    sum += rounded(share);",
        "}",
        "sums[sources[at.b] + rows[at.y] + columns[at.x] + targets[at.f]] += sum;",
    ]
    return code.launch_per_point((op.source.shape[3], op.y.taps, op.x.taps, op.target.shape[3]), statements)


@kernel(PatchGradient, "cuda")
def patch_gradient(op: PatchGradient, context: LoweringContext) -> list[Launch]:
    code = KernelCode("patch_gradient")
    code.view("source", op.source)
    code.view("target", op.target)
    code.axes(op.y, op.x)
    declare_patches(code, op.sums, written=True)
    statements = [
        "const Point owner{0, at.b, at.y, at.x}, entry = patch.point(at.f);",
        "const Point other = partner(owner, entry, along_y, along_x);",
        "if (!is_within(other.y, target.shape.y) || !is_within(other.x, target.shape.x)) return;",
        "double sum = 0;",
        "for (Index b = 0; b < source.shape.b; b++) {",
        "    const Point element{b, 0, 0, 0};",
        "    sum += double(source(owner + element)) * target(other + element);",
        "}",
        "patches(owner, entry.y, entry.x, entry.f) += sum;",
    ]
    return [code.launch_per_point((*op.source.shape[1:], math.prod(op.sums.size)), statements)]
