"""float32 exp, log, log1p, sin and cos within about one unit in the last place, tanh within three, and float16.

Scalars and vectors take the same steps, so a value does not depend on which of them computed it.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from petapy.backends.cpu import machine
from petapy.backends.cpu.codegen.assembly import Value, Variable, overload

_FRACTION_BITS = 23
_ONE = 127 << _FRACTION_BITS
_ROOT_OF_HALF = int(np.float32(math.sqrt(0.5)).view(np.int32))
# log(2) in two parts. The first is so short that its product with any exponent is exact.
_LOG2_HIGH = math.floor(math.log(2) * 2**15) / 2**15
_LOG2_LOW = math.log(2) - _LOG2_HIGH
# Adding this rounds a small float to a whole number, which then stands in the last bits.
_ROUNDER = np.float32(1.5 * 2**_FRACTION_BITS)
# Pi in two parts, in the same way, for whole and half multiples up to the largest angle.
_PI_HIGH = math.floor(math.pi * 2**28) / 2**28
_PI_LOW = math.pi - _PI_HIGH + math.sin(math.pi)
_LARGEST_ANGLE = 2.0**20
# float16 and float32 differ by this much in the bias of their exponents.
_HALF_BIAS = 112 << _FRACTION_BITS


def multiply_add(a: Value, b: Any, c: Any) -> Value:
    return a.code.intrinsic("fma", a, b, c) if machine.has("fma") or not machine.IS_X86 else a * b + c


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    """The constant term comes first."""
    result: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(x, result, coefficient)
    return result


def _power_of_two(exponent: Value) -> Value:
    return ((exponent << _FRACTION_BITS) + _ONE).view(np.float32)


def seldom(condition: Value) -> AbstractContextManager[Any]:
    """A branch that is taken if the condition holds in any lane."""
    code = condition.code
    if condition.lanes > 1:
        condition = code.call(f"llvm.vector.reduce.or.{overload(condition)}", [condition], bool)
    return code.when(code.intrinsic("expect", condition, False))


def _mended(usual: Value, is_unusual: Value, careful: Callable[[], Value]) -> Value:
    """The careful way gives the same bits in the usual lanes, and is taken only if there are others."""
    result = Variable(usual)
    with seldom(is_unusual):
        result.set(careful())
    return result.get()


def _exp_in_parts(x: Value) -> tuple[Value, Value]:
    """How far a factor is above 1, and the exponent of a power of two, still added to the bits of _ROUNDER."""
    rounded = multiply_add(x, 1 / math.log(2), _ROUNDER)
    doublings = rounded - _ROUNDER
    rest = multiply_add(doublings, -_LOG2_LOW, multiply_add(doublings, -_LOG2_HIGH, x))
    series = _polynomial(rest, [1 / math.factorial(order) for order in range(2, 8)])
    return multiply_add(rest * rest, series, rest), rounded.view(np.int32)


def exp(x: Value) -> Value:
    code = x.code

    def near_the_limits() -> Value:
        # Beyond these the result is zero or infinite.
        excess, exponent = _exp_in_parts(code.where(x < -104.0, -104.0, code.where(x > 89.0, 89.0, x)))
        exponent = exponent - int(_ROUNDER.view(np.int32))
        # Two factors, because the whole power may not be a float32.
        half = exponent >> 1
        return (excess + 1.0) * _power_of_two(half) * _power_of_two(exponent - half)

    excess, exponent = _exp_in_parts(x)
    usual = ((excess + 1.0).view(np.int32) + (exponent << _FRACTION_BITS)).view(np.float32)
    return _mended(usual, (code.intrinsic("fabs", x) < 86.0) ^ 1, near_the_limits)


def tanh(x: Value) -> Value:
    """It is e / (e + 2) with e = exp(2 x) - 1, in which the 1 is never added, so nothing cancels near 0."""
    code, size = x.code, x.code.intrinsic("fabs", x)
    # From here on the result is 1.
    excess, exponent = _exp_in_parts(code.where(size > 10.0, 10.0, size) * 2.0)
    power = _power_of_two(exponent - int(_ROUNDER.view(np.int32)))
    growth = multiply_add(power, excess, power - 1.0)
    return code.intrinsic("copysign", growth / (growth + 2.0), x)


def _log_of_normal(x: Value, extra_exponent: Value | None, correction: Value | None) -> Value:
    """With x = 2**n (1 + f) and s = f / (2 + f), log(1 + f) is 2 artanh(s), whose series is short."""
    bits = x.view(np.int32) - _ROOT_OF_HALF
    exponent = (bits >> _FRACTION_BITS).convert("sitofp", np.float32)
    if extra_exponent is not None:
        exponent = exponent + extra_exponent
    f = ((bits & (1 << _FRACTION_BITS) - 1) + _ROOT_OF_HALF).view(np.float32) - 1.0
    s = f / (f + 2.0)
    square, half_f_squared = s * s, f * f * 0.5
    series = multiply_add(square, _polynomial(square, [2 / 3, 2 / 5, 2 / 7, 2 / 9]), half_f_squared)
    low = exponent * _LOG2_LOW if correction is None else multiply_add(exponent, _LOG2_LOW, correction)
    return multiply_add(exponent, _LOG2_HIGH, multiply_add(s, series, low) - half_f_squared + f)


def _with_special_cases(x: Value, logarithm: Value) -> Value:
    code = x.code
    outside = code.where(x.equals(0.0), code.constant(-np.inf, np.float32), np.nan)
    return code.where(x > 0.0, code.where(x < np.inf, logarithm, x), outside)


def _is_not_normal(x: Value) -> Value:
    """Zero, subnormal, negative, infinite or NaN, in one comparison."""
    smallest = 1 << _FRACTION_BITS
    return x.view(np.int32) + smallest < 2 * smallest


def log(x: Value) -> Value:
    code = x.code

    def of_any_number() -> Value:
        subnormal = x < np.finfo(np.float32).tiny
        extra_exponent = code.where(subnormal, code.constant(-24, np.float32), 0.0)
        normal = code.where(subnormal, x * 2.0**24, x)
        return _with_special_cases(x, _log_of_normal(normal, extra_exponent, None))

    return _mended(_log_of_normal(x, None, None), _is_not_normal(x), of_any_number)


def log1p(x: Value) -> Value:
    total = x + 1.0
    lost_in_rounding = x - (total - 1.0)
    usual = _log_of_normal(total, None, lost_in_rounding / total)
    return _mended(usual, _is_not_normal(total), lambda: _with_special_cases(total, usual))


def _wave(x: Value, name: str, shift: float) -> Value:
    """sin(x + shift * pi), from the series about the nearest zero. In float64, little cancels there."""
    code, wide, rounder = x.code, x.convert("fpext", np.float64), 1.5 * 2**52
    rounded = multiply_add(wide, 1 / math.pi, shift) + rounder
    zero = rounded - rounder - shift
    rest = multiply_add(zero, -_PI_LOW, multiply_add(zero, -_PI_HIGH, wide))
    series = _polynomial(rest * rest, [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)])
    signed = (rest * series).view(np.int64) ^ (rounded.view(np.int64) << 63)
    usual = signed.view(np.float64).convert("fptrunc", np.float32)
    is_large = (code.intrinsic("fabs", x) < _LARGEST_ANGLE) ^ 1
    return _mended(usual, is_large, lambda: code.where(is_large, code.intrinsic(name, x), usual))


def sin(x: Value) -> Value:
    return _wave(x, "sin", 0.0)


def cos(x: Value) -> Value:
    return _wave(x, "cos", 0.5)


def round_to_half(x: Value) -> Value:
    """The float16 nearest to a float32 or float64, as a float32."""
    code, limits = x.code, np.finfo(x.dtype.name)
    size = code.intrinsic("fabs", x)
    bits = size.view(f"i{x.dtype.itemsize}")
    leading = (bits >> limits.nmant << limits.nmant).view(x.dtype)
    leading = code.where(leading < 2.0**-14, 2.0**-14, code.where(leading > 2.0**16, 2.0**16, leading))
    rounder = leading * 2.0 ** (limits.nmant - 10)
    rounded = size + rounder - rounder
    rounded = code.where(rounded > np.finfo(np.float16).max, np.inf, rounded)
    return code.intrinsic("copysign", rounded, x).convert("fptrunc", np.float32)


def half_from_bits(bits: Value) -> Value:
    code, wide = bits.code, bits.convert("zext", np.int32)
    size = wide & 0x7FFF
    normal = code.where(size < 0x7C00, (size << 13) + _HALF_BIAS, size << 13 | 0x7F800000)
    subnormal = (size.convert("sitofp", np.float32) * 2.0**-24).view(np.int32)
    return (code.where(size < 0x0400, subnormal, normal) | (wide & 0x8000) << 16).view(np.float32)


def half_to_bits(x: Value) -> Value:
    """For a float32 that float16 holds exactly."""
    code, size = x.code, x.code.intrinsic("fabs", x)
    bits = size.view(np.uint32)
    normal = code.where(size < np.inf, bits - _HALF_BIAS, bits) >> 13 & 0x7FFF
    # The last place of 0.5 is the smallest float16.
    subnormal = (size + 0.5).view(np.uint32) & 0x03FF
    sign = x.view(np.uint32) >> 16 & 0x8000
    return (code.where(size < 2.0**-14, subnormal, normal) | sign).convert("trunc", np.uint16)
