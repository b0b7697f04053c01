"""A picture of one file's frames."""

from functools import partial

import numpy as np

from petapy.analysis import figures, mosaics
from petapy.analysis.folders import Output
from petapy.analysis.pictures import Picture, is_signal, signal_of, weights_picture
from petapy.analysis.sampling import History, Moment, evenly, last_spikes
from petapy.errors import DataError

_MOST_FRAMES, _MOST_STRIPS = 16, 4
_LEAST_FRAMES_OF_RASTER = 20


def picture_of(output: Output, name: str, frame: int | None = None, stacked: int = 1) -> Picture:
    """One frame. By default the last weights, a raster of spikes, or the last frames of other activity.

    The features are those of `stacked` frames of a video.
    """
    count = len(output)
    if not count:
        raise DataError(f"{output.path} has no frames to draw")
    if output.values.ndim == 5:
        raise DataError(f"{output.path} holds the state of random generators, which makes no picture")
    if frame is not None and not -count <= frame < count:
        raise DataError(f"{output.path} has the frames 0 to {count - 1}, not {frame}")
    if output.values.shape[-1] % stacked:
        raise DataError(
            f"{output.path} has {output.values.shape[-1]} features, which are not {stacked} frames"
        )
    last = range(count)[-1 if frame is None else frame]
    if "weights" in output.kind:
        moment = Moment(output.times[last], output, range(last, last + 1))
        return weights_picture("weights", name, [moment], frames=stacked)
    if frame is not None:
        return _frames(output, name, np.array([last]), stacked)
    history = History(output)
    if output.kind == "sparse" and len(history) >= _LEAST_FRAMES_OF_RASTER and history.is_binary():
        drawing = partial(figures.draw_raster, spikes=last_spikes(history))
        return Picture("spikes", name, "the last spikes of the first batch element", drawing)
    batch = np.flatnonzero(output.times == output.times[-1])
    shape = output.values.shape[1:]
    most = _MOST_STRIPS if stacked > 1 or is_signal(shape) else _MOST_FRAMES if shape[2] in (1, 3) else 1
    return _frames(output, name, batch[evenly(len(batch), most)], stacked)


def _frames(output: Output, name: str, numbers: np.ndarray, stacked: int) -> Picture:
    ny, nx, nf = output.values.shape[1:]
    caption = f"{nx} x {ny} x {nf}, at t = {output.times[numbers[-1]]:.10g}"
    if stacked == 1 and is_signal((ny, nx, nf)):
        signals = [(f"frame {number}", signal_of(output.values[number])) for number in numbers]
        return Picture("activity", name, caption, partial(figures.draw_signals, signals=signals))
    images = []
    for number in numbers:
        low, high = mosaics.finite_range(values := output.values[number])
        images.append(
            (f"frame {number}\n{low:.3g} to {high:.3g}", mosaics.activity_image(values, low, high, stacked))
        )
    if stacked > 1:
        caption += f"; each is a strip of {stacked} stacked frames"
    elif nf not in (1, 3):
        caption += f"; a tile for each of {mosaics.features_shown((ny, nx, nf))} features"
    drawing = partial(figures.draw_images, images=images, columns=min(len(images), 4) if stacked == 1 else 1)
    return Picture("activity", name, caption, drawing)
