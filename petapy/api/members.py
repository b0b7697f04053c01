"""A column's layers, connections and probes, as a program sees them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from petapy.api.arguments import on_host, unwrapped
from petapy.api.custody import Custody
from petapy.core.component import Component, Part, name_in_model
from petapy.core.quantities import Quantity
from petapy.errors import suggestion
from petapy.layers.inputs.base import InputLayer
from petapy.layers.spiking.given import SpikeLayer
from petapy.storage.spike_files import require_every_step
from petapy.weights.weights import Weights

_STATE = ("activity", "V")
# What it shows of an object that has it, besides parameters, variables and what a user's own class adds.
_SHOWN = (*_STATE, "weights", "matrix", "values", "excess", "iterations", "feed", "own_neurons", "variable")
_KEYWORD_PACKAGES = ("petapy.core.", "petapy.layers.", "petapy.connections.", "petapy.probes.")


class Member:
    """What `column[name]` gives. Its parameters and its state can be read and set.

    It keeps its column alive, and refuses an assignment that would have no effect.
    """

    _custody: Custody
    name: str
    # Of layers: read-only copies, (batch, y, x, feature). Assign to change them.
    activity: np.ndarray
    V: np.ndarray
    # Of connections.
    weights: Weights
    # Of probes: the latest value of each batch element.
    values: np.ndarray

    def __init__(self, column: object, custody: Custody, name: str) -> None:
        vars(self).update(_column=column, _custody=custody, name=name)

    @property
    def _component(self) -> Any:
        return self._custody.open[self.name]

    def __repr__(self) -> str:
        return repr(self._custody.simulation[self.name])

    def __dir__(self) -> list[str]:
        component = self._component
        offered = [name for name in _SHOWN if hasattr(type(component), name)]
        own_classes = (x for x in type(component).__mro__ if not x.__module__.startswith(_KEYWORD_PACKAGES))
        added = (name for kind in own_classes for name in vars(kind) if not name.startswith("_"))
        offered += [name for name in added if not hasattr(Component, name)]
        return sorted({"name", *offered, *self._variables(), *self._parameters()})

    def _parameters(self) -> dict[str, Any]:
        """For each, the object that has it."""
        return self._custody.parameters_of(self._component)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        with self._custody.reading():
            return self._get(name)

    def _get(self, name: str) -> Any:
        component = self._component
        if name in self._variables():
            return component.snapshot(component.variables[name])
        if not (name in _SHOWN and hasattr(type(component), name)):
            if target := self._parameters().get(name):
                return _shown_value(getattr(target, name), component.context.time)
            if name not in dir(self):
                raise AttributeError(f"{component.subject} has no {name}{suggestion(name, dir(self))}")
        value = getattr(component, name)
        if isinstance(value, Weights):
            self._custody.lend(value)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        with self._custody.changing():
            self._set(name, value)

    def _set(self, name: str, value: Any) -> None:
        component = self._component
        if name in _STATE and hasattr(type(component), name):
            setattr(component, name, on_host(value))
            self._custody.unfed.discard(self.name)
        elif name in self._variables():
            component.overwrite(component.variables[name], on_host(value))
        elif name in self._parameters():
            self._custody.open.set({f"{self.name}.{name}": on_host(value)})
        elif name == "matrix" and hasattr(type(component), name):
            planned = component.planned_rows
            component.matrix = on_host(value)
            if component.planned_rows != planned:
                self._custody.open.stepper.forget_plans()
        elif name == "weights":
            raise AttributeError("assign to weights.data instead")
        else:
            raise AttributeError(
                f"{component.subject} has no state or parameter named {name}{suggestion(name, dir(self))}"
            )

    def _variables(self) -> Iterable[str]:
        component = self._component
        return getattr(component, "variables", ()) if component.section == "layers" else ()

    def feed(self, data: Any = None, *, resume: bool = False, **spikes: Any) -> None:
        """Give an input layer an array of items, (n, y, x, feature), or an iterable of such batches.

        The first items show at once. With `resume`, go on instead from where a restarted column had got to.
        A SpikeLayer takes `times=`, `neurons=` and perhaps `elements=`, recorded spikes, or a camera's events.
        """
        with self._custody.changing():
            feed_layer(self._component, data, resume, **spikes)
            self._custody.unfed.discard(self.name)


def _shown_value(value: Any, time: float) -> Any:
    """A parameter as it is now: a number, or a read-only array for the whole layer. A variant is its name."""
    if isinstance(value, Part):
        return name_in_model(type(value))
    if not isinstance(value, Quantity):
        return value
    return value.at(time)[0] if value.by_neuron else float(value.at(time))


def _feed_spikes(layer: SpikeLayer, data: Any, resume: bool, lists: dict[str, Any]) -> None:
    if isinstance(data, np.ndarray) and not lists:
        layer.feed(data if isinstance(data, np.memmap) else data.copy(), resume=resume)
        return
    if isinstance(data, Mapping) and not lists:
        data, lists = None, dict(data)
    elif hasattr(data, "neurons") and not lists:
        if hasattr(data, "frame_times") and data.dt:
            require_every_step(data.frame_times, data.dt)
        data, lists = None, {"times": data.times, "neurons": data.neurons}
    if data is not None or lists.keys() - {"elements"} != {"times", "neurons"}:
        raise TypeError(
            f"{layer.subject} takes either times= and neurons=, or recorded spikes, or an array of events"
        )
    layer.feed(resume=resume, **{name: on_host(values) for name, values in lists.items()})


def feed_layer(layer: Any, data: Any, resume: bool = False, **spikes: Any) -> None:
    if isinstance(layer, SpikeLayer):
        _feed_spikes(layer, data, resume, spikes)
        return
    if not isinstance(layer, InputLayer):
        raise TypeError(f"{layer.subject} is not an input layer, so it cannot be fed")
    if spikes:
        raise TypeError(f"{layer.subject} is not a SpikeLayer, so it takes no {' or '.join(spikes)}")
    is_stream = (
        isinstance(data, Iterable) and not isinstance(data, str | bytes) and not hasattr(data, "shape")
    )
    layer.feed(_HostBatches(data) if is_stream else on_host(data), resume=resume)


class _HostBatches:
    """Starts again whenever the batches themselves can."""

    def __init__(self, batches: Iterable[Any]) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Any]:
        return (on_host(unwrapped(batch)) for batch in self._batches)
