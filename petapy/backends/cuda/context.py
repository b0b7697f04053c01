"""What the kernels of one back end share: the precision, workspace and packed weights."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from petapy.backends.cuda.code import KernelCode, Launch
from petapy.backends.registry import select
from petapy.ir.delivery import Delivery, Filter
from petapy.ir.fields import Field, Shape, View, table
from petapy.ir.ops import HostCall, Op
from petapy.ir.solving import Repeat, SolveCode

# An op has a workspace up to this size to itself. Ops share larger ones, and so take turns.
LARGEST_OWN_WORKSPACE = 2**24


class Workspace(Field):
    """A field that starts with undefined contents."""


class AddressTable(Field):
    """Rows of int64, in which a view stands for its address in slot 0. So a kernel reaches any number of arrays."""

    def __init__(self, name: str, rows: Sequence[Sequence[int | View]]) -> None:
        super().__init__(name, (1, 1, len(rows), len(rows[0])), np.int64)
        self.rows = rows
        self.fields = {entry.field for row in rows for entry in row if isinstance(entry, View)}


class LoweringContext:
    """It holds no memory, so ops can be turned into kernels where there is no device."""

    def __init__(self, precision: str = "float32", switched_off: Collection[str] = ()) -> None:
        self.precision, self.switched_off = precision, switched_off
        self._shared: dict[tuple, Field] = {}
        self._packed: dict[tuple, tuple[View, Launch]] = {}

    def lower(self, op: Op) -> list[Launch]:
        return [launch for launch in select(op, "cuda").lower(op, self) if launch.blocks]

    def workspace(self, purpose: str, shape: Shape, dtype: DTypeLike = np.float32, owner: str = "") -> View:
        """Memory that keeps its values only within one op. Ops with different owners can run side by side."""
        is_small = math.prod(shape) * np.dtype(dtype).itemsize <= LARGEST_OWN_WORKSPACE
        key = (purpose, shape, np.dtype(dtype), owner if is_small else "")
        return self._shared.setdefault(key, Workspace(purpose, shape, dtype)).view()

    def counters(self, purpose: str, count: int) -> View:
        """Counters that are zero when a kernel starts, and that it must leave at zero."""
        return self._shared.setdefault((purpose, count), Field(purpose, (1, 1, 1, count), np.uint32)).view()

    def packed(
        self, weights: Filter, layout: tuple, shape: Shape, indices: Callable[[], np.ndarray]
    ) -> tuple[View, Launch]:
        """A copy of the weights in the order that a kernel likes, and the launch that keeps it fresh.

        `indices()` gives each element's place in the flat field, or -1 for a zero. `layout` tells this
        order from others of the same filter.
        """
        if (weights, layout) not in self._packed:
            field = weights.field
            places = Field(f"order of {field.name}", shape, _index_type(field), contents=indices)
            copy = Workspace(f"packed {field.name}", shape).view()
            code = KernelCode("pack_weights")
            code.view("weights", flat(field))
            code.view("places", places.view())
            code.output("packed", copy)
            statement = "packed(at) = places(at) < 0 ? 0.0f : weights[places(at)];"
            launch = replace(code.launch_per_point(shape, [statement]), copies=field)
            self._packed[weights, layout] = copy, launch
        return self._packed[weights, layout]


def kernel_ops(ops: Iterable[Op]) -> Iterator[Op]:
    """Those that have kernels, with what loops and solves are made of in their place."""
    for op in ops:
        if isinstance(op, SolveCode):
            yield from kernel_ops(op.generic_ops())
        elif isinstance(op, Repeat):
            yield from kernel_ops([*op.first, *op.ops])
        elif not isinstance(op, HostCall):
            yield op


def fields_of_kernels(ops: Iterable[Op]) -> set[Field]:
    """Among them are workspace, tables and packed weights."""
    context = LoweringContext()
    launches = (launch for op in kernel_ops(ops) for launch in context.lower(op))
    return {argument for launch in launches for argument in launch.arguments if isinstance(argument, Field)}


def owner_of(op: Delivery) -> str:
    return f"{op.source.field.name} to {op.target.field.name}"


def _index_type(field: Field) -> type:
    return np.int32 if field.size <= np.iinfo(np.int32).max else np.int64


def flat(field: Field) -> View:
    """A view that a kernel indexes with one number, as `view[n]`."""
    return field.view().reshape(1, 1, 1, field.size)


def offsets(name: str, values: np.ndarray) -> View:
    """A constant list of places in a field, to be indexed like `flat`."""
    return table(name, values.astype(np.int64), 3)
