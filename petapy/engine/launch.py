"""The one way from a model to a simulation that is ready to step, for the command line and for Python alike."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from petapy.core.settings import ColumnSettings
from petapy.engine.building import column_settings
from petapy.engine.options import Restart, RunOptions
from petapy.engine.simulation import Simulation
from petapy.errors import Findings, PetapyError
from petapy.modelfile.document import Document
from petapy.modelfile.runs import runs_of
from petapy.paths import shown
from petapy.storage import sweep_folders
from petapy.storage.holdings import Holdings
from petapy.storage.inventory import path_of
from petapy.storage.record import changes, free_last_checkpoint
from petapy.storage.restarts import with_inheritance
from petapy.storage.run_folder import recover
from petapy.storage.sources import files_named

log = logging.getLogger("petapy")


class Launcher:
    """The runs that one model asks for. Every rank must make the same calls.

    Only rank 0 calls `read`, since a Lua model is a program. `show_warnings` gets those of each check.
    """

    def __init__(
        self,
        read: Callable[[Findings], Document],
        options: RunOptions,
        show_warnings: Callable[[Findings], None],
    ) -> None:
        self.options, self._show_warnings = options, show_warnings
        self._findings = Findings()

        def plan() -> tuple[Document, list[Document], Findings]:
            try:
                document = read(self._findings)
                free_last_checkpoint(document)
                return document, runs_of(document, options.output, options.seed), self._findings
            finally:
                show_warnings(self._findings)

        self.document, self._runs, self._findings = options.world.led(plan)
        self._inputs: set[Path] = set()
        self._has_begun = False

    @cached_property
    def _members(self) -> list[ColumnSettings]:
        """The settings of each run, if they have no mistakes."""
        return list(filter(None, map(column_settings, self._runs)))

    def runs(self) -> list[int]:
        """The numbers of those to do. A sweep is checked whole first."""
        if not self.document.sweeps:
            return [0]
        for run in self._runs:
            with closing(self._build(run, self.options, self._findings)) as simulation:
                self._inputs |= {file.path for file in files_named(simulation.context)}
        return self.options.world.led(self._choose_members)

    def _choose_members(self) -> list[int]:
        restart, members = self.options.restart, self._members
        if isinstance(restart, Path):
            owners = [n for n, member in enumerate(members) if restart.resolve() in Holdings(member).own]
            if owners:
                log.info("%s is of run %d of the sweep, so only that run goes on", restart, owners[0])
                return owners[:1]
        elif restart:
            sweep_folders.refuse_renumbering(members)
        return list(range(len(members)))

    def _build(self, run: Document, options: RunOptions, found: Findings) -> Simulation:
        findings = Findings(list(found.errors), list(found.warnings))
        try:
            return Simulation(run, findings, options)
        finally:
            if options.world.rank == 0:
                self._show_warnings(findings)

    def build(self, number: int) -> Simulation:
        """A run's simulation, checked but not started. No folder has been touched."""
        run, restart, is_successor, findings = self.options.world.led(
            partial(self._relate, self._runs[number])
        )
        simulation = self._build(run, replace(self.options, restart=restart), findings)
        simulation.is_successor = is_successor
        swept = {(sweep.group, sweep.parameter) for sweep in self.document.sweeps}
        for change in (
            changes(run.recorded or [], simulation.model.record) if isinstance(restart, str) else ()
        ):
            if change[:2] in swept:
                raise PetapyError(
                    f"{shown(simulation.settings.output_folder)} holds another run of the sweep: {change}. "
                    "Put the sweep's values back, or name that run's checkpoint with -c to change it"
                )
        return simulation

    def _relate(self, run: Document) -> tuple[Document, Restart, bool, Findings]:
        """Settle where a run starts, and what it keeps from there."""
        restart, findings = self.options.restart, Findings(list(self._findings.errors))
        settings = column_settings(run) if restart or self.options.writes_output else None
        if settings is None:
            return run, restart, False, findings
        recover(settings, restart if isinstance(restart, Path) else None)
        if not isinstance(restart, str):
            return (
                with_inheritance(run, [restart] if restart else [], False, findings),
                restart,
                False,
                findings,
            )
        holdings = Holdings(settings)
        if not (holdings.run and holdings.run.is_superseded):
            return with_inheritance(run, holdings.resumable(), True, findings), restart, False, findings
        origins = [path_of(holdings.folder, holdings.run.origin)] if holdings.run.origin else []
        return with_inheritance(run, origins, False, findings), next(iter(origins), None), True, findings

    def start(self, simulation: Simulation, numbers: list[int], before_writing: Callable[[], None]) -> None:
        """`numbers` are the runs that are still to come. `before_writing` is called once nothing can refuse the run."""

        def begin() -> None:
            before_writing()
            restart = self.options.restart
            if numbers and not (self._has_begun or isinstance(restart, str)):
                self.options.world.led(partial(self._give_up_earlier_sweep, simulation, numbers, restart))
            self._has_begun = True

        simulation.start(begin)

    def _give_up_earlier_sweep(self, simulation: Simulation, numbers: list[int], origin: Path | None) -> None:
        later = [self._members[number] for number in numbers]
        others = [member for member in later if member.output_folder != simulation.settings.output_folder]
        sweep_folders.supersede(others, origin, self.options.overwrite)
        for folder in sweep_folders.strays(self._members):
            if not any(
                path.is_relative_to(folder.resolve()) for path in [*self._inputs, *filter(None, [origin])]
            ):
                sweep_folders.set_aside(folder, simulation.tell)


def launch(
    read: Callable[[Findings], Document],
    options: RunOptions,
    prepare: Callable[[Simulation], None] = lambda _: None,
) -> Simulation:
    """A started simulation of a model that has no sweep. `prepare` gets it before it reads its data."""
    launcher = Launcher(read, options, _log_warnings)
    if sweeps := launcher.document.sweeps:
        swept = ", ".join(f"{sweep.group}.{sweep.parameter}" for sweep in sweeps)
        raise PetapyError(
            f"{launcher.document.source} sweeps {swept}, but a column is one run. Choose values with `set`"
        )
    simulation = launcher.build(0)
    try:
        prepare(simulation)
        launcher.start(simulation, [], lambda: None)
    except BaseException:
        simulation.close()
        raise
    return simulation


def _log_warnings(findings: Findings) -> None:
    for warning in findings.warnings:
        log.warning("%s", warning)
    findings.warnings.clear()
