"""The arrays in an output folder or a checkpoint, by name. Each look-up opens the file as it is then."""

import logging
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from petapy.analysis.network import Network, RecordedGroup
from petapy.connections.sparse import SparseConn
from petapy.errors import DataError, suggestion
from petapy.io.frames import LazyFrames
from petapy.io.hdf5 import RUN_FILE, hdf5_names, read_hdf5
from petapy.io.pvp import PvpFile, read_pvp
from petapy.io.recording import HDF5_SUFFIXES, Recording, size_fields, split_member
from petapy.io.sparse_reading import batch_size
from petapy.paths import user_path
from petapy.probes.state import StateProbe
from petapy.storage.checkpoints import folders

log = logging.getLogger("petapy")

Output = PvpFile | Recording
Item = TypeVar("Item")
Wanted = Callable[[Path], bool]


class NotJoinable(DataError):
    def __init__(self, part: Output) -> None:
        super().__init__(f"{part.path} cannot be joined with the other blocks; read each block's file")
        self.part = part


class Catalogue(Mapping[str, Item]):
    """A mapping whose items are opened when they are asked for."""

    def __init__(self, place: Path, openers: Mapping[str, Callable[[], Item]]) -> None:
        self._place, self._openers = place, openers

    def __getitem__(self, name: str) -> Item:
        if name not in self:
            raise KeyError(f"{self._place} has no {name!r}{suggestion(str(name), self)}")
        return self._openers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._openers

    def __iter__(self) -> Iterator[str]:
        return iter(self._openers)

    def __len__(self) -> int:
        return len(self._openers)

    def __repr__(self) -> str:
        return f"<{self._place}: {', '.join(self) or 'nothing'}>"


def _openers(folder: Path, output_format: str | None, is_wanted: Wanted) -> dict[str, Callable[[], Output]]:
    openers: dict[str, Callable[[], Output]] = {}
    if output_format != "hdf5":
        paths = filter(is_wanted, sorted(folder.glob("*.pvp")))
        openers |= {path.stem: partial(read_pvp, path, partial=True) for path in paths}
    if output_format != "pvp" and (path := folder / RUN_FILE).is_file() and is_wanted(path):
        openers |= {name: partial(read_hdf5, path, name) for name in hdf5_names(path)}
    return openers


def arrays_in(
    folder: Path,
    network: Network | None,
    output_format: str | None = None,
    is_wanted: Wanted = lambda path: True,
) -> Catalogue[Output]:
    """`output_format` leaves out what an earlier run wrote in the other format."""
    blocks = {
        place: _openers(path, output_format, is_wanted) for place, path in folders.blocks(folder).items()
    }
    if not blocks:
        return Catalogue(folder, _openers(folder, output_format, is_wanted))

    def open_joined(name: str) -> Output:
        places = [place for place, found in blocks.items() if name in found]
        owner = network.owner_of_array(name) if network else None
        # Every block of the image holds all of these.
        if owner and (owner.get("broadcastFlag") or owner.is_a(StateProbe)):
            places = [place for place in places if place[1:] == (0, 0)]
        opened = {place: blocks[place][name]() for place in places}
        if owner and _may_overlap(opened, owner, blocks[places[0]]):
            raise NotJoinable(opened[places[0]])
        return _joined(opened, network.column.get("nbatch") if network else None)

    return Catalogue(folder, {name: partial(open_joined, name) for name in next(iter(blocks.values()))})


def _may_overlap(
    blocks: dict[tuple[int, ...], Output], owner: RecordedGroup, beside: Mapping[str, Callable[[], Output]]
) -> bool:
    """Some state in a checkpoint has a margin, or is whole in each block."""
    first, is_split_in_space = next(iter(blocks.values())), any(any(place[1:]) for place in blocks)
    if first.kind.endswith("weights") or len(blocks) == 1:
        return False
    if owner.section == "connections":
        return is_split_in_space or owner.is_a(SparseConn)
    neurons = beside.get(f"{owner.name}_Delays")
    return bool(is_split_in_space and neurons and neurons().values.shape[1:3] != first.values.shape[1:3])


def _joined(blocks: dict[tuple[int, ...], Output], nbatch: int | None) -> Output:
    first = next(iter(blocks.values()))
    batches, rows, columns = (max(axis) + 1 for axis in zip(*blocks, strict=True))
    if (
        first.kind == "shared weights"
        or not len(first)
        or (first.kind == "local weights" and rows == columns == 1)
    ):
        return first
    if first.kind == "local weights" or len(blocks) != batches * rows * columns:
        raise NotJoinable(first)
    per_block = nbatch // batches if nbatch else batch_size(first)
    writes = min(map(len, blocks.values())) // per_block
    ny, nx, *rest = first.values.shape[1:]

    def read_frame(number: int) -> np.ndarray:
        write, batch, element = np.unravel_index(number, (writes, batches, per_block))
        own = write * per_block + element
        grid = [[blocks[int(batch), y, x].values[own] for x in range(columns)] for y in range(rows)]
        return np.concatenate([np.concatenate(row, axis=1) for row in grid])

    times = np.repeat(first.times[: writes * per_block : per_block], batches * per_block)
    shape = (ny * rows, nx * columns, *rest)
    values = LazyFrames.one_by_one((len(times), *shape), first.values.dtype, read_frame)
    header, name = size_fields(shape, None, (0, 0)), getattr(first, "name", "")
    return Recording(first.path, first.kind, times, values, header, name)


def arrays_of_file(place: str) -> dict[str, Output]:
    """What a PVP or HDF5 file holds, by name. `run.h5:V1` picks one."""
    file_name, member = split_member(place)
    path = user_path(file_name)
    if path.suffix.lower() in HDF5_SUFFIXES:
        return {name: read_hdf5(path, name) for name in ([member] if member else hdf5_names(path))}
    try:
        return {path.stem: read_pvp(path)}
    except DataError as error:
        if not (whole_frames := read_pvp(path, partial=True)).header:
            raise
        log.warning("%s", error)
        return {path.stem: whole_frames}
