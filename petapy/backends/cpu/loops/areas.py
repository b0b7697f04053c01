"""The area of a task."""

from petapy.backends.cpu.delivery.areas import Area
from petapy.backends.cpu.delivery.events import Canvas
from petapy.backends.cpu.loops.calling import inlined, receive
from petapy.backends.cpu.loops.vectors import at
from petapy.backends.cpu.loops.windows import clear
from petapy.backends.cpu.stages import Pointer

_NUMBERS = len(Area._fields)


@inlined
def area_of(areas: Pointer, task: int) -> Area:
    row = at(areas, task * _NUMBERS)
    return Area(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8])


@inlined
def clear_area(sums: Pointer, canvas: Canvas, area: Area, pixel: int) -> None:
    """With the margins that patches hang over into."""
    for row in range(area.bottom - area.top):
        start = at(sums, row * canvas.stride + area.left * pixel)
        clear(start, (area.right - area.left) * pixel + 2 * canvas.margin)


@inlined
def receive_area(
    receiver: Pointer, sums: Pointer, canvas: Canvas, area: Area, pixel: int, features: int
) -> None:
    values = at(sums, canvas.margin + area.left * pixel)
    rows, columns = area.bottom - area.top, area.right - area.left
    receive(
        receiver,
        values,
        area.top,
        area.left,
        area.part * pixel,
        rows,
        columns,
        features,
        canvas.stride,
        pixel,
    )
