"""A picture of one file's frames."""

from functools import partial

import numpy as np

from petapy.analysis import figures, mosaics
from petapy.analysis.folders import Output
from petapy.analysis.pictures import Picture, weights_picture
from petapy.analysis.sampling import History, Moment, evenly, last_spikes
from petapy.errors import DataError

_MOST_FRAMES = 16
_LEAST_FRAMES_OF_RASTER = 20


def picture_of(output: Output, name: str, frame: int | None = None) -> Picture:
    """One frame. By default the last weights, a raster of spikes, or the last frames of other activity."""
    count = len(output)
    if not count:
        raise DataError(f"{output.path} has no frames to draw")
    if output.values.ndim == 5:
        raise DataError(f"{output.path} holds the state of random generators, which makes no picture")
    if frame is not None and not -count <= frame < count:
        raise DataError(f"{output.path} has the frames 0 to {count - 1}, not {frame}")
    last = range(count)[-1 if frame is None else frame]
    if "weights" in output.kind:
        return weights_picture("weights", name, [Moment(output.times[last], output, range(last, last + 1))])
    if frame is not None:
        return _frames(output, name, np.array([last]))
    history = History(output)
    if output.kind == "sparse" and len(history) >= _LEAST_FRAMES_OF_RASTER and history.is_binary():
        drawing = partial(figures.draw_raster, spikes=last_spikes(history))
        return Picture("spikes", name, "the last spikes of the first batch element", drawing)
    batch = np.flatnonzero(output.times == output.times[-1])
    return _frames(
        output, name, batch[evenly(len(batch), _MOST_FRAMES if output.values.shape[3] in (1, 3) else 1)]
    )


def _frames(output: Output, name: str, numbers: np.ndarray) -> Picture:
    images = []
    for number in numbers:
        low, high = mosaics.finite_range(values := output.values[number])
        images.append((f"frame {number}\n{low:.3g} to {high:.3g}", mosaics.activity_image(values, low, high)))
    ny, nx, nf = output.values.shape[1:]
    caption = f"{nx} x {ny} x {nf}, at t = {output.times[numbers[-1]]:.10g}"
    if nf not in (1, 3):
        caption += f"; a tile for each of {mosaics.features_shown((ny, nx, nf))} features"
    drawing = partial(figures.draw_images, images=images, columns=min(len(images), 4))
    return Picture("activity", name, caption, drawing)
