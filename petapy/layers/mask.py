"""A layer that silences some of its neurons."""

from functools import cached_property
from typing import Any

import numpy as np

from petapy.core.schema import REQUIRED, Choice, NumberList, Reference, equals
from petapy.ir.expressions import load
from petapy.ir.fields import View, table
from petapy.layers.ann import ANNLayer
from petapy.layers.base import Layer, mask_for

_BY_LAYER = ("layer", "invertLayer")
_BY_FEATURE = ("maskFeatures", "noMaskFeatures")


class MaskLayer(ANNLayer):
    """An ANNLayer whose A is 0 where another layer or a list of features says so. V is not masked."""

    splits_by_neuron = False

    maskMethod = Choice(
        REQUIRED,
        "A is 0 where the mask layer is 0, where it is not, in the listed features, or in the others.",
        of=[*_BY_LAYER, *_BY_FEATURE],
    )
    maskLayerName = Reference(
        REQUIRED,
        "The mask: of this shape, or with nf = 1.",
        to="layers",
        when=equals("maskMethod", *_BY_LAYER),
    )
    featureIdxs = NumberList(REQUIRED, "The features, from 0.", when=equals("maskMethod", *_BY_FEATURE))

    @cached_property
    def mask(self) -> Layer:
        return mask_for(self, self)

    @cached_property
    def listed(self) -> View:
        """1 for each feature of featureIdxs."""
        if not self.featureIdxs or not all(0 <= f < self.nf and f == int(f) for f in self.featureIdxs):
            raise self.mistake(f"featureIdxs must list whole numbers from 0 to {self.nf - 1}", "featureIdxs")
        is_listed = np.isin(np.arange(self.nf), self.featureIdxs)
        return table(f"{self.name} listed features", is_listed.astype(np.float32), 3)

    def link(self) -> None:
        super().link()
        _ = self.mask if self.maskMethod in _BY_LAYER else self.listed

    def operands(self, starting: bool) -> dict[str, Any]:
        mask = self.live_activity(self.mask, starting) if self.maskMethod in _BY_LAYER else load(self.listed)
        return {**super().operands(starting), "mask": mask}

    def transfer(self, s: Any) -> None:
        super().transfer(s)
        is_silenced = s.mask == 0 if self.maskMethod in ("layer", "noMaskFeatures") else s.mask != 0
        s.A = np.where(is_silenced, 0, s.A)
