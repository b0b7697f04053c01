"""Telling an energy that explodes from one that merely grows."""

import numpy as np

# An energy has exploded once it has risen tenfold this many times over, without slowing down.
_RISES = 7
# A brighter input is one jump, however large, so one step counts for no more rises than this.
_MOST_RISES_A_STEP = 2
# For each neuron: an instability that levels off below the first is part of the model, and no data explain the second.
_HARMLESS, _ABSURD = 1e3, 1e24


class ExplosionWatch:
    """Follows the energy of each batch element. `neurons` counts those of its terms, by their weights.

    Growth like a power of time, as of an integrator, takes ever longer for each tenfold rise. Instability does not.
    """

    def __init__(self, elements: int, neurons: float) -> None:
        self.neurons = neurons
        # The energy at each element's latest rise, and the times of its last rises.
        self._levels = np.zeros(elements)
        self._rises: list[list[float]] = [[] for _ in range(elements)]

    def first_explosion(self, times: np.ndarray, energies: np.ndarray) -> tuple[float, int, float] | None:
        """Its time, element and energy. `energies` are (time, element), and follow those of the last call."""
        risen = np.flatnonzero((energies > 10 * self._levels).any(axis=0))
        found = (self._follow(int(element), times, energies[:, element]) for element in risen)
        return min(filter(None, found), default=None)

    def _follow(
        self, element: int, times: np.ndarray, energies: np.ndarray
    ) -> tuple[float, int, float] | None:
        rises, step = self._rises[element], 0
        while (higher := np.flatnonzero(energies[step:] > 10 * self._levels[element])).size:
            step += int(higher[0])
            level, time, energy = float(self._levels[element]), float(times[step]), float(energies[step])
            self._levels[element] = energy
            if level:
                rises[:] = [*rises, *[time] * (_MOST_RISES_A_STEP if energy > 100 * level else 1)][-_RISES:]
            if energy > _ABSURD * self.neurons or (
                energy > _HARMLESS * self.neurons and len(rises) == _RISES and _keeps_pace(rises)
            ):
                return time, element, energy
        return None


def _keeps_pace(rises: list[float]) -> bool:
    first, middle, last = rises[0], rises[len(rises) // 2], rises[-1]
    return last - middle <= 2 * (middle - first)
