"""The runs that one model file asks for, each with its own folders."""

from dataclasses import replace

from petapy.errors import Location, PetapyError
from petapy.modelfile.document import SWEEP_LOCATION, Document, Entry, Sweep
from petapy.modelfile.seeds import BY_CHANCE, SEED_FLAG, fresh_seed
from petapy.modelfile.sweeps import expand

FOLDERS = ("outputPath", "checkpointWriteDir", "lastCheckpointDir")


def member_name(number: int, count: int) -> str:
    return f"paramsweep_{number:0{len(str(count - 1))}d}"


def _shares_folders(sweep: Sweep) -> bool:
    """A folder may depend on one axis of a grid, and not on another."""
    is_repeated = len({entry.value for entry in sweep.entries}) < len(sweep.entries)
    return sweep.parameter in FOLDERS and sweep.location == SWEEP_LOCATION and is_repeated


def runs_of(document: Document, output_path: str | None = None, seed: int | None = None) -> list[Document]:
    """One document for each run of a sweep, or just one. The seed is settled here, for all ranks and runs."""
    column = document.groups[0]
    swept = {
        sweep.parameter
        for sweep in document.sweeps
        if sweep.group == column.name and not _shares_folders(sweep)
    }
    if seed is not None and "randomSeed" in swept:
        raise PetapyError("-s would give every run of the sweep the same randomSeed: leave it out")
    runs = expand(document)
    unstated = Entry(fresh_seed(), BY_CHANCE)
    for number, run in enumerate(runs):
        entries = run.groups[0].entries
        if seed is not None:
            entries["randomSeed"] = Entry(seed, SEED_FLAG)
        entries.setdefault("randomSeed", unstated)
        if output_path:
            entries["outputPath"] = Entry(output_path, Location("-o"))
            swept.discard("outputPath")
        if document.sweeps:
            entries.setdefault("outputPath", Entry("output", column.location))
            subfolder = member_name(number, len(runs))
            for name in set(FOLDERS) & entries.keys() - swept:
                if folder := entries[name].spelling or entries[name].value:
                    entries[name] = replace(entries[name], value=f"{folder}/{subfolder}", spelling=None)
    return runs
