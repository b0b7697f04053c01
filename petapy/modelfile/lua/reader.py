"""Parses the .params text that a Lua script makes."""

import filecmp
import logging
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from petapy.errors import Findings, Location, ModelError
from petapy.modelfile.document import Document
from petapy.modelfile.lua.drafts import holds_model
from petapy.modelfile.lua.running import ScriptRun, shown
from petapy.modelfile.params_reader import parse_params
from petapy.modelfile.text import fatal, petavision_text, read_bytes

log = logging.getLogger("petapy")

_MOST_NAMED = 5


def read_lua(path: Path, findings: Findings, arguments: Sequence[str], runs_commands: bool) -> Document:
    with tempfile.TemporaryDirectory() as scratch:
        run = ScriptRun(path, Path(scratch), runs_commands)
        try:
            run.execute(arguments)
            _show_messages(run)
            content = _model_of(run)
        finally:
            _report_skipped(run, findings)
        if runs_commands:
            run.drafts.save()
        _report_kept_models(run, findings)
    document = parse_params(
        petavision_text(content), f"{path} (generated text)", path.absolute().parent, findings
    )
    document.source = Location(str(path))
    if run.skipped and (run.missed_input or _model_if_commands_fail(path, arguments) != content):
        document.lacks_commands = True
        findings.warn(document.source, "", "the model may depend on what was skipped")
    return document


def _report_skipped(run: ScriptRun, findings: Findings) -> None:
    unwritten = [] if run.is_trusted else [f"writing {name}" for name in run.drafts.unsaved()]
    if skipped := run.skipped + unwritten:
        findings.warn(Location(str(run.path)), "", f"skipped without --plugins: {_some(skipped)}")


def _report_kept_models(run: ScriptRun, findings: Findings) -> None:
    for name, draft in {draft.name: draft for draft in run.drafts.models()}.items():
        if not os.path.isfile(name):
            log.info("%s is not written: petapy takes its model straight from %s", name, run.path)
        elif not filecmp.cmp(name, draft.path, shallow=False):
            message = f"{name} is left as it was, so it does not hold the model that this script makes"
            findings.warn(Location(str(run.path)), "", message)


def _show_messages(run: ScriptRun) -> None:
    printed = read_bytes(run.printed)
    if printed.strip() and not holds_model(run.printed):
        log.info("%s", shown(printed).rstrip())


def _model_of(run: ScriptRun) -> bytes:
    if run.returned is not None:
        return run.returned
    if holds_model(run.printed):
        return read_bytes(run.printed)
    names = {read_bytes(draft.path): draft.name for draft in run.drafts.models()}
    if len(names) == 1:
        return next(iter(names))
    if names:
        message = (
            f"the script writes {len(names)} models ({_some(list(names.values()))}), and petapy takes one"
        )
        raise fatal(Location(str(run.path)), f"{message}; let an argument of the script choose it")
    message = "the script neither sets paramsFileString, nor prints or writes a model with a HyPerCol"
    raise fatal(Location(str(run.path)), message)


def _model_if_commands_fail(path: Path, arguments: Sequence[str]) -> bytes | None:
    with tempfile.TemporaryDirectory() as scratch:
        run = ScriptRun(path, Path(scratch), is_trusted=False, commands_succeed=False)
        try:
            run.execute(arguments)
            return _model_of(run)
        except ModelError:
            return None


def _some(items: list[str]) -> str:
    more = f"; and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return "; ".join(items[:_MOST_NAMED]) + more
