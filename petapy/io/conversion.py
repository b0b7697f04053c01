"""Convert recordings between PVP, HDF5 and NumPy files, a block of frames at a time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from petapy.errors import DataError
from petapy.io.hdf5 import Hdf5Writer, hdf5_model, hdf5_names, read_hdf5
from petapy.io.hdf5.layout import stored_form
from petapy.io.numpy_files import npz_names, read_npy, read_npz, write_npz
from petapy.io.pvp import PvpFile, read_pvp, write_pvp
from petapy.io.pvp.writing import timed_blocks
from petapy.io.recording import HDF5_SUFFIXES, Recording, choose_member, patch_grid, split_member
from petapy.io.replacing import replacing

TARGET_SUFFIXES = HDF5_SUFFIXES | {".pvp", ".npz"}
SOURCE_SUFFIXES = TARGET_SUFFIXES | {".npy"}


def is_data_file(path: Path) -> bool:
    """Whether `convert` takes this as its source."""
    return Path(split_member(str(path))[0]).suffix.lower() in SOURCE_SUFFIXES


def convert(source: Path, target: Path) -> None:
    """Convert by the files' suffixes. `run.h5:V1` or `run.npz:V1` takes one recording out of several."""
    file_name, member = split_member(str(source))
    source, suffix = Path(file_name), target.suffix.lower()
    if not is_data_file(source) or suffix not in TARGET_SUFFIXES:
        raise DataError(f"cannot convert {source} to {target}: use .pvp, .h5 or .npz, or .npy as the source")
    if source.exists() and target.exists() and source.samefile(target):
        raise DataError(f"{target} is the source itself; choose another name")
    recordings = _read(source, member, only_one=suffix == ".pvp")
    if suffix == ".pvp":
        (recording,) = recordings.values()
        write_pvp(target, recording.values, recording.times, kind=recording.kind, **_geometry(recording))
    elif suffix == ".npz":
        write_npz(target, recordings)
    else:
        _write_hdf5(target, recordings, hdf5_model(source) if source.suffix.lower() in HDF5_SUFFIXES else "")


def _read(source: Path, member: str | None, only_one: bool) -> Mapping[str, Recording | PvpFile]:
    suffix = source.suffix.lower()
    if suffix in (".pvp", ".npy"):
        recording = read_pvp(source) if suffix == ".pvp" else read_npy(source)
        if not recording.header:
            raise DataError(f"{source}: the file is empty")
        return {source.stem: recording}
    list_names, read = (npz_names, read_npz) if suffix == ".npz" else (hdf5_names, read_hdf5)
    names = list_names(source)
    if member or only_one or len(names) < 2:
        names = [choose_member(source, member, names)]
    return {source.stem if name == "values" else name.replace("/", "."): read(source, name) for name in names}


def _geometry(recording: Recording | PvpFile) -> dict[str, Any]:
    if "weights" not in recording.kind:
        return {}
    grid, margin = patch_grid(recording.header)
    return {"grid": grid, "margin": margin}


def _write_hdf5(target: Path, recordings: Mapping[str, Recording | PvpFile], model: str) -> None:
    with replacing(target) as temporary:
        temporary.touch()  # so that a missing folder is reported under the target's name
        writer = Hdf5Writer(temporary, model)
        try:
            for name, recording in recordings.items():
                writer.start(name, recording.kind, recording.values.shape[1:], **_geometry(recording))
                for times, frames in timed_blocks(recording.values, recording.times):
                    writer.extend(name, times, stored_form(frames, recording.kind))
        finally:
            writer.flush()
