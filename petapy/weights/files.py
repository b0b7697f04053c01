"""Weights to and from PVP frames. A file holds whole layers, and a rank only its own patches."""

import math
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from petapy.errors import DataError
from petapy.io import pvp
from petapy.io.pvp.header import PATCH_HEAD, WEIGHT_HEADER
from petapy.parallel.team import Spread, Team
from petapy.weights.geometry import PatchGeometry, Size


class PatchValues(Protocol):
    """What a file needs of `Weights`."""

    geometry: PatchGeometry
    num_arbors: int
    shared: bool
    known_part: tuple[slice, ...] | None

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def data_patch_grid(self) -> Size: ...
    def borrow(self) -> np.ndarray: ...
    def edit(self, time: float | None = None) -> AbstractContextManager[np.ndarray]: ...


def _by_position(weights: PatchValues, data: np.ndarray, everything: bool) -> tuple[np.ndarray, Spread]:
    """Non-shared data as (arbor, y, x, f, nyp, nxp, nfp), cut to the margin that a file holds."""
    geometry = weights.geometry
    my, mx = geometry.pre_halo if everything else geometry.margin
    (ny, nx, _), y, x = geometry.extended_shape, geometry.pre_halo[0] - my, geometry.pre_halo[1] - mx
    values = data.reshape(len(data), *geometry.extended_shape, *data.shape[2:])[:, y : ny - y, x : nx - x]
    is_split = (len(geometry.block[0]), len(geometry.block[1])) != geometry.pre_shape[:2]
    return values, Spread(by_batch=False, by_space=is_split, margin=(my, mx))


def _whole_patches(weights: PatchValues, team: Team) -> np.ndarray:
    if weights.known_part is None:
        return weights.borrow()
    mine, part = np.zeros(weights.shape, np.float32), (slice(None), slice(None), *weights.known_part)
    if team.place.batch == 0:
        mine[part] = weights.borrow()[part]
    return team.combine(mine, "sum")


def gather(weights: PatchValues, team: Team, *, everything: bool = False) -> dict[str, Any] | None:
    """The arguments of `pvp.weight_frame`, on the leader. `everything` keeps what is not in use too."""
    if weights.shared:
        return (
            {"data": weights.borrow(), "shared": True, "grid": weights.data_patch_grid}
            if team.leads
            else None
        )
    geometry, sheet = weights.geometry, weights.geometry.patch_shape[:2]
    values, spread = _by_position(weights, _whole_patches(weights, team), everything)
    in_use = np.broadcast_to(geometry.in_use()[..., 0] | everything, (*geometry.extended_shape, *sheet))
    in_use, _ = _by_position(weights, in_use.reshape(1, -1, *sheet), everything)
    arbors, masks = list(team.frames(values, spread)), list(team.frames(in_use, spread))
    if not team.leads:
        return None
    (ny, nx, nf), (my, mx) = arbors[0].shape[:3], spread.margin
    return {
        "data": np.stack(arbors).reshape(len(arbors), -1, *geometry.patch_shape),
        "shared": False,
        "grid": (ny - 2 * my, nx - 2 * mx, nf),
        "margin": spread.margin,
        "in_use": masks[0].reshape(-1, *sheet),
    }


def frame_bytes(weights: PatchValues, compressed: bool) -> int:
    """The size of one frame, with the patches of all ranks."""
    geometry = weights.geometry
    (ny, nx, nf), (my, mx) = geometry.pre_shape, geometry.margin
    patches = math.prod(geometry.unit_cell) if weights.shared else (ny + 2 * my) * (nx + 2 * mx) * nf
    patch = PATCH_HEAD.itemsize + geometry.patch_size * (1 if compressed else 4)
    return WEIGHT_HEADER.size + weights.num_arbors * patches * patch


def encode(
    weights: PatchValues, time: float, team: Team, *, compressed: bool, everything: bool = False
) -> bytes:
    frame = gather(weights, team, everything=everything)
    return pvp.weight_frame(time, compressed=compressed, **frame) if frame else b""


def load(
    weights: PatchValues,
    path: Path,
    frame: int,
    team: Team,
    *,
    everything: bool = False,
    wraps: bool = False,
    keep_time: bool = False,
    exact_arbors: bool = False,
) -> None:
    file, geometry = pvp.read_pvp(path), weights.geometry
    if not len(file.times) or not file.kind.endswith("weights"):
        raise DataError(f"{path} holds no weights")
    if not (wraps or -len(file.times) <= frame < len(file.times)):
        raise DataError(f"{path} has {len(file.times)} frames, so there is no frame {frame}")
    frame %= len(file.times)
    is_shared, values = file.kind == "shared weights", file.values[frame]
    if not (is_shared or weights.shared):
        values = _joined_tiles(values, file, geometry)
    arbors, patches, *patch_shape = values.shape
    # The model's weights as a file would hold them: all ranks' patches.
    whole = weights.shape
    if not weights.shared:
        mine, spread = _by_position(weights, np.broadcast_to(0, weights.shape), everything)
        whole = team.whole_shape(mine.shape, spread)
    own_patches = math.prod(whole[1:-3])
    wanted = math.prod(geometry.unit_cell) if is_shared else own_patches
    arbors_fit = arbors == weights.num_arbors or (arbors > weights.num_arbors and not exact_arbors)
    fits = arbors_fit and (patches, *patch_shape) == (wanted, *geometry.patch_shape)
    if not fits or (weights.shared and not is_shared):
        needed = _describe(weights.shared, weights.num_arbors, own_patches, geometry.patch_shape)
        raise DataError(
            f"the model has {needed}, {path} has {_describe(is_shared, arbors, patches, patch_shape)}"
        )
    if not (is_shared or weights.shared) and patches == file.values.shape[2]:
        _check_grid(file, whole[1:4], spread.margin)
    values = values[: weights.num_arbors]
    with weights.edit(file.times[frame] if keep_time else None) as data:
        if is_shared:
            data[...] = values if weights.shared else values[:, geometry.unit_cell_indices.reshape(-1)]
        else:
            mine, spread = _by_position(weights, data, everything)
            data[...] = 0
            mine[...] = values.reshape(whole)[team.region(mine.shape, spread)]


def _joined_tiles(values: np.ndarray, file: pvp.PvpFile, geometry: PatchGeometry) -> np.ndarray:
    """PetaVision cuts a broadcast layer's patches into a tile for each rank, and states that grid as the size."""
    rows, columns, nf = (int(file.header[name]) for name in ("ny", "nx", "nf"))
    arbors, patches, nyp, nxp, nfp = values.shape
    is_tiled = geometry.pre_shape == (1, 1, nf) and patches == rows * columns * nf
    if not (is_tiled and geometry.patch_shape == (rows * nyp, columns * nxp, nfp)):
        return values
    tiles = values.reshape(arbors, rows, columns, nf, nyp, nxp, nfp)
    return tiles.transpose(0, 3, 1, 4, 2, 5, 6).reshape(arbors, nf, *geometry.patch_shape)


def _check_grid(file: pvp.PvpFile, extended: tuple[int, ...], margin: tuple[int, int]) -> None:
    """Old files count the margin in their size, and a plain list of patches fits any layer."""
    stated = tuple(int(file.header[name]) for name in ("ny", "nx", "nf"))
    ny, nx, nf = extended[0] - 2 * margin[0], extended[1] - 2 * margin[1], extended[2]
    if stated not in ((ny, nx, nf), extended) and max(stated) < math.prod(stated):
        raise DataError(
            f"the model's pre layer is {nx} x {ny} x {nf}, "
            f"but {file.path} is for one of {stated[1]} x {stated[0]} x {stated[2]}"
        )


def _describe(shared: bool, arbors: int, patches: int, patch_shape: Any) -> str:
    nyp, nxp, nfp = patch_shape
    sharing = "shared" if shared else "non-shared"
    return f"{arbors} arbor{'s' * (arbors > 1)} of {patches} {sharing} patches with nxp={nxp}, nyp={nyp}, nfp={nfp}"
