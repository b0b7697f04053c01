"""Random sequences of commands, against a model of what each folder should then hold."""

import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from petapy import open_run
from petapy.engine.simulation import Simulation
from tests.support.counting import COUNTING, count, numbered, saved_times, shelves, sums
from tests.support.failing import Killed
from tests.support.running import contents, write_model

INTERVAL = 2


@dataclass
class Expected:
    """One run: the value of each frame, the scale in its record, and the steps of its checkpoints."""

    scale: int
    values: list = field(default_factory=lambda: [0])
    saved: set = field(default_factory=set)
    is_finished: bool = False

    def cut_to(self, step, scale):
        return Expected(scale, self.values[: step + 1], {x for x in self.saved if x <= step})

    def go_on(self, stop, is_numbered, is_killed):
        start = len(self.values) - 1
        self.values += [self.values[-1] + self.scale * steps for steps in range(1, stop - start + 1)]
        if is_numbered:
            self.saved |= {step for step in range(start, stop) if step % INTERVAL == 0}
        if not is_killed:
            self.saved = {*self.saved, stop} if is_numbered else {stop}
        self.is_finished = not is_killed
        return self


class Histories(RuleBasedStateMachine):
    """In a sweep, a kill comes in the first run, so that the second is left behind."""

    def __init__(self, output_format, is_sweep, is_numbered):
        super().__init__()
        self.work = Path(tempfile.mkdtemp())
        self.is_numbered, self.scale = is_numbered, 1
        self.settings = {
            "outputFormat": output_format,
            "checkpointIndexWidth": 2,
            **numbered(interval=INTERVAL),
        }
        self.settings = self.settings if is_numbered else {"outputFormat": output_format}
        self.folders = (
            [self.work / f"out/paramsweep_{n}" for n in range(2)] if is_sweep else [self.work / "out"]
        )
        write_model(self.work, COUNTING + "sweeps: {column.nx: [1, 2]}" * is_sweep)
        self.runs = dict.fromkeys(self.folders)
        self.superseded = set()
        # The finished runs that nobody asked to delete.
        self.kept = {folder: [] for folder in self.folders}

    def teardown(self):
        shutil.rmtree(self.work)

    def command(self, *words, stop, is_killed=False):
        take_steps = Simulation.take_steps

        def dying(column, steps):
            take_steps(column, steps)
            if column.steps_done == stop:
                column.stepper.is_whole = False
                raise Killed

        try:
            with mock.patch.object(Simulation, "take_steps", dying if is_killed else take_steps):
                return count(self.work, *words, stopTime=stop, Gain__scale=self.scale, **self.settings)
        except Killed:
            return 0

    def give_way(self, folder, overwrite):
        if (run := self.runs[folder]) and run.is_finished and not overwrite:
            self.kept[folder].append(run)
        self.superseded.discard(folder)

    def assert_refused(self, *words, stop):
        before = contents(self.work)
        assert self.command(*words, stop=stop) == 1
        assert contents(self.work) == before

    @rule(scale=st.integers(1, 9))
    def change_a_parameter(self, scale):
        self.scale = scale

    @rule(stop=st.integers(1, 5), overwrite=st.booleans(), is_killed=st.booleans())
    def run(self, stop, overwrite, is_killed):
        if self.is_numbered and not overwrite and any(self.runs.values()):
            if all(self.runs.values()):
                self.assert_refused(stop=stop)
            return
        assert self.command(*["--overwrite"] * overwrite, stop=stop, is_killed=is_killed) == 0
        self.superseded = {folder for folder in self.folders if self.runs[folder]}
        for folder in self.folders[: 1 if is_killed else None]:
            self.give_way(folder, overwrite)
            self.runs[folder] = Expected(self.scale).go_on(stop, self.is_numbered, is_killed)

    @rule(more=st.integers(1, 3), is_killed=st.booleans())
    def resume(self, more, is_killed):
        current = {folder: run for folder, run in self.runs.items() if run and folder not in self.superseded}
        stop = more + max((len(run.values) for run in current.values()), default=0)
        assert self.command("--resume", stop=stop, is_killed=is_killed) == 0
        for folder in self.folders[: 1 if is_killed else None]:
            if (run := current.get(folder)) and run.saved:
                run = run.cut_to(max(run.saved), self.scale)
            else:
                self.give_way(folder, overwrite=False)
                run = Expected(self.scale)
            self.runs[folder] = run.go_on(stop, self.is_numbered, is_killed)

    @precondition(lambda self: self.is_numbered and self.runs[self.folders[0]])
    @rule(choice=st.integers(0, 9), more=st.integers(1, 3), overwrite=st.booleans(), is_killed=st.booleans())
    def branch(self, choice, more, overwrite, is_killed):
        folder, run = self.folders[0], self.runs[self.folders[0]]
        step = sorted(run.saved)[choice % len(run.saved)]
        checkpoint = self.work / "out/saved" / folder.relative_to(self.work / "out") / f"Checkpoint{step:02d}"
        assert (
            self.command(
                "-c", checkpoint, *["--overwrite"] * overwrite, stop=step + more, is_killed=is_killed
            )
            == 0
        )
        if step < max(run.saved):
            self.give_way(folder, overwrite)
        self.runs[folder] = run.cut_to(step, self.scale).go_on(step + more, self.is_numbered, is_killed)

    @precondition(lambda self: all(self.runs.values()))
    @rule(overwrite=st.booleans())
    def dry_run(self, overwrite):
        before = contents(self.work)
        assert self.command("-n", *["--overwrite"] * overwrite, stop=9) == 0
        assert contents(self.work) == before

    @invariant()
    def the_record_describes_the_files_beside_it(self):
        for folder, run in self.runs.items():
            if run:
                opened = open_run(folder)
                assert opened.parameters["Gain"]["scale"] == run.scale
                assert opened.parameters["column"]["stopTime"] == len(run.values) - 1
                assert (sums(folder), saved_times(folder)) == (run.values, sorted(run.saved))
                neurons = opened["Sum"].values[0].size
                assert opened["Norm"].values[:, 0].tolist() == [neurons * x for x in run.values]
                assert [x["Sum_A"].values[0].max() for x in opened.checkpoints] == [
                    run.values[x] for x in sorted(run.saved)
                ]

    @invariant()
    def nothing_finished_is_lost_unless_asked(self):
        for folder, runs in self.kept.items():
            found = iter(
                (sums(x), open_run(x).parameters["Gain"]["scale"], saved_times(x)[-1:])
                for x in shelves(folder)
            )
            assert all((run.values, run.scale, [max(run.saved)]) in found for run in runs)


@pytest.mark.slow
@pytest.mark.parametrize("output_format", ["pvp", "hdf5"])
@pytest.mark.parametrize("is_sweep", [False, True])
@pytest.mark.parametrize("is_numbered", [False, True])
def test_any_history_keeps_what_was_finished(output_format, is_sweep, is_numbered):
    quick = settings(
        max_examples=int(os.environ.get("PETAPY_HISTORIES", "6")),
        stateful_step_count=8,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Histories(output_format, is_sweep, is_numbered), settings=quick)
