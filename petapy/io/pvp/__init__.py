"""PetaVision's file format for activity and weights."""

from petapy.io.pvp.encoding import activity_frame, activity_header, weight_frame
from petapy.io.pvp.header import FRAME_COUNT_OFFSET
from petapy.io.pvp.reading import PvpFile, read_pvp
from petapy.io.pvp.writing import write_pvp

__all__ = [
    "FRAME_COUNT_OFFSET",
    "PvpFile",
    "activity_frame",
    "activity_header",
    "read_pvp",
    "weight_frame",
    "write_pvp",
]
