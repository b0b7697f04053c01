"""Layers whose activity the host prepares."""

from functools import cached_property

import numpy as np

from petapy.core.schedules import Due
from petapy.core.schema import unread
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op, assign
from petapy.layers.base import Layer

Rectangle = tuple[slice, slice]


class StagedLayer(Layer, abstract=True):
    """The host leaves the next activity in `staged`. An update publishes it, in the layer's own phase."""

    triggerOffset = unread(0.0)
    triggerBehavior = unread("updateOnlyOnTrigger")

    @cached_property
    def staged(self) -> View:
        """Has the shape of what this rank stores of the activity, margin included."""
        return Field(f"{self.name} staged", self.published.field.shape).view()

    def update_ops(self, due: Due) -> list[Op]:
        return [assign(self.published.field.view(), self.staged)]

    def stage(self, values: np.ndarray, at_once: bool) -> None:
        self.context.write(self.staged, values)
        if at_once:
            self.context.write(self.published.field.view(), values)

    def restore_margins(self) -> None:
        """Give the margin of what is staged to each level that has been published since time 0."""
        context, published = self.context, self.published
        if not (self.fills_margin and any(published.margin)):
            return
        for lag in range(min(published.levels, context.step + 1)):
            interior = context.read(published.interior(lag))
            context.write(published.field.view(lag), context.read(self.staged))
            context.write(published.interior(lag), interior)

    def link(self) -> None:
        if self.triggerLayerName:
            raise self.mistake("it follows its input and cannot be triggered", "triggerLayerName")
        super().link()

    def overlap(self, cells: Rectangle, margin: tuple[int, int]) -> tuple[Rectangle, Rectangle]:
        """The part of some cells that this rank stores: in the frame of the cells, and in its own.

        `cells` counts from the corner of the whole layer with `margin` around it.
        """
        there, here = [], []
        for axis in (0, 1):
            corner = self.extent.origin[axis] - self.published.halo[axis] + margin[axis]
            first = max(cells[axis].start, corner)
            stop = max(min(cells[axis].stop, corner + self.staged.shape[axis + 1]), first)
            there.append(slice(first, stop))
            here.append(slice(first - corner, stop - corner))
        return (there[0], there[1]), (here[0], here[1])
