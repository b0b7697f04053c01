"""The input layers."""

from petapy.errors import DataError
from petapy.io.frames import LazyFrames
from petapy.io.lists import refuse_url
from petapy.layers.inputs import sources
from petapy.layers.inputs.base import InputLayer
from petapy.layers.inputs.sources import Source
from petapy.params.schema import REQUIRED, InputPath, Integer


class FileInputLayer(InputLayer, abstract=True):
    inputPath = InputPath(REQUIRED, "Where the items are.")

    def link(self) -> None:
        if not self.inputPath:
            self.report("inputPath must not be empty", "inputPath")
        try:
            refuse_url(self.inputPath)
        except DataError as error:
            self.report(str(error), "inputPath")
        super().link()


class ImageLayer(FileInputLayer):
    """Shows images, with samples from 0 to 1."""

    nf = Integer(1, "1: grey. 2: grey and alpha. 3: RGB. 4: RGBA.", at_least=1, at_most=4)
    inputPath = InputPath(
        REQUIRED, "An image, a .txt list, a folder, a pattern, a video, or a .npy or HDF5 data set."
    )

    def open_source(self) -> Source:
        return sources.image_source(self.inputPath, self.column.document, self.nf)

    def source_of_frames(self, frames: LazyFrames, origin: str) -> Source:
        return sources.image_array_source(frames, self.nf, origin)


class PvpLayer(FileInputLayer):
    """Shows the frames of one file, with their values as they are."""

    inputPath = InputPath(REQUIRED, "A PVP file of activity, or a .npy or HDF5 data set.")

    def open_source(self) -> Source:
        return sources.frame_source(self.inputPath, self.column.document, self.nf)


class PvpListLayer(FileInputLayer):
    """Shows the first frame of each of several PVP files."""

    inputPath = InputPath(REQUIRED, "A list of PVP files, a folder or a pattern.")

    def open_source(self) -> Source:
        return sources.pvp_list_source(self.inputPath, self.column.document, self.nf)


class ArrayLayer(InputLayer):
    """Shows what a Python program gives to its `feed` method."""

    is_fed_by_program = True

    def open_source(self) -> None:
        return None
