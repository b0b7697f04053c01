"""Vector loads and stores along a run of neurons, with any stride and any type of field."""

from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.codegen import elementary
from petapy.backends.cpu.codegen.assembly import Value, overload


class Lanes(NamedTuple):
    """The neurons that one pass of a loop's body works on. Only the last pass of a run has a mask."""

    width: int
    mask: Value | None = None


def _stored_type(dtype: np.dtype) -> np.dtype:
    return np.dtype({"bool": np.uint8, "float16": np.uint16}.get(dtype.name, dtype))


def _masked(name: str, address: Value, lanes: Lanes, values: Value) -> tuple[str, list[Value]]:
    code = address.code
    mask = lanes.mask or code.constant(True, bool, lanes.width)
    alignment = code.constant(1, np.int32)
    return f"llvm.masked.{name}.{overload(values)}.{overload(address)}", [address, alignment, mask]


def load(address: Value, dtype: np.dtype, lanes: Lanes) -> Value:
    """From one address on, or from a vector of addresses. Lanes that are masked give zero."""
    code, stored = address.code, _stored_type(dtype)
    if address.lanes == 1 and lanes.mask is None:
        values = address.load(stored, lanes.width)
    else:
        zeros = code.constant(0, stored, lanes.width)
        name, arguments = _masked("load" if address.lanes == 1 else "gather", address, lanes, zeros)
        values = code.call(name, [*arguments, zeros], stored, lanes.width)
    if dtype == np.float16:
        return elementary.half_from_bits(values)
    return values.differs(0) if dtype.kind == "b" else values


def store(address: Value, dtype: np.dtype, lanes: Lanes, values: Value) -> None:
    values = values.spread(lanes.width)
    if dtype == np.float16:
        values = elementary.half_to_bits(values)
    elif dtype.kind == "b":
        values = values.convert("zext", np.uint8)
    if address.lanes == 1 and lanes.mask is None:
        address.store(values)
    else:
        name, arguments = _masked("store" if address.lanes == 1 else "scatter", address, lanes, values)
        address.code.call(name, [values, *arguments], None)
