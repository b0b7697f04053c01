"""The way in for a model file of any format."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from petapy.errors import Findings, Location
from petapy.modelfile.document import Document
from petapy.modelfile.legacy.translation import translate
from petapy.modelfile.params_reader import parse_params
from petapy.modelfile.structure import check_structure
from petapy.modelfile.sweeps import check_sweeps
from petapy.modelfile.text import fatal, quoted, read_petavision_text

YAML_SUFFIXES = (".yaml", ".yml")
MODEL_SUFFIXES = (*YAML_SUFFIXES, ".params", ".lua")


def read_model(
    path: Path,
    findings: Findings,
    overrides: Mapping[str, object] | None = None,
    *,
    script_arguments: Sequence[str] = (),
    runs_commands: bool = True,
) -> Document:
    """Read a model. Mistakes go to `findings`; ModelError means that nothing usable was read.

    `overrides` maps ``GROUP.parameter`` or ``vars.name`` to command-line text or a Python value.
    A Lua script gets `script_arguments`. Without `runs_commands` it starts no program and changes no file.
    As in PetaVision, a file of unknown suffix is in the .params language.
    """
    if script_arguments and path.suffix.lower() != ".lua":
        message = f"only a Lua script takes arguments, such as {quoted(script_arguments[0])}"
        raise fatal(Location(str(path)), f"{message}; --set changes a parameter")
    # PyYAML and lupa are imported only for the files that need them.
    if path.suffix.lower() in YAML_SUFFIXES:
        from petapy.modelfile.overrides import override_nodes
        from petapy.modelfile.yaml_reader import read_yaml

        document = read_yaml(path, findings, override_nodes(overrides or {}, findings))
    else:
        document = _read_params_or_lua(path, findings, script_arguments, runs_commands)
        if overrides:
            _override(document, overrides, findings)
    check_structure(document, findings)
    check_sweeps(document, findings)
    if not document.strict:
        translate(document, findings)
    return document


def _read_params_or_lua(
    path: Path, findings: Findings, arguments: Sequence[str], runs_commands: bool
) -> Document:
    if path.suffix.lower() == ".lua":
        from petapy.modelfile.lua.reader import read_lua

        return read_lua(path, findings, arguments, runs_commands)
    return parse_params(read_petavision_text(path), str(path), path.absolute().parent, findings)


def _override(document: Document, overrides: Mapping[str, object], findings: Findings) -> None:
    from petapy.modelfile.overrides import apply_overrides, override_nodes
    from petapy.modelfile.yaml_values import Vars

    apply_overrides(document, override_nodes(overrides, findings), Vars({}), findings)
