"""Stochastic delivery. A stream serves the batch elements in turn, so a task takes the whole batch."""

from typing import Any

from petapy.backends.cpu.stages import Loop, Stage
from petapy.backends.registry import kernel
from petapy.ir.release import Release, ReleaseBySource, ReleaseByTarget

_CYCLES_PER_DRAW = 8


def _arguments(op: Release) -> dict[str, Any]:
    views = {"source": op.source, "target": op.target, "streams": op.streams, "weights": op.weights}
    return {**views, "along_y": op.y, "along_x": op.x, "dt": float(op.dt)}


@kernel(ReleaseBySource, "cpu")
def release_by_source(op: ReleaseBySource) -> list[Stage]:
    """One task, since neighbouring sources add to the same targets."""
    existing = {"rows": (op.rows.start, op.rows.stop), "columns": (op.columns.start, op.columns.stop)}
    return [Stage(Loop("release", "release_by_source"), _arguments(op) | existing)]


@kernel(ReleaseByTarget, "cpu")
def release_by_target(op: ReleaseByTarget) -> list[Stage]:
    window = op.y.taps // op.y.source_step * op.x.taps // op.x.source_step * op.source.shape[3]
    work = _CYCLES_PER_DRAW * op.target.size * window
    return [Stage(Loop("release", "release_to_row"), _arguments(op), tasks=op.target.shape[1], work=work)]
