"""The one step between parsing and checking in which a .params or Lua model loses its old names."""

from petapy.errors import Findings
from petapy.modelfile.document import Document, Group
from petapy.modelfile.legacy import names
from petapy.modelfile.legacy.column import translate_column
from petapy.modelfile.legacy.connections import learns, translate_connection
from petapy.modelfile.legacy.editing import Changes, Editor
from petapy.modelfile.legacy.layers import keyword_reads_pvp, translate_layer
from petapy.modelfile.sweeps import collapse, expand


def translate(document: Document, findings: Findings) -> None:
    """Change `document` in place, and report what was changed or cannot be."""
    # A swept value may itself be retired, or decide how another parameter translates.
    runs = expand(document)
    reports = Findings()
    changes = [_translate_run(run.groups, reports) for run in runs]
    if any(changes) or reports.errors:
        next(filter(None, changes), changes[0]).report(findings)
        # A refusal makes the runs differ, which needs no second message.
        collapse(runs, document, Findings() if reports.errors else findings)
    findings.errors += dict.fromkeys(reports.errors)
    findings.warnings += dict.fromkeys(reports.warnings)


def _translate_run(groups: list[Group], findings: Findings) -> Changes:
    changes = Changes()
    column, *others = (Editor(group, changes, findings) for group in groups)
    translate_column(column, groups)
    _drop_or_refuse(column)
    for editor in others:
        _translate_group(editor, column.number("nbatch", 1))
    if changes:
        _warn_of_moved_meanings(others)
    return changes


def _translate_group(editor: Editor, nbatch: float) -> None:
    _translate_keyword(editor)
    keyword = editor.group.keyword
    if keyword == "STDPConn":
        _refuse_old_stdp(editor)
    if keyword not in names.LAYERS | names.CONNECTIONS and not keyword.endswith("Probe"):
        return
    if not editor.get("triggerFlag", True):
        editor.drop("triggerLayerName", "triggerOffset", "triggerBehavior")
    editor.drop("triggerFlag")
    for (name, old), new in names.NEW_VALUES.items():
        if editor.get(name) == old:
            editor.set(name, new)
            editor.note(f'{name} "{old}" to "{new}"', editor.entries[name].location)
    if keyword in names.LAYERS:
        translate_layer(editor, nbatch)
        _drop_or_refuse(editor)
    elif keyword in names.CONNECTIONS:
        translate_connection(editor)
        _drop_or_refuse(editor)


def _translate_keyword(editor: Editor) -> None:
    old = editor.old_keyword
    if old in ("Movie", "Image") and keyword_reads_pvp(editor):
        editor.become("PvpLayer")
    elif old in names.NEW_KEYWORDS:
        editor.become(names.NEW_KEYWORDS[old])
    if old in names.RENAMED_WITH_KEYWORD:
        editor.rename(*names.RENAMED_WITH_KEYWORD[old])


def _drop_or_refuse(editor: Editor) -> None:
    for name, entry in list(editor.entries.items()):
        if name in names.WITHOUT_EFFECT:
            editor.drop(name)
        elif name in names.REFUSED_WHEN_ON:
            off, hint = names.REFUSED_WHEN_ON[name]
            if entry.value in (off, None):
                editor.drop(name)
            else:
                editor.refuse(name, hint)


def _refuse_old_stdp(connection: Editor) -> None:
    if old := [name for name in names.OLD_STDP_PARAMETERS if name in connection.entries]:
        connection.findings.error(
            connection.group.location,
            connection.group.name,
            f"this is the STDPConn that is retired from PetaVision (it has {', '.join(old)}); "
            "petapy's STDPConn has other parameters, so rewrite the group from the parameter reference",
        )


def _warn_of_moved_meanings(editors: list[Editor]) -> None:
    """Two things changed their meaning while their spelling stayed. Only an old file can mean the old."""
    inputs = {editor.group.name for editor in editors if editor.group.keyword in names.INPUT_LAYERS}
    has_kernels = any(editor.old_keyword == "KernelConn" for editor in editors)
    for editor in editors:
        if has_kernels and editor.old_keyword == "HyPerConn" and "sharedWeights" not in editor.entries:
            editor.warn("sharedWeights", "sharedWeights is taken as true; until June 2014 it was false here")
        if learns(editor) and editor.get("triggerLayerName") in inputs and not editor.get("triggerOffset"):
            editor.warn(
                "triggerOffset",
                "with triggerOffset = 0 it learns in the step in which the input has just changed; "
                "a model from before March 2019 needs triggerOffset = 1 to learn from the last step",
            )
