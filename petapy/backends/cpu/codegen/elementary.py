"""exp, log and log1p within about one unit in the last place, tanh within three, float32 sin and cos, and float16.

Scalars and vectors take the same steps, so a value does not depend on which of them computed it.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from petapy.backends.cpu import machine
from petapy.backends.cpu.codegen.assembly import Value, Variable, overload


class _Format:
    """What the functions need to know of a type of float."""

    def __init__(self, dtype: Any, exp_terms: int, log_terms: int) -> None:
        self.limits, self.whole = np.finfo(dtype), np.dtype(f"i{np.dtype(dtype).itemsize}")
        self.fraction_bits = bits = self.limits.nmant
        self.exp_series = [1 / math.factorial(order) for order in range(2, exp_terms)]
        self.log_series = [2 / (2 * order + 1) for order in range(1, log_terms)]
        # log(2) in two parts. The first is so short that its product with any exponent is exact.
        scale = 2 ** (bits - self.limits.nexp)
        self.log2_high = math.floor(math.log(2) * scale) / scale
        self.log2_low = float(Fraction(Decimal(2).ln(Context(prec=40))) - Fraction(self.log2_high))
        # Adding this rounds a small float to a whole number, which then stands in the last bits.
        self.rounder = 1.5 * 2**bits
        self.one_bits, self.rounder_bits, self.root_of_half_bits = (
            int(dtype(number).view(self.whole)) for number in (1, self.rounder, math.sqrt(0.5))
        )
        # exp is zero or infinite beyond the first two, and a normal number within the third.
        self.exp_lowest = math.floor((self.limits.minexp - bits - 1) * math.log(2))
        self.exp_highest = math.ceil(self.limits.maxexp * math.log(2))
        self.exp_usual = self.exp_highest - 3
        # From here on tanh is 1.
        self.tanh_reach = math.ceil((bits + 3) * math.log(2) / 2)


_FORMATS = {4: _Format(np.float32, 8, 5), 8: _Format(np.float64, 14, 11)}
# Pi in two parts, like log(2), for whole and half multiples up to the largest angle.
_PI_HIGH = math.floor(math.pi * 2**28) / 2**28
_PI_LOW = math.pi - _PI_HIGH + math.sin(math.pi)
_LARGEST_ANGLE = 2.0**20
# float16 and float32 differ by this much in the bias of their exponents.
_HALF_BIAS = 112 << 23


def multiply_add(a: Value, b: Any, c: Any) -> Value:
    return a.code.intrinsic("fma", a, b, c) if machine.has("fma") or not machine.IS_X86 else a * b + c


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    """The constant term comes first."""
    result: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(x, result, coefficient)
    return result


def _format_of(x: Value) -> _Format:
    return _FORMATS[x.dtype.itemsize]


def _power_of_two(exponent: Value) -> Value:
    form = _format_of(exponent)
    return ((exponent << form.fraction_bits) + form.one_bits).view(form.limits.dtype)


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
    """How far a factor is above 1, and the exponent of a power of two, still added to the bits of the rounder."""
    form = _format_of(x)
    rounded = multiply_add(x, 1 / math.log(2), form.rounder)
    doublings = rounded - form.rounder
    rest = multiply_add(doublings, -form.log2_low, multiply_add(doublings, -form.log2_high, x))
    return multiply_add(rest * rest, _polynomial(rest, form.exp_series), rest), rounded.view(form.whole)


def exp(x: Value) -> Value:
    code, form = x.code, _format_of(x)

    def near_the_limits() -> Value:
        low, high = form.exp_lowest, form.exp_highest
        excess, exponent = _exp_in_parts(code.where(x < low, low, code.where(x > high, high, x)))
        exponent = exponent - form.rounder_bits
        # Two factors, because the whole power may be out of range.
        half = exponent >> 1
        return (excess + 1.0) * _power_of_two(half) * _power_of_two(exponent - half)

    excess, exponent = _exp_in_parts(x)
    usual = ((excess + 1.0).view(form.whole) + (exponent << form.fraction_bits)).view(x.dtype)
    return _mended(usual, (code.intrinsic("fabs", x) < form.exp_usual) ^ 1, near_the_limits)


def tanh(x: Value) -> Value:
    """It is e / (e + 2) with e = exp(2 x) - 1, in which the 1 is never added, so nothing cancels near 0."""
    code, size, form = x.code, x.code.intrinsic("fabs", x), _format_of(x)
    excess, exponent = _exp_in_parts(code.where(size > form.tanh_reach, form.tanh_reach, size) * 2.0)
    power = _power_of_two(exponent - form.rounder_bits)
    growth = multiply_add(power, excess, power - 1.0)
    return code.intrinsic("copysign", growth / (growth + 2.0), x)


def _log_of_normal(x: Value, extra_exponent: Value | None, correction: Value | None) -> Value:
    """With x = 2**n (1 + f) and s = f / (2 + f), log(1 + f) is 2 artanh(s), whose series is short."""
    form = _format_of(x)
    bits = x.view(form.whole) - form.root_of_half_bits
    # Most processors convert only vectors of int32.
    exponent = (bits >> form.fraction_bits).convert("trunc", np.int32).convert("sitofp", x.dtype)
    if extra_exponent is not None:
        exponent = exponent + extra_exponent
    f = ((bits & (1 << form.fraction_bits) - 1) + form.root_of_half_bits).view(x.dtype) - 1.0
    s = f / (f + 2.0)
    square, half_f_squared = s * s, f * f * 0.5
    series = multiply_add(square, _polynomial(square, form.log_series), half_f_squared)
    low = (
        exponent * form.log2_low if correction is None else multiply_add(exponent, form.log2_low, correction)
    )
    return multiply_add(exponent, form.log2_high, multiply_add(s, series, low) - half_f_squared + f)


def _with_special_cases(x: Value, logarithm: Value) -> Value:
    code = x.code
    outside = code.where(x.equals(0.0), code.constant(-np.inf, x.dtype), np.nan)
    return code.where(x > 0.0, code.where(x < np.inf, logarithm, x), outside)


def _is_not_normal(x: Value) -> Value:
    """Zero, subnormal, negative, infinite or NaN, in one comparison."""
    form = _format_of(x)
    smallest = 1 << form.fraction_bits
    return x.view(form.whole) + smallest < 2 * smallest


def log(x: Value) -> Value:
    code, form = x.code, _format_of(x)

    def of_any_number() -> Value:
        subnormal, lift = x < form.limits.tiny, form.fraction_bits + 1
        extra_exponent = code.where(subnormal, code.constant(-lift, x.dtype), 0.0)
        normal = code.where(subnormal, x * 2.0**lift, x)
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
