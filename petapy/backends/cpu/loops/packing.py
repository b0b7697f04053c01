"""Between weights as they are stored and weights in panels."""

from petapy.backends.cpu.delivery.panels import Panels
from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.vectors import at
from petapy.backends.cpu.stages import Pointer


@inlined
def element_of(panels: Panels, row: int, column: int) -> int:
    """Where an entry is stored, or -1 if it is no weight."""
    y_tap = panels.rows[3 * row] + panels.columns[3 * column]
    x_tap = panels.rows[3 * row + 1] + panels.columns[3 * column + 1]
    if y_tap < 0 or y_tap >= panels.y_taps or x_tap < 0 or x_tap >= panels.x_taps:
        return -1
    features = panels.rows[3 * row + 2] + panels.columns[3 * column + 2]
    return panels.y_elements[y_tap] + panels.x_elements[x_tap] + features


@inlined
def pack_panel(weights: Pointer, panels: Panels, number: int, out: Pointer) -> None:
    for row in range(panels.depth):
        for column in range(panels.width):
            element = element_of(panels, row, number * panels.width + column)
            out[row * panels.width + column] = weights[element] if element >= 0 else 0


@compiled
def pack(task: int, weights: Pointer, panels: Panels, packed: Pointer) -> None:
    pack_panel(weights, panels, task, at(packed, task * panels.depth * panels.width))
