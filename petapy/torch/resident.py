"""Runs the solver's column on arrays that are already in its back end's memory, so that none visits the host."""

from typing import Any

import numpy as np

from petapy.api.coding import planes
from petapy.api.coding.keeping import column_of
from petapy.api.coding.models import CoderModel, SolverSettings
from petapy.api.coding.solver import step_to_code
from petapy.api.column import engine_of
from petapy.core.context import Context
from petapy.ir.fields import Field, View
from petapy.ir.ops import assign


def encode_in_place(
    data: Any, features: Any, codes: Any, *, settings: SolverSettings, owner: object
) -> np.ndarray:
    """As `Solver.encode`, but it fills the dense array `codes`. Returns whether each plane's code converged."""
    tiling, size = settings.tiling, data.shape[1:-1]
    is_masked = planes.reaches_outside(tiling, size)
    model = CoderModel("encode", settings, len(features), data.shape[-1], len(data), size, is_masked)
    with column_of(model, owner) as column:
        engine = engine_of(column)
        context, weights = engine.context, engine["Dictionary"].weights
        shown = {"Image": data, "Mask": np.ones_like(data)} if is_masked else {"Image": data}
        for name, values in shown.items():
            dense = planes.to_planes(values, tiling).copy(order="C")
            _copy(context, dense, engine[name].published.interior(0), inwards=True)
        _copy(context, planes.stacked(features).copy(order="C"), weights.field.view(), inwards=True)
        weights.mark_changed(column.time)
        excess = step_to_code(column)
        _copy(context, codes, engine["Code"].published.interior(0), inwards=False)
        return excess <= np.float32(settings.tol)


def _copy(context: Context, array: Any, view: View, *, inwards: bool) -> None:
    lent = Field("caller's array", view.shape)
    context.backend.adopt(lent, array)
    try:
        context.run([assign(view, lent.view()) if inwards else assign(lent.view(), view)])
    finally:
        context.backend.release(lent)
