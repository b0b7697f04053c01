"""The pieces of the data from which a dictionary learns, and its first features."""

from collections.abc import Iterator

import numpy as np

from petapy.api.arguments import whole_number
from petapy.api.coding.tiling import Shape, Tiling

# By the number of axes: the least size of a crop, and the least patches along each of its sides.
_CROPS = {1: ((1024,), 4), 2: ((32, 32), 4), 3: ((8, 24, 24), 3)}


def seed_from(random_state: int | np.random.Generator | np.random.RandomState | None) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if not isinstance(random_state, np.random.Generator | None):
        random_state = whole_number("random_state", random_state, 0)
    return int(np.random.default_rng(random_state).integers(2**63))


def crop_size(tiling: Tiling) -> Shape:
    """Small crops give many updates for the work, and let items of all sizes share a batch."""
    least, patches = _CROPS[tiling.axes]
    size = tuple(max(length, patches * patch) for length, patch in zip(least, tiling.patch, strict=True))
    return tiling.covered(tiling.grid(size))


def random_crops(item: np.ndarray, size: Shape, random: np.random.Generator) -> Iterator[np.ndarray]:
    """About enough to cover the item once. Along an axis where it is too small, it is taken whole."""
    whole = np.array(item.shape[:-1])
    crop = np.minimum(size, whole)
    for _ in range(round(whole.prod() / crop.prod())):
        corner = random.integers(whole - crop + 1)
        yield item[tuple(map(slice, corner, corner + crop))]


def endless_order(count: int, random: np.random.Generator) -> Iterator[int]:
    """Every index once, before any is repeated."""
    while True:
        yield from map(int, random.permutation(count))


def unit(features: np.ndarray) -> np.ndarray:
    """Each feature with norm 1. One that is all zeros stays so."""
    norms = np.sqrt(
        np.square(features, dtype=np.float64).sum(axis=tuple(range(1, features.ndim)), keepdims=True)
    )
    return (features / np.where(norms > 0, norms, 1)).astype(np.float32)
