"""Shift convolution: a 1 x 1 convolution that reads each feature at a displacement of its own."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from petapy.ir.delivery import Delivery, Filter, TapAxis
from petapy.ir.fields import Field, View
from petapy.ir.pooling import Unpool, sliding


class ShiftAxis(NamedTuple):
    """Target j reads source j * stride + start. If it is `displaced` along both axes, it adds shifts[f]."""

    shifts: np.ndarray
    stride: int
    start: int
    displaced: range

    @classmethod
    def over(cls, sources: int, shifts: Any, window: int, stride: int) -> "ShiftAxis":
        """For a whole image, in which the targets within window // 2 of an edge are not displaced."""
        reach = window // 2
        displaced = range(-(-reach // stride), -(-(sources - reach) // stride))
        return cls(np.array(shifts, np.int32), stride, 0, displaced)

    @property
    def reach(self) -> int:
        return int(abs(self.shifts).max(initial=0))

    def placed(self, source_origin: int, target_origin: int) -> "ShiftAxis":
        """The same for views that begin at these neurons."""
        displaced = range(self.displaced.start - target_origin, self.displaced.stop - target_origin)
        return self._replace(
            start=self.start + target_origin * self.stride - source_origin, displaced=displaced
        )

    def is_displaced(self, targets: int) -> np.ndarray:
        return (np.arange(targets) >= self.displaced.start) & (np.arange(targets) < self.displaced.stop)

    @property
    def windows(self) -> TapAxis:
        """All that a target may read."""
        return sliding(2 * self.reach + 1, self.stride, self.reach - self.start)


@dataclass(frozen=True, eq=False, kw_only=True)
class ShiftedReading(Delivery):
    """Everything that a target reads is inside the source."""

    along_y: ShiftAxis
    along_x: ShiftAxis

    def offsets(self) -> np.ndarray:
        """How far from a site's first feature each feature is read: without the shifts, and with them."""
        features, (_, y_stride, x_stride, _) = np.arange(self.source.shape[3]), self.source.strides
        return features + np.outer(
            [0, 1], self.along_y.shifts * np.int64(y_stride) + self.along_x.shifts * x_stride
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class CopyShifted(ShiftedReading):
    """The target is what the weights of a shift convolution see. Gradients need it; delivery does not."""


@dataclass(frozen=True, eq=False, kw_only=True)
class DeliverShifted(ShiftedReading):
    """The weights have one tap."""

    weights: Filter

    def reads(self) -> list[View]:
        return [*super().reads(), self.weights.field.view()]


class Shifts(NamedTuple):
    """The displacements between one view and another, and the ops that follow them."""

    y: ShiftAxis
    x: ShiftAxis

    def placed(self, source_origin: tuple[int, int], target_origin: tuple[int, int]) -> "Shifts":
        return Shifts(*map(ShiftAxis.placed, self, source_origin, target_origin))

    @property
    def _axes(self) -> dict[str, Any]:
        return {"y": self.y.windows, "x": self.x.windows, "along_y": self.y, "along_x": self.x}

    def deliver(self, weights: Filter, **ends: Any) -> DeliverShifted:
        return DeliverShifted(weights=weights, **self._axes, **ends)

    def copy(self, **ends: Any) -> CopyShifted:
        return CopyShifted(**self._axes, **ends)

    def send_back(self, source: View, **ends: Any) -> Unpool:
        """The transpose of `copy`: an unpooling whose winners never change."""
        y, x = self
        _, ny, nx, nf = source.shape

        def winners() -> np.ndarray:
            width, displaced = 2 * x.reach + 1, np.outer(y.is_displaced(ny), x.is_displaced(nx))
            return y.reach * width + x.reach + displaced[:, :, None] * (y.shifts * width + x.shifts)

        cells = Field("shifts", (1, ny, nx, nf), contents=winners).view()
        return Unpool(source=source, y=y.windows.reversed(), x=x.windows.reversed(), winners=cells, **ends)
