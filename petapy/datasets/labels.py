"""The classes of an item, by the whole names in its path."""

import os
import re
from collections.abc import Sequence
from functools import cache, partial
from unicodedata import normalize

from petapy.datasets.lists import shared_folder

_LETTER, _DIGIT, _NOTHING = r"[^\W\d_]", r"\d", r"[^\s\S]"
# macOS stores an accented letter as two characters, and an editor as one.
_composed = partial(normalize, "NFC")


class WholeNames:
    """Looks at an item's own folders, then at the words of its file name, then at the folders that all share.

    The first place that names any class decides, so `3/1.png` is a 3 and `/home/cat/pets/dog_1.png` a dog.
    """

    def __init__(self, classes: Sequence[str], paths: Sequence[str]) -> None:
        self._classes, self._paths = classes, paths
        self._names = [_composed(name).strip("/") for name in classes]
        self._shared = shared_folder(paths)
        longest_first = sorted(self._names, key=len, reverse=True)
        self._words = re.compile("|".join(map(_as_word, longest_first)))
        self._among_folders = cache(self._find_among_folders)

    def _find_among_folders(self, folders: str) -> frozenset[str]:
        enclosed = f"/{_composed(folders)}/"
        return frozenset(name for name in self._names if name and f"/{name}/" in enclosed)

    def _found_in(self, path: str) -> frozenset[str]:
        folders, file_name = os.path.split(path)
        own_folders = folders[len(self._shared) :] or os.path.basename(folders)
        # A class may span folders, such as train/cat, of which all items share the first.
        spanning = {name for name in self._among_folders(folders) if "/" in name}
        return (
            self._among_folders(own_folders) | spanning
            or frozenset(self._words.findall(_composed(os.path.splitext(file_name)[0])))
            or self._among_folders(folders)
            or frozenset([_composed(file_name)]).intersection(self._names)
        )

    def matches(self, path: str) -> list[bool]:
        found = self._found_in(path)
        return [name in found for name in self._names]

    def likely_mistake(self) -> str | None:
        """An unused class and an item without one are both ordinary. Together they suggest a misspelling."""
        unused, unlabelled = set(self._names), None
        for path in self._paths:
            found = self._found_in(path)
            unlabelled = unlabelled or (None if found else path)
            unused -= found
            if not unused:
                return None
        name = next(x for x, cleaned in zip(self._classes, self._names, strict=True) if cleaned in unused)
        return unlabelled and (
            f"no item is of the class {name!r}, and {unlabelled} is of no class. "
            "A class must be the whole name of a folder, or a whole word of a file's name"
        )


def _as_word(name: str) -> str:
    """A word ends where letters or digits do, so `cat` is found in `cat1`, but `cat1` not in `cat10`."""
    before, after = (
        _DIGIT if end.isdigit() else _LETTER if end.isalpha() else _NOTHING for end in (name[:1], name[-1:])
    )
    return f"(?<!{before}){re.escape(name) or _NOTHING}(?!{after})"
