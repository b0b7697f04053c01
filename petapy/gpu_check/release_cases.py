"""Stochastic deliveries on random data."""

from collections.abc import Callable

import numpy as np

from petapy.gpu_check.samples import Samples, centred, holding
from petapy.ir.fields import Shape
from petapy.ir.ops import Op
from petapy.ir.release import AddressedWeights, ReleaseBySource, ReleaseByTarget
from petapy.ir.taus import COMPONENTS


def release(samples: Samples, source: Shape, target: Shape, taps: int, *, by_source: bool) -> list[Op]:
    """Some targets exist beyond the view, as they do when ranks split the image."""
    random, owners = samples.random, source if by_source else target
    shapes = [(1, *source[1:]), (taps,), (taps,), (1, *target[1:])]
    places = [random.integers(0, 50, shape) for shape in shapes]
    field = samples.view("weights", (1, 1, 1, 200)).field
    common = {
        "source": samples.framed("source", source, active=0.7),
        "target": samples.framed("target", target),
        "y": centred(source[1], target[1], taps),
        "x": centred(source[2], target[2], taps),
        "weights": AddressedWeights(
            field, holding("from", places[0]), places[1], places[2], holding("to", places[3])
        ),
        "streams": tuple(
            holding(word, random.integers(16, 2**32, (1, *owners[1:]), np.uint32)) for word in COMPONENTS
        ),
        "dt": 0.5,
    }
    existing = {"rows": range(-1, target[1]), "columns": range(target[2] + 2)}
    return [ReleaseBySource(**common, **existing) if by_source else ReleaseByTarget(**common)]  # type: ignore[arg-type]


RELEASE_OPS: dict[str, Callable[[Samples], list[Op]]] = {
    "release by source": lambda s: release(s, (3, 6, 5, 2), (3, 3, 10, 5), 4, by_source=True),
    "release by target": lambda s: release(s, (3, 6, 5, 2), (3, 3, 10, 5), 4, by_source=False),
}
