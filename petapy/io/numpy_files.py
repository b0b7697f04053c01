"""NumPy's .npy and .npz files, read and written a block of frames at a time."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.lib import format as npy_format

from petapy.errors import DataError, reason_of
from petapy.io.frames import LazyFrames
from petapy.io.npy import mapped_npy, npy_header, read_npy_header
from petapy.io.pvp import PvpFile
from petapy.io.pvp.header import Kind
from petapy.io.recording import Recording, as_activity, choose_member, patch_grid, size_fields
from petapy.io.replacing import replacing

# The arrays that stand beside `values` in an .npz file.
COMPANIONS = ("times", "kind", "grid", "margin")


@contextmanager
def _reported(path: Path) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path}: cannot be read as a NumPy file: {reason_of(error)}") from None


def read_npy(path: Path) -> Recording:
    absolute_path = path.absolute()

    array = mapped_npy(absolute_path, path)
    shape, dtype, offset, is_in_order = array.shape, array.dtype, array.offset, array.flags.c_contiguous

    def read_span(start: int, stop: int) -> np.ndarray:
        if not is_in_order:  # a new mapping each time keeps the pages that were read from adding up
            return np.array(mapped_npy(absolute_path, path)[start:stop])
        with _reported(path), absolute_path.open("rb") as file:
            return _read_span(file, offset, shape[1:], dtype, start, stop)

    return Recording.of_array(path, LazyFrames(shape, dtype, read_span))


def _read_span(
    file: Any, offset: int, frame_shape: tuple[int, ...], dtype: np.dtype, start: int, stop: int
) -> np.ndarray:
    frames = np.empty((stop - start, *frame_shape), dtype)
    file.seek(offset + start * frames[0].nbytes)
    if file.readinto(frames.reshape(-1).view(np.uint8)) < frames.nbytes:
        raise EOFError("it ends too soon")
    return frames


def npz_names(path: Path) -> list[str]:
    """The recordings in an archive: "values" if it has one, their names if several, or bare arrays' names."""
    with _reported(path), zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
    return [key.removesuffix("/values") for key in keys if key.rpartition("/")[2] not in COMPANIONS]


def read_npz(path: Path, name: str | None = None) -> Recording:
    name = choose_member(path, name, npz_names(path))
    with _reported(path), np.load(path) as archive:
        prefix = f"{name}/" if f"{name}/values" in archive.files else ""
        values = _archived_frames(path, f"{prefix}values" if prefix else name)
        found = {key: archive[prefix + key] for key in COMPANIONS if prefix + key in archive.files}
        if values.ndim not in (5, 6) or (values.ndim == 5 and values.dtype != np.uint32):
            values = as_activity(values, str(path))
        kind = str(found.get("kind", "shared weights" if values.ndim == 6 else "dense"))
        if kind not in get_args(Kind) or ("weights" in kind) != (values.ndim == 6):
            raise DataError(f"{path}: values of shape {values.shape} cannot be of the kind {kind!r}")
        times = np.asarray(found.get("times", np.arange(len(values))), np.float64)
        if times.shape != (len(values),):
            raise DataError(f"{path}: there are {len(values)} frames but {times.size} times")
        header = size_fields(values.shape[1:], found.get("grid"), found.get("margin", (0, 0)))
    return Recording(path, kind, times, values, header)  # type: ignore[arg-type]


def _archived_frames(path: Path, key: str) -> LazyFrames:
    """Quick only in order, since the archive may be compressed."""
    with zipfile.ZipFile(path) as archive:
        member = archive.open(f"{key}.npy")
        size = archive.getinfo(f"{key}.npy").file_size
    shape, is_fortran_order, dtype = read_npy_header(member)
    offset = member.tell()
    if offset + math.prod(shape) * dtype.itemsize > size:
        raise DataError(f"{path}: {key} claims the shape {shape}, which is more than the file holds")
    if is_fortran_order:
        whole = np.frombuffer(member.read(), dtype).reshape(shape, order="F")
        return LazyFrames(shape, dtype, lambda start, stop: whole[start:stop].copy())

    def read_span(start: int, stop: int) -> np.ndarray:
        with _reported(path):
            return _read_span(member, offset, shape[1:], dtype, start, stop)

    return LazyFrames(shape, dtype, read_span)


def write_npz(path: Path, recordings: Mapping[str, Recording | PvpFile]) -> None:
    """One recording is stored as `values`, `times` and so on; several as `NAME/values`."""
    with (
        replacing(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, recording in recordings.items():
            prefix = f"{name}/" if len(recordings) > 1 else ""
            values = recording.values
            with archive.open(f"{prefix}values.npy", "w", force_zip64=True) as member:
                member.write(npy_header(values.dtype, values.shape))
                member.writelines(block.tobytes() for block in values.blocks())
            grid_and_margin = patch_grid(recording.header) if "weights" in recording.kind else ()
            for key, companion in zip(
                COMPANIONS, (recording.times, recording.kind, *grid_and_margin), strict=False
            ):
                with archive.open(f"{prefix}{key}.npy", "w") as member:
                    npy_format.write_array(member, np.asarray(companion))
