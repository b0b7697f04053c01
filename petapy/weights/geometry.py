"""Which post neurons the patch of each pre neuron covers."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from petapy.ir.delivery import TapAxis
from petapy.parallel.team import Margin

Size = tuple[int, int, int]


@dataclass(frozen=True)
class AxisGeometry:
    """One axis: the sizes of the two layers, and of a patch, which is measured in post neurons."""

    pre: int
    post: int
    patch: int

    @property
    def cell(self) -> int:
        """Pre neurons per post neuron, at least 1: the width of the unit cell."""
        return max(1, self.pre // self.post)

    @property
    def fan(self) -> int:
        """Post neurons per pre neuron, at least 1."""
        return max(1, self.post // self.pre)

    @property
    def margin(self) -> int:
        return self.patch // (2 * self.fan) if self.fan > 1 else (self.patch - 1) * self.cell // 2

    @property
    def taps(self) -> TapAxis:
        offset = (self.patch - self.fan) // 2 if self.fan > 1 else self.margin + self.cell - 1
        return TapAxis(self.fan, self.cell, self.patch * self.cell, offset)

    def start(self, pre: np.ndarray) -> np.ndarray:
        """The first post neuron of each pre neuron's patch. Neurons count from the first real one."""
        return self.taps.first_target(pre)

    def in_use(self, pre: np.ndarray) -> np.ndarray:
        """(pre, patch): whether an entry lands inside the post layer."""
        post = self.start(pre)[:, None] + np.arange(self.patch)
        return (post >= 0) & (post < self.post)

    def transposed(self) -> "AxisGeometry":
        return AxisGeometry(self.post, self.pre, self.patch * self.cell // self.fan)

    def objection(self, name: str) -> str:
        """Why the patch size, called `name`, is illegal. Empty if it is legal."""
        ratio, rest = divmod(max(self.pre, self.post), min(self.pre, self.post))
        is_global = 1 in (self.pre, self.post) and self.patch == self.post
        if rest or (ratio & (ratio - 1) and not is_global):
            sizes = f"{self.pre} and {self.post}"
            return f"the layers' sizes along {name[1]} are {sizes}, but their ratio must be a power of two"
        if self.patch < 1:
            return f"{name} must be at least 1"
        if self.pre == self.post and self.patch % 2 == 0:
            legal = f"{self.patch - 1} or {self.patch + 1}"
            return f"{name} is {self.patch}, but between layers of one size it must be odd, such as {legal}"
        if self.patch % self.fan:
            below = max(self.patch // self.fan, 1) * self.fan
            return (
                f"{name} is {self.patch}, but onto a layer {self.fan} times as large it must be a multiple "
                f"of {self.fan}, such as {below} or {below + self.fan}"
            )
        return ""


class Patch(NamedTuple):
    """The part of a patch that lands inside the post layer. `offset` is that of its first weight."""

    nx: int
    ny: int
    offset: int


class PatchGeometry:
    """The patches between two layers. Shapes are (ny, nx, nf), and halos (y, x).

    There is a patch for each pre neuron, halo included, numbered with the feature fastest.
    """

    axis_kind = AxisGeometry

    def __init__(self, pre_shape: Size, post_shape: Size, nxp: int, nyp: int) -> None:
        if len(pre_shape) != 3 or len(post_shape) != 3 or min(*pre_shape, *post_shape) < 1:
            raise ValueError("pre_shape and post_shape must each be (ny, nx, nf), all at least 1")
        self.pre_shape, self.post_shape = pre_shape, post_shape
        self.nxp, self.nyp, self.nfp = nxp, nyp, post_shape[2]
        self.y = self.axis_kind(pre_shape[0], post_shape[0], nyp)
        self.x = self.axis_kind(pre_shape[1], post_shape[1], nxp)
        if objections := list(filter(None, [self.x.objection("nxp"), self.y.objection("nyp")])):
            raise ValueError("; ".join(objections))
        self.pre_halo: Margin = self.margin
        self.post_halo: Margin = (0, 0)
        # The real pre neurons whose patches this process holds: all, unless MPI splits the image.
        self.block = (range(pre_shape[0]), range(pre_shape[1]))
        self.is_fixed = False

    @property
    def margin(self) -> Margin:
        """The halo that these patches need."""
        return self.y.margin, self.x.margin

    @property
    def patch_shape(self) -> Size:
        return self.nyp, self.nxp, self.nfp

    @property
    def patch_size(self) -> int:
        return self.nyp * self.nxp * self.nfp

    @property
    def patch_strides(self) -> Size:
        """Between neighbours in y, x and feature within a patch."""
        return self.nxp * self.nfp, self.nfp, 1

    def grow_halos(self, pre: Margin = (0, 0), post: Margin = (0, 0)) -> None:
        pre = max(pre[0], self.pre_halo[0]), max(pre[1], self.pre_halo[1])
        post = max(post[0], self.post_halo[0]), max(post[1], self.post_halo[1])
        if self.is_fixed and (pre, post) != (self.pre_halo, self.post_halo):
            raise ValueError("halos cannot grow once weights have been allocated")
        self.pre_halo, self.post_halo = pre, post

    def transposed(self) -> "PatchGeometry":
        return PatchGeometry(
            self.post_shape, self.pre_shape, self.x.transposed().patch, self.y.transposed().patch
        )

    def positions(self, axis: int) -> np.ndarray:
        """The y (axis 0) or x (axis 1) of the pre neurons that have patches."""
        return np.arange(
            self.block[axis].start - self.pre_halo[axis], self.block[axis].stop + self.pre_halo[axis]
        )

    @property
    def extended_shape(self) -> Size:
        ny, nx = (len(self.block[axis]) + 2 * self.pre_halo[axis] for axis in (0, 1))
        return ny, nx, self.pre_shape[2]

    @property
    def unit_cell(self) -> Size:
        return self.y.cell, self.x.cell, self.pre_shape[2]

    @property
    def num_patches(self) -> int:
        return int(np.prod(self.extended_shape))

    @cached_property
    def unit_cell_indices(self) -> np.ndarray:
        """For each patch, (y, x, f), its index in the unit cell."""
        self.is_fixed = True
        y, x, f = np.ix_(self.positions(0), self.positions(1), np.arange(self.pre_shape[2]))
        return ((y % self.y.cell * self.x.cell + x % self.x.cell) * self.pre_shape[2] + f).astype(np.int32)

    def in_use(self) -> np.ndarray:
        """(y, x, 1, nyp, nxp, 1) over the patches: whether an entry lands inside the post layer."""
        rows, columns = self.y.in_use(self.positions(0)), self.x.in_use(self.positions(1))
        return rows[:, None, None, :, None, None] & columns[None, :, None, None, :, None]

    def patch(self, patch_index: int) -> Patch:
        y, x, _ = np.unravel_index(patch_index, self.extended_shape)
        rows = self.y.in_use(self.positions(0)[y : y + 1])[0]
        columns = self.x.in_use(self.positions(1)[x : x + 1])[0]
        offset = (rows.argmax() * self.nxp + columns.argmax()) * self.nfp
        return Patch(int(columns.sum()), int(rows.sum()), int(offset))
