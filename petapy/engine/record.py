"""The record of the parameters that a run used: pv.params and its Lua twin."""

from pathlib import Path

from petapy.engine.building import Model
from petapy.io.durable import writing
from petapy.io.replacing import replacing
from petapy.params.writers import lua_text, params_text
from petapy.version import __version__


def record_texts(model: Model) -> dict[str, str]:
    """By file name. The groups keep their order, since it decides their seeds."""
    name = Path(model.column.settings.printParamsFilename).name
    comment = f"Every parameter that petapy {__version__} read, with defaults filled in."
    return {name: params_text(model.record, comment), f"{name}.lua": lua_text(model.record)}


def write_record(model: Model) -> None:
    settings = model.column.settings
    folder = (Path(settings.outputPath).expanduser() / Path(settings.printParamsFilename).expanduser()).parent
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for name, text in record_texts(model).items():
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")
