"""Which ops must stay in order, found by field, so that a long list of ops costs no more for each than a short one."""

from collections import defaultdict
from collections.abc import Iterable

from petapy.ir.fields import Field, View
from petapy.ir.ops import Op


class _LastPlaces:
    """For each view, the last place in a list of ops at which it was noted."""

    def __init__(self) -> None:
        self._places: dict[Field, dict[View, int]] = defaultdict(dict)

    def note(self, views: Iterable[View], place: int) -> None:
        for view in views:
            places = self._places[view.field]
            places[view] = max(place, places.get(view, place))

    def overlapping(self, views: Iterable[View]) -> int:
        last = -1
        for view in views:
            for other, place in self._places[view.field].items():
                if place > last and view.may_overlap(other):
                    last = place
        return last


class Accesses:
    """What the ops of a growing list read and write."""

    def __init__(self) -> None:
        self._read, self._written = _LastPlaces(), _LastPlaces()

    def note(self, op: Op, place: int) -> None:
        """Several ops may share a place, if they have become one."""
        self._read.note(op.reads(), place)
        self._written.note(op.writes(), place)

    def last_obstacle(self, op: Op) -> int:
        """The last place that `op` cannot move past, or -1."""
        return max(self._written.overlapping(op.reads() + op.writes()), self._read.overlapping(op.writes()))
