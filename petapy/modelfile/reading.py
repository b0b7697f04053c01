"""The way in for a model file of any format."""

import copy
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
    grid: Mapping[str, Sequence[str]] | None = None,
    script_arguments: Sequence[str] = (),
    runs_commands: bool = True,
) -> Document:
    """Read a model. Mistakes go to `findings`; ModelError means that nothing usable was read.

    `overrides` maps ``GROUP.parameter`` or ``vars.name`` to command-line text or a Python value.
    `grid` maps such names to several texts, and makes a sweep of all their combinations.
    A Lua script gets `script_arguments`. Without `runs_commands` it starts no program and changes no file.
    As in PetaVision, a file of unknown suffix is in the .params language.
    """
    if script_arguments and path.suffix.lower() != ".lua":
        message = f"only a Lua script takes arguments, such as {quoted(script_arguments[0])}"
        raise fatal(Location(str(path)), f"{message}; --set changes a parameter")
    # PyYAML and lupa are imported only for the files that need them.
    is_yaml = path.suffix.lower() in YAML_SUFFIXES
    parsed = None if is_yaml else _read_params_or_lua(path, findings, script_arguments, runs_commands)
    if parsed and not (overrides or grid):
        document = parsed
    else:
        document = _overridden(path, parsed, overrides or {}, grid, findings)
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


def _overridden(
    path: Path,
    parsed: Document | None,
    overrides: Mapping[str, object],
    grid: Mapping[str, Sequence[str]] | None,
    findings: Findings,
) -> Document:
    """A YAML file is not `parsed` beforehand, since overrides may change its vars."""
    from petapy.modelfile.grids import swept_over
    from petapy.modelfile.overrides import apply_overrides, override_nodes
    from petapy.modelfile.yaml_nodes import Node
    from petapy.modelfile.yaml_reader import read_yaml
    from petapy.modelfile.yaml_values import Vars

    nodes = override_nodes(overrides, findings)

    def read(swept: dict[str, Node]) -> Document:
        if not parsed:
            return read_yaml(path, findings, nodes | swept)
        document = copy.deepcopy(parsed) if swept else parsed
        apply_overrides(document, nodes | swept, Vars({}), findings)
        return document

    return swept_over(grid, read, findings) if grid else read({})
