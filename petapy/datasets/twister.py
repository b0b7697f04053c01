"""The Mersenne Twister, and the shuffle that PetaVision makes with it."""

from collections.abc import Iterator

import numpy as np

from petapy.core.random import WORDS


class Twister:
    """C++'s `std::mt19937(seed)`."""

    STATE_WORDS = 625

    def __init__(self, seed: int) -> None:
        self._generator = np.random.RandomState(seed % WORDS)

    def outputs(self, count: int) -> np.ndarray:
        return self._generator.randint(0, WORDS, size=count, dtype=np.uint32)

    def __iter__(self) -> Iterator[int]:
        while True:
            yield from self.outputs(1024).tolist()

    @property
    def state(self) -> np.ndarray:
        _, words, position, *_ = self._generator.get_state()
        return np.append(words, position).astype(np.uint32)

    @state.setter
    def state(self, saved: np.ndarray) -> None:
        self._generator.set_state(("MT19937", saved[:-1], min(int(saved[-1]), len(saved) - 1), 0, 0.0))


def shuffled(count: int, seed: int) -> np.ndarray:
    """The order that `std::shuffle` of the GNU C++ library gives to 0, 1, ..., count - 1."""
    order = np.arange(count, dtype=np.int32)
    places = order.data
    for place, partner in enumerate(_partners(count, iter(Twister(seed))), start=1):
        places[place], places[partner] = places[partner], places[place]
    return order


def _partners(count: int, outputs: Iterator[int]) -> Iterator[int]:
    """For each place from 1 upwards, the place at or below it with which it is swapped."""
    if count * count >= WORDS:
        yield from (_below(place + 1, outputs) for place in range(1, count))
        return
    # In a short list one draw serves two places.
    if count % 2 == 0:
        yield _below(2, outputs)
    for place in range(2 - count % 2, count, 2):
        yield from divmod(_below((place + 1) * (place + 2), outputs), place + 2)


def _below(limit: int, outputs: Iterator[int]) -> int:
    """A uniform integer below `limit`, by Lemire's method."""
    while True:
        result, remainder = divmod(next(outputs) * limit, WORDS)
        if remainder >= WORDS % limit:
            return result
