"""The simulator's kernels, as plain functions on 4-D arrays.

NumPy arrays are computed on the CPU and CuPy arrays on their GPU. `layout` names the axes of every activity:
"NHWC" (or "byxf"), "NCHW" ("bfyx"), "CHWN" or "HWCN" ("yxfb"). `stride`, `pad`, `size`, `window` and
`output_size` are each an int or a (y, x) pair. All arrays of a call have one type, which the results keep:
float32, float16, or for pooling also int8. Sums are taken in float32. No argument is changed.
"""

from petapy.ops.arguments import ArgumentError
from petapy.ops.convolution import conv2d, conv2d_backward
from petapy.ops.pooling import average_unpool2d, pool2d, pool2d_backward
from petapy.ops.shapes import flops, output_shape
from petapy.ops.shifting import shift_conv2d, shift_conv2d_backward

__all__ = [
    "ArgumentError",
    "average_unpool2d",
    "conv2d",
    "conv2d_backward",
    "flops",
    "output_shape",
    "pool2d",
    "pool2d_backward",
    "shift_conv2d",
    "shift_conv2d_backward",
]
