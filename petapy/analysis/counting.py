"""How many spikes a neuron's activity in one step stands for."""

import numpy as np

from petapy.engine.keywords import built_in_keywords

# The share by which float32 may miss a multiple of a spike's value.
_ROUNDING = 1e-6


class SpikeCounter:
    """Takes a layer's activities that are not 0, piece by piece.

    A SpikeLayer gives the number of spikes, and a SpikingLCALayer that times `spike_value`. So does a plugin with
    its whole numbers, unless they are all alike: that is the height of its spikes. Elsewhere each is one spike.
    """

    def __init__(self, keyword: str = "", spike_value: float | None = None) -> None:
        self.spike_value, self._is_scaled = spike_value, keyword == "SpikingLCALayer"
        self._is_undecided = bool(keyword) and keyword not in built_in_keywords()
        self.sees_several = self._is_scaled or keyword == "SpikeLayer"
        self._height: np.ndarray | None = None
        # False once an activity could not be told in spikes.
        self.has_counted_all = True

    def revision(self, values: np.ndarray) -> int:
        """Look at the next piece. Returns how many spikes each earlier one turns out to have been."""
        if not (self._is_undecided and len(values)):
            return 1
        self._height = values[:1].copy() if self._height is None else self._height
        if (values == self._height).all():
            return 1
        self._is_undecided, self.sees_several = False, True
        return int(self.numbers(self._height)[0])

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """The spikes in each of the values."""
        if not self.sees_several:
            return np.ones(len(values), np.int64)
        ratios = values / (self.spike_value or np.inf) if self._is_scaled else values
        nearest = np.rint(ratios)
        is_whole = (nearest >= 1) & np.isclose(ratios, nearest, _ROUNDING, 0) & np.isfinite(ratios)
        self.has_counted_all &= not self._is_scaled or bool(is_whole.all())
        return np.where(is_whole, nearest, 1).astype(np.int64)

    def listed(self, values: np.ndarray, *columns: np.ndarray) -> tuple[np.ndarray, ...]:
        """The columns, with an entry for each spike."""
        if not self.sees_several or ((numbers := self.numbers(values)) == 1).all():
            return columns
        return tuple(column.repeat(numbers) for column in columns)
