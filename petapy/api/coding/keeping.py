"""Keeps the last few columns alive between calls.

They are kept here and not in the coder, which thus pickles and copies as plain data. A column in use is out of the
table, so no two threads share one. There is no lock, which a fork could leave held: each step is one dict operation.
"""

import math
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from petapy.api.coding.models import CoderModel
from petapy.api.column import HyPerCol
from petapy.api.loading import load

# Each holds threads and memory. Beside the work of a larger one, loading it again takes no time.
_MOST_COLUMNS = 3
_MOST_NEURONS = 1 << 23

# By process, since a column does not step in a forked one. The oldest comes first. Dropping a column closes it.
_idle: dict[tuple[int, CoderModel], tuple[HyPerCol, weakref.ref]] = {}


@contextmanager
def column_of(model: CoderModel, owner: object) -> Iterator[HyPerCol]:
    """Afterwards the column is kept for no longer than its latest owner lives."""
    key, settings = (os.getpid(), model), model.settings
    kept = _idle.pop(key, None)
    place: dict[str, Any] = {
        "backend": settings.backend,
        "threads": settings.threads,
        "device": settings.device,
    }
    column = kept[0] if kept else load(model.build(), **place)
    try:
        yield column
    except BaseException:
        column.close()
        raise
    if model.batch * math.prod(model.settings.tiling.grid(model.size)) * model.features > _MOST_NEURONS:
        column.close()
        return
    idle = _idle  # the callback may outlive this module's names
    idle[key] = column, weakref.ref(owner, lambda _: idle.pop(key, None))
    for oldest in list(idle)[:-_MOST_COLUMNS]:
        idle.pop(oldest, None)
