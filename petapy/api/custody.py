"""Who may use a column now: one thread at a time, in the process that loaded it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from petapy.backends.host import HostBackend
from petapy.core.checking import declarations_of
from petapy.core.component import Component
from petapy.engine.simulation import Simulation
from petapy.errors import PetapyError
from petapy.paths import shown
from petapy.weights.weights import Weights

_WAIT_SECONDS = 0.02


class Custody:
    """It holds all that a column and its members share, and not the column, so that dropping that can close it."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation, self.is_closed = simulation, False
        # The names of input layers that have yet to get their data.
        self.unfed = {
            x.name for x in simulation.model.layers if x.is_fed_by_program and not vars(x).get("source")
        }
        self._lent_weights: set[Weights] = set()
        self._parameters: dict[Component, dict[str, Any]] = {}
        simulation.folder.locks.hand_over = self._hand_over
        self._lock, self._process = threading.RLock(), os.getpid()
        self.is_stepping = False
        # Why the column can only be looked at, if that is so.
        self._retirement = ""

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self._process

    @property
    def open(self) -> Simulation:
        if self.is_closed:
            raise PetapyError("the column is closed")
        return self.simulation

    def parameters_of(self, component: Component) -> dict[str, Any]:
        if component not in self._parameters:
            # Of an initialiser and a normaliser that share a name, the one that can be set comes last.
            found = sorted(declarations_of(component), key=lambda pair: pair[1].variation.when_set)
            self._parameters[component] = {x.name: target for target, x in found}
        return self._parameters[component]

    def lend(self, weights: Weights) -> None:
        self._lent_weights.add(weights)
        weights.reading, weights.changing = self.reading, self.changing

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Waits for another thread's short use, but not for its steps, which may have no end."""
        while not self._lock.acquire(timeout=_WAIT_SECONDS):
            if self.is_stepping or self.is_forked:
                raise PetapyError(
                    "another thread is stepping the column. Wait for it, or use the column in a callback of every()"
                )
        try:
            yield
        finally:
            self._lock.release()

    @contextmanager
    def changing(self) -> Iterator[None]:
        if self.is_forked:
            raise PetapyError(
                "a forked process cannot step or change a column, since it lacks the column's threads and files. "
                "Load the model in that process"
            )
        with self.reading():
            if self._retirement:
                raise PetapyError(self._retirement)
            yield

    @contextmanager
    def stepping(self) -> Iterator[None]:
        with self.changing():
            if self.is_stepping:
                raise PetapyError("the column is stepping already: a callback cannot step it too")
            self.is_stepping = True
            try:
                yield
            finally:
                self.is_stepping = False

    def _hand_over(self) -> None:
        """A new column wants the folder, as when a notebook's cell is run again."""
        folder = shown(self.simulation.settings.output_folder)
        if self.is_stepping:
            raise PetapyError(f"another run is writing to {folder}. Wait for it, or use another folder")
        with self.changing():
            self._retirement = f"a newer column has taken over {folder}, so this one can only be looked at"
            self.simulation.release_folder()

    def close(self) -> None:
        self.is_closed = True
        if self.is_forked:  # its files and threads are the parent's
            return
        try:
            for weights in self._lent_weights:
                weights.detach()
        finally:
            self.simulation.close()
        # The column's objects refer to one another, so their arrays would wait for a full garbage collection.
        # At exit they stay, since a daemon thread may still be stepping.
        backend = self.simulation.context.backend
        if isinstance(backend, HostBackend) and threading.main_thread().is_alive():
            backend.release_all()
