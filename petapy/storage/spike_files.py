"""What a run's record says about a layer's file, and whether that file can hold all spikes."""

import logging
from typing import NamedTuple

import numpy as np

from petapy.errors import DataError, Findings
from petapy.io.hdf5 import hdf5_model
from petapy.io.pvp import PvpFile
from petapy.io.recording import HDF5_SUFFIXES, Recording
from petapy.modelfile.params_reader import parse_params
from petapy.storage.checkpoints.folders import blocks
from petapy.storage.record import find_record, meant_keyword, recorded_groups, recorded_value
from petapy.storage.set_values import read_set_values

log = logging.getLogger("petapy")


class FileOrigin(NamedTuple):
    """The run's dt, the layer's keyword, and its `spikeValue` if that was one number throughout."""

    dt: float | None = None
    keyword: str = ""
    spike_value: float | None = None


def origin_of(output: PvpFile | Recording) -> FileOrigin:
    """From the record beside the file, or else from that inside an HDF5 file."""
    path = output.path.absolute()
    name, is_block = (
        getattr(output, "name", "") or path.stem,
        path.parent in blocks(path.parent.parent).values(),
    )
    record = find_record(path.parent.parent if is_block else path.parent)
    groups = recorded_groups(record)
    if not groups and path.suffix.lower() in HDF5_SUFFIXES and (text := hdf5_model(path)):
        groups = parse_params(text, str(path), path.parent, Findings()).groups
    if record and not groups:
        log.warning(
            "%s cannot be read, so each frame counts as a step, and any activity as one spike", record
        )
    if not (layer := next((group for group in groups[1:] if group.name == name), None)):
        return FileOrigin()
    was_set = read_set_values(record).keys() & {f"{name}.spikeValue", f"{name}.VThresh"}
    dt, spike_value = (
        float(value) if isinstance(value, int | float) else None
        for value in (recorded_value(groups[0], "dt"), recorded_value(layer, "spikeValue"))
    )
    return FileOrigin(dt, meant_keyword(layer), None if was_set else spike_value)


def require_every_step(frame_times: np.ndarray, dt: float | None) -> None:
    gaps = np.diff(frame_times)
    if len(gaps) and gaps.max() > 1.5 * (step := dt or gaps.min()):
        raise DataError(
            f"the layer was written up to {gaps.max():.6g} ms apart, but a step takes {step:.6g} ms or less, "
            "so the spikes in between are missing. Run it again without a writeStep"
        )
