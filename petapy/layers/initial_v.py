"""The values of InitVType."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from petapy.core.component import Part
from petapy.core.quantities import present
from petapy.core.random import Generators, in_groups
from petapy.core.schema import REQUIRED, Derived, InputPath, Integer, Real
from petapy.core.variation import initial
from petapy.errors import DataError
from petapy.io.pvp import read_pvp

if TYPE_CHECKING:
    from petapy.layers.base import Layer


class InitialV(Part, abstract=True):
    owner: "Layer"
    usual_variation = initial()

    def values(self) -> ArrayLike:
        """V for this rank's neurons."""
        raise NotImplementedError


class ConstantV(InitialV):
    """The same V everywhere."""

    valueV = Real(
        Derived("-70; a standard cell starts at rest", lambda v: None if v.owner.starts_at_rest else -70.0),
        "The initial V.",
        varies=initial(by_neuron=True),
    )

    def values(self) -> ArrayLike:
        layer: Any = self.owner
        return present(layer.resting_potential if self.valueV is None else self.valueV)


class ZeroV(ConstantV):
    """V starts at 0."""

    valueV = Real(0.0, "Must be 0.", at_least=0, at_most=0)


class InitVFromFile(InitialV):
    """V comes from a PVP file of the layer's shape, a frame per batch element."""

    Vfilename = InputPath(REQUIRED, "The file.")
    frameNumber = Integer(0, "Which batch of frames to take. Negative counts from the end.")

    def values(self) -> ArrayLike:
        layer, path = self.owner, self.context.document.find(self.Vfilename)
        try:
            frames = read_pvp(path).values
        except DataError as error:
            raise self.mistake(str(error), "Vfilename") from None
        if frames.shape[1:] != layer.size or not len(frames):
            found = f"{len(frames)} frames of (ny, nx, nf) = {frames.shape[1:]}"
            raise self.mistake(f"{path} has {found}, but the layer is {layer.size}", "Vfilename")
        first = self.frameNumber * self.context.settings.nbatch
        chosen = (frames[(first + element) % len(frames)] for element in self.context.elements)
        return np.concatenate([layer.extent.own_part(frame[np.newaxis]) for frame in chosen])


class RandomV(InitialV, abstract=True):
    def drawn(self, draw: Callable[[Generators, int], np.ndarray]) -> np.ndarray:
        """A position's generator serves all features of batch element 0, then of element 1, and so on."""
        extent, elements = self.owner.extent, self.context.elements
        first_seed = self.context.seeds.take(math.prod(extent.whole[:3]))
        rows, columns = (
            np.ogrid[: extent.whole[1], : extent.whole[2]]
            if extent.is_by_neuron
            else np.ogrid[extent.block[1:]]
        )
        seeds, nf = (first_seed + rows * extent.whole[2] + columns).ravel(), extent.whole[3]
        values = np.empty((len(elements), rows.size, columns.size, nf))
        by_position = values.reshape(len(elements), -1, nf)
        for group, generators in in_groups(seeds, nf, self.context.backend):
            for element in range(elements.stop):
                drawn = draw(generators, nf)
                if element in elements:
                    by_position[element - elements.start, group] = drawn
        return extent.own_part(values) if extent.is_by_neuron else values


class UniformRandomV(RandomV):
    """Uniform between two values."""

    minV = Real(0.0, "The lowest V.")
    maxV = Real(Derived("minV + 1", lambda v: v.minV + 1), "The highest V.")

    def values(self) -> ArrayLike:
        return self.drawn(lambda generators, n: self.minV + generators.uniforms(n) * (self.maxV - self.minV))


class DiscreteUniformRandomV(UniformRandomV):
    """One of a few evenly spaced values."""

    numValues = Integer(2, "How many values.", at_least=2)

    def link(self) -> None:
        if self.maxV < self.minV:
            raise self.mistake("maxV must not be below minV", "maxV")

    def values(self) -> ArrayLike:
        spacing = (self.maxV - self.minV) / (self.numValues - 1)
        return self.drawn(lambda generators, n: self.minV + generators.levels(self.numValues, n) * spacing)


class GaussianRandomV(RandomV):
    """Normally distributed."""

    meanV = Real(0.0, "The mean.")
    maxV = Real(1.0, "Where PetaVision reads the standard deviation.")
    sigmaV = Real(None, "The standard deviation, in place of maxV.")

    def link(self) -> None:
        if self.sigmaV not in (None, self.maxV) and not self.context.document.strict:
            self.warn("sigmaV is used, but PetaVision would ignore it and use maxV", "sigmaV")

    def values(self) -> ArrayLike:
        deviation = self.maxV if self.sigmaV is None else self.sigmaV
        return self.drawn(lambda generators, n: self.meanV + deviation * generators.gaussians(n))
