"""Where the frames of each type of PVP file lie, and how to decode them.

Sizes are compared with the file's length before anything is allocated.
"""

import math
from abc import ABC, abstractmethod
from array import array
from bisect import bisect_right
from typing import Any, BinaryIO

import numpy as np

from petapy.io.frames import frames_per_block
from petapy.io.pvp.encoding import decompress
from petapy.io.pvp.header import (
    DTYPES,
    SPARSE_ENTRY,
    TIME,
    TIME_AND_COUNT,
    TIME_OFFSET,
    WEIGHT_HEADER,
    DataType,
    FileType,
    Header,
    unpack_header,
)
from petapy.io.sparse_frames import SparseFrames

# PetaVision counts the cells of a frame in an int32.
MAX_FRAME_CELLS = 2**31 - 1
# Reading so much costs little more than reading one frame's head.
_WINDOW_BYTES = 2**14


class Damage(Exception):
    """What is wrong at one byte of a file."""

    def __init__(self, byte: int, reason: str) -> None:
        super().__init__(f"at byte {byte}, {reason}")
        self.byte = byte


def read_exactly(file: BinaryIO, start: int, size: int) -> np.ndarray:
    data = np.empty(size, np.uint8)
    file.seek(start)
    found = file.readinto(data)  # type: ignore[attr-defined]
    if found < size:
        raise Damage(start + found, "the file ends too soon")
    return data


def positive_fields(header: Header, *names: str) -> list[int]:
    for name in names:
        if header[name] < 1:
            raise Damage(0, f"the header gives {name} = {header[name]}, which must be at least 1")
    return [header[name] for name in names]


def stored_dtype(header: Header, allowed: tuple[DataType, ...]) -> np.dtype:
    data_type, data_size = header["dataType"], header["dataSize"]
    if data_type not in allowed or DTYPES[data_type].itemsize != data_size:
        raise Damage(0, f"the header gives dataType {data_type} with dataSize {data_size}, which is unknown")
    return DTYPES[data_type]


class Layout(ABC):
    """`count` whole frames, which end at byte `end`."""

    count: int
    end: int
    frame_shape: tuple[int, ...]
    dtype: np.dtype = np.dtype(np.float32)

    @abstractmethod
    def frames_before(self, byte: int) -> int:
        """How many end at or before it."""

    @abstractmethod
    def read_times(self, file: BinaryIO) -> np.ndarray: ...

    @abstractmethod
    def read_frames(self, file: BinaryIO, frames: range) -> np.ndarray: ...


class EvenLayout(Layout):
    """Frames of equal length, each with its time at the same place."""

    def __init__(self, file_size: int, start: int, frame_size: int, first_time: int) -> None:
        self.start, self.frame_size, self.first_time = start, frame_size, first_time
        self.count = (file_size - start) // frame_size
        self.end = start + self.count * frame_size

    def frames_before(self, byte: int) -> int:
        return min(max(byte - self.start, 0) // self.frame_size, self.count)

    def read_times(self, file: BinaryIO) -> np.ndarray:
        times = np.empty(self.count)
        length = frames_per_block(self.frame_size) if self.frame_size < _WINDOW_BYTES else 1
        for start in range(0, self.count, length):
            own = times[start : start + length]
            size = (len(own) - 1) * self.frame_size + TIME.size
            data = read_exactly(file, self.first_time + start * self.frame_size, size)
            own[:] = np.ndarray(len(own), "<f8", data, strides=self.frame_size)
        return times

    def _read_records(self, file: BinaryIO, frames: range) -> np.ndarray:
        """The bytes of each frame."""
        data = read_exactly(file, self.start + frames.start * self.frame_size, len(frames) * self.frame_size)
        return data.reshape(-1, self.frame_size)


class DenseLayout(EvenLayout):
    """Types 4 and 1. Files from before 2013 hold one tile for each rank that wrote them."""

    def __init__(self, header: Header, file_size: int) -> None:
        self.stored = stored_dtype(header, tuple(DataType))
        ny, nx, nf = positive_fields(header, "ny", "nx", "nf")
        rows, columns = max(header["nyProcs"], 1), max(header["nxProcs"], 1)
        self.tiled_shape = (rows, columns, ny, nx, nf, *self.stored.shape)
        self.frame_shape = (rows * ny, columns * nx, nf, *self.stored.shape)
        if header["dataType"] == DataType.RANDOM_STATE:
            self.dtype = np.dtype(np.uint32)
        is_single = header["fileType"] == FileType.SINGLE_FRAME
        self.time_size = 0 if is_single else TIME.size
        start = header["headerSize"]
        frame_size = self.time_size + rows * columns * ny * nx * nf * self.stored.itemsize
        super().__init__(file_size, start, frame_size, first_time=TIME_OFFSET if is_single else start)
        if is_single and self.count != 1:
            raise Damage(min(file_size, start + frame_size), "a file of type 1 does not end with its frame")

    def read_frames(self, file: BinaryIO, frames: range) -> np.ndarray:
        values = self._read_records(file, frames)[:, self.time_size :].view(self.stored.base)
        tiles = values.reshape(-1, *self.tiled_shape)
        return tiles.swapaxes(2, 3).reshape(-1, *self.frame_shape).astype(self.dtype, copy=False)


class SparseLayout(Layout):
    """Types 6 and 2. Frames differ in length, so opening the file walks through their counts."""

    def __init__(self, header: Header, file_size: int, file: BinaryIO) -> None:
        ny, nx, nf = positive_fields(header, "ny", "nx", "nf")
        self.frame_shape = (ny * max(header["nyProcs"], 1), nx * max(header["nxProcs"], 1), nf)
        self.cells = math.prod(self.frame_shape)
        self.has_values = header["fileType"] == FileType.SPARSE
        self.entry = SPARSE_ENTRY if self.has_values else np.dtype([("index", "<u4")])
        self.bounds, self.times = array("q", [header["headerSize"]]), array("d")
        while self._walk_window(file, file_size):
            pass
        self.count, self.end = len(self.times), self.bounds[-1]

    def _walk_window(self, file: BinaryIO, file_size: int) -> bool:
        """Note the whole frames that begin in the next few pages. False if there are no more."""
        start, head, entry = self.bounds[-1], TIME_AND_COUNT.size, self.entry.itemsize
        window = read_exactly(file, start, min(_WINDOW_BYTES, file_size - start)).data
        unpack, add_time, add_bound = TIME_AND_COUNT.unpack_from, self.times.append, self.bounds.append
        end, last = start, start + len(window) - head
        while end <= last:
            time, active = unpack(window, end - start)
            end += head + active * entry
            if active < 0 or end > file_size:
                return False
            add_time(time)
            add_bound(end)
        return end > start

    def frames_before(self, byte: int) -> int:
        return max(bisect_right(self.bounds, byte) - 1, 0)

    def read_times(self, file: BinaryIO) -> np.ndarray:
        return np.array(self.times, np.float64)

    def entry_counts(self) -> np.ndarray:
        return (np.diff(self.bounds) - TIME_AND_COUNT.size) // self.entry.itemsize

    def read_listed(self, file: BinaryIO, frames: range) -> SparseFrames:
        bounds = np.array(self.bounds[frames.start : frames.stop + 1])
        words = np.frombuffer(read_exactly(file, bounds[0], bounds[-1] - bounds[0]), "<u4")
        head = TIME_AND_COUNT.size // words.itemsize
        is_entry: Any = slice(head, None)
        if len(frames) > 1:
            is_entry = np.ones(len(words), bool)
            is_entry[(bounds[:-1, np.newaxis] - bounds[0]) // words.itemsize + np.arange(head)] = False
        entries = words[is_entry].view(self.entry)
        counts = (bounds[1:] - bounds[:-1] - TIME_AND_COUNT.size) // self.entry.itemsize
        indices = entries["index"]
        if len(indices) and indices.max() >= self.cells:
            passed = int(np.searchsorted(np.cumsum(counts), indices.argmax(), "right"))
            byte = bounds[0] + (passed + 1) * TIME_AND_COUNT.size + indices.argmax() * self.entry.itemsize
            raise Damage(byte, f"frame {frames[passed]} names neuron {indices.max()} of only {self.cells}")
        values = entries["value"] if self.has_values else np.ones(len(indices), np.float32)
        return SparseFrames(counts, indices, values)

    def read_frames(self, file: BinaryIO, frames: range) -> np.ndarray:
        return self.read_listed(file, frames).dense(self.frame_shape)


class WeightLayout(EvenLayout):
    """Types 5 and 3. Every frame has its own header, and every patch a short head that is not needed."""

    SAME_IN_EVERY_FRAME = ("headerSize", "fileType", "dataSize", "nxp", "nyp", "nfp", "numPatches")

    def __init__(self, header: Header, file_size: int) -> None:
        self.header = header
        self.stored = stored_dtype(header, (DataType.BYTE, DataType.FLOAT))
        is_shared = header["fileType"] == FileType.SHARED_WEIGHTS
        if not is_shared and header["nxProcs"] * header["nyProcs"] > 1:
            raise Damage(0, "the header describes non-shared weights in tiles, which petapy cannot read")
        # Old files put other things in whichever of the two arbor counts is not used here.
        arbor_field = "nBands" if is_shared else "numRecords"
        arbors, patches, *patch_shape = positive_fields(
            header, arbor_field, "numPatches", "nyp", "nxp", "nfp"
        )
        patch_size = math.prod(patch_shape) * self.stored.itemsize
        if self._predates_arbors(patches, patch_size, file_size):
            arbors = 1
        self.frame_shape = (arbors, patches, *patch_shape)
        self.head_size = self._patch_head_size(arbors, patches, patch_size, file_size)
        frame_size = WEIGHT_HEADER.size + arbors * patches * (self.head_size + patch_size)
        super().__init__(file_size, 0, frame_size, first_time=TIME_OFFSET)

    def _predates_arbors(self, patches: int, patch_size: int, file_size: int) -> bool:
        """Such files can have the number of features in both counts, and hold one record with short heads."""
        counts_features = self.header["numRecords"] == self.header["nBands"] == self.header["nf"]
        holds_one_record = file_size == WEIGHT_HEADER.size + patches * (4 + patch_size)
        return counts_features and holds_one_record and self.header["recordSize"] != 0

    def _patch_head_size(self, arbors: int, patches: int, patch_size: int, file_size: int) -> int:
        """Heads had 4 bytes until 2012, when recordSize was never 0."""
        if self.header["recordSize"] in (0, patches * (8 + patch_size)):
            return 8
        old_record = patches * (4 + patch_size)
        fills_file = file_size == WEIGHT_HEADER.size + arbors * old_record
        return 4 if fills_file or self.header["recordSize"] == old_record else 8

    def read_frames(self, file: BinaryIO, frames: range) -> np.ndarray:
        records = self._read_records(file, frames)
        headers = list(map(self._checked_header, frames, records))
        patches = records[:, WEIGHT_HEADER.size :].reshape(len(frames), *self.frame_shape[:2], -1)
        values = patches[..., self.head_size :].view(self.stored).reshape(-1, *self.frame_shape)
        if self.stored != np.uint8:
            return values
        return np.stack(
            [decompress(x, h["minVal"], h["maxVal"]) for x, h in zip(values, headers, strict=True)]
        )

    def _checked_header(self, number: int, record: np.ndarray) -> Header:
        header = unpack_header(bytes(record[: WEIGHT_HEADER.size]))
        for name in self.SAME_IN_EVERY_FRAME:
            if header[name] != self.header[name]:
                reason = f"frame {number} has {name} = {header[name]}, not {self.header[name]}"
                raise Damage(number * self.frame_size, reason)
        return header
