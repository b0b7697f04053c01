"""In which ways a parameter may vary, and why not in the others."""

from typing import NamedTuple


class Variation(NamedTuple):
    when_set: bool
    in_time: bool
    by_neuron: bool
    # Follows "because".
    reason: str = ""
    # True if it only decides the state of time 0, which a checkpoint replaces.
    is_initial: bool = False


def fixed(reason: str) -> Variation:
    return Variation(False, False, False, reason)


def only_when_set(reason: str) -> Variation:
    """It is always a plain float, and setting it plans the steps anew."""
    return Variation(True, False, False, reason)


def alike_for_all(reason: str) -> Variation:
    """One number at a time."""
    return Variation(True, True, False, reason)


def initial(reason: str = "it only decides the state of time 0", *, by_neuron: bool = False) -> Variation:
    return Variation(False, False, by_neuron, reason, is_initial=True)


FREELY = Variation(True, True, True)
SHAPES_MODEL = fixed("it shapes the model")
SCHEDULES = fixed("it decides in which steps things happen")
SETS_CLOCK = initial("it starts a clock, which then runs on its own")
