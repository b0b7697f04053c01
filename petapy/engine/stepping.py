"""Advance a model in stretches: runs of steps with the same ops, which the back end replays on its own."""

import time
from collections.abc import Collection
from functools import cached_property

import numpy as np

from petapy.backends.base import Program
from petapy.backends.host import HostBackend
from petapy.core.records import RECORD_STEPS, Steps
from petapy.core.schedules import START, Due, WriteClock
from petapy.engine.building import BuiltModel
from petapy.engine.plan import relisting_ops, start_ops, step_ops
from petapy.errors import DataError, PetapyError
from petapy.ir.rewrites import optimized


class Stalled(Exception):
    """A step could not get its input, on some rank. All ranks are whole, at the step before."""

    def __init__(self, reason: Exception) -> None:
        self.reason = reason


class Stepper:
    """`switched_off` names rewrites, "stretches" to run one step at a time, or "backlog" to write at once."""

    def __init__(self, model: BuiltModel, switched_off: Collection[str] = ()) -> None:
        self.model, self.context, self.switched_off = model, model.context, switched_off
        self.collect_schedules()
        self._programs: dict[Due, Program] = {}
        self.planning_seconds = 0.0
        # The stretches whose records have not been read.
        self._unread: list[tuple[Due, np.ndarray]] = []
        self._unread_steps = 0
        # False from the first change of a stretch until its last, and so for good after an exception in between.
        self.is_whole = True
        # Whether the latest steps went wrong, as by NaN, or could not be saved.
        self.has_failed = False

    def collect_schedules(self) -> None:
        self._schedules = list(dict.fromkeys(s for x in self.model.components for s in x.schedules()))

    def forget_plans(self) -> None:
        """A parameter has changed in a way that the planned steps cannot follow."""
        self.context.quantities.forget_plans()
        self._programs.clear()
        self.context.backend.expected_ops = tuple
        self.collect_schedules()

    def _due_at(self, time: float) -> Due:
        return frozenset(schedule for schedule in self._schedules if schedule.due(time))

    def observe_start(self) -> None:
        """Write the output of time 0."""
        due = self._due_at(0.0) | {START}
        self.context.run(optimized(start_ops(self.model, due), self.switched_off))
        self._finish(due, np.zeros(1))

    def advance(self, steps: int) -> None:
        """The output is complete only after `flush`."""
        self.has_failed = False
        runs_ahead = not isinstance(self.context.backend, HostBackend)
        self.context.backlog.defers = runs_ahead and "backlog" not in self.switched_off
        longest = min([RECORD_STEPS, *(recorder.room for recorder in self.context.recorders)])
        while steps > 0:
            due, times = self._next_stretch(min(steps, longest))
            if self._unread_steps + len(times) > RECORD_STEPS:
                self._read_records()
            self._run(due, times)
            steps -= len(times)

    def _next_stretch(self, most: int) -> tuple[Due, np.ndarray]:
        first = self.context.settings.step_times.next(self.context.time)
        due = self._due_at(first)
        if most == 1 or any(schedule.needs_host for schedule in due) or "stretches" in self.switched_off:
            return due, np.array([first])
        times = self.context.settings.step_times.after(self.context.time, most)
        differs = np.zeros(most, bool)
        for schedule in self._schedules:
            differs |= schedule.due(times) != (schedule in due)
        return due, times[: differs.argmax() or most]

    def _program(self, due: Due) -> Program:
        key = frozenset(schedule for schedule in due if not isinstance(schedule, WriteClock))
        if key not in self._programs:
            began = time.perf_counter()
            ops = optimized(step_ops(self.model, key), self.switched_off)
            self._programs[key] = self.context.spike_exchange.bind(ops)
            self.planning_seconds += time.perf_counter() - began
        return self._programs[key]

    @cached_property
    def _relist(self) -> Program | None:
        ops = relisting_ops(self.model)
        return self.context.backend.bind(ops) if ops else None

    def _prepare(self, due: Due, times: np.ndarray) -> None:
        reason, everyone = None, self.context.ranks.everyone
        try:
            for component in self.model.components:
                component.prepare_steps(due, times)
        except Exception as error:
            reason = error
        may_have_failed = not everyone.is_alone and any(schedule.needs_host for schedule in due)
        if may_have_failed and everyone.combine(np.array([float(reason is not None)]), "max")[0]:
            first = next(filter(None, everyone.gather_all(reason and (str(reason) or repr(reason)))))
            reason = reason or DataError(first)
        if reason:
            self.flush()
            raise Stalled(reason)

    def _run(self, due: Due, times: np.ndarray) -> None:
        context, program = self.context, self._program(due)
        self._prepare(due, times)
        self.is_whole = False
        for recorder in context.recorders:
            recorder.before_steps(context.step + 1, len(times))
        for component in self.model.components:
            component.before_steps(due, times)
        for field, of_times in (*context.per_step_inputs, *context.quantities.rings):
            values = np.broadcast_to(of_times(times), times.shape).astype(field.dtype)
            context.backend.write_steps(field, context.step + 1, values.reshape(-1, *field.shape))
        if self._relist:
            self._relist(context.step, 1)
        program(context.step + 1, len(times))
        context.backlog.steps_queued(len(times))
        context.step, context.time = context.step + len(times), float(times[-1])
        for component in self.model.components:
            component.after_steps(due, times)
        self._finish(due, times)

    def _finish(self, due: Due, times: np.ndarray) -> None:
        self._unread.append((due, times))
        self._unread_steps += len(times)
        for recorder in self.context.recorders:
            recorder.passed(self.context.step, times)
        for component in self.model.components:
            component.write_output(due)
        for schedule in due:
            schedule.passed()
        self.is_whole = True
        if any(schedule.needs_records for schedule in due):
            self._read_records()

    def flush(self) -> None:
        """Write all output of the steps so far."""
        self.context.backlog.defers = False
        self._write_waiting()
        self._read_records()

    def _write_waiting(self) -> None:
        was_whole, self.is_whole = self.is_whole, False
        for recorder in self.context.recorders:
            recorder.flush()
        self.context.backlog.clear()
        self.is_whole = was_whole

    def _read_records(self) -> None:
        """Read the records of the steps so far: write their lines and frames, and sound their alarms."""
        if not self._unread:
            return
        self.is_whole = False
        unread, self._unread, self._unread_steps = self._unread, [], 0
        times = np.concatenate([times for _, times in unread])
        steps = Steps(self.context.step + 1 - len(times), times, [(due, len(times)) for due, times in unread])
        # A recorder may wait until it is full, but not for an alarm that only one rank hears.
        for recorder in self.context.recorders if not self.context.ranks.everyone.is_alone else ():
            recorder.flush()
        for component in self.model.components:
            component.flush(steps)
        self.is_whole = self.has_failed = True
        immediate = [failure for failure in self.context.failures if failure.is_immediate]
        self.context.failures[:] = [failure for failure in self.context.failures if not failure.is_immediate]
        if immediate:
            self._write_waiting()
            raise PetapyError(immediate[0].message)
        self._sound_alarms(steps)
        self.has_failed = False

    def _sound_alarms(self, steps: Steps) -> None:
        raised = []
        for order, alarm in enumerate(self.context.alarms):
            if not alarm.has_sounded:
                flags = self.context.backend.read_steps(alarm.flags, steps.first, len(steps.times))
                raised += [(step, alarm.phase, order, b) for step, b, *_ in np.argwhere(flags)[:1]]
        for step, _, order, element in sorted(raised):
            self._write_waiting()
            alarm = self.context.alarms[order]
            alarm.sound(float(steps.times[step]), int(element))
            alarm.has_sounded = True
