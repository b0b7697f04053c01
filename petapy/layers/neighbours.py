"""Bring in other ranks' parts of values that have the shape of a layer, but are not its activity."""

from petapy.ir.fields import Field, View
from petapy.ir.ops import Op, assign
from petapy.layers.activity import Window
from petapy.layers.base import Layer
from petapy.parallel.team import Margin


def around(layer: Layer, values: View, reach: Margin) -> tuple[list[Op], Window]:
    """This rank's values with those of the real neurons within `reach`, and the ops that bring them."""
    extent = layer.extent
    if not (extent.is_split and any(reach)):
        return [], Window(values, extent.origin)
    shape = (*extent.extended(reach)[:3], values.shape[3])
    framed = Field(f"{values.field.name} with neighbours", shape).view()
    own, real, origin = [slice(None)], [slice(None)], []
    for start, length, size, width in zip(
        extent.origin, extent.local[1:], extent.whole[1:], reach, strict=False
    ):
        before, after = min(width, start), min(width, size - start - length)
        own.append(slice(width, width + length))
        real.append(slice(width - before, width + length + after))
        origin.append(start - before)
    ops = [assign(framed[tuple(own)], values), *layer.context.exchange_ops(framed, reach)]
    return ops, Window(framed[tuple(real)], (origin[0], origin[1]))


def whole(layer: Layer, values: View) -> tuple[list[Op], Window]:
    """The values of the whole image, for this rank's batch elements, and the ops that bring them."""
    context, extent = layer.context, layer.extent
    shape = (values.shape[0], *extent.whole[1:3], values.shape[3])
    gathered = Field(f"all of {values.field.name}", shape, scratch=True).view()
    ops = [assign(gathered, 0), assign(gathered[:, extent.block[1], extent.block[2]], values)]
    return [*ops, *context.combine_ops(gathered, "sum", context.ranks.space)], Window(gathered, (0, 0))
