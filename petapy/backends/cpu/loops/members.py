"""What the loops of coordinate descent share: the lists of members, and the state of plots."""

from typing import Any

import numpy as np

from petapy.backends.cpu.loops.calling import inlined
from petapy.backends.cpu.loops.vectors import at
from petapy.backends.cpu.stages import Pointer
from petapy.backends.cpu.working_set import ROUNDS_OF_A_RESIDUAL, Members, Plots, Standing

ZERO = np.float32(0)


@inlined
def begins_afresh(standing: Standing) -> bool:
    """Whether this round builds its residual anew, as the first does."""
    return not standing.stopped.data[0] and standing.iterations.data[0] % ROUNDS_OF_A_RESIDUAL == 0


@inlined
def members_of(members: Members, plots: Plots, plot: int) -> Members:
    first = 2 * plot * plots.capacity
    return Members(at(members.names.data, first), at(members.values.data, first))


@inlined
def get_member(members: Members, number: int) -> tuple[int, int, Any, Any]:
    """Its place, feature, value and reach."""
    names, values = at(members.names, 2 * number), at(members.values, 2 * number)
    return names[0], names[1], values[0], values[1]


@inlined
def put_member(members: Members, number: int, place: int, feature: int, value: Any, reach: Any) -> None:
    names, values = at(members.names, 2 * number), at(members.values, 2 * number)
    names[0], names[1], values[0], values[1] = place, feature, value, reach


@inlined
def active_violation(slope: float, value: float, threshold: float) -> float:
    return abs(slope - np.copysign(threshold, value))


@inlined
def largest_around(numbers: Pointer, plots: Plots, band: int, across: int) -> Any:
    """Of a plot and its neighbours, which are all that share pixels with it."""
    largest = numbers[band * plots.across + across]
    for row in range(max(0, band - 1), min(plots.bands, band + 2)):
        for column in range(max(0, across - 1), min(plots.across, across + 2)):
            largest = max(largest, numbers[row * plots.across + column])
    return largest
