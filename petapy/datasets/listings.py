"""Sets of files: those that a list names, and those of a folder or a pattern."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from petapy.datasets import folders, images, lists
from petapy.datasets.framing import RawItem
from petapy.datasets.sources import Source
from petapy.errors import DataError
from petapy.modelfile.document import Document

# petapy 0.1.0 took only these files from a folder, and sorted them as text. Its runs go on that way.
_FIRST_SUFFIXES = ".png .jpg .jpeg .bmp .gif .pbm .pgm .ppm .pnm .tif .tiff .webp .tga .pvp"
_MOST_NAMED = 3


@dataclass(frozen=True)
class Listing:
    """Paths as the user would write them, and the folders in which to look for them, in turn."""

    entries: Sequence[str]
    roots: Sequence[Path]
    # None for a folder or a pattern.
    list_path: Path | None = None
    remarks: Sequence[str] = ()
    is_sorted_as_text: bool = False

    def _candidates(self, entry: str) -> list[Path]:
        entry = os.path.expanduser(entry) if self.list_path else entry
        return [Path(entry)] if os.path.isabs(entry) else [root / entry for root in self.roots]

    def path(self, index: int) -> Path:
        candidates = self._candidates(self.entries[index])
        path = next(filter(os.path.exists, candidates), None)
        if path is None and self.list_path:
            places = " or ".join(map(str, candidates))
            raise DataError(f"{self.list_path} lists {self.entries[index]}, but there is no file {places}")
        return path or candidates[0]

    def files(self) -> Iterator[Path]:
        if self.list_path:
            yield self.list_path
        for entry in self.entries:
            yield from self._candidates(entry)

    def digest(self) -> int:
        """Of the entries and their order, but not of where a folder stands."""
        folder = "" if self.list_path else lists.shared_folder(self.entries)
        names = "\0".join(entry.removeprefix(folder) for entry in self.entries)
        data = bytes([self.is_sorted_as_text]) + os.fsencode(names)
        return int.from_bytes(hashlib.blake2b(data, digest_size=7).digest())

    def source(self, read_file: Callable[[Path], RawItem]) -> Source:
        """Each file is an item."""

        def as_first_released() -> Source | None:
            if self.list_path:
                return None
            suffixes = set(_FIRST_SUFFIXES.split())
            entries = sorted(entry for entry in self.entries if folders.suffix_of(entry) in suffixes)
            if not entries or entries == self.entries:
                return None
            return replace(self, entries=entries, is_sorted_as_text=True).source(read_file)

        return Source(
            len(self.entries),
            lambda index: read_file(self.path(index)),
            self.entries,
            files=self.files,
            digest=self.digest,
            remarks=self.remarks,
            as_first_released=as_first_released,
        )


def listed_files(path: Path, document: Document, *, comments: bool = False) -> Listing:
    roots = dict.fromkeys(folder.absolute() for folder in document.search_folders(path.parent))
    return Listing(lists.read_list(path, comments=comments), list(roots), path)


def found_files(
    input_path: str, document: Document, suffixes: Collection[str], lookalikes: Collection[str] = ()
) -> Listing | None:
    """The files in a folder or of a pattern, or None if `input_path` is neither.

    Of the files that it leaves out, the user is told about the `lookalikes`, which were probably meant too.
    """
    path = document.find(input_path)
    if not path.is_dir() and (path.exists() or not folders.is_pattern(input_path)):
        return None
    pattern = folders.folder_pattern(input_path) if path.is_dir() else input_path
    for root in dict.fromkeys(folder.absolute() for folder in document.search_folders()):
        entries, left_out = [], []
        for name in folders.matching_files(pattern, root):
            if (suffix := folders.suffix_of(name)) in suffixes:
                entries.append(name)
            elif suffix in lookalikes:
                left_out.append(name)
        remarks = [_left_out_text(left_out, len(entries))] if left_out else []
        if entries:
            return Listing(entries, [root], remarks=remarks)
        if remarks:
            raise DataError(remarks[0])
    raise DataError(f"{input_path} has no files that end in {', '.join(sorted(suffixes))}")


def _left_out_text(names: list[str], taken: int) -> str:
    suffixes = sorted(set(map(folders.suffix_of, names)))
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    advice = f". {images.HEIF_ADVICE}" if images.HEIF_SUFFIXES.intersection(suffixes) else ""
    return (
        f"petapy cannot read {', '.join(suffixes)} files as pictures, so it leaves out {len(names):,} of "
        f"{len(names) + taken:,}: {', '.join(names[:_MOST_NAMED])}{more}{advice}"
    )
