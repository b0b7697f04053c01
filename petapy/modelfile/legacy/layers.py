"""The old forms of layers."""

from petapy.modelfile.legacy.editing import Editor
from petapy.modelfile.legacy.names import INPUT_LAYERS, RENAMED_IN_LAYERS

_LARGEST_BATCH = 2**16


def translate_layer(layer: Editor, nbatch: float) -> None:
    if "imageListPath" in layer.entries and "inputPath" not in layer.entries:
        _count_frames_from_zero(layer)
    for old, new in RENAMED_IN_LAYERS.items():
        layer.rename(old, new)
    if layer.group.keyword in INPUT_LAYERS:
        _translate_input(layer, nbatch)
    if layer.group.keyword == "Retina":
        _translate_retina(layer)
    else:
        layer.rename("spikingFlag", "sparseLayer")
    _translate_output(layer)
    tau = layer.get("timeConstantTau", 1)
    if layer.get("timeConstantTauMinimum", tau) != tau:
        layer.warn("timeConstantTauMinimum", "timeConstantTauMinimum is retired: timeConstantTau stays fixed")
    layer.drop("timeConstantTauMinimum")


def keyword_reads_pvp(layer: Editor) -> bool:
    """Movie and Image also read PVP files, which is now another keyword's job."""
    paths = (layer.get(name) for name in ("inputPath", "imageListPath", "imagePath"))
    return bool(layer.get("readPvpFile")) or str(next(filter(None, paths), "")).endswith(".pvp")


def _count_frames_from_zero(layer: Editor) -> None:
    start = layer.get("start_frame_index")
    if isinstance(start, tuple):
        layer.set("start_frame_index", tuple(max(index - 1, 0) for index in start))
    elif isinstance(start, int | float):
        layer.set("start_frame_index", max(start - 1, 0))
    else:
        return
    layer.note("start_frame_index beside imageListPath to count from 0")


def _translate_input(layer: Editor, nbatch: float) -> None:
    if layer.old_keyword in ("Movie", "MoviePvp"):
        layer.default("displayPeriod", 1)
        layer.default("batchMethod", "bySpecified")
        _share_start(layer, nbatch)
    elif layer.old_keyword in ("Image", "ImagePvp"):
        layer.set("displayPeriod", 0)
        if layer.group.keyword == "PvpLayer" and "start_frame_index" not in layer.entries:
            _show_one_frame(layer, nbatch)
    if layer.get("writeImages"):
        layer.warn(
            "writeImages", "writeImages is retired: no pictures are written, but writeStep writes the layer"
        )
    layer.drop("writeImages", "readPvpFile", "pvpFrameIdx")


def _share_start(layer: Editor, nbatch: float) -> None:
    """Unless the elements were specified one by one, a Movie took a single start for all of them."""
    start = layer.get("start_frame_index")
    starts = (float(start),) if isinstance(start, int | float) else start
    is_shared = layer.get("batchMethod") in ("byFile", "byList") and 1 < nbatch <= _LARGEST_BATCH
    if is_shared and isinstance(starts, tuple) and len(starts) == 1:
        layer.set("start_frame_index", starts * int(nbatch))
        layer.note("a single start_frame_index to one for each batch element")


def _show_one_frame(layer: Editor, nbatch: float) -> None:
    layer.rename("pvpFrameIdx", "start_frame_index")
    if 1 < nbatch <= _LARGEST_BATCH:
        layer.set("start_frame_index", (float(layer.number("start_frame_index", 0)),) * int(nbatch))
        layer.set("batchMethod", "bySpecified")


def _translate_retina(retina: Editor) -> None:
    for old, new in (("poissonEdgeProb", "foregroundRate"), ("poissonBlankProb", "backgroundRate")):
        if old in retina.entries and new not in retina.entries and retina.get("spikingFlag", True):
            retina.refuse(old, f"it was a probability, so give {new} in Hz")
        retina.rename(old, new)


def _translate_output(layer: Editor) -> None:
    is_sparse = layer.get("sparseLayer") or layer.get("spikingFlag", layer.group.keyword == "Retina")
    if layer.get("writeNonspikingActivity", True) or is_sparse:
        layer.drop("writeNonspikingActivity")
    else:
        layer.note("writeNonspikingActivity = false to writeStep = -1")
        del layer.entries["writeNonspikingActivity"]
        layer.set("writeStep", -1)
