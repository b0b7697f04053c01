"""The pieces of the images from which a dictionary learns, and its first features."""

from collections.abc import Iterator

import numpy as np

from petapy.api.arguments import whole_number
from petapy.api.coding.tiling import Shape as Pair
from petapy.api.coding.tiling import Tiling

_LEAST_CROP = 32
_PATCHES_PER_CROP = 4


def seed_from(random_state: int | np.random.Generator | np.random.RandomState | None) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if not isinstance(random_state, np.random.Generator | None):
        random_state = whole_number("random_state", random_state, 0)
    return int(np.random.default_rng(random_state).integers(2**63))


def crop_size(tiling: Tiling) -> Pair:
    """Small crops give many updates for the work, and let images of all sizes share a batch."""
    height, width = (max(_LEAST_CROP, _PATCHES_PER_CROP * patch) for patch in tiling.patch)
    return tiling.covered(tiling.grid((height, width)))


def random_crops(image: np.ndarray, size: Pair, random: np.random.Generator) -> Iterator[np.ndarray]:
    """About enough to cover the image once. Along an axis where it is too small, it is taken whole."""
    height, width = min(size[0], image.shape[0]), min(size[1], image.shape[1])
    for _ in range(round(image.shape[0] * image.shape[1] / (height * width))):
        top, left = random.integers([image.shape[0] - height + 1, image.shape[1] - width + 1])
        yield image[top : top + height, left : left + width]


def endless_order(count: int, random: np.random.Generator) -> Iterator[int]:
    """Every index once, before any is repeated."""
    while True:
        yield from map(int, random.permutation(count))


def unit(features: np.ndarray) -> np.ndarray:
    """Each feature with norm 1. One that is all zeros stays so."""
    norms = np.sqrt(np.square(features, dtype=np.float64).sum(axis=(1, 2, 3), keepdims=True))
    return (features / np.where(norms > 0, norms, 1)).astype(np.float32)
