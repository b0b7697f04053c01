"""Patches of any size at any whole stride, which PetaVision's rules do not allow."""

from dataclasses import dataclass

from petapy.ir.delivery import TapAxis
from petapy.weights.geometry import AxisGeometry, PatchGeometry


@dataclass(frozen=True)
class TiledAxis(AxisGeometry):
    """`fan` is the stride. A patch that PetaVision allows lies where it does there."""

    @property
    def taps(self) -> TapAxis:
        """An odd patch is centred on a pixel, as in PyTorch, unless that would leave the last pixels uncovered."""
        is_on_pixel = self.patch % 2 and self.patch >= 2 * self.fan - 1
        return TapAxis(
            self.fan, 1, self.patch, self.patch // 2 if is_on_pixel else (self.patch - self.fan) // 2
        )

    @property
    def margin(self) -> int:
        return self.taps.cells_beyond

    def objection(self, name: str) -> str:
        if self.post % self.pre:
            sizes = f"{self.pre} and {self.post}"
            return f"the layers' sizes along {name[1]} are {sizes}, but the second must be a multiple of the first"
        if self.patch < self.fan:
            return f"{name} is {self.patch}, but must be at least the stride, {self.fan}, to leave no gaps"
        return ""


class TiledGeometry(PatchGeometry):
    axis_kind = TiledAxis
