"""A set of ranks on a grid, and what they do together. Every member must make the same calls."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from petapy.errors import PetapyError
from petapy.parallel.grid import Grid, owned

Combination = Literal["sum", "min", "max"]
Margin = tuple[int, int]
Region = tuple[slice, ...]
Result = TypeVar("Result")


class Wire(Protocol):
    """What a team needs of MPI."""

    def combine(self, values: np.ndarray, how: Combination) -> None: ...
    def broadcast(self, value: Any) -> Any: ...
    def gather(self, value: Any) -> list[Any]: ...
    def gather_all(self, value: Any) -> list[Any]: ...
    def sharing(self, own: np.ndarray, everyones: np.ndarray, kind: str) -> Callable[[], None]: ...
    def send(self, values: np.ndarray, rank: int) -> None: ...
    def receive(self, values: np.ndarray, rank: int) -> None: ...
    def swap(self, outgoing: dict[int, np.ndarray], incoming: dict[int, np.ndarray]) -> None: ...


@dataclass(frozen=True)
class Spread:
    """How an array (n, y, x, ...) lies over a team. Along an axis that is not split, all hold the same."""

    by_batch: bool = True
    by_space: bool = True
    # Cells around each rank's part, which belong to its neighbours or lie outside the whole.
    margin: Margin = (0, 0)
    # The (ny, nx, nf) of a layer that is split by neuron. A rank's part is then (n, 1, 1, its neurons, ...).
    by_neuron: tuple[int, int, int] | None = None


def led(leads: bool, broadcast: Callable[[Any], Any], action: Callable[[], Result]) -> Result:
    result = failure = None
    if leads:
        try:
            result = action()
        except (PetapyError, OSError) as error:
            failure = error
    result, failure = broadcast((result, failure))
    if failure:
        raise failure
    return result


class Team:
    def __init__(self, grid: Grid | None = None, rank: int = 0, wire: Wire | None = None) -> None:
        self.grid, self.rank = grid or Grid(), rank
        self.place = self.grid.place(rank)
        self._wire = wire if self.grid.size > 1 else None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def is_alone(self) -> bool:
        return self._wire is None

    def combine(self, values: np.ndarray, how: Combination) -> np.ndarray:
        if self._wire:
            values = np.array(values, order="C")
            self._wire.combine(values, how)
        return values

    def broadcast(self, value: Any) -> Any:
        """The leader's value."""
        return self._wire.broadcast(value) if self._wire else value

    def gather(self, value: Any) -> list[Any]:
        """Everyone's value for the leader, and nothing for the others."""
        return self._wire.gather(value) if self._wire else [value]

    def gather_all(self, value: Any) -> list[Any]:
        return self._wire.gather_all(value) if self._wire else [value]

    def sharing(self, own: np.ndarray, everyones: np.ndarray, kind: str) -> Callable[[], None]:
        """A function that fills `everyones` with each member's `own`, in order. `kind` names the traffic."""
        assert self._wire
        return self._wire.sharing(own, everyones, kind)

    def led(self, action: Callable[[], Result]) -> Result:
        """The leader does something for all, who get its result or its error."""
        return led(self.leads, self.broadcast, action)

    def meet(self) -> None:
        self.combine(np.zeros(1), "max")

    def _split(self, spread: Spread) -> Grid:
        rows, columns = (self.grid.rows, self.grid.columns) if spread.by_space else (1, 1)
        shares = self.grid.neuron_width if spread.by_neuron else 1
        return Grid(self.grid.batch_width if spread.by_batch else 1, rows, columns, shares)

    def whole_shape(self, shape: tuple[int, ...], spread: Spread) -> tuple[int, ...]:
        split, (my, mx) = self._split(spread), spread.margin
        if spread.by_neuron:
            return (shape[0] * split.batch_width, *spread.by_neuron, *shape[4:])
        ny, nx = (shape[1] - 2 * my) * split.rows, (shape[2] - 2 * mx) * split.columns
        return (shape[0] * split.batch_width, ny + 2 * my, nx + 2 * mx, *shape[3:])

    def region(self, shape: tuple[int, ...], spread: Spread) -> Region:
        """Where this rank's array, margin included, lies in the whole one. By neuron, only the batch counts."""
        split, (my, mx) = self._split(spread), spread.margin
        steps = (shape[0], shape[1] - 2 * my, shape[2] - 2 * mx)
        places = zip(self.place[:3], (split.batch_width, split.rows, split.columns), steps, strict=True)
        starts = [index % parts * step for index, parts, step in places]
        return tuple(slice(start, start + length) for start, length in zip(starts, shape[:3], strict=True))

    def own_part(self, frame: np.ndarray, shape: tuple[int, ...], spread: Spread) -> np.ndarray:
        """What this rank holds of one whole frame. `shape` is that of its own array."""
        if spread.by_neuron:
            return self._neurons(frame, self.place.share)
        return frame[self.region(shape, spread)[1:]]

    def _neurons(self, frame: np.ndarray, share: int) -> np.ndarray:
        neurons = self.grid.neurons(share, math.prod(frame.shape[:3]))
        return frame.reshape(1, 1, -1, *frame.shape[3:])[:, :, neurons.start : neurons.stop]

    def frames(self, values: np.ndarray, spread: Spread) -> Iterator[np.ndarray]:
        """Yield the whole array to the leader, a frame at a time. The others yield nothing, but must iterate."""
        split = self._split(spread)
        if self._wire is None or split.size == 1:
            yield from values if self.leads else ()
        elif self.leads:
            for batch in range(split.batch_width):
                yield from (self._collect(values, index, batch, spread) for index in range(len(values)))
        elif all(np.less(self.place, (split.batch_width, split.rows, split.columns, split.neuron_width))):
            mine, _ = self._share(values.shape, self.place.row, self.place.column, spread)
            for frame in values:
                self._wire.send(np.ascontiguousarray(frame[mine]), 0)

    def _collect(self, values: np.ndarray, index: int, batch: int, spread: Spread) -> np.ndarray:
        assert self._wire
        split = self._split(spread)
        frame = np.empty(self.whole_shape(values.shape, spread)[1:], values.dtype)
        if spread.by_neuron:
            for share in range(split.neuron_width):
                if sender := self.grid.rank(batch, 0, 0, share):
                    self._wire.receive(self._neurons(frame, share), sender)
                else:
                    self._neurons(frame, share)[...] = values[index]
            return frame
        for row, column in np.ndindex(split.rows, split.columns):
            local, whole = self._share(values.shape, row, column, spread)
            piece = values[index][local].copy()
            if sender := self.grid.rank(batch, row, column):
                self._wire.receive(piece, sender)
            frame[whole] = piece
        return frame

    def _share(self, shape: tuple[int, ...], row: int, column: int, spread: Spread) -> tuple[Region, Region]:
        """What one rank owns of a frame: in its own array, and in the whole one."""
        split, local, whole = self._split(spread), [], []
        for index, parts, extent, margin in zip(
            (row, column), (split.rows, split.columns), shape[1:3], spread.margin, strict=True
        ):
            length = extent - 2 * margin
            cells = owned(index, parts, length, margin)
            whole.append(slice(cells.start + margin, cells.stop + margin))
            local.append(slice(whole[-1].start - index * length, whole[-1].stop - index * length))
        return tuple(local), tuple(whole)

    def exchange_margins(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype,
        margin: Margin,
        read: Callable[[Region], np.ndarray],
        write: Callable[[Region, np.ndarray], None],
    ) -> None:
        """Fill each rank's margin from the ranks that own those cells: along x, then y, which brings corners."""
        assert self._wire
        for axis, parts in ((2, self.grid.columns), (1, self.grid.rows)):
            width, mine = margin[axis - 1], self.place[axis]
            length = shape[axis] - 2 * width
            outgoing, incoming, destinations = {}, {}, {}
            for other in set(range(parts)) - {mine}:
                rank = self.grid.rank(*self.place._replace(**{self.place._fields[axis]: other}))
                first = mine * length - width
                if cells := _wanted(mine, other, parts, length, width):
                    outgoing[rank] = read(_along(axis, cells, first))
                if cells := _wanted(other, mine, parts, length, width):
                    incoming[rank] = np.empty((*shape[:axis], len(cells), *shape[axis + 1 :]), dtype)
                    destinations[rank] = _along(axis, cells, first)
            self._wire.swap(outgoing, incoming)
            for rank, values in incoming.items():
                write(destinations[rank], values)


def _wanted(owner: int, reader: int, parts: int, length: int, margin: int) -> range:
    cells = owned(owner, parts, length, margin)
    return range(max(cells.start, reader * length - margin), min(cells.stop, (reader + 1) * length + margin))


def _along(axis: int, cells: range, first: int) -> Region:
    return (*[slice(None)] * axis, slice(cells.start - first, cells.stop - first))


@dataclass(frozen=True)
class Ranks:
    """The teams that one rank belongs to."""

    everyone: Team
    # Those with the same batch elements, and those with the same part of the image.
    space: Team
    batch: Team
    # Those that share output files, and the subfolder for them, which is empty if all do.
    cell: Team
    cell_folder: str = ""

    @classmethod
    def alone(cls) -> "Ranks":
        return cls(Team(), Team(), Team(), Team())
