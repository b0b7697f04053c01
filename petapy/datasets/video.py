"""The frames of a video file, in any order, decoded by PyAV."""

import logging
import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from petapy.datasets.decoding import decoding
from petapy.datasets.pixels import Turn, check_size
from petapy.errors import DataError
from petapy.io.frames import LazyFrames

log = logging.getLogger("petapy")

_SUFFIXES = ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .ogv .wmv .mts .m2ts .ts .3gp .flv"
SUFFIXES = frozenset(_SUFFIXES.split())
# Batch elements may each play their own part of the video, with a decoder each. Large frames allow fewer.
FEWEST_CURSORS, MOST_CURSORS, CURSOR_PIXELS = 8, 64, 20_000_000
# If each packet has given one frame for this many pixels, the other frames are counted without decoding.
TRIAL_PIXELS = 200_000_000


def read_video(path: Path, *, upright: bool = True) -> LazyFrames:
    """Open a video as (frames, y, x, 3) RGB samples: of 16 bits if it has more than 8, and otherwise bytes."""
    video = _Video(path)
    turn = video.turn if upright else Turn()
    shape = (len(video.stamps), *turn.size(video.size), 3)
    dtype = np.uint16 if video.is_deep else np.uint8
    return LazyFrames.one_by_one(shape, dtype, lambda number: turn.apply(video.read_frame(number)))


@dataclass
class _Cursor:
    """A decoder that will give frame `number` next."""

    frames: Iterator[Any]
    number: int


def _stamp(frame_or_packet: Any) -> float:
    return np.nan if frame_or_packet.pts is None else frame_or_packet.pts


def _turn(frame: Any) -> Turn:
    """The display matrix shows the pixel (x, y) at (a x + c y, b x + d y)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Turn()
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return Turn(True, b < 0, c < 0) if abs(b) > abs(a) else Turn(False, d < 0, a < 0)


class _Video:
    """`stamps` has the presentation time of each frame that decoding from the start gives."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._absolute_path = path.absolute()
        self._cursors: list[_Cursor] = []
        self._chance = random.Random(0)
        with self._opened() as container:
            stream = container.streams.video[0]
            check_size(path, stream.codec_context.height, stream.codec_context.width)
            packets = (packet for packet in container.demux(stream) if packet.size and not packet.is_discard)
            marks: np.ndarray = np.fromiter(
                ((_stamp(x), x.is_keyframe) for x in packets), np.dtype((np.float64, 2))
            )
            # AVI stores no presentation times: those of a stream with reordered frames are guesses.
            guessed = container.format.name == "avi" and stream.codec_context.has_b_frames
        if (first := next(self._decode(), None)) is None:
            raise DataError(f"{path}: the file holds no frames")
        self.size, self.turn = (first.height, first.width), _turn(first)
        self.is_deep = max(component.bits for component in first.format.components) > 8
        # In a clip that was cut from a longer one, the first packets may lack the frames that they refer to.
        stamps = np.sort(marks[~(marks[:, 0] < _stamp(first)), 0])
        self.stamps = self._decoded_stamps(stamps if not guessed and _rise(stamps) else stamps[:0])
        self._can_seek = not guessed and _rise(self.stamps)
        is_key = np.isin(self.stamps, marks[marks[:, 1] > 0, 0]) & self._can_seek
        self._key_frames = np.union1d([0], np.flatnonzero(is_key))

    def _decoded_stamps(self, of_packets: np.ndarray) -> np.ndarray:
        """Some streams have packets that give no frame, or two. Only those are decoded to their end."""
        trial_length = TRIAL_PIXELS // (self.size[0] * self.size[1]) + 1
        stamps: list[float] = []
        try:
            for frame in self._decode():
                stamps.append(_stamp(frame))
                if len(stamps) == trial_length and np.array_equal(stamps, of_packets[:trial_length]):
                    return of_packets
        except DataError as error:
            log.warning("%s. Only the %d frames before the damage are played", error, len(stamps))
        return np.array(stamps)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            import av
        except ImportError:
            raise DataError(f"{self.path}: reading video needs PyAV: pip install av") from None
        # A playlist that poses as a video must not reach the network.
        options: dict[str, Any] = {"container_options": {"protocol_whitelist": "file"}}
        # Before version 19, which has no such option, a title that is not UTF-8 would be an error.
        if int(av.__version__.partition(".")[0]) < 19:
            options["metadata_errors"] = "ignore"
        with decoding(self.path, "video"), av.open(str(self._absolute_path), **options) as container:
            if not container.streams.video:
                raise DataError(f"{self.path}: the file has no video stream")
            yield container

    def _decode(self, seek_to: int | None = None) -> Iterator[Any]:
        with self._opened() as container:
            if seek_to is not None:
                container.seek(seek_to, stream=container.streams.video[0])
            yield from container.decode(video=0)

    def _frames_from(self, number: int) -> Iterator[Any]:
        """`number` is that of a key frame."""
        if number > 0:
            start = self.stamps[number]
            for frame in self._decode(seek_to=int(start)):
                if _stamp(frame) < start:
                    continue
                if _stamp(frame) != self.stamps[number]:
                    break
                yield frame
                number += 1
        # Some containers seek inexactly. Counting from the start is slower, and always right.
        yield from islice(self._decode(), number, None)

    def read_frame(self, number: int) -> np.ndarray:
        key_frame = int(self._key_frames[np.searchsorted(self._key_frames, number, side="right") - 1])
        usable = [cursor for cursor in self._cursors if key_frame <= cursor.number <= number]
        cursor = max(usable, key=lambda cursor: cursor.number, default=None)
        cursor = cursor or _Cursor(self._frames_from(key_frame), key_frame)
        self._cursors = [other for other in self._cursors if other is not cursor]
        if len(self._cursors) >= np.clip(CURSOR_PIXELS // math.prod(self.size), FEWEST_CURSORS, MOST_CURSORS):
            # Not the oldest: among too many elements that take turns, it is the next to be needed.
            del self._cursors[self._chance.randrange(len(self._cursors))]
        frame = next(islice(cursor.frames, number - cursor.number, None), None)
        if frame is None or (self._can_seek and _stamp(frame) != self.stamps[number]):
            raise DataError(
                f"{self.path}: the video is damaged at or before frame {number} of {len(self.stamps)}; "
                "encode it again"
            )
        cursor.number = number + 1
        self._cursors.append(cursor)
        pixel_format = "rgb48le" if self.is_deep else "rgb24"
        return frame.to_ndarray(format=pixel_format, height=self.size[0], width=self.size[1])


def _rise(stamps: np.ndarray) -> bool:
    return bool(np.all(np.diff(stamps, prepend=-np.inf) > 0))
