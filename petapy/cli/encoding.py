"""What `petapy encode` does on each rank."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from petapy.analysis.sweeps import one_run
from petapy.api.coding.coder import SparseCoder
from petapy.cli.console import console
from petapy.datasets import folders, images, opening
from petapy.datasets.listings import Listing
from petapy.datasets.sources import Source, image_picture
from petapy.datasets.stacking import stacked
from petapy.errors import DataError, Location, ModelError, PetapyError
from petapy.io.hdf5.codes import NamedCode, holds_codes, writing_codes
from petapy.io.recording import HDF5_SUFFIXES
from petapy.layers.inputs.base import InputLayer
from petapy.modelfile.document import Document
from petapy.parallel.layout import LayoutRequest
from petapy.parallel.world import World
from petapy.paths import shown, user_path

log = logging.getLogger("petapy")

# The items that a rank encodes before the ranks hand in their codes.
_ITEMS_PER_ROUND = 8
_BAR_SECONDS, _LINE_SECONDS = 1.0, 10.0


class _Reading(NamedTuple):
    """How the run's input layer read its files."""

    keyword: str
    channels: int
    frames: int


class _Unusable(NamedTuple):
    name: str
    reason: str


class _Input(NamedTuple):
    """One item of what an argument names."""

    name: str
    source: Source
    number: int

    def read(self) -> np.ndarray:
        samples, to_features = self.source.read(self.number)
        return to_features(samples)


def encode_files(arguments: argparse.Namespace, world: World) -> int:
    coder, reading = world.led(lambda: _coder_of(arguments))
    settings = {
        "run": os.fsencode(arguments.run).decode(errors="backslashreplace"),
        "coder": _settings_text(coder),
    }
    coder.set_params(backend=arguments.backend, threads=arguments.threads or world.cores())
    sources = list(_sources(arguments.files, reading))
    output, leads = user_path(arguments.output), world.rank == 0
    world.led(lambda: _check(output, [source for _, source in sources]))
    team = world.arrange(LayoutRequest(world.size), world.size, {}).everyone
    total, done, skipped = sum(source.count for _, source in sources), 0, 0
    items = (_Input(_name(word, x, number), x, number) for word, x in sources for number in range(x.count))
    with ExitStack() as stack:
        _say_only_once(stack)
        add = stack.enter_context(writing_codes(output, settings)) if leads else None
        bar = stack.enter_context(_bar(total, leads))
        while done < total:
            share = min(_ITEMS_PER_ROUND, -(-(total - done) // world.size))
            batch = list(islice(items, share * world.size))
            mine = batch[world.rank * share : (world.rank + 1) * share]
            results = list(chain.from_iterable(team.gather_all(_encoded(coder, mine))))
            failed = [x for x in results if isinstance(x, _Unusable)]
            done, skipped = done + len(results), skipped + len(failed)
            if add:
                for name, reason in failed:
                    log.error("%s is left out: %s", name, reason)
                add([x.name if isinstance(x, _Unusable) else x for x in results])
                bar.update(len(results))
        if skipped == total:
            raise PetapyError(f"nothing could be encoded, so {shown(output)} was not written")
    if leads:
        rest = f". {skipped:,} left out, and listed in its data set `skipped`" if skipped else ""
        log.info(
            "Wrote %s, with the codes of %s of %s items%s",
            shown(output),
            f"{total - skipped:,}",
            f"{total:,}",
            rest,
        )
    return int(skipped > 0)


def _coder_of(arguments: argparse.Namespace) -> tuple[SparseCoder, _Reading]:
    run = one_run(arguments.run)
    given = {name: getattr(arguments, name) for name in ("pool", "threshold", "tol", "max_steps")}
    coder = SparseCoder.from_run(
        run.folder, arguments.dictionary, **{k: x for k, x in given.items() if x is not None}
    )
    channels = coder.components_.shape[-1]
    layers = run.network.layers.values() if run.network else []
    layer = next((x for x in layers if x.is_a(InputLayer) and x.get("nf") == channels), None)
    frames = layer.get("frames") if layer else 1
    return coder, _Reading(layer.keyword if layer else "", channels // frames, frames)


def _settings_text(coder: SparseCoder) -> str:
    names = ("stride", "threshold", "positive", "transfer", "preprocess", "normalize", "tol", "pool")
    return ", ".join(f"{name}={getattr(coder, name)!r}" for name in names)


def _sources(words: Sequence[str], reading: _Reading) -> Iterator[tuple[str, Source]]:
    """Pictures that the shell has listed one by one are a listing, as their pattern would be."""
    read_image = opening.ImageReader(upright=True)
    takes_pictures = reading.channels <= 4 and reading.keyword != "ImageCollationLayer"
    suffixes = set(images.readable_suffixes()) - {".tif", ".tiff"}

    def is_picture(word: str) -> bool:
        return takes_pictures and folders.suffix_of(word) in suffixes and os.path.isfile(word)

    for are_pictures, alike in groupby(words, is_picture):
        if are_pictures:
            listing = Listing(list(alike), [Path.cwd()])
            source = listing.source(lambda path: image_picture(read_image(path), reading.channels))
            yield "", stacked(source, reading.frames)
            continue
        for word in alike:
            try:
                yield word, stacked(_opened(word, reading, read_image), reading.frames)
            except DataError as error:
                yield word, _failing(word, error)


def _opened(word: str, reading: _Reading, read_image: opening.ImageReader) -> Source:
    here, (keyword, channels, _) = Document([], Location("encode"), Path.cwd(), strict=True), reading
    is_one_file = folders.suffix_of(word) != ".txt" and not (os.path.isdir(word) or folders.is_pattern(word))
    if keyword == "ImageCollationLayer":
        return opening.collation_source(word, here, channels, read_image)
    if (
        folders.suffix_of(word) == ".pvp"
        or keyword == "PvpListLayer"
        or (keyword != "ImageLayer" and channels > 4)
    ):
        return (opening.frame_source if is_one_file else opening.pvp_list_source)(word, here, channels)
    if (
        keyword == "PvpLayer"
        and is_one_file
        and folders.suffix_of(word.split(":")[0]) in {*HDF5_SUFFIXES, ".npy"}
    ):
        return opening.frame_source(word, here, channels)
    return opening.image_source(word, here, channels, read_image)


def _failing(word: str, error: DataError) -> Source:
    """An argument that cannot be opened counts as one bad item."""

    def read(_: int) -> Any:
        raise error

    return Source(1, read, files=lambda: [user_path(word)])


def _name(word: str, source: Source, number: int) -> str:
    return source.entries[number] if source.entries else word if source.count == 1 else f"{word}[{number}]"


def _check(output: Path, sources: list[Source]) -> None:
    if output.suffix.lower() not in HDF5_SUFFIXES:
        raise PetapyError(f"{shown(output)}: the codes are an HDF5 file, so its name must end in .h5")
    if output.exists():
        if any(path.exists() and path.samefile(output) for source in sources for path in source.files()):
            raise PetapyError(f"{shown(output)} is among the files to encode: choose another name with -o")
        if not holds_codes(output):
            raise PetapyError(
                f"{shown(output)} exists, and petapy encode did not write it. Choose another name with -o"
            )
    for remark in (remark for source in sources for remark in source.remarks):
        log.warning("%s", remark)


def _encoded(coder: SparseCoder, items: Sequence[_Input]) -> list[NamedCode | _Unusable]:
    """If some item is bad, each is tried alone. A code does not depend on the others of its batch."""
    try:
        batches = coder.transform_batches(item.read()[np.newaxis] for item in items)
        return [
            NamedCode.of(x.name, code) for x, code in zip(items, chain.from_iterable(batches), strict=True)
        ]
    except (DataError, ModelError, MemoryError) as error:
        if len(items) == 1:
            return [_Unusable(items[0].name, str(error) or "it is too large for the memory")]
    return [result for item in items for result in _encoded(coder, [item])]


def _say_only_once(stack: ExitStack) -> None:
    """The coder has the same doubts in every round, and may compile for each size of picture."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        if record.levelno > logging.WARNING:
            return True
        count = len(seen)
        seen.add(record.getMessage())
        return len(seen) > count

    log.addFilter(is_new)
    stack.callback(log.removeFilter, is_new)


def _bar(total: int, is_shown: bool) -> Any:
    from tqdm import tqdm

    seconds = _BAR_SECONDS if sys.stderr.isatty() else _LINE_SECONDS
    if sys.stderr.isatty():
        console().write = lambda line, stream: tqdm.write(line, stream)
    return tqdm(total=total, unit="item", delay=seconds, mininterval=seconds, disable=not is_shown)
