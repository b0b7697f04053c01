"""The record of the parameters that a run used: pv.params and its Lua twin."""

from pathlib import Path

from petapy.engine.building import Model
from petapy.engine.locking import FolderLocks
from petapy.io.durable import writing
from petapy.io.replacing import replacing
from petapy.params.writers import lua_text, params_text
from petapy.paths import user_path
from petapy.version import __version__


def record_texts(model: Model) -> dict[str, str]:
    """By file name. The groups keep their order, since it decides their seeds."""
    name = Path(model.column.settings.printParamsFilename).name
    comment = f"Every parameter that petapy {__version__} read, with defaults filled in."
    return {name: params_text(model.record, comment), f"{name}.lua": lua_text(model.record)}


def write_record(model: Model) -> None:
    """For a dry run, which holds the output folder only meanwhile."""
    locks = FolderLocks()
    try:
        lock_and_write_record(model, locks)
    finally:
        locks.release()


def lock_and_write_record(model: Model, locks: FolderLocks) -> None:
    settings = model.column.settings
    locks.take(settings.output_folder)
    folder = (settings.output_folder / user_path(settings.printParamsFilename)).parent
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for name, text in record_texts(model).items():
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")
