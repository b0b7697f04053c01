"""The parameters of the column itself."""

from functools import cached_property
from pathlib import Path

from petapy.core.checking import Configured
from petapy.core.output_names import OutputName
from petapy.core.schema import (
    REQUIRED,
    Choice,
    Derived,
    Flag,
    InputPath,
    Integer,
    Real,
    Text,
    TwoDefaults,
    When,
    off,
    on,
)
from petapy.core.ticks import Ticks
from petapy.core.variation import fixed
from petapy.modelfile.seeds import fresh_seed
from petapy.paths import user_path

SECONDS_PER_UNIT = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}
_UNIT_SPELLINGS = {
    **dict.fromkeys(["s", "sec", "second"], "seconds"),
    **dict.fromkeys(["m", "min", "minute"], "minutes"),
    **dict.fromkeys(["h", "hr", "hour"], "hours"),
    "day": "days",
}
_NUMBERED = on("checkpointWrite")


def _mode(mode: str) -> When:
    return When(
        f"checkpointWrite is set and the mode is {mode}",
        lambda settings: settings.checkpointWrite and settings.checkpointWriteTriggerMode == mode,
    )


class ColumnSettings(Configured):
    """The size of the column, its clock, and where its output and checkpoints go."""

    usual_variation = fixed("the whole run is planned by it")

    nx = Integer(REQUIRED, "Reference width. A layer is nxScale times as wide.", at_least=1)
    ny = Integer(REQUIRED, "Reference height. A layer is nyScale times as high.", at_least=1)
    nbatch = Integer(1, "Batch elements, over all ranks.", at_least=1, at_most=1_000_000)
    dt = Real(1.0, "The time step.", above=0)
    exactTimes = Flag(
        TwoDefaults(petapy=True, petavision=False),
        "Count steps, so that times never drift. Otherwise dt is added up, and a Retina keeps time in float32.",
    )
    stopTime = Real(0.0, "When the run ends. It starts at 0.")
    randomSeed = Integer(
        Derived("a new one for each run", lambda settings: fresh_seed()),
        "Seeds every random stream.",
        at_least=0,
        at_most=2**53 - 1,
    )
    outputPath = Text("output", "The folder for all output.")
    outputFormat = Choice("pvp", "One PVP file per object, or one HDF5 file per run.", of=["pvp", "hdf5"])
    savePictures = Flag(
        False, "After the run, draw its dictionaries, reconstructions and energies as PNG files."
    )
    printParamsFilename = OutputName("pv.params", "The record of the parameters used, under outputPath.")
    progressInterval = Real(1.0, "Least simulated time between progress lines in a log.")
    writeProgressToErr = Flag(False, "Send progress to standard error.")
    errorOnUnusedParam = Flag(False, "A parameter that nothing reads is an error.")
    errorOnNotANumber = Flag(
        TwoDefaults(petapy=True, petavision=False),
        "NaN in a layer, or an energy that explodes, ends the run at once.",
    )
    verifyWrites = Flag(True, "Accepted, without effect: checkpoints always carry checksums.")
    checkpointWrite = Flag(False, "Write numbered checkpoints.")
    lastCheckpointDir = Text(
        Derived("outputPath/Last", lambda settings: f"{settings.outputPath or '.'}/Last"),
        "The run's latest checkpoint. Empty: none.",
        when=off("checkpointWrite"),
    )
    lastCheckpointInterval = Real(
        600.0,
        "Wall-clock seconds after which it is refreshed. 0: only at the end.",
        at_least=0,
        when=off("checkpointWrite"),
    )
    checkpointWriteDir = Text(REQUIRED, "The folder of the numbered checkpoints.", when=_NUMBERED)
    checkpointWriteTriggerMode = Choice(
        "step",
        "Count steps, simulated time or wall-clock time.",
        of=["step", "time", "clock"],
        when=_NUMBERED,
    )
    checkpointWriteStepInterval = Integer(1, "Steps between checkpoints.", at_least=1, when=_mode("step"))
    checkpointWriteTimeInterval = Real(1.0, "Simulated time between checkpoints.", when=_mode("time"))
    checkpointWriteClockInterval = Real(
        REQUIRED, "Clock units between checkpoints.", at_least=0, when=_mode("clock")
    )
    checkpointWriteClockUnit = Choice(
        "seconds", "The clock unit.", of=list(SECONDS_PER_UNIT), aliases=_UNIT_SPELLINGS, when=_mode("clock")
    )
    checkpointIndexWidth = Integer(
        -1, "Least digits in folder names. Negative: those of the last step.", at_most=100, when=_NUMBERED
    )
    suppressNonplasticCheckpoints = Flag(False, "Leave out weights that cannot learn.", when=_NUMBERED)
    deleteOlderCheckpoints = Flag(False, "Keep only this run's newest checkpoints.", when=_NUMBERED)
    numCheckpointsKept = Integer(1, "How many to keep.", at_least=1, when=on("deleteOlderCheckpoints"))
    initializeFromCheckpointDir = InputPath(
        "", "Objects with initializeFromCheckpointFlag start from this checkpoint."
    )

    @cached_property
    def step_times(self) -> Ticks:
        return Ticks(0.0, self.dt, self.exactTimes)

    @cached_property
    def output_folder(self) -> Path:
        """Absolute, like the next, since a program may change its working directory in the middle of a run."""
        return user_path(self.outputPath).absolute()

    @cached_property
    def checkpoint_place(self) -> Path | None:
        """The folder of the numbered checkpoints, or else the one checkpoint."""
        name = self.checkpointWriteDir if self.checkpointWrite else self.lastCheckpointDir
        return user_path(name).absolute() if name else None
