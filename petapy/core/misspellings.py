"""Tells a slip of the keyboard from a name that is merely unknown, such as one of another keyword."""

from collections.abc import Iterable

# Among shorter names, real ones are a single letter apart: nx and nf, or AMax, VMax and wMax.
_SHORTEST_WITH_A_SLIP = 5
# Real names, left over from another keyword, that look like slips of each other or of rMinX.
_OF_OTHER_KEYWORDS = ("VThresh", "VthRest", "sigma", "sigmaV", "rMin")
# PetaVision's tutorial has this slip, and so have the models that began as copies of it. No result depends on it.
_TOLERATED = ("writeTimeScalesFieldnames",)


def intended_name(written: str, names: Iterable[str]) -> str | None:
    """The name that differs only in case and underscores, or else in one slip besides."""
    if written in _OF_OTHER_KEYWORDS + _TOLERATED:
        return None
    by_letters = {_letters(name): name for name in names}
    letters = _letters(written)
    near = (
        name
        for other, name in by_letters.items()
        if len(other) >= _SHORTEST_WITH_A_SLIP and _is_one_slip(letters, other)
    )
    return by_letters.get(letters) or next(near, None)


def _letters(name: str) -> str:
    return name.lower().replace("_", "")


def _is_one_slip(first: str, second: str) -> bool:
    """Whether a letter is added, lost or changed, or two neighbours have changed places."""
    while first and second and first[0] == second[0]:
        first, second = first[1:], second[1:]
    is_swapped = first[:2] == second[1::-1] and first[2:] == second[2:]
    return is_swapped or first[1:] in (second, second[1:]) or first == second[1:]
