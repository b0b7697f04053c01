"""The old forms of the column: counts of steps, and the adaptive step that is now a probe's."""

from petapy.modelfile.document import Entry, Group
from petapy.modelfile.legacy.editing import Editor
from petapy.modelfile.legacy.names import LCA_LAYERS, TIME_SCALE_PARAMETERS


def translate_column(column: Editor, groups: list[Group]) -> None:
    """May add a probe to `groups`."""
    for steps, time in (("numSteps", "stopTime"), ("progressStep", "progressInterval")):
        if isinstance(count := column.get(steps), int | float):
            column.set(steps, count * column.number("dt", 1))
        column.rename(steps, time)
    if column.get("dtAdaptFlag", bool(column.get("dtAdaptController"))):
        _translate_adaptive_step(column, groups)
    is_default_off = not column.get("defaultInitializeFromCheckpointFlag", True)
    flags = [group.entries.get("initializeFromCheckpointFlag") for group in groups]
    if is_default_off and column.get("initializeFromCheckpointDir") and not any(x and x.value for x in flags):
        column.drop("initializeFromCheckpointDir")  # the author has switched it off for every object
    column.drop(*TIME_SCALE_PARAMETERS, "dtAdaptFlag", "useAdaptMethodExp1stOrder")
    column.drop("dtMinToleratedTimeScale", "writeTimescales")


def _translate_adaptive_step(column: Editor, groups: list[Group]) -> None:
    if all(map(column.get, ("useAdaptMethodExp1stOrder", "dtAdaptController", "dtAdaptTriggerLayerName"))):
        _add_time_scale_probe(column, groups)
    else:
        column.note("dtAdaptFlag to a fixed step")
        column.warn(
            "dtAdaptFlag",
            "this adaptive step has no successor, so dt stays fixed; "
            "check that the model converges within displayPeriod, or add an AdaptiveTimeScaleProbe",
        )
    for name in (*TIME_SCALE_PARAMETERS, "dtAdaptFlag", "useAdaptMethodExp1stOrder", "writeTimescales"):
        column.entries.pop(name, None)


def _add_time_scale_probe(column: Editor, groups: list[Group]) -> None:
    name = "AdaptiveTimeScales"
    while any(group.name == name for group in groups):
        name += "_"
    location = column.entries["dtAdaptController"].location
    entries = {
        new: column.entries[old] for old, new in TIME_SCALE_PARAMETERS.items() if old in column.entries
    }
    if column.get("writeTimescales", True):
        entries["probeOutputFile"] = Entry(f"{name}.txt", location)
    else:
        entries["textOutputFlag"] = Entry(False, location)
    for group in groups:
        if group.keyword in LCA_LAYERS:
            group.entries.setdefault("adaptiveTimeScaleProbe", Entry(name, location))
    groups.append(Group("AdaptiveTimeScaleProbe", name, location, entries))
    column.note(f"dtAdaptFlag to the AdaptiveTimeScaleProbe {name}", location)
