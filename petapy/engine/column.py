"""The HyPerCol: a model brought to life."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from petapy.backends.host import HostBackend
from petapy.engine.building import Model, build_model
from petapy.engine.checkpoints import store
from petapy.engine.checkpoints.folders import Workshop, is_complete
from petapy.engine.checkpoints.policy import CheckpointPolicy
from petapy.engine.locking import FolderLocks, require_writable
from petapy.engine.memory import shortage
from petapy.engine.options import RunOptions
from petapy.engine.plan import weight_ops
from petapy.engine.record import lock_and_write_record, record_texts
from petapy.engine.rewrites import optimized
from petapy.engine.stepping import Stepper, coming_times
from petapy.errors import Findings, PetapyError, suggestion
from petapy.io.recording import split_member
from petapy.model.records import RECORD_STEPS
from petapy.model.schedules import START
from petapy.model.state import Numbers, attribute
from petapy.parallel.resources import free_host_memory
from petapy.params.checking import parameters_of
from petapy.params.document import Document
from petapy.params.schema import InputPath
from petapy.probes.base import ValueProbe


class HyPerCol:
    """Making one checks the model. `start` takes memory and reads the data, and only then touches any folder."""

    def __init__(self, document: Document, findings: Findings, options: RunOptions | None = None) -> None:
        self.options = options = options or RunOptions()
        self.model: Model = build_model(
            document,
            findings,
            arrange=options.arrange,
            writes_output=options.writes_output,
            extra_keywords=options.extra_keywords,
        )
        self.context, self.settings = self.model.column, self.model.column.settings
        self.checkpoints = CheckpointPolicy(self.context)
        self.restarted_from: Path | None = None
        self.restart_step = 0
        self.next_progress_time = 0.0
        # Wall-clock seconds by activity.
        self.timers = dict.fromkeys(["start-up", "steps", "checkpoints"], 0.0)
        self._stepper = Stepper(self.model, options.switched_off)
        self._locks = FolderLocks()

    def __getitem__(self, name: str) -> Any:
        components = self.context.components
        if name not in components:
            raise KeyError(f"the model has no object {name!r}{suggestion(str(name), components)}")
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
        """`before_writing` is the last chance to raise and leave existing output as it is."""
        began, context = time.perf_counter(), self.context
        self._open_backend()
        with self.model.blaming_plugins():
            for component in self.model.components:
                component.initialize()
            for component in self.model.components:
                component.initialized()
            self.restarted_from = self._find_restart()
            self._restore() if self.restarted_from else self._begin()
            before_writing()
            if context.outputs.enabled:
                self._open_outputs()
            if not self.restarted_from:
                self._stepper.observe_start()
        self.timers["start-up"] = time.perf_counter() - began
        return self

    def _open_backend(self) -> None:
        backend = self.context.backend = self.options.backend.open()
        backend.announce = self.options.announce
        on_host = free_host_memory() // self.options.ranks_on_host
        if message := shortage(
            self.model, on_host if isinstance(backend, HostBackend) else backend.free_memory()
        ):
            raise self.settings.mistake(message)
        for component in self.model.components:
            component.attach()

    def _find_restart(self) -> Path | None:
        restart = self.options.restart
        if restart is None:
            return None
        everyone = self.context.ranks.everyone
        if not isinstance(restart, Path):
            workshop = self.checkpoints.workshop()
            if workshop and workshop.folder.exists() and everyone.leads:
                self._locks.take(workshop.folder, workshop.parent)
                workshop.recover()
            return self.checkpoints.latest(required=restart == "latest")
        # The checkpoint may belong to another run that is still going, so it is left alone unless it must be.
        workshop = Workshop.beside(restart)
        if everyone.leads and workshop.is_moving(restart):
            self._locks.take(workshop.folder, workshop.parent)
            workshop.recover()
            self._locks.release()
        everyone.meet()
        store.check(self.context, restart)
        return restart

    def _begin(self) -> None:
        if source := self.settings.initializeFromCheckpointDir:
            folder = self.context.document.find(source)
            store.check(self.context, folder)
            borrowers = [
                x for x in self.model.components if getattr(x, "initializeFromCheckpointFlag", False)
            ]
            entries = [(owner, entry) for owner in borrowers for entry in owner.state() if entry.borrowed]
            store.load(self.context, entries, folder, borrowing=True)
            for owner in borrowers:
                owner.restored()
        due = frozenset([START])
        self.context.run(optimized(weight_ops(self.model, due), self.options.switched_off))
        for connection in self.model.connections:
            connection.after_steps(due, np.zeros(1))
        self._fill_margins()

    def _restore(self) -> None:
        context, folder = self.context, self.restarted_from
        assert folder
        context.time, context.step = store.read_clock(folder / context.ranks.cell_folder)
        self.restart_step = context.step
        store.load(context, self._entries(), folder)
        for component in self.model.components:
            component.restored()
        self._fill_margins()
        for probe in sorted(self.model.probes, key=lambda probe: probe.depth):
            if isinstance(probe, ValueProbe):
                probe.reevaluate()

    def _fill_margins(self) -> None:
        activities = [layer.published for layer in self.model.layers]
        self.context.run([op for x in activities for lag in range(x.levels) for op in x.margin_ops(lag)])

    def _open_outputs(self) -> None:
        context = self.context
        earlier = [] if self.restarted_from else self.checkpoints.complete_numbered()
        if earlier and not self.options.overwrite:
            raise PetapyError(
                f"{self.checkpoints.parent} holds checkpoints of an earlier run, up to {earlier[0].name}. "
                "Continue that run with --resume, or replace it with --overwrite"
            )
        self._refuse_to_overwrite_inputs()
        context.outputs.check_resumable(self.time)
        if context.ranks.everyone.leads:
            self._locks.take(self.settings.output_folder)
            self._take_checkpoint_folder(earlier)
            lock_and_write_record(self.model, self._locks)
        context.ranks.everyone.meet()
        context.outputs.open(self.time if self.restarted_from else None)

    def _take_checkpoint_folder(self, to_delete: list[Path]) -> None:
        workshop, first, source = self.checkpoints.workshop(), self.checkpoints.folder(), self.restarted_from
        if not (workshop and first):
            return
        self._locks.take(workshop.folder, first)
        workshop.recover()
        for folder in reversed(to_delete):
            workshop.delete(folder)
        if not self.checkpoints.mode:
            if first.exists():
                require_writable(first)
            is_continued = source and source.resolve() == first.resolve()
            workshop.mark_outdated(is_complete(first) and not is_continued)

    def _refuse_to_overwrite_inputs(self) -> None:
        written = {path.resolve() for path in self.context.outputs.paths() if path.exists()}
        for owner in self.model.components if written else []:
            for parameter, value in parameters_of(owner):
                if not (isinstance(parameter, InputPath) and value):
                    continue
                if self.context.document.find(split_member(value)[0]).resolve() in written:
                    raise owner.mistake(
                        f"{parameter.name} is {value}, which this run's output would overwrite. "
                        "Copy that file elsewhere, or choose another outputPath",
                        parameter.name,
                    )

    def _entries(self) -> store.Entries:
        name, phases = self.settings.group.name, max(self.model.phases, default=0) + 1
        own = [
            attribute(f"{name}_nextProgressTime", self, "next_progress_time"),
            Numbers(f"{name}_IdleCounts", np.int32, lambda: np.zeros(phases), None, optional=True),
            *self.checkpoints.state(),
        ]
        yield from ((self.settings, entry) for entry in own)
        yield from ((owner, entry) for owner in self.model.components for entry in owner.state())

    def coming_times(self, most: int) -> np.ndarray:
        """The times of up to `most` further steps before stopTime."""
        dt = self.settings.dt
        times = coming_times(self.time, dt, most)
        return times[: np.searchsorted(np.append(self.time, times[:-1]), self.settings.stopTime - dt / 2)]

    def step(self, count: int = 1) -> None:
        """Advance, whatever stopTime says. No checkpoint is written."""
        began = time.perf_counter()
        with self.model.blaming_plugins():
            for done in range(0, count, 16 * RECORD_STEPS):
                steps = min(count - done, 16 * RECORD_STEPS)
                self._count_progress(steps)
                self._stepper.advance(steps)
            self._stepper.flush()
        self.timers["steps"] += time.perf_counter() - began

    def _count_progress(self, steps: int) -> None:
        """PetaVision's checkpoints record when its next progress message is due."""
        mark, interval = self.next_progress_time, self.settings.progressInterval
        for now in [self.time, *coming_times(self.time, self.settings.dt, steps - 1).tolist()]:
            if now >= mark:
                mark += interval
        self.next_progress_time = mark

    def checkpoint(self, folder: Path) -> None:
        """Write a checkpoint of the present state. Every rank must call this."""
        began, workshop, visit = time.perf_counter(), Workshop.beside(folder), FolderLocks()
        self._stepper.flush()
        is_visit = self.context.ranks.everyone.leads and not self._locks.holds(workshop.folder)
        if is_visit:
            visit.take(workshop.folder, folder)
        try:
            if is_visit:
                workshop.recover()
            timers = "".join(f"{name}: {seconds:.3f} s\n" for name, seconds in self.timers.items())
            store.save(self.context, self._entries(), record_texts(self.model), timers, folder)
        finally:
            if is_visit:
                workshop.tidy()
                visit.release()
        self.timers["checkpoints"] += time.perf_counter() - began

    def close(self) -> None:
        """Give back threads, memory and folders. Every step has been written already."""
        try:
            for component in self.model.components:
                component.close()
            self.context.outputs.close()
        finally:
            if (workshop := self.checkpoints.workshop()) and self._locks.holds(workshop.folder):
                workshop.tidy()
            self._locks.release()
            if hasattr(self.context, "backend"):  # it may never have started
                self.context.backend.close()

    def flush(self) -> None:
        """Write all probe lines and frames that are still waiting."""
        self._stepper.flush()
