"""The input layers."""

from petapy.core.schema import REQUIRED, Flag, InputPath, Integer, TwoDefaults
from petapy.datasets import opening
from petapy.datasets.lists import refuse_url
from petapy.datasets.sources import Source, image_array_source
from petapy.errors import DataError
from petapy.io.frames import LazyFrames
from petapy.layers.inputs.base import InputLayer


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


class ImageFileLayer(FileInputLayer, abstract=True):
    autoOrientFlag = Flag(
        TwoDefaults(petapy=True, petavision=False),
        "Turn photographs and videos upright by their orientation tag.",
    )


class ImageLayer(ImageFileLayer):
    """Shows images, with samples from 0 to 1."""

    nf = Integer(1, "For each frame: 1 is grey, 2 grey and alpha, 3 RGB, 4 RGBA.", at_least=1)
    inputPath = InputPath(
        REQUIRED,
        "An image, a .txt list, a folder, a pattern, a video, a TIFF stack, or a .npy or HDF5 data set.",
    )

    def link(self) -> None:
        if self.frame_features > 4:
            self.report(f"nf must be at most 4 for each frame, not {self.frame_features}", "nf")
        super().link()

    def open_source(self) -> Source:
        reader = opening.ImageReader(
            self.autoOrientFlag, self.framing.resized if self.framing.antialias else None
        )
        return opening.image_source(self.inputPath, self.context.document, self.frame_features, reader)

    def source_of_frames(self, frames: LazyFrames, origin: str) -> Source:
        return image_array_source(frames, self.frame_features, origin)


class ImageCollationLayer(ImageFileLayer):
    """Shows `nf` consecutive images as the grey features of one item."""

    inputPath = InputPath(REQUIRED, "A list of images, a folder or a pattern.")

    def open_source(self) -> Source:
        reader = opening.ImageReader(self.autoOrientFlag)
        return opening.collation_source(self.inputPath, self.context.document, self.frame_features, reader)


class PvpLayer(FileInputLayer):
    """Shows the frames of one file, with their values as they are."""

    inputPath = InputPath(REQUIRED, "A PVP file of activity, or a .npy or HDF5 data set.")

    def open_source(self) -> Source:
        return opening.frame_source(self.inputPath, self.context.document, self.frame_features)


class PvpListLayer(FileInputLayer):
    """Shows the first frame of each of several PVP files."""

    inputPath = InputPath(REQUIRED, "A list of PVP files, a folder or a pattern.")

    def open_source(self) -> Source:
        return opening.pvp_list_source(self.inputPath, self.context.document, self.frame_features)


class ArrayLayer(InputLayer):
    """Shows what a Python program gives to its `feed` method."""

    is_fed_by_program = True

    def open_source(self) -> None:
        return None
