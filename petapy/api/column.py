"""The column that `petapy.load` returns."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self

import numpy as np

from petapy.api.arguments import whole_number
from petapy.api.interrupts import deferring_interrupts
from petapy.api.members import Member
from petapy.backends.host import HostBackend
from petapy.engine import column as engine
from petapy.engine.running import MOST_STEPS_UNATTENDED, Requests, run_to_end, steps_unattended
from petapy.errors import PetapyError
from petapy.layers.inputs.keywords import ArrayLayer
from petapy.paths import user_path
from petapy.weights.weights import Weights


class _Callback(NamedTuple):
    period: int
    function: Callable[["HyPerCol"], object]


class _StoppedByCallback(Exception):
    pass


def _close(column: engine.HyPerCol, lent_weights: set[Weights]) -> None:
    try:
        for weights in lent_weights:
            weights.detach()
    finally:
        column.close()
    # The column's objects refer to one another, so their arrays would wait for a full garbage collection.
    # At exit they stay, since a daemon thread may still be stepping.
    backend = getattr(column.context, "backend", None)
    if isinstance(backend, HostBackend) and threading.main_thread().is_alive():
        for field in backend.versions:
            backend.release(field)


class HyPerCol:
    """A running model, made by `petapy.load`. `column[name]` is one of its layers, connections or probes.

    Closing it, or dropping it, gives back its threads, memory and folders.
    """

    def __init__(self, built: engine.HyPerCol, feed: Mapping[str, Any]) -> None:
        self._engine = built
        self._lent_weights: set[Weights] = set()
        self._close = weakref.finalize(self, _close, built, self._lent_weights)
        self._callbacks: dict[object, _Callback] = {}
        self._is_stepping = False
        self._unfed = {layer.name for layer in built.model.layers if isinstance(layer, ArrayLayer)}
        try:
            for name, data in feed.items():
                self[name].feed(data)
            built.start()
        except BaseException:
            self.close()
            raise

    def __repr__(self) -> str:
        state = f"at t = {self.time:.10g}" if self._close.alive else "closed"
        return f"<HyPerCol of {', '.join(self)}, {state}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a column cannot be copied or pickled: write a checkpoint, and load with restart=")

    def __getitem__(self, name: str) -> Member:
        return Member(self, self._open_engine[name].name)

    def __iter__(self) -> Iterator[str]:
        """The names of its layers, connections and probes."""
        return iter(self._engine.context.components)

    @property
    def time(self) -> float:
        return self._engine.time

    @property
    def steps_done(self) -> int:
        """Since time 0, also across restarts."""
        return self._engine.steps_done

    @property
    def backend(self) -> str:
        """The name of the back end in use."""
        return self._engine.context.backend.name

    def every(self, steps: int, callback: Callable[["HyPerCol"], object]) -> Callable[[], None]:
        """Call `callback(column)` whenever `steps_done` reaches a multiple of `steps`.

        It may read and set state, and raise StopIteration to end `step` or `run` early.
        Returns a function that cancels it.
        """
        if not callable(callback):
            raise TypeError(f"the callback must be a function of the column, not {callback!r}")
        callbacks, key = self._callbacks, object()
        callbacks[key] = _Callback(whole_number("steps", steps, 1), callback)

        def cancel() -> None:
            callbacks.pop(key, None)

        return cancel

    def step(self, count: int = 1) -> None:
        """Advance by `count` steps, whatever stopTime says. No checkpoint is written."""
        last = self.steps_done + whole_number("count", count, 0)
        allowance = 32
        with self._stepping() as requests:
            while self.steps_done < last and not requests.stop:
                steps = min(last - self.steps_done, self._steps_until_callback(), allowance)
                began = time.perf_counter()
                self._engine.step(steps)
                allowance = self._agree(requests, steps, time.perf_counter() - began)
                self._call_back()

    def run(self) -> None:
        """Advance to stopTime. A column with output writes its checkpoints, as `petapy run` does."""
        settings = self._engine.settings
        if not settings.given("stopTime"):
            raise PetapyError("the model has no stopTime to run to: set column.stopTime, or use step(count)")
        with self._stepping() as requests:
            run_to_end(self._engine, requests, lambda _: self._call_back(), self._steps_until_callback)

    def checkpoint(self, folder: str | os.PathLike[str]) -> None:
        """Write the present state to a folder, from which `load(..., restart=folder)` goes on."""
        self._open_engine.checkpoint(user_path(folder))

    def close(self) -> None:
        if self._is_stepping:
            raise PetapyError("the column is stepping: to end that, raise StopIteration in a callback")
        self._close()

    @property
    def _open_engine(self) -> engine.HyPerCol:
        if not self._close.alive:
            raise PetapyError("the column is closed")
        return self._engine

    @contextmanager
    def _stepping(self) -> Iterator[Requests]:
        running = self._open_engine
        if self._is_stepping:
            raise PetapyError(
                "the column is stepping already: a callback or another thread cannot step it too"
            )
        for name in sorted(self._unfed):
            raise PetapyError(
                f"{running[name].subject} has nothing to show: call column[{name!r}].feed(data)"
            )
        self._is_stepping = True
        try:
            with deferring_interrupts() as requests, suppress(_StoppedByCallback):
                yield requests
        except PetapyError:
            if running.context.ranks.everyone.is_alone:
                with suppress(PetapyError):
                    running.flush()
            raise
        finally:
            self._is_stepping = False

    def _agree(self, requests: Requests, steps: int, seconds: float) -> int:
        """Settle with the other ranks whether to stop, and how many steps to take before looking again."""
        ranks = self._engine.context.ranks.everyone
        if not ranks.is_alone:
            stop, seconds = ranks.combine(np.array([requests.stop, seconds]), "max")
            requests.stop = requests.stop or int(stop)
        return steps_unattended(seconds / steps)

    def _steps_until_callback(self) -> int:
        waits = (period - self.steps_done % period for period, _ in self._callbacks.values())
        return min(waits, default=MOST_STEPS_UNATTENDED)

    def _call_back(self) -> None:
        """All that are due are called, even if one of them asks to stop."""
        stops = False
        for key, (period, function) in list(self._callbacks.items()):
            if self.steps_done % period == 0 and key in self._callbacks:
                try:
                    function(self)
                except StopIteration:
                    stops = True
        if stops:
            raise _StoppedByCallback
