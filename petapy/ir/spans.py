"""Grouping things whose ranges meet."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def overlapping(items: Iterable[Item], span: Callable[[Item], tuple[Hashable, range]]) -> list[list[Item]]:
    """Sets of items whose ranges meet within one owner, directly or through others. Each keeps its items' order."""
    by_owner = defaultdict(list)
    for place, item in enumerate(items):
        owner, cells = span(item)
        by_owner[owner].append((cells.start, place, cells.stop, item))
    sets: list[dict[int, Item]] = []
    for spans in by_owner.values():
        reach = -1
        for start, place, stop, item in sorted(spans):
            if start >= reach:
                sets.append({})
            sets[-1][place], reach = item, max(reach, stop)
    return [[members[place] for place in sorted(members)] for members in sets]
