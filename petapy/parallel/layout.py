"""Choosing the grid of ranks for a model."""

import math
from dataclasses import dataclass
from typing import Literal

from petapy.errors import PetapyError
from petapy.parallel.grid import Grid

_LAYOUTS_SHOWN = 6
# What a split by neuron is worth to a model, beside one by rows and columns.
NeuronSplit = Literal["useless", "possible", "best"]


@dataclass(frozen=True)
class LayoutRequest:
    """What the user asked for. 0 means not given."""

    batch_width: int = 0
    rows: int = 0
    columns: int = 0
    # The size of a block of ranks that shares output files.
    cell: Grid | None = None
    neuron_width: int = 0


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


def _objection(grid: Grid, ranks: int, nbatch: int, sizes: dict[str, tuple[int, int]]) -> str:
    if grid.size != ranks:
        return f"that is {grid.size} rank{'s' * (grid.size != 1)}, but the job has {ranks}"
    if nbatch % grid.batch_width:
        return f"nbatch = {nbatch} is not a multiple of {grid.batch_width}"
    for name, (ny, nx) in sizes.items():
        if ny % grid.rows or nx % grid.columns:
            return f'layer "{name}" has nx = {nx} and ny = {ny}, which do not divide so'
    return ""


def _by_neuron(request: LayoutRequest, ranks: int) -> Grid:
    if max(request.rows, request.columns) > 1:
        raise PetapyError("give either -neuronwidth, or -rows and -columns")
    return Grid(request.batch_width or max(1, ranks // request.neuron_width), 1, 1, request.neuron_width)


def _as_petavision_would(request: LayoutRequest, ranks: int) -> Grid:
    batch_width = request.batch_width or 1
    per_image = max(1, ranks // batch_width)
    rows = request.rows or (
        max(1, per_image // request.columns) if request.columns else math.isqrt(per_image)
    )
    return Grid(batch_width, rows, request.columns or max(1, per_image // rows))


def choose_grid(
    request: LayoutRequest,
    ranks: int,
    nbatch: int,
    sizes: dict[str, tuple[int, int]],
    by_neuron: NeuronSplit = "useless",
) -> Grid:
    """Without a request: the widest split by batch, and then one by neuron or the squarest of the image."""
    every = [Grid(b, rows, ranks // b // rows) for b in _divisors(ranks) for rows in _divisors(ranks // b)]
    fitting = [grid for grid in every if not _objection(grid, ranks, nbatch, sizes)]
    fitting.sort(key=lambda grid: (-grid.batch_width, abs(grid.rows - grid.columns), grid.rows))
    shared_out = [Grid(b, 1, 1, ranks // b) for b in reversed(_divisors(math.gcd(ranks, nbatch)))]
    if by_neuron != "useless":
        fitting = list(dict.fromkeys(shared_out + fitting if by_neuron == "best" else fitting + shared_out))
    leaves_choice = not (request.rows or request.columns or request.neuron_width)
    allowed = [grid for grid in fitting if leaves_choice and request.batch_width in (0, grid.batch_width)]
    if allowed and (not request.batch_width or allowed[0].neuron_width > 1):
        return allowed[0]
    grid = _by_neuron(request, ranks) if request.neuron_width > 1 else _as_petavision_would(request, ranks)
    if not (objection := _objection(grid, ranks, nbatch, sizes)):
        return grid
    if fitting:
        advice = "These layouts would work: " + "; ".join(map(str, fitting[:_LAYOUTS_SHOWN]))
        advice += "" if ranks > 1 else ". For more ranks, start petapy with mpiexec -n"
    else:
        rows, columns = (math.gcd(*(size[axis] for size in sizes.values())) or 1 for axis in (0, 1))
        advice = (
            f"No layout of {ranks} ranks would: -batchwidth must divide {nbatch}, -rows {rows} and -columns {columns}, "
            "and their product is the number of ranks. With -neuronwidth, most of this model would stay whole on each"
        )
    raise PetapyError(f"cannot run with {grid}: {objection}. {advice}")


def cell_of(request: LayoutRequest, grid: Grid) -> Grid:
    asked = request.cell or Grid(0, 0, 0)
    rows, columns = asked.rows or grid.rows, asked.columns or grid.columns
    cell = Grid(asked.batch_width or grid.batch_width, rows, columns, grid.neuron_width)
    if grid.batch_width % cell.batch_width or grid.rows % cell.rows or grid.columns % cell.columns:
        raise PetapyError(f"the CheckpointCell keys ({cell}) must divide the grid of ranks ({grid})")
    return cell
