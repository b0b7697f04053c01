"""Coding along time, with ops that know only planes."""

from typing import Literal, NamedTuple

import numpy as np

from petapy.ir.expressions import load
from petapy.ir.fields import Field, Shape, View
from petapy.ir.ops import Op, assign, reduce


class Clips(NamedTuple):
    """So many `windows` in a row of the batch make one clip, which is one problem.

    A window holds `frames` frames along its features, and begins `hop` frames after the one before it.
    """

    windows: int
    frames: int
    hop: int

    def _by_clip(self, view: View) -> View:
        batch, ny, nx, nf = view.shape
        return view.reshape(batch // self.windows, self.windows, ny * nx, nf)

    def overlaying_ops(self, parts: View, whole: View) -> list[Op]:
        """Give each window the sum of all windows' parts in its frames."""
        ops: list[Op] = [assign(whole, parts)]
        parts, whole, nf = self._by_clip(parts), self._by_clip(whole), parts.shape[3]
        for apart in range(1, min(self.windows, -(-self.frames // self.hop))):
            shift, pairs = apart * self.hop * nf // self.frames, self.windows - apart
            ops.append(assign(whole[:, :pairs, :, shift:], parts[:, apart:, :, : nf - shift], add=True))
            ops.append(assign(whole[:, apart:, :, : nf - shift], parts[:, :pairs, :, shift:], add=True))
        return ops

    def shares(self, shape: Shape) -> View:
        """1 over the number of windows that hold each frame, with which a sum counts it once."""
        times = np.add.outer(np.arange(self.windows) * self.hop, np.arange(self.frames))
        shares = np.repeat(1 / np.bincount(times.ravel())[times], shape[3] // self.frames, axis=1)
        values = np.tile(shares, (shape[0] // self.windows, 1))[:, None, None].astype(np.float32)
        return Field("shares of frames", values.shape, contents=lambda: values).view()

    def combine_ops(self, view: View, how: Literal["sum", "max"]) -> list[Op]:
        """Replace a number for each window with that of its whole clip."""
        each = self._by_clip(view)
        total = Field("clip total", (each.shape[0], 1, 1, 1), view.field.dtype, scratch=True).view()
        return [reduce(how, total, load(each)), assign(each, load(total))]
