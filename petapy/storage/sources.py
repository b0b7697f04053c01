"""The files that a run reads. None of them is ever replaced or deleted."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from petapy.core.checking import Configured, parameters_of, varying_parameters
from petapy.core.context import Context
from petapy.core.forms import ValuesFile
from petapy.core.schema import InputPath
from petapy.errors import PetapyError
from petapy.io.recording import split_member
from petapy.paths import shown


class ReadFile(NamedTuple):
    path: Path
    owner: Configured
    parameter: str = ""
    # True for data that is read while the run goes on, and so must stay where it is.
    is_streamed: bool = False

    def refusal(self) -> PetapyError:
        return self.owner.mistake(
            f"it reads {shown(self.path)}, which this run's output would overwrite. "
            "Copy that file elsewhere, or choose another outputPath",
            self.parameter,
        )


def model_file(context: Context) -> Path:
    return (context.document.folder / Path(context.document.source.file).name).resolve()


def files_named(context: Context) -> Iterator[ReadFile]:
    """Those that the model names itself."""
    document, settings = context.document, context.settings
    yield ReadFile(model_file(context), settings)
    yield from (ReadFile(document.find(str(entry.value)).resolve(), settings) for entry in document.plugins)
    for owner in [settings, *context.components.values()]:
        for parameter, value in parameters_of(owner):
            if isinstance(parameter, InputPath) and value:
                path = document.find(split_member(value)[0]).resolve()
                yield ReadFile(path, owner, parameter.name, is_streamed=parameter.name == "inputPath")
            if isinstance(value, ValuesFile):
                yield ReadFile(document.find(value.path).resolve(), owner, parameter.name)
        for varying in varying_parameters(owner):
            if isinstance(varying.form, ValuesFile):
                yield ReadFile(document.find(varying.form.path).resolve(), owner, varying.name)


def files_read(context: Context, names_at_stake: Collection[str]) -> Iterator[ReadFile]:
    """Of a list's many entries, only those that may be one of the files at stake are looked up on disk."""
    yield from files_named(context)
    for component in context.components.values():
        for path in component.files_read():
            if (name := os.path.basename(path)) in names_at_stake or name.endswith(".pvp"):
                yield ReadFile(Path(path).resolve(), component, "inputPath", is_streamed=True)
