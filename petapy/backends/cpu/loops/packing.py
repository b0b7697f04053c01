"""Between weights as they are stored and weights in panels."""

import numpy as np

from petapy.backends.cpu.delivery.panels import NO_TAP, Panels
from petapy.backends.cpu.loops.addresses import address_of, prefetch
from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.vectors import Code, LoopValue, at, routine
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Pointer

# The rows of a panel lie far apart in the stored weights, where the processor does not foresee them.
_ROWS_AHEAD = 16


@inlined
def locate_row(panels: Panels, row: int, first_row: int, panel: int, elements: Pointer) -> int:
    """Entry n of the row is stored at elements[n] plus the result, or is no weight if that is `NO_TAP`.

    It is called for one row after another, since rows with the same taps share their `elements`.
    """
    y_row, x_row = panels.rows[3 * row], panels.rows[3 * row + 1]
    if row == first_row or y_row != panels.rows[3 * row - 3] or x_row != panels.rows[3 * row - 2]:
        columns = at(panels.columns, 3 * panel * panels.width)
        for column in range(panels.width):
            y_tap, x_tap = y_row + columns[3 * column], x_row + columns[3 * column + 1]
            elements[column] = NO_TAP
            if 0 <= y_tap < panels.y_taps and 0 <= x_tap < panels.x_taps:
                elements[column] = (
                    panels.y_elements[y_tap] + panels.x_elements[x_tap] + columns[3 * column + 2]
                )
    return panels.rows[3 * row + 2]


@routine
def _copy_vector(code: Code, source: LoopValue, out: LoopValue) -> None:
    code.store(out, code.load(source))


@inlined
def pack_panel(weights: Pointer, panels: Panels, panel: int, elements: Pointer, out: Pointer) -> None:
    """A panel is a whole number of vectors wide."""
    for row in range(panels.depth):
        start = locate_row(panels, row, 0, panel, elements)
        coming = panels.rows[3 * min(row + _ROWS_AHEAD, panels.depth - 1) + 2]
        for first in range(0, panels.width, LANES):
            own, place, is_run = at(elements, first), at(out, row * panels.width + first), True
            for lane in range(LANES):
                is_run &= own[lane] == own[0] + lane
            if is_run:
                prefetch(address_of(at(weights, coming + own[LANES - 1])))
                _copy_vector(at(weights, start + own[0]), place)
            else:
                for lane in range(LANES):
                    place[lane] = weights[start + own[lane]] if own[lane] != NO_TAP else np.float32(0)


@inlined
def unpack_rows(
    values: Pointer, panels: Panels, first_row: int, rows: int, panel: int, elements: Pointer, sums: Pointer
) -> None:
    """Add some rows of a panel to the stored weights."""
    for row in range(rows):
        start = locate_row(panels, first_row + row, first_row, panel, elements)
        for column in range(panels.width):
            if elements[column] != NO_TAP:
                sums[start + elements[column]] += values[row * panels.width + column]


@compiled
def pack(task: int, weights: Pointer, panels: Panels, elements: Pointer, packed: Pointer) -> None:
    pack_panel(weights, panels, task, elements, at(packed, task * panels.depth * panels.width))
