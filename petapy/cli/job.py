"""What `petapy run` does on each rank."""

import argparse
import contextlib
import functools
import logging
import random
import shlex
import signal
import time
import traceback
from pathlib import Path
from typing import Any

from petapy.backends.choice import BackendChoice
from petapy.cli import run_arguments
from petapy.cli.console import console, show_error, show_warnings
from petapy.cli.progress import Progress
from petapy.cli.signals import listening
from petapy.engine.column import HyPerCol
from petapy.engine.options import RunOptions
from petapy.engine.record import write_record
from petapy.engine.running import Ending, Requests, run_to_end
from petapy.engine.sweeps import runs_of
from petapy.errors import Findings, PetapyError
from petapy.parallel.grid import Grid
from petapy.parallel.launch import JobFailed, World, join_world, launched_rank
from petapy.parallel.layout import LayoutRequest
from petapy.params.document import Document
from petapy.params.reading import read_model
from petapy.paths import user_path

log = logging.getLogger("petapy")


def run_job(arguments: argparse.Namespace) -> int:
    with listening() as requests:
        try:
            world = join_world()
        except PetapyError:
            if launched_rank() == 0:
                raise
            time.sleep(1)  # or the launcher would end rank 0 before it has said why
            return 1
        try:
            with world.failing_together(_report):
                return Job(arguments, world, requests).run()
        except JobFailed:
            return 1


def _report(error: Exception) -> None:
    if isinstance(error, PetapyError | MemoryError | OSError):
        show_error(error)
    else:
        traceback.print_exception(error)


class _Cancelled(Exception):
    """A signal came before the run had touched its folders."""


class Job:
    def __init__(self, arguments: argparse.Namespace, world: World, requests: Requests) -> None:
        self.arguments, self.world, self.requests = arguments, world, requests
        self.speaks = world.rank == 0
        self.findings = Findings()

    def say(self, message: str) -> None:
        if self.speaks:
            log.info("%s", message)

    def run(self) -> int:
        arguments = self.arguments
        run_arguments.complete(arguments)
        if arguments.log:
            path = user_path(arguments.log)
            path = path.with_stem(f"{path.stem}_{self.world.rank}") if self.world.rank else path
            console().log_to(path, append=bool(arguments.checkpoint or arguments.restart or arguments.resume))
        if arguments.require_return and self.speaks:
            with contextlib.suppress(EOFError):
                input("Press return to begin. ")
        documents = self._read()
        with contextlib.chdir(user_path(arguments.directory or ".")):
            if len(documents) > 1:
                for document in documents:
                    self._build(document).close()
            return self._run_all(documents)

    def _read(self) -> list[Document]:
        """Rank 0 reads, since a Lua model is a program, and the seed may come from the clock."""
        arguments, outcome = self.arguments, None
        if self.world.rank == 0:
            try:
                document = read_model(user_path(arguments.params), self.findings, dict(arguments.set))
                if arguments.shuffle:
                    others = document.groups[1:]
                    document.groups[1:] = random.Random(arguments.shuffle).sample(others, len(others))
                outcome = runs_of(document, arguments.output, arguments.seed or None), self.findings
            except PetapyError as error:
                outcome = error, self.findings  # type: ignore[assignment]
        documents, self.findings = self.world.broadcast(outcome)
        if isinstance(documents, Exception):
            raise documents
        return documents

    def _options(self) -> RunOptions:
        arguments, world = self.arguments, self.world
        threads = arguments.threads or world.cores()
        device = run_arguments.device_of(arguments.devices, world.rank, world.size)
        cell = Grid(arguments.cell_batch or 0, arguments.cell_rows or 0, arguments.cell_columns or 0)
        layout = LayoutRequest(arguments.batchwidth or 0, arguments.rows or 0, arguments.columns or 0, cell)
        restart: Any = "latest" if arguments.restart else "latest if any" if arguments.resume else None
        return RunOptions(
            backend=BackendChoice(arguments.backend, threads, device, world.local_rank, arguments.precision),
            restart=user_path(arguments.checkpoint) if arguments.checkpoint else restart,
            overwrite=arguments.overwrite,
            arrange=functools.partial(world.arrange, layout),
            ranks_on_host=world.local_size,
            announce=self.say,
        )

    def _build(self, document: Document) -> HyPerCol:
        try:
            return HyPerCol(document, self.findings, self._options())
        finally:
            if self.speaks:
                show_warnings(self.findings)

    def _run_all(self, documents: list[Document]) -> int:
        """A failed run of a sweep does not keep the others from running, unless ranks could be left waiting."""
        status = 0
        for document in documents:
            try:
                ending = self._run_one(document)
            except PetapyError as error:
                if len(documents) == 1 or self.world.size > 1:
                    raise
                show_error(error)
                status = 1
                continue
            if ending and ending.stopped_by:
                return 0 if ending.stopped_by == signal.SIGUSR2 else 128 + ending.stopped_by
        return status

    def _run_one(self, document: Document) -> Ending | None:
        with contextlib.closing(self._build(document)) as column:
            if self.arguments.dry_run:
                if self.speaks:
                    write_record(column.model)
                self.say(f"The model is valid. Its parameters are in {column.settings.outputPath}")
                return None
            for layer in column.model.layers:
                if layer.is_fed_by_program:
                    raise layer.mistake("only a Python program can feed it. For a .npy file, use a PvpLayer")
            try:
                column.start(before_writing=lambda: self._leave_if_asked(column))
            except _Cancelled as cancelled:
                self.say("Stopped during start-up. Nothing was written")
                return Ending(None, signal.Signals(*cancelled.args))
            self._introduce(column)
            with contextlib.closing(Progress(column)) as progress:
                try:
                    ending = run_to_end(
                        column, self.requests, progress if self.speaks else lambda column: None
                    )
                except PetapyError:
                    if self.world.size == 1:
                        with contextlib.suppress(PetapyError):
                            column.flush()
                    raise
        self._conclude(column, ending)
        if column.settings.savePictures and self.speaks and not ending.stopped_by:
            self._draw(column.settings.output_folder)
        return ending

    def _draw(self, folder: Path) -> None:
        from petapy.analysis.pictures import save_pictures

        try:
            self.say("\n    ".join(["Pictures:", *map(str, save_pictures(folder))]))
        except PetapyError as error:
            log.warning("the run is complete, but has no pictures: %s", error)

    def _leave_if_asked(self, column: HyPerCol) -> None:
        if number := max(column.context.ranks.everyone.gather_all(self.requests.stop)):
            raise _Cancelled(number)

    def _introduce(self, column: HyPerCol) -> None:
        grid = column.context.ranks.everyone.grid
        ranks = f" on each of {grid.size} ranks ({grid})" if grid.size > 1 else ""
        if grid.size > 1 and not grid.splits_space:
            ranks += ", split by batch"
        self.say(f"Back end: {column.context.backend.description}{ranks}")
        if column.restarted_from:
            self.say(f"Restarting from {column.restarted_from}, at t = {column.time:.10g}")

    def _conclude(self, column: HyPerCol, ending: Ending) -> None:
        seconds = sum(column.timers.values())
        if not ending.stopped_by:
            self.say(
                f"Reached t = {column.time:.10g} in {seconds:.1f} s. Output is in {column.settings.outputPath}"
            )
            for kind, (messages, size) in self.world.traffic().items():
                self.say(f"Rank 0 sent {messages} messages, {size} bytes, for {kind}")
        elif ending.checkpoint:
            self.say(
                f"Stopped at t = {column.time:.10g}, with a checkpoint in {ending.checkpoint}. To go on:"
            )
            self.say(f"    {self._resume_command(column, ending.checkpoint)}")
        else:
            self.say(
                f"Stopped at t = {column.time:.10g}. There is no checkpoint, since lastCheckpointDir is empty"
            )

    def _resume_command(self, column: HyPerCol, checkpoint: Path) -> str:
        kept = run_arguments.without_restarting(self.arguments)
        launcher = ["mpiexec", "-n", str(self.world.size)] if self.world.size > 1 else []
        # After -c, later checkpoints of the earlier run may remain, and --resume would take the last of them.
        may_be_outnumbered = self.arguments.checkpoint and column.checkpoints.mode
        restart = ["-c", str(checkpoint)] if may_be_outnumbered else ["--resume"]
        return shlex.join([*launcher, "petapy", *kept, *restart])
