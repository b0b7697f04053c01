"""Shift convolution, by gathering first and multiplying then."""

import numpy as np

from petapy.backends.numpy import Arrays
from petapy.backends.numpy.kernels.delivery import finish
from petapy.backends.registry import kernel
from petapy.ir.shifting import CopyShifted, DeliverShifted, ShiftedReading


def _shifted(op: ShiftedReading, array: Arrays) -> np.ndarray:
    y, x, (_, ny, nx, _) = op.along_y, op.along_x, op.target.shape
    rows, columns, features = np.ix_(range(ny), range(nx), range(op.source.shape[3]))
    displaced = y.is_displaced(ny)[rows] & x.is_displaced(nx)[columns]
    rows = rows * y.stride + y.start + displaced * y.shifts
    columns = columns * x.stride + x.start + displaced * x.shifts
    return array(op.source)[:, rows, columns, features]


@kernel(CopyShifted, "numpy")
def shifted_copy(op: CopyShifted, array: Arrays) -> None:
    finish(op, _shifted(op, array), array)


@kernel(DeliverShifted, "numpy")
def shift_convolution(op: DeliverShifted, array: Arrays) -> None:
    weights = array(op.weights.field.view()).reshape(-1)[op.weights.indices()[:, 0, 0]]
    finish(op, _shifted(op, array) @ weights.astype(float), array)
