"""Random shifts and flips of the pictures."""

from typing import NamedTuple

import numpy as np

from petapy.datasets.twister import Twister


class Jitter(NamedTuple):
    """How one picture is moved. The shifts are in cells, and positive to the right and down."""

    shift_x: int = 0
    shift_y: int = 0
    flip_x: int = 0
    flip_y: int = 0


class JitterStream:
    """The jitter of each element of the whole batch. It draws one ahead, so that pictures can be prepared.

    Pairs are (x, y).
    """

    def __init__(
        self,
        elements: int,
        seed: int,
        max_shifts: tuple[int, int],
        flips: tuple[bool, bool],
        toggles: tuple[bool, bool],
    ) -> None:
        self._twister = Twister(seed)
        self._max_shifts = np.array(max_shifts)
        self._toggled = np.logical_and(flips, toggles)
        self._random = np.logical_and(flips, np.logical_not(toggles))
        self._present = np.zeros((elements, len(Jitter._fields)), np.int64)
        self._upcoming = self._draw()

    def _draw(self) -> np.ndarray:
        elements = len(self._present)
        outputs = self._twister.outputs(elements * (2 + self._random.sum())).reshape(elements, -1)
        shifts = outputs[:, :2] % (2 * self._max_shifts + 1) - self._max_shifts
        flips = self._present[:, 2:] ^ self._toggled
        flips[:, self._random] = outputs[:, 2:] % 100 > 50
        return np.hstack([shifts, flips])

    def redraw(self) -> None:
        self._present = self._upcoming
        self._upcoming = self._draw()

    def jitters(self, *, after_redraw: bool = False) -> list[Jitter]:
        return [Jitter(*row) for row in (self._upcoming if after_redraw else self._present).tolist()]

    @property
    def state(self) -> np.ndarray:
        return np.concatenate([self._twister.state, self._present.ravel(), self._upcoming.ravel()])

    @state.setter
    def state(self, saved: np.ndarray) -> None:
        self._twister.state = saved[: Twister.STATE_WORDS].astype(np.uint32)
        self._present, self._upcoming = np.array(saved[Twister.STATE_WORDS :]).reshape(
            2, *self._present.shape
        )
