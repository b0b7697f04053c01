"""The column that `petapy.load` returns."""

import logging
import os
import signal
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, overload

from petapy.api.arguments import parameter_changes, whole_number
from petapy.api.custody import Custody
from petapy.api.interrupts import deferring_interrupts
from petapy.api.members import Member
from petapy.engine.running import MOST_STEPS_UNATTENDED, Requests, advance
from petapy.engine.simulation import Simulation
from petapy.errors import PetapyError
from petapy.paths import shown, user_path

if TYPE_CHECKING:
    from petapy.api.recordings import LiveSpikes, LiveTrace

log = logging.getLogger("petapy")


class _Callback(NamedTuple):
    period: int
    function: Callable[["HyPerCol"], object]


class HyPerCol:
    """A running model, made by `petapy.load`. `column[name]` is one of its layers, connections or probes.

    Closing it, or dropping it, gives back its threads, memory and folders.
    """

    def __init__(self, started: Simulation) -> None:
        self._engine, self._custody = started, Custody(started)
        self._close = weakref.finalize(self, self._custody.close)
        self._callbacks: dict[object, _Callback] = {}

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
        return Member(self, self._custody, self._custody.open[name].name)

    def __iter__(self) -> Iterator[str]:
        """The names of its layers, connections and probes."""
        return iter(self._engine.context.components)

    @property
    def time(self) -> float:
        """The model's clock, which each step advances by dt."""
        return self._engine.time

    @property
    def steps_done(self) -> int:
        """The number of steps since time 0, also across restarts."""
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

    @overload
    def record(self, layer: str, *, element: int = 0) -> "LiveSpikes": ...
    @overload
    def record(self, layer: str, variable: str, *, neurons: Any = None, every: int = 1) -> "LiveTrace": ...
    def record(
        self,
        layer: str,
        variable: str | None = None,
        *,
        neurons: Any = None,
        every: int = 1,
        element: int = 0,
    ) -> "LiveSpikes | LiveTrace":
        """Keep a layer's spikes, or one of its variables, from the next step on. The result grows with the steps.

        Spikes are those of one batch `element`, as `read_spikes` gives them. A variable, such as "V", has `times`
        and `values` of (step, batch, neuron), for some `neurons` or all, whenever `steps_done` reaches a multiple
        of `every`. The result's `stop()` ends the recording.
        """
        from petapy.api.recordings import start_recording  # it imports what reads runs, which takes time

        with self._custody.changing():
            return start_recording(self._custody, layer, variable, neurons, every, element)

    def step(self, count: int = 1) -> None:
        """Advance by `count` steps, whatever stopTime says. It ends with a checkpoint only if it is cut short."""
        self._advance(whole_number("count", count, 0))

    def run(self) -> None:
        """Advance to stopTime. A column with output writes its checkpoints, as `petapy run` does."""
        if not self._engine.settings.given("stopTime"):
            raise PetapyError("the model has no stopTime to run to: set column.stopTime, or use step(count)")
        self._advance(None)

    def set(self, changes: Mapping[str, object]) -> None:
        """Change parameters from the next step on, as in {"V1.VThresh": 0.5} or {"vars.threshold": 0.5}.

        If one of them cannot take its value, none changes.
        """
        with self._custody.changing():
            self._custody.open.set(parameter_changes(changes))

    def checkpoint(self, folder: str | os.PathLike[str]) -> None:
        """Write the present state to a folder, from which `load(..., restart=folder)` goes on."""
        with self._custody.changing():
            self._custody.open.checkpoint(user_path(folder).absolute())

    def close(self) -> None:
        """Give back the column's threads, memory and folders."""
        with self._custody.reading():
            if self._custody.is_stepping:
                raise PetapyError("the column is stepping: to end that, raise StopIteration in a callback")
            self._close()

    def _advance(self, count: int | None) -> None:
        with self._custody.stepping():
            running = self._custody.open
            for name in sorted(self._custody.unfed):
                raise PetapyError(
                    f"{running[name].subject} has nothing to show: call column[{name!r}].feed(data)"
                )
            if count is None:
                running.warn_of_excess()
            try:
                with deferring_interrupts(running.options.writes_output) as requests:
                    between = partial(self._call_back, requests)
                    stopped_by = advance(running, count, requests, between, self._steps_until_callback)
                    requests.stop = requests.stop or stopped_by or 0  # it may have come to another rank
                    if requests.stop not in (0, signal.SIGINT) or (requests.is_called_off and count is None):
                        self._say_how_to_go_on(
                            partial(log.log, logging.WARNING if requests.stop else logging.INFO)
                        )
            except BaseException as error:
                self._say_how_to_go_on(error.add_note)
                raise

    def _say_how_to_go_on(self, say: Callable[[str], None]) -> None:
        if saved := self._engine.saved:
            say(
                f"The latest checkpoint is {shown(saved[0])}, at t = {saved[1]:.10g}. To go on, use resume=True"
            )

    def _steps_until_callback(self) -> int:
        waits = (period - self.steps_done % period for period, _ in self._callbacks.values())
        return min(waits, default=MOST_STEPS_UNATTENDED)

    def _call_back(self, requests: Requests) -> None:
        """All that are due are called, even if one of them asks to stop."""
        for key, (period, function) in list(self._callbacks.items()):
            if self.steps_done % period == 0 and key in self._callbacks:
                try:
                    function(self)
                except StopIteration:
                    requests.is_called_off = True


def engine_of(column: HyPerCol) -> Simulation:
    """For petapy's own use of a column. It is no attribute, since programs should not come to rely on it."""
    return column._engine
