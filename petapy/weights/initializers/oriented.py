"""Initial weights that depend on direction. Features stand for orientations, and distances are in pre neurons.

The arithmetic is float32, because its rounding decides the weights that lie exactly on rMax or rMin.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from petapy.core.schema import Flag, Integer, Real, on
from petapy.weights.geometry import AxisGeometry
from petapy.weights.initializers import Initializer
from petapy.weights.weights import Weights

_PI = np.float32(math.pi)
_NO_EFFECT = "Without effect on these weights, as in PetaVision."


class Entries(NamedTuple):
    """What is known of each weight. The arrays broadcast to (patch, nyp, nxp, nfp)."""

    dy: np.ndarray
    dx: np.ndarray
    pre_feature: np.ndarray
    post_feature: np.ndarray
    pre_angle: np.ndarray
    post_angle: np.ndarray

    def rotated(self, angle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The displacement along a direction, and across it."""
        cosine, sine = (function(angle.astype(float)).astype(np.float32) for function in (np.cos, np.sin))
        return self.dx * cosine + self.dy * sine, self.dy * cosine - self.dx * sine

    @property
    def is_on_the_spot(self) -> np.ndarray:
        return (self.dx == 0) & (self.dy == 0)

    @property
    def is_self(self) -> np.ndarray:
        return self.is_on_the_spot & (self.pre_feature == self.post_feature)


def _displacements(axis: AxisGeometry, pre: np.ndarray) -> np.ndarray:
    """(pre, patch): from the centre of each pre neuron to those of its post neurons."""
    post = axis.start(pre)[:, None] + np.arange(axis.patch)
    return ((post + 0.5) * axis.pre / axis.post - (pre[:, None] + 0.5)).astype(np.float32)


def _direction(sine: np.ndarray, cosine: np.ndarray) -> np.ndarray:
    """arctan2, with the same rounding on every processor."""
    return np.arctan2(sine.astype(float), cosine.astype(float)).astype(np.float32)


class OrientedWeight(Initializer, abstract=True):
    sigma = Real(0.8, "The width of the Gaussian.")
    aspect = Real(1.0, "How many times narrower it is across the orientation than along it.")
    rMax = Real(1.4, "No weights lie further out than this.")
    rMin = Real(0.0, "No weights lie further in than this.")
    numFlanks = Integer(1, "1, or 2 for a Gaussian on either side.")
    flankShift = Real(0.0, "How far the Gaussian lies to the side.")
    strength = Real(1.0, "The height of the Gaussian, and the strength of any normalisation.")
    numOrientationsPre = Integer(0, "Orientations of the pre layer. 0 or less: its nf.")
    numOrientationsPost = Integer(0, "Orientations of the post layer. 0 or less: its nf.")
    thetaMax = Real(1.0, "The orientations span this many times pi.")
    rotate = Real(0.0, "Turns all orientations by this many halves of their spacing.")
    deltaThetaMax = Real(2 * math.pi, "Orientations further apart than this, in radians, are not connected.")
    bowtieFlag = Flag(False, "Keep only two opposite sectors.")
    bowtieAngle = Real(2 * math.pi, "Half the angle of each sector, in radians.", when=on("bowtieFlag"))

    def values(self, entries: Entries, arbors: int) -> np.ndarray:
        """The weights, for all arbors alike or for each."""
        raise NotImplementedError

    @property
    def pre_orientations(self) -> int:
        return self.numOrientationsPre if self.numOrientationsPre > 0 else self.owner.pre.nf

    @property
    def post_orientations(self) -> int:
        return self.numOrientationsPost if self.numOrientationsPost > 0 else self.owner.post.nf

    @property
    def flanks(self) -> list[float]:
        return [self.flankShift, -self.flankShift][: 2 if self.numFlanks > 1 else 1]

    def sum_of_flanks(self, along: np.ndarray, across: np.ndarray, least_distance: float = 0) -> Any:
        nearest, furthest = (np.float64(np.float32(radius)) ** 2 for radius in (least_distance, self.rMax))
        total: Any = 0
        for shift in self.flanks:
            aside = across - shift
            square = along * along + self.aspect * aside * self.aspect * aside
            height = np.exp(-square.astype(float) / (2 * self.sigma**2))
            total = total + np.where((nearest <= square) & (square <= furthest), height, 0)
        return total

    def _angles(self, numbers: np.ndarray, orientations: int) -> np.ndarray:
        spacing = _PI * self.thetaMax / orientations
        return self.rotate * spacing / 2 + (numbers % orientations).astype(np.float32) * spacing

    def _entries(self, weights: Weights, cells: np.ndarray, orientations: np.ndarray) -> Entries:
        geometry = weights.geometry
        y, x, pre_feature = np.unravel_index(cells, geometry.unit_cell)
        pre_angle = self._angles(orientations, self.pre_orientations).reshape(-1, 1, 1, 1)
        post_feature = np.arange(geometry.nfp)
        follows_pre = self.post_orientations == 1 and self.pre_orientations > 1
        return Entries(
            dy=_displacements(geometry.y, y)[:, :, None, None],
            dx=_displacements(geometry.x, x)[:, None, :, None],
            pre_feature=pre_feature.reshape(-1, 1, 1, 1),
            post_feature=post_feature,
            pre_angle=pre_angle,
            post_angle=pre_angle if follows_pre else self._angles(post_feature, self.post_orientations),
        )

    def fill(self, weights: Weights, data: np.ndarray) -> None:
        # Patches that are not shared repeat, so each kind is computed once.
        kinds = np.stack(
            [self.unit_cell_indices(weights), self.global_indices(weights) % self.pre_orientations]
        )
        distinct, kind_of_patch = np.unique(kinds, axis=1, return_inverse=True)
        with np.errstate(all="ignore"):
            entries = self._entries(weights, *distinct)
            is_apart = abs(entries.pre_angle - entries.post_angle) > self.deltaThetaMax
            values = np.where(is_apart, 0, self.values(entries, len(data))).astype(np.float32)
        data[...] = np.broadcast_to(values, (len(data), distinct.shape[1], *data.shape[2:]))[
            :, kind_of_patch.reshape(-1)
        ]


class Gauss2DWeight(OrientedWeight):
    """A Gaussian along the post feature's orientation. No neuron connects to itself.

    Features beyond the number of orientations are further colours, and only equal colours are connected.
    """

    def values(self, entries: Entries, arbors: int) -> np.ndarray:
        along, across = entries.rotated(entries.post_angle)
        is_cut = (
            entries.post_feature // self.post_orientations != entries.pre_feature // self.pre_orientations
        )
        if self.owner.pre is self.owner.post:
            is_cut = is_cut | entries.is_self
        if self.bowtieFlag:
            angle = abs(_direction(along, across))
            is_cut = is_cut | ((self.bowtieAngle < angle) & (angle < _PI - self.bowtieAngle))
        return np.where(is_cut, 0, self.strength * self.sum_of_flanks(along, across, self.rMin))


class CoCircWeight(OrientedWeight):
    """A Gaussian along the pre feature's orientation, strongest between edges that lie on one circle."""

    rMin = Real(0.0, _NO_EFFECT)
    strength = Real(1.0, "The strength of any normalisation.")
    bowtieFlag = Flag(False, _NO_EFFECT)
    sigmaCocirc = Real(math.pi / 2, "The tolerance for edges that are not on one circle, in radians.")
    cocircSelf = Flag(False, "Connect a feature to the same feature in the same place.")
    sigmaKurve = Real(1.0, _NO_EFFECT)
    deltaRadiusCurvature = Real(1.0, _NO_EFFECT)

    def link(self) -> None:
        pre = self.owner.pre
        if self.pre_orientations < pre.nf and not self.owner.initWeightsFile:
            message = f"numOrientationsPre must not be below the nf of {pre.name}, {pre.nf}: curvatures are undefined"
            raise self.mistake(message, "numOrientationsPre")

    def values(self, entries: Entries, arbors: int) -> np.ndarray:
        along, across = entries.rotated(entries.pre_angle)
        tangent = (entries.pre_angle + 2 * _direction(across - self.flanks[-1], along) + 2 * _PI) % _PI
        is_oriented = min(self.pre_orientations, self.post_orientations) > 1
        elsewhere = abs(tangent - entries.post_angle) if is_oriented else 0
        mismatch = np.where(entries.is_on_the_spot, abs(entries.pre_angle - entries.post_angle), elsewhere)
        mismatch = np.where(mismatch > _PI / 2, _PI - mismatch, mismatch).astype(float)
        values = self.sum_of_flanks(along, across) * np.exp(-(mismatch**2) / (2 * self.sigmaCocirc**2))
        return values if self.cocircSelf else np.where(entries.is_self, 0, values)


class SpreadOverArborsWeight(OrientedWeight):
    """Each arbor takes a direction. A weight is shared between the two nearest to its own, at any distance."""

    weightInit = Real(1.0, "The sum over the arbors.")

    def values(self, entries: Entries, arbors: int) -> np.ndarray:
        along, across = entries.rotated(entries.post_angle)
        place = arbors * (_direction(across, along) / (2 * _PI) % 1)
        lower, arbor = np.floor(place), np.arange(arbors).reshape(-1, 1, 1, 1, 1)
        shares = np.where(arbor == lower % arbors, 1 - (place - lower), 0)
        if arbors > 1:
            shares = np.where(arbor == (lower + 1) % arbors, place - lower, shares)
        return self.weightInit * np.where(along * along + across * across < 1e-4, 1 / arbors, shares)
