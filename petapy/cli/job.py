"""What `petapy run` does on each rank."""

import argparse
import contextlib
import logging
import os
import random
import shlex
import signal
from pathlib import Path
from typing import Any

from petapy.backends.choice import BackendChoice
from petapy.cli import run_arguments
from petapy.cli.console import console, show_error, show_warnings
from petapy.cli.model_arguments import read_given
from petapy.cli.progress import Progress
from petapy.cli.ranks import on_every_rank
from petapy.cli.signals import Signals
from petapy.engine.launch import Launcher
from petapy.engine.options import RunOptions
from petapy.engine.running import advance
from petapy.engine.simulation import Simulation
from petapy.errors import Findings, PetapyError
from petapy.modelfile.document import Document
from petapy.parallel.grid import Grid
from petapy.parallel.layout import LayoutRequest
from petapy.parallel.world import (
    World,
    is_under_open_mpi,
    launcher_words,
)
from petapy.paths import shown, user_path

log = logging.getLogger("petapy")


def run_job(arguments: argparse.Namespace) -> int:
    with Signals() as signals:
        console().on_closed = signals.output_closed
        return on_every_rank(lambda world: Job(arguments, world, signals).run())


class Job:
    def __init__(self, arguments: argparse.Namespace, world: World, signals: Signals) -> None:
        self.arguments, self.world, self.signals = arguments, world, signals
        self.speaks = world.rank == 0

    def say(self, message: str) -> None:
        if self.speaks:
            log.info("%s", message)

    def run(self) -> int:
        arguments = self.arguments
        run_arguments.complete(arguments)
        if arguments.log:
            path = user_path(arguments.log)
            console().log_to(path.with_stem(f"{path.stem}_{self.world.rank}") if self.world.rank else path)
        if arguments.require_return and self.speaks:
            with contextlib.suppress(EOFError):
                input("Press return to begin. ")
        launcher = Launcher(self._read, self._options(), show_warnings)
        with contextlib.chdir(user_path(arguments.directory or ".")):
            return self._run_all(launcher, launcher.runs())

    def _read(self, findings: Findings) -> Document:
        arguments = self.arguments
        document = read_given(arguments.params, arguments, findings, runs_commands=True)
        if arguments.shuffle is not None:
            others = document.groups[1:]
            document.groups[1:] = random.Random(arguments.shuffle).sample(others, len(others))
        return document

    def _options(self) -> RunOptions:
        arguments, world = self.arguments, self.world
        threads = arguments.threads or world.cores()
        device = run_arguments.device_of(arguments.devices, world.rank, world.size)
        cell = Grid(arguments.cell_batch or 0, arguments.cell_rows or 0, arguments.cell_columns or 0)
        restart: Any = "latest" if arguments.restart else "latest if any" if arguments.resume else None
        return RunOptions(
            backend=BackendChoice(arguments.backend, threads, device, world.local_rank, arguments.precision),
            output=arguments.output,
            seed=arguments.seed,
            restart=user_path(arguments.checkpoint) if arguments.checkpoint else restart,
            overwrite=arguments.overwrite,
            world=world,
            layout=LayoutRequest(
                arguments.batchwidth or 0,
                arguments.rows or 0,
                arguments.columns or 0,
                cell,
                arguments.neuronwidth or 0,
            ),
            notice_level=logging.INFO,
        )

    def _run_all(self, launcher: Launcher, numbers: list[int]) -> int:
        """A failed run of a sweep does not keep the others from running, unless ranks could be left waiting."""
        status = 0
        for index, number in enumerate(numbers):
            self.signals.obey_at_once()
            try:
                with contextlib.closing(launcher.build(number)) as simulation:
                    if self.arguments.dry_run:
                        self._dry_run(simulation)
                    elif stopped_by := self._run_one(launcher, simulation, numbers[index + 1 :]):
                        return status if stopped_by == signal.SIGUSR2 else 128 + stopped_by
            except PetapyError as error:
                if len(numbers) == 1 or self.world.size > 1:
                    raise
                show_error(error)
                status = 1
        return status

    def _dry_run(self, simulation: Simulation) -> None:
        folder = shown(simulation.settings.output_folder)
        simulation.warn_of_excess()
        if simulation.folder.record_dry_run():
            self.say(f"The model is valid. Its parameters are in {folder}")
        else:
            self.say(
                f"The model is valid. Its parameters were not written, since {folder} holds those of a run"
            )

    def _run_one(self, launcher: Launcher, simulation: Simulation, later: list[int]) -> signal.Signals | None:
        for layer in simulation.model.layers:
            if layer.is_fed_by_program:
                raise layer.mistake(
                    "only a Python program can feed it. For a file, give a PvpLayer or SpikeLayer an inputPath"
                )
        launcher.start(simulation, later, before_writing=self.signals.defer)
        self._introduce(simulation)
        with contextlib.closing(Progress(simulation)) as progress:
            try:
                stopped_by = advance(
                    simulation, None, self.signals.requests, progress if self.speaks else lambda: None
                )
            except PetapyError as error:
                if simulation.saved:
                    raise PetapyError(f"{error}\n{self._way_on(*simulation.saved)}") from error
                raise
        if stopped_by:
            self._report_stop(simulation)
        else:
            self._report_end(simulation)
        return stopped_by

    def _introduce(self, simulation: Simulation) -> None:
        grid = simulation.context.ranks.everyone.grid
        ranks = f" on each of {grid.size} ranks ({grid})" if grid.size > 1 else ""
        if grid.neuron_width > 1:
            whole = ", ".join(layer.name for layer in simulation.model.layers if not layer.extent.is_split)
            ranks += ", split by neuron" + (f". Every rank holds all of {whole}" if whole else "")
        elif grid.size > 1 and not grid.splits_space:
            ranks += ", split by batch"
        simulation.warn_of_excess()
        if is_under_open_mpi():
            self.say(
                "Open MPI kills its ranks a second after Ctrl-C or SIGTERM, which may be too soon for a checkpoint. "
                f"To stop safely, send SIGUSR2 to mpiexec, or run `kill -USR2 {os.getpid()}` on {os.uname().nodename}"
            )
        self.say(f"Back end: {simulation.context.backend.description}{ranks}")
        if simulation.restarted_from:
            self.say(f"Restarting from {shown(simulation.restarted_from)}, at t = {simulation.time:.10g}")

    def _report_stop(self, simulation: Simulation) -> None:
        stopped = f"Stopped at t = {simulation.time:.10g}"
        if simulation.saved and simulation.saved[1] == simulation.time:
            self.say(
                f"{stopped}, with a checkpoint in {shown(simulation.saved[0])}. To go on:\n    {self._command()}"
            )
        else:
            self.say(f"{stopped}. There is no checkpoint, since lastCheckpointDir is empty")

    def _report_end(self, simulation: Simulation) -> None:
        seconds, folder = sum(simulation.timers.values()), shown(simulation.settings.output_folder)
        self.say(f"Reached t = {simulation.time:.10g} in {seconds:.1f} s. Output is in {folder}")
        for kind, (messages, size) in self.world.traffic().items():
            self.say(f"Rank 0 sent {messages} messages, {size} bytes, for {kind}")
        if simulation.settings.savePictures and self.speaks:
            self._draw(simulation)

    def _draw(self, simulation: Simulation) -> None:
        from petapy.analysis.pictures import final_pictures

        try:
            pictures = final_pictures(simulation.settings.output_folder)
            paths = [str(shown(simulation.folder.add_picture(name, content))) for name, content in pictures]
            self.say("\n    ".join(["Pictures:", *paths]))
        except PetapyError as error:
            log.warning("the run is complete, but lacks pictures: %s", error)

    def _way_on(self, checkpoint: Path, time: float) -> str:
        return (
            f"The latest checkpoint is {shown(checkpoint)}, at t = {time:.10g}. "
            f"When the cause is put right, go on with:\n    {self._command()}"
        )

    def _command(self) -> str:
        return shlex.join(
            [*launcher_words(self.world.size), "petapy", *run_arguments.resuming(self.arguments)]
        )
