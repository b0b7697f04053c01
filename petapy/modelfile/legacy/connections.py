"""The old forms of connections."""

import re

from petapy.modelfile.legacy.editing import Editor
from petapy.modelfile.legacy.names import LEARNING_CONNECTIONS

_POOLING = re.compile(r"(max|sum|avg)[ _]?pooling", re.IGNORECASE)


def translate_connection(connection: Editor) -> None:
    if connection.old_keyword == "KernelConn":
        connection.set("sharedWeights", True)
    elif connection.old_keyword == "GapConn":
        connection.set("channelCode", 3)
    _find_layers(connection)
    _translate_delivery(connection)
    keyword = connection.group.keyword
    for size in ("nxp", "nyp"):
        if f"{size}Shrunken" in connection.entries and keyword in (*LEARNING_CONNECTIONS, "PoolingConn"):
            connection.entries.pop(size, None)
            connection.rename(f"{size}Shrunken", size)
    if keyword in LEARNING_CONNECTIONS:
        connection.default("weightInitType", "Gauss2DWeight")
        _translate_learning(connection)
    if keyword in (*LEARNING_CONNECTIONS, "CopyConn") and "normalizeMethod" not in connection.entries:
        _choose_normalizer(connection)
    if not learns(connection):
        connection.drop("useMask")
    connection.drop("normalize", "normalize_max", "normalize_RMS_amp", "nxpShrunken", "nypShrunken")


def learns(connection: Editor) -> bool:
    return connection.group.keyword in LEARNING_CONNECTIONS and bool(connection.get("plasticityFlag", True))


def _find_layers(connection: Editor) -> None:
    ends = connection.group.name.split(" to ")
    named = connection.get("preLayerName") or connection.get("postLayerName")
    if len(ends) == 2 and not named and connection.group.keyword != "FeedbackConn":
        connection.set("preLayerName", ends[0])
        connection.set("postLayerName", ends[1])
        connection.note('the name "<pre> to <post>" to preLayerName and postLayerName')


def _translate_delivery(connection: Editor) -> None:
    if connection.get("stochasticReleaseFlag"):
        connection.set("stochasticReleaseFlag", "stochastic")
        connection.rename("stochasticReleaseFlag", "pvpatchAccumulateType")
    connection.drop("stochasticReleaseFlag")
    if _POOLING.fullmatch(str(connection.get("pvpatchAccumulateType"))):
        if connection.group.keyword in LEARNING_CONNECTIONS:
            connection.become("PoolingConn")
        elif connection.group.keyword == "TransposeConn":
            connection.become("TransposePoolingConn")


def _translate_learning(connection: Editor) -> None:
    is_kernel = connection.old_keyword == "KernelConn"
    # Without dWMax, today's default of learning could only be an error.
    has_no_rate = "dWMax" not in connection.entries and _has_old_parameters(connection)
    if is_kernel or has_no_rate:
        connection.default("plasticityFlag", False)
    if not learns(connection):
        return
    if is_kernel:
        connection.default("dWMax", 1)
    if connection.get("triggerLayerName"):
        connection.drop("weightUpdatePeriod")
    elif is_kernel:
        connection.default("weightUpdatePeriod", 1)


def _has_old_parameters(connection: Editor) -> bool:
    signs = ("normalize", "stdpFlag", "initFromLastFlag")
    return connection.old_keyword == "GapConn" or any(name in connection.entries for name in signs)


def _choose_normalizer(connection: Editor) -> None:
    if not connection.get("normalize", True):
        method = "none"
    elif connection.get("normalize_max"):
        method = "normalizeMax"
    elif connection.get("normalize_RMS_amp"):
        method = "normalizeL2"
        connection.warn(
            "normalize_RMS_amp", "normalize_RMS_amp is retired; normalizeL2 is only the nearest method"
        )
    else:
        method = "normalizeSum"
    connection.set_default("normalizeMethod", method)
    connection.note(f'a missing normalizeMethod to "{method}", as the old normalize flags meant')
    for flag in ("normalize", "normalize_max", "normalize_RMS_amp"):
        connection.entries.pop(flag, None)
