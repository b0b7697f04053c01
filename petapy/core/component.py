"""The base of layers, connections and probes, and of the variants that they choose by name."""

import importlib
import inspect
import logging
import pkgutil
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, TypeVar

import numpy as np

from petapy.core.checking import Configured
from petapy.core.context import Context
from petapy.core.records import Steps
from petapy.core.reserved_names import is_petapys_own, refuse_reserved_names
from petapy.core.schedules import Due, PlannedOutput, Schedule
from petapy.core.schema import Unavailable
from petapy.core.state import StateEntry
from petapy.core.variation import alike_for_all
from petapy.modelfile.document import Group

log = logging.getLogger("petapy")

Kind = TypeVar("Kind")


class Named:
    """A subclass can be named in a model file, by its class name, unless it is declared `abstract=True`."""

    is_abstract: ClassVar[bool] = True

    def __init_subclass__(cls, abstract: bool = False) -> None:
        cls.is_abstract = abstract


def name_in_model(cls: type) -> str:
    return vars(cls).get("known_as", cls.__name__)


def defined_in(module: ModuleType, base: type) -> dict[str, Any]:
    """The subclasses of `base` that a module defines, by the name that a model file uses."""
    classes: list[Any] = [
        x for x in vars(module).values() if inspect.isclass(x) and x.__module__ == module.__name__
    ]
    return {name_in_model(x): x for x in classes if issubclass(x, base) and not x.is_abstract}


@cache
def defined_under(package_name: str, base: Any) -> dict[str, Any]:
    """The same for a whole package, so that a new file needs no registration."""
    package = importlib.import_module(package_name)
    found = defined_in(package, base)
    for module in pkgutil.walk_packages(getattr(package, "__path__", []), f"{package_name}."):
        found.update(defined_in(importlib.import_module(module.name), base))
    return found


class Component(Configured, Named, abstract=True):
    """The engine calls the methods below in their order here, each on all components in file order."""

    section: ClassVar[str]
    # Whether it works where each rank holds any share of its layers' neurons. If not, they stay whole on every rank.
    splits_by_neuron: ClassVar[bool] = False
    usual_variation = alike_for_all("it does not belong to neurons")

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__(abstract)
        if not is_petapys_own(cls):
            refuse_reserved_names(cls)

    def __init__(self, group: Group, context: Context) -> None:
        super().__init__(group, context.settings.findings)
        self.name, self.context = group.name, context
        self.index = len(context.components)

    def __repr__(self) -> str:
        return f"<{self.subject}>"

    @property
    def layer_of_values(self) -> Any:
        """The layer whose neurons a parameter has a value for, if it varies by neuron."""
        raise NotImplementedError

    @property
    def is_saved_whole(self) -> bool:
        """False if a restart makes some of its state anew from its parameters."""
        return True

    @property
    def is_borrower(self) -> bool:
        """Whether it starts from the column's initializeFromCheckpointDir."""
        wants_to = getattr(self, "initializeFromCheckpointFlag", False)
        return bool(wants_to and self.context.settings.initializeFromCheckpointDir)

    def warn_in_run(self, message: str, parameter: str) -> None:
        """For what only the data can show. Every rank finds the same, so one speaks."""
        if self.context.ranks.everyone.leads:
            log.warning("%s: %s: %s", self.location(parameter), self.subject, message)

    def find(self, parameter: str, kind: type[Kind], description: str = "") -> Kind:
        """The object that a Reference parameter names. `description` says what it must be."""
        name = getattr(self, parameter)
        if name not in self.context.components:
            raise Unavailable(name)
        found = self.context.components[name]
        if not isinstance(found, kind):
            wanted = description or f"a {kind.__name__}"
            raise self.mistake(f"{parameter} must name {wanted}, not {found.subject}", parameter)
        return found

    def refuse_cycle(self, *parameters: str) -> None:
        """Raise if following these Reference parameters, from object to object, leads back here."""
        pending: list[tuple[Component, list[str]]] = [(self, [self.name])]
        seen = set()
        while pending:
            component, path = pending.pop()
            for name in filter(None, (vars(component).get(parameter) for parameter in parameters)):
                if name == self.name:
                    raise self.mistake(f"it depends on itself: {' -> '.join([*path, name])}", parameters[0])
                if name not in seen and name in self.context.components:
                    seen.add(name)
                    pending.append((self.context.components[name], [*path, name]))

    def link(self) -> None:
        """Check what involves several parameters or other objects, and tell those objects what is needed.

        Others may not have linked yet: whatever they need to know of this object is a cached property.
        """

    def allocate(self) -> None:
        """Declare fields, and take the seeds of streams that draw during the run. No data file is read."""

    def schedules(self) -> list[Schedule]:
        """All that decide this object's ops, or call it."""
        return []

    def planned_output(self) -> Iterator[PlannedOutput]:
        """What it will write, so that a full disk can be foreseen."""
        return iter(())

    def attach(self) -> None:
        """The model fits in memory, and the back end is open."""

    def initialize(self) -> None:
        """Set the state of time 0, taking the seeds of random initial values. Nothing is written yet."""

    def initialized(self) -> None:
        """All objects have their state of time 0: finish what follows from others'."""

    def files_read(self) -> Iterable[Path]:
        """Data files that it reads, beyond those that its path parameters name. A run never replaces one."""
        return ()

    def state(self) -> Iterator[StateEntry]:
        """All that a checkpoint holds of this object."""
        return iter(())

    def loaded(self) -> None:
        """State has come from a checkpoint, at a restart or by initializeFromCheckpointDir. Rebuild what follows."""

    def restored(self) -> None:
        """The whole run goes on from a checkpoint, at its time."""

    def prepare_steps(self, due: Due, times: np.ndarray) -> None:
        """Fetch what these steps need. It changes no state, so that the column is whole if this raises."""

    def before_steps(self, due: Due, times: np.ndarray) -> None:
        """Steps with the same things due are about to run. The column's clock is still before the first."""

    def after_steps(self, due: Due, times: np.ndarray) -> None:
        """They have been queued, and the clock is at the last."""

    def write_output(self, due: Due) -> None:
        """Called after that, and at time 0."""

    def flush(self, steps: Steps) -> None:
        """Read what these steps left in record rings. It happens before every checkpoint and at the end."""

    def close(self) -> None:
        """The column is done with: stop threads and close files."""


class Part(Configured, Named, abstract=True):
    """A variant, such as an initialiser, that reads its parameters from its owner's group.

    A family's variants are the subclasses in the module or package that defines its base.
    """

    def __init__(self, owner: Any) -> None:
        super().__init__(owner.group, owner.findings)
        self.owner = owner
        self.context: Context = owner.context

    @classmethod
    def variants(cls) -> dict[str, type]:
        family: Any = cls
        return defined_under(cls.__module__, family)

    def link(self) -> None:
        """Check what involves several parameters."""
