"""petapy plot"""

import argparse
import logging
from contextlib import suppress
from pathlib import Path

from petapy.errors import ModelError, PetapyError
from petapy.paths import user_path

log = logging.getLogger("petapy")

_FORMATS = ("png", "svg", "pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a PVP file, or an object in an HDF5 file: run.h5:V1")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="PICTURE",
        help="the .png, .svg or .pdf file to write (default: NAME.png beside FILE)",
    )
    parser.add_argument(
        "--frame",
        type=int,
        metavar="N",
        help="the frame to draw; 0 is the first and -1 the last (default: those of the last time, or a "
        "raster of all spikes)",
    )
    parser.add_argument(
        "--stacked",
        type=int,
        metavar="N",
        help="draw the features as a strip of N frames (default: as many as the run's input stacks)",
    )


def _stacked_frames(file: Path, name: str) -> int:
    """By the record beside the file, if there is one that can be read."""
    from petapy.analysis.run import recorded_network
    from petapy.storage.record import RECORD

    record = file.with_name(RECORD)
    with suppress(ModelError):
        if network := recorded_network(record if record.is_file() else None):
            return network.stacked_frames(network.owner_of_array(name))
    return 1


def main(arguments: argparse.Namespace) -> int:
    from petapy.analysis.figures import rendered
    from petapy.analysis.folders import arrays_of_file
    from petapy.analysis.plotting import picture_of
    from petapy.io.recording import choose_member
    from petapy.io.replacing import replacing
    from petapy.storage.signatures import require_replaceable

    if Path(arguments.file).is_dir():
        raise PetapyError(f"{arguments.file} is a folder: name a file in it, or use petapy report")
    arrays = arrays_of_file(arguments.file)
    name = choose_member(Path(arguments.file), None, list(arrays))
    source = arrays[name].path
    path = user_path(arguments.output or source.with_name(f"{name.replace('/', '.')}.png"))
    if (file_format := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise PetapyError(f"{path}: the picture's name must end in .png, .svg or .pdf")
    require_replaceable(path)
    stacked = _stacked_frames(source, name) if arguments.stacked is None else arguments.stacked
    if stacked < 1:
        raise PetapyError("--stacked must be at least 1")
    picture = picture_of(arrays[name], name, arguments.frame, stacked)
    with replacing(path) as draft:
        draft.write_bytes(rendered(picture.drawing, f"{name}: {picture.caption}", file_format))
    log.info("Wrote %s", path)
    return 0
