"""Images that a program names by their paths. They are read as an ImageLayer reads them, from 0 to 1."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from petapy.datasets.listings import Listing
from petapy.datasets.opening import ImageReader, image_source
from petapy.datasets.sources import Source, image_picture
from petapy.errors import Location
from petapy.modelfile.document import Document
from petapy.paths import user_path

log = logging.getLogger("petapy")

# Files are coded in grey if so many, spread over all of them, have no colour.
_SAMPLED = 16


def names_files(data: Any) -> bool:
    first = data[0] if isinstance(data, list | tuple) and data else data
    return isinstance(first, str | os.PathLike)


class ImageFiles:
    """What an `inputPath` may name, or a list of image files."""

    def __init__(self, paths: Any, channels: int | None) -> None:
        self._source = source = _opened(paths, channels or 3)
        for remark in source.remarks:
            log.warning("%s", remark)
        if channels is None:
            sampled = range(0, len(self), -(-len(self) // _SAMPLED))
            if all(source.read(index).samples.shape[2] < 3 for index in sampled):
                self._source = _opened(paths, 1)

    def __len__(self) -> int:
        return self._source.count

    def __getitem__(self, index: int) -> np.ndarray:
        item = self._source.read(index)
        return item.to_features(item.samples)


def _opened(paths: Any, channels: int) -> Source:
    read = ImageReader(upright=True)
    if isinstance(paths, list | tuple):
        listing = Listing([str(user_path(path)) for path in paths], [Path()])
        return listing.source(lambda path: image_picture(read(path), channels))
    here = Document([], Location("SparseCoder"), Path.cwd(), strict=True)
    return image_source(str(user_path(paths)), here, channels, read)
