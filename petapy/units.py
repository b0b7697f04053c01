"""Quantities in words."""

import math


def size_text(size: float) -> str:
    power = min(int(math.log(max(size * 1024 / 999.5, 1), 1024)), 6)
    return f"{size / 1024**power:.3g} {['bytes', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'][power]}"
