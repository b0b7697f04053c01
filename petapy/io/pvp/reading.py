"""Open a PVP file without reading its frames."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from petapy.errors import DataError
from petapy.io.frames import LazyFrames
from petapy.io.pvp.header import (
    ACTIVITY_HEADER,
    KINDS,
    WEIGHT_HEADER,
    FileType,
    Header,
    Kind,
    kind_of,
    unpack_header,
)
from petapy.io.pvp.layouts import (
    MAX_FRAME_CELLS,
    Damage,
    DenseLayout,
    Layout,
    SparseLayout,
    WeightLayout,
    read_exactly,
)
from petapy.io.sparse_frames import SparseFrames

log = logging.getLogger("petapy")


class PvpFile:
    """The frames that a PVP file held when it was opened.

    `values` is (frames, ny, nx, nf) for activity, dense or sparse; (frames, arbors, patches, nyp, nxp, nfp)
    for weights; and (frames, ny, nx, nf, 4) for random state. `header` has PetaVision's field names.
    """

    def __init__(self, path: Path, *, partial: bool = False) -> None:
        self.path = path
        self._absolute_path = path.absolute()
        self.header: Header = {}
        self.kind: Kind = "dense"
        self.values = LazyFrames((0, 0, 0, 0), np.float32, self._read_span)
        with self._opened() as file:
            size = os.fstat(file.fileno()).st_size
            if size == 0 or (partial and _ends_in_first_header(file, size)):
                return
            self.header = _read_header(file)
            self.kind = kind_of(self.header)
            self._layout = _find_layout(self.header, size, file)
            shape = (self._layout.count, *self._layout.frame_shape)
            self.values = LazyFrames(shape, self._layout.dtype, self._read_span, None, self._read_spans)
            if not partial:
                self._check_length(size)

    def _check_length(self, size: int) -> None:
        if self._layout.end != size:
            raise Damage(self._layout.end, f"a frame starts that is cut short (the file has {size} bytes)")
        has_count = "weights" not in self.kind and self.header["fileType"] != FileType.SINGLE_FRAME
        if has_count and self.header["nBands"] != len(self):
            claimed = self.header["nBands"]
            log.warning(
                "%s: the header counts %d frames, but the file holds %d", self.path, claimed, len(self)
            )

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        """No handle is kept between reads, so there is nothing to close and threads do not collide."""
        try:
            with self._absolute_path.open("rb") as file:
                yield file
        except OSError as error:
            raise DataError(f"{self.path}: cannot be read: {error.strerror}") from None
        except MemoryError:
            raise DataError(
                f"{self.path}: frames of shape {self.values.shape[1:]} exceed the memory"
            ) from None
        except Damage as damage:
            whole = self._layout.frames_before(damage.byte) if len(self) else 0
            frames = "1 whole frame comes" if whole == 1 else f"{whole} whole frames come"
            raise DataError(f"{self.path}: {damage}; {frames} before that") from None

    def _read_span(self, start: int, stop: int) -> np.ndarray:
        return self._read_spans([(start, stop)])[0]

    def _read_spans(self, spans: list[tuple[int, int]]) -> list[np.ndarray]:
        with self._opened() as file:
            return [self._layout.read_frames(file, range(*span)) for span in spans]

    def _sparse_layout(self) -> SparseLayout:
        if not isinstance(layout := getattr(self, "_layout", None), SparseLayout):
            raise DataError(f"{self.path} does not hold sparse activity")
        return layout

    def entry_counts(self) -> np.ndarray:
        """How many values each frame of sparse activity lists. No frame is read."""
        return self._sparse_layout().entry_counts()

    def sparse_frames(self, frames: range) -> SparseFrames:
        """The entries of consecutive frames of sparse activity, in one read."""
        with self._opened() as file:
            return self._sparse_layout().read_listed(file, frames)

    @cached_property
    def times(self) -> np.ndarray:
        """The simulation time of each frame. The elements of a batch follow each other, with one time."""
        if len(self) == 0:
            return np.empty(0)
        with self._opened() as file:
            return self._layout.read_times(file)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"PvpFile({str(self.path)!r}, kind={self.kind!r}, shape={self.values.shape})"


def read_pvp(path: str | os.PathLike[str], *, partial: bool = False) -> PvpFile:
    """Open a PVP file of any type or age. Frames are read when `.values` is indexed.

    A file that is cut short raises `DataError`. With `partial`, as for a run that is still going,
    it gives its whole frames.
    """
    return PvpFile(Path(path), partial=partial)


def _header_size(file_type: int) -> int:
    return (WEIGHT_HEADER if "weights" in KINDS.get(file_type, "") else ACTIVITY_HEADER).size


def _ends_in_first_header(file: BinaryIO, size: int) -> bool:
    if size < ACTIVITY_HEADER.size:
        return True
    header = unpack_header(bytes(read_exactly(file, 0, ACTIVITY_HEADER.size)))
    return size < _header_size(header["fileType"])


def _read_header(file: BinaryIO) -> Header:
    header = unpack_header(bytes(read_exactly(file, 0, ACTIVITY_HEADER.size)))
    file_type, size = header["fileType"], header["headerSize"]
    if file_type not in KINDS or size != _header_size(file_type):
        raise Damage(0, f"there is no PVP header (headerSize would be {size} and fileType {file_type})")
    return unpack_header(bytes(read_exactly(file, 0, size)))


def _find_layout(header: Header, size: int, file: BinaryIO) -> Layout:
    layout: Layout
    match KINDS[header["fileType"]]:
        case "dense":
            layout = DenseLayout(header, size)
        case "sparse":
            layout = SparseLayout(header, size, file)
        case _:
            layout = WeightLayout(header, size)
    cells = math.prod(layout.frame_shape)
    is_backed_by_bytes = layout.count > 0 and not isinstance(layout, SparseLayout)
    if cells > MAX_FRAME_CELLS and not is_backed_by_bytes:
        raise Damage(0, f"the header claims frames of {cells} values, far more than the file holds")
    return layout
