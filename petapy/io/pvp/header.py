"""The header of a PVP file, under PetaVision's field names."""

import struct
from enum import IntEnum
from typing import Any, Literal

import numpy as np

Header = dict[str, Any]
Kind = Literal["dense", "sparse", "shared weights", "local weights"]

ACTIVITY_HEADER = struct.Struct("<18id")
WEIGHT_HEADER = struct.Struct("<18id3i2fi")
FIELDS = (
    *("headerSize", "numParams", "fileType", "nx", "ny", "nf", "numRecords", "recordSize"),
    *("dataSize", "dataType", "nxProcs", "nyProcs", "nxExtended", "nyExtended", "kx0", "ky0"),
    *("nBatch", "nBands", "timestamp"),
    *("nxp", "nyp", "nfp", "minVal", "maxVal", "numPatches"),  # weights only
)
USUAL_VALUES: Header = {
    **dict.fromkeys(("numRecords", "nxProcs", "nyProcs", "nBatch"), 1),
    **dict.fromkeys(("recordSize", "kx0", "ky0", "timestamp"), 0),
}
# Where an activity file keeps its number of frames, as an int32.
FRAME_COUNT_OFFSET = 4 * FIELDS.index("nBands")
TIME_OFFSET = 4 * FIELDS.index("timestamp")

TIME = struct.Struct("<d")
TIME_AND_COUNT = struct.Struct("<di")
PATCH_HEAD = np.dtype([("size", "<u2", 2), ("offset", "<u4")])
SPARSE_ENTRY = np.dtype([("index", "<u4"), ("value", "<f4")])


class FileType(IntEnum):
    SINGLE_FRAME = 1
    BINARY_SPARSE = 2
    LOCAL_WEIGHTS = 3
    DENSE = 4
    SHARED_WEIGHTS = 5
    SPARSE = 6


class DataType(IntEnum):
    BYTE = 1
    INTEGER = 2
    FLOAT = 3
    RANDOM_STATE = 5


KINDS: dict[int, Kind] = {
    FileType.SINGLE_FRAME: "dense",
    FileType.BINARY_SPARSE: "sparse",
    FileType.LOCAL_WEIGHTS: "local weights",
    FileType.DENSE: "dense",
    FileType.SHARED_WEIGHTS: "shared weights",
    FileType.SPARSE: "sparse",
}
DTYPES: dict[int, np.dtype] = {
    DataType.BYTE: np.dtype("u1"),
    DataType.INTEGER: np.dtype("<i4"),
    DataType.FLOAT: np.dtype("<f4"),
    DataType.RANDOM_STATE: np.dtype(("<u4", 4)),
}


def kind_of(header: Header) -> Kind:
    """Until 2011 kernels had type 3 as well. Only they have fewer patches than their layer has neurons."""
    is_old_type_3 = header["fileType"] == FileType.LOCAL_WEIGHTS and header["recordSize"] != 0
    if is_old_type_3 and header["numPatches"] < header["nx"] * header["ny"] * header["nf"]:
        return "shared weights"
    return KINDS[header["fileType"]]


def unpack_header(data: bytes) -> Header:
    """Decode the 80 bytes of an activity header or the 104 of a weight header."""
    layout = WEIGHT_HEADER if len(data) == WEIGHT_HEADER.size else ACTIVITY_HEADER
    return dict(zip(FIELDS, layout.unpack(data), strict=False))


def pack_header(shape: tuple[int, ...], **fields: float) -> bytes:
    """Encode a header for a (ny, nx, nf) grid. Fields that are not given take their usual values."""
    layout = WEIGHT_HEADER if "numPatches" in fields else ACTIVITY_HEADER
    ny, nx, nf = shape
    sizes = {"headerSize": layout.size, "numParams": layout.size // 4}
    grid = {"nx": nx, "ny": ny, "nf": nf, "nxExtended": nx, "nyExtended": ny}
    header = USUAL_VALUES | sizes | grid | fields
    return layout.pack(*(header[name] for name in FIELDS if name in header))
