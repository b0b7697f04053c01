"""A model brought to life. Programs see it through `petapy.HyPerCol`."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from petapy.backends.host import HostBackend
from petapy.core.records import RECORD_STEPS
from petapy.core.schedules import START
from petapy.core.state import Numbers, attribute, small_field
from petapy.engine.building import BuiltModel, build_model, load_values
from petapy.engine.memory import shortage, state_bytes
from petapy.engine.options import RunOptions
from petapy.engine.placement import Placement, label_of
from petapy.engine.plan import busiest_step, weight_ops
from petapy.engine.renewal import Renewal
from petapy.engine.stepping import Stalled, Stepper
from petapy.errors import Findings, Location, PetapyError, Problem, suggestion_or_choices
from petapy.ir.rewrites import optimized
from petapy.modelfile.document import Document
from petapy.parallel.resources import total_host_memory
from petapy.paths import shown
from petapy.probes.base import ValueProbe
from petapy.storage import space
from petapy.storage.checkpoints import store
from petapy.storage.checkpoints.folders import is_checkpoint, read_clock
from petapy.storage.checkpoints.schedule import CheckpointSchedule
from petapy.storage.record import changes, find_record, is_petapys
from petapy.storage.restarts import latest_checkpoint, overridden
from petapy.storage.run_folder import RunFolder
from petapy.storage.set_values import read_set_values
from petapy.storage.succession import Start
from petapy.storage.timers import timers_text

log = logging.getLogger("petapy")


class Simulation:
    """Making one checks the model. `start` takes memory and reads the data, and only then touches any folder."""

    def __init__(self, document: Document, findings: Findings, options: RunOptions | None = None) -> None:
        self.options = options = options or RunOptions()
        self.model: BuiltModel = build_model(
            document,
            findings,
            arrange=partial(options.world.arrange, options.layout),
            writes_output=options.writes_output,
            extra_keywords=options.extra_keywords,
            is_steered=options.is_steered,
        )
        self.context, self.settings = self.model.context, self.model.context.settings
        self.checkpoints = CheckpointSchedule(self.context)
        self.folder = RunFolder(self.context, self.model.outputs, self.model.record, self.tell)
        self.restarted_from: Path | None = None
        # The latest good checkpoint that `--resume` would find, and its time.
        self.saved: tuple[Path, float] | None = None
        # True if a sweep has given up the earlier run in this folder already.
        self.is_successor = False
        self.next_progress_time = 0.0
        # Wall-clock seconds by activity.
        self.timers = dict.fromkeys(["start-up", "steps", "checkpoints"], 0.0)
        self.stepper = Stepper(self.model, options.switched_off)
        # The steps that went by between two looks at signals, the seconds that each took, and how many may.
        self.pace, self.allowance = (1, math.inf), 1
        self._is_as_restored = self._has_warned_of_nan = False

    def tell(self, message: str) -> None:
        log.log(self.options.notice_level, "%s", message)

    @cached_property
    def _setter(self) -> Any:
        # It imports PyYAML, which most runs of a .params file never need.
        from petapy.engine.setting import Setter

        return Setter(self.model, self.stepper, self.folder.set_values)

    def set(self, changes: Mapping[str, object]) -> None:
        """Change parameters between steps: all of them, or none. Every rank must call this."""
        self.require_whole()
        self._setter.set(changes)
        self._is_as_restored = False

    def __getitem__(self, name: str) -> Any:
        components = self.context.components
        if name not in components:
            raise KeyError(f"the model has no object {name!r}{suggestion_or_choices(str(name), components)}")
        return components[name]

    @property
    def time(self) -> float:
        return self.context.time

    @property
    def steps_done(self) -> int:
        return self.context.step

    @property
    def steps_left(self) -> int:
        """Until stopTime, to within rounding."""
        return max(0, math.ceil((self.settings.stopTime - self.time) / self.settings.dt - 0.5))

    def start(self, before_writing: Callable[[], None] = lambda: None) -> Self:
        """`before_writing` is called when nothing can refuse the run any more, and nothing has been changed yet."""
        began, options = time.perf_counter(), self.options
        if options.writes_output:
            self.folder.reserve(is_resumed=isinstance(options.restart, str))
        self._open_backend()
        with self.model.blaming_plugins():
            for component in self.model.components:
                component.initialize()
            for component in self.model.components:
                component.initialized()
            self.restarted_from = self._find_restart()
            self._restore() if self.restarted_from else self._begin()
            if options.writes_output:
                is_resumed = isinstance(options.restart, str)
                start = Start(self.restarted_from, is_resumed, options.overwrite, self.is_successor)
                if self.folder.begin(start, self._entries(), before_writing) and self.restarted_from:
                    self.saved, self._is_as_restored = (self.restarted_from, self.time), True
            if not self.restarted_from:
                self.stepper.observe_start()
        self.timers["start-up"] = time.perf_counter() - began
        return self

    def _open_backend(self) -> None:
        backend = self.context.backend = Placement(self.model, self.options.backend).open()
        backend.switched_off.update(self.options.switched_off)
        self.folder.backend = label_of(backend, self.options.backend)
        if self.options.world.rank == 0:
            backend.announce = partial(log.info, "%s")
        self.context.host_memory = total_host_memory() // self.options.world.local_size
        if isinstance(backend, HostBackend):
            message = shortage(self.model, self.context.host_memory)
        elif message := shortage(self.model, backend.free_memory(), "GPU memory"):
            message += ", or run with --backend cpu"
        if message:
            raise self.settings.mistake(message)
        self._warn(load_values(self.model))
        if not self.context.quantities.plans_hold:  # an equation was traced before its values were known
            self.stepper.forget_plans()
        for component in self.model.components:
            component.attach()
        backend.expected_ops = partial(optimized, busiest_step(self.model), self.options.switched_off)

    def _warn(self, problems: Iterable[Problem]) -> None:
        for problem in problems if self.context.ranks.everyone.leads else ():
            log.warning("%s", problem)

    def _find_restart(self) -> Path | None:
        restart = self.options.restart
        if isinstance(restart, str):
            return latest_checkpoint(self.context, self.folder.holdings, required=restart == "latest")
        if restart:
            store.check(self.context, restart)
        return restart

    def _begin(self) -> None:
        if source := self.settings.initializeFromCheckpointDir:
            folder = self.context.document.find(source)
            store.check(self.context, folder)
            borrowers = [x for x in self.model.components if x.is_borrower]
            entries = [(owner, entry) for owner in borrowers for entry in owner.state() if entry.borrowed]
            if not entries:
                message = "none of the objects with initializeFromCheckpointFlag has a state to take from it"
                raise self.settings.mistake(message, "initializeFromCheckpointDir")
            store.load(self.context, entries, folder, borrowing=True)
            for owner in borrowers:
                owner.loaded()
        self._settle_first_weights()
        self._fill_margins()

    def _settle_first_weights(self) -> None:
        """Copy and normalise them."""
        due = frozenset([START])
        self.context.run(optimized(weight_ops(self.model, due), self.options.switched_off))
        for connection in self.model.connections:
            connection.after_steps(due, np.zeros(1))

    def _restore(self) -> None:
        context, folder = self.context, self.restarted_from
        assert folder
        record = find_record(folder)
        before = context.document.recorded if record and is_petapys(record) else None
        changed = list(changes(before or [], self.model.record))
        renewal = Renewal(context, changed)
        if self.settings.suppressNonplasticCheckpoints or renewal.has_weights:
            self._settle_first_weights()
        renewal.remember()
        context.time, context.step = read_clock(folder / context.ranks.cell_folder)
        context.quantities.refresh()
        if saved := read_set_values(record, with_arrays=True):
            self._setter.restore(saved, Location(str(shown(folder))))
        store.load(context, self._entries(), folder)
        for component in self.model.components:
            component.loaded()
        applied = renewal.apply()
        self._warn(overridden(context, [change for change in changed if change not in applied]))
        for component in self.model.components:
            component.restored()
        self._fill_margins()
        for probe in sorted(self.model.probes, key=lambda probe: probe.depth):
            if isinstance(probe, ValueProbe):
                probe.reevaluate()
        store.load(context, self._probe_values(), folder)

    def _probe_values(self) -> store.Entries:
        """If parameters were set after the last step, evaluating the probes again would not give that step's values."""
        for probe in self.model.probes if self.folder.set_values else ():
            if isinstance(probe, ValueProbe):
                name = f"{probe.name}_lastValue"
                yield probe, small_field(name, self.context, probe.value, per_element=True, optional=True)

    def _fill_margins(self) -> None:
        activities = [layer.published for layer in self.model.layers]
        self.context.run([op for x in activities for lag in range(x.levels) for op in x.margin_ops(lag)])

    def _entries(self) -> store.Entries:
        name, phases = self.settings.group.name, max(self.model.phases, default=0) + 1
        own = [
            attribute(f"{name}_nextProgressTime", self, "next_progress_time"),
            Numbers(f"{name}_IdleCounts", np.int32, lambda: np.zeros(phases), None, optional=True),
            *self.checkpoints.state(),
        ]
        yield from ((self.settings, entry) for entry in own)
        yield from ((owner, entry) for owner in self.model.components for entry in owner.state())
        yield from self._probe_values()

    def coming_times(self, most: int) -> np.ndarray:
        """The times of up to `most` further steps before stopTime."""
        dt = self.settings.dt
        times = self.settings.step_times.after(self.time, most)
        return times[: np.searchsorted(np.append(self.time, times[:-1]), self.settings.stopTime - dt / 2)]

    @cached_property
    def disk(self) -> space.DiskWatch | None:
        """Every rank must ask for it."""
        if not self.options.writes_output:
            return None
        return space.DiskWatch(
            self.context, len(self.model.outputs.paths()), store.size_on_disk(self.context, self._entries())
        )

    def warn_of_excess(self) -> None:
        if self.options.writes_output and self.context.ranks.everyone.leads:
            self._warn(space.excess(self.context, state_bytes(self.model)))

    def require_whole(self) -> None:
        if not self.stepper.is_whole:
            raise PetapyError(
                "the column was interrupted in the middle of a step, so it cannot go on. "
                "Load the model again, with restart= or resume=True if there is a checkpoint"
            )

    def step(self, count: int = 1) -> None:
        """Advance, whatever stopTime says. No checkpoint is written."""
        try:
            self.take_steps(count)
        except Stalled as stalled:
            raise stalled.reason from None

    def take_steps(self, count: int) -> None:
        """Raises Stalled, with the state whole and its output written, if a step cannot get its input."""
        self.require_whole()
        self.folder.note_stepping()
        began, self._is_as_restored = time.perf_counter(), False
        try:
            with self.model.blaming_plugins():
                for done in range(0, count, 16 * RECORD_STEPS):
                    self._advance(min(count - done, 16 * RECORD_STEPS))
                self.stepper.flush()
        finally:
            self.timers["steps"] += time.perf_counter() - began

    def _advance(self, steps: int) -> None:
        time_before, steps_before = self.time, self.steps_done
        try:
            self.stepper.advance(steps)
        finally:
            # PetaVision's checkpoints record when its next progress message is due.
            mark, interval = self.next_progress_time, self.settings.progressInterval
            taken = self.steps_done - steps_before
            for now in [time_before, *self.settings.step_times.after(time_before, taken).tolist()][:taken]:
                if now >= mark:
                    mark += interval
            self.next_progress_time = mark

    def save(self, *, rotates: bool, is_last: bool = False) -> None:
        """Write the run's own checkpoint of this step, unless the state is not finite. Every rank must call this."""
        target = self.checkpoints.folder() if self.options.writes_output else None
        if not (target or is_last):
            return
        self.require_whole()
        self.stepper.flush()
        if spoilt := self._not_finite():
            self.stepper.has_failed = True
            if is_last or self.settings.errorOnNotANumber:
                raise PetapyError(f"{spoilt}, so it is not saved. Lower the time step or the learning rate")
            if not self._has_warned_of_nan and self.context.ranks.everyone.leads:
                log.warning("%s. No checkpoint is written while that lasts", spoilt)
            self._has_warned_of_nan = True
        elif target:
            if not (self._is_as_restored and self.saved and self.saved[0].resolve() == target.resolve()):
                self._write(target)
            self.folder.note_saved(target, rotates=rotates)
            self.saved = target, self.time

    def checkpoint(self, target: Path) -> None:
        """Write a checkpoint where the user wants it. Every rank must call this."""
        self.require_whole()
        self.stepper.flush()
        spoilt = self._not_finite()
        if spoilt and self.context.ranks.everyone.led(partial(is_checkpoint, target)):
            raise PetapyError(f"{spoilt}, so it does not replace {shown(target)}. Choose a new folder")
        self._write(target, is_good=not spoilt)
        if not spoilt:
            self.folder.note_saved(target, rotates=False)

    def _not_finite(self) -> str:
        owner = store.not_finite(self.context, self._entries())
        return owner and f"{owner}: its state holds NaN or infinity at t = {self.time:.15g}"

    def _write(self, target: Path, *, is_good: bool = True) -> None:
        began = time.perf_counter()
        timers = timers_text(self.settings.group.name, self.timers)
        had_failed, self.stepper.has_failed = self.stepper.has_failed, True
        self.folder.save(target, self._entries(), timers, is_good=is_good)
        self.stepper.has_failed = had_failed
        self.timers["checkpoints"] += time.perf_counter() - began

    def release_folder(self) -> None:
        self.folder.close(in_good_order=self.stepper.is_whole and not self.stepper.has_failed)

    def close(self) -> None:
        """Give back threads, memory and folders. Every step has been written already."""
        try:
            for component in self.model.components:
                component.close()
        finally:
            try:
                self.release_folder()
            finally:
                if hasattr(self.context, "backend"):  # it may never have started
                    self.context.backend.close()
