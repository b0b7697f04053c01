"""Which layers of a model ranks can split by neuron. Every rank holds the others whole, and computes them alike."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from petapy.connections.base import Connection
from petapy.core.checking import parameters_of
from petapy.core.component import Component
from petapy.core.schema import Reference, Unavailable
from petapy.errors import ModelError
from petapy.layers.base import Layer
from petapy.parallel.layout import NeuronSplit


def _layers_of(component: Component) -> Iterator[Layer]:
    """Those whose neurons it reads or writes. A trigger only gives the time, unless it also gives a reset."""
    if isinstance(component, Layer):
        yield component
    if isinstance(component, Connection):
        yield from (component.pre, component.post)
    resets = getattr(component, "triggerBehavior", "") == "resetStateOnTrigger"
    for parameter, name in parameters_of(component):
        if isinstance(parameter, Reference) and (resets or parameter.name != "triggerLayerName"):
            named = component.context.components.get(name)
            yield from [named] if isinstance(named, Layer) else []


def _to_hold_whole(component: Component, layers: list[Layer], whole: set[Layer]) -> list[Layer]:
    if not component.splits_by_neuron:
        return layers
    if isinstance(component, Connection):
        return [component.pre] if component.is_pointwise and component.post in whole else []
    are_alike = len({layer.size for layer in layers}) == 1 and whole.isdisjoint(layers)
    return [] if are_alike else layers


def divisible_layers(components: Sequence[Component]) -> list[Layer]:
    touched: dict[Component, list[Layer]] = {}
    for component in components:
        with suppress(ModelError, Unavailable):  # linking reports it
            touched[component] = list(_layers_of(component))
    whole: set[Layer] = set()
    while more := {x for pair in touched.items() for x in _to_hold_whole(*pair, whole)} - whole:
        whole |= more
    return [layer for layer in touched if isinstance(layer, Layer) and layer not in whole]


def worth_of_split(components: Sequence[Component], divisible: list[Layer]) -> NeuronSplit:
    """It is the best for a model of listed synapses, unless most of the neurons would stay whole."""

    def neurons(layers: Sequence[Component]) -> int:
        return sum(math.prod(layer.size) for layer in layers if isinstance(layer, Layer))

    is_most = 2 * neurons(divisible) > neurons(components)
    divides_lists = False
    for connection in components:
        if isinstance(connection, Connection) and not connection.is_pointwise:
            with suppress(ModelError, Unavailable):
                divides_lists |= connection.post in divisible
    if is_most and divides_lists:
        return "best"
    return "possible" if is_most or divides_lists else "useless"
