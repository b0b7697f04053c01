"""The frames of a video file, in any order, decoded by PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from petapy.errors import DataError
from petapy.io.frames import LazyFrames
from petapy.io.images import MAX_PIXELS

SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ogv", ".wmv"})
# Batch elements may each play their own part of the video. This many can do so without seeking.
MAX_CURSORS = 8


def read_video(path: Path) -> LazyFrames:
    """Open a video as (frames, y, x, 3) RGB bytes."""
    video = _Video(path)
    return LazyFrames((len(video.stamps), *video.size, 3), np.uint8, video.read_frame)


@dataclass
class _Cursor:
    """A decoder that will give frame `number` next."""

    frames: Iterator[Any]
    number: int


class _Video:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._absolute_path = path.absolute()
        self._cursors: list[_Cursor] = []
        with self._opened() as container:
            if not container.streams.video:
                raise DataError(f"{path}: the file has no video stream")
            stream = container.streams.video[0]
            self.size = (stream.height, stream.width)
            if stream.height * stream.width > MAX_PIXELS:
                raise DataError(f"{path}: a frame is larger than the limit of {MAX_PIXELS:,} pixels")
            packets = (packet for packet in container.demux(stream) if packet.size and not packet.is_discard)
            marks = np.fromiter(
                ((np.nan if packet.pts is None else packet.pts, packet.is_keyframe) for packet in packets),
                np.dtype((np.float64, 2)),
            )
            # AVI stores no presentation times: those of a stream with reordered frames are guesses.
            guessed = container.format.name == "avi" and stream.codec_context.has_b_frames
        marks = marks[np.argsort(marks[:, 0], kind="stable")]
        self.stamps = marks[:, 0]
        can_seek = not guessed and bool(np.all(np.diff(self.stamps) > 0))
        self._key_frames = np.union1d([0], np.flatnonzero(marks[:, 1])) if can_seek else np.array([0])

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            import av
        except ImportError:
            raise DataError(f"{self.path}: reading video needs PyAV: pip install 'petapy[video]'") from None
        try:
            # A playlist that poses as a video must not reach the network.
            with av.open(str(self._absolute_path), options={"protocol_whitelist": "file"}) as container:
                yield container
        except av.FFmpegError as error:
            raise DataError(f"{self.path}: the video cannot be read: {error.strerror}") from None

    def _decode_from(self, key_frame: int) -> Iterator[Any]:
        with self._opened() as container:
            stream = container.streams.video[0]
            if key_frame > 0:
                stamp = int(self.stamps[key_frame])
                container.seek(stamp, stream=stream)
                frames = (frame for frame in container.decode(stream) if frame.pts >= stamp)
                first = next(frames, None)
                if first is not None and first.pts == stamp:
                    yield first
                    yield from frames
                    return
        # Some containers seek inexactly. Counting from the start is slower, and always right.
        with self._opened() as container:
            for number, frame in enumerate(container.decode(video=0)):
                if number >= key_frame:
                    yield frame

    def read_frame(self, number: int) -> np.ndarray:
        key_frame = int(self._key_frames[np.searchsorted(self._key_frames, number, side="right") - 1])
        usable = [cursor for cursor in self._cursors if key_frame <= cursor.number <= number]
        cursor = max(usable, key=lambda cursor: cursor.number, default=None)
        cursor = cursor or _Cursor(self._decode_from(key_frame), key_frame)
        self._cursors = [other for other in self._cursors if other is not cursor][1 - MAX_CURSORS :]
        for frame in cursor.frames:
            cursor.number += 1
            if cursor.number > number:
                self._cursors.append(cursor)
                return frame.to_ndarray(format="rgb24", height=self.size[0], width=self.size[1])
        raise DataError(f"{self.path}: the video ends before frame {number} of {len(self.stamps)}")
