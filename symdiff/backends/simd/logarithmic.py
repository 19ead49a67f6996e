"""The logarithm and its relatives. All start from x = 2**e * m, with m in [√½, √2), and log m = 2 atanh(s)."""

from __future__ import annotations

import math
from typing import Any

from symdiff.backends.simd.exponential import exp, exp_of_minus, exp_of_sum, exp_over_sum
from symdiff.backends.simd.polynomials import fitted, mp, pieces
from symdiff.backends.simd.routines import routine
from symdiff.backends.simd.values import (
    FLOAT32,
    FLOAT64,
    Value,
    at_least,
    at_most,
    exact_product,
    exact_sum,
    flip_sign,
    fma,
    intrinsic,
    select,
)

LARGEST_SQUARE = 0.02944
"""A bound on s**2, where s = (m - 1)/(m + 1)."""


def _atanh_remainder(square: Any) -> Any:
    s = mp.sqrt(square)
    return (2 * mp.atanh(s) / s - 2) / square


_near_one = fitted(0, LARGEST_SQUARE, double=7, single=3)(_atanh_remainder)
_up_to_two = fitted(0, 1 / 9, double=10, single=4)(_atanh_remainder)


@fitted(0, 4 / 9, double=10, single=4)
def _doubled_remainder(square: Any) -> Any:
    return _atanh_remainder(square / 4) / 8


@fitted(0, LARGEST_SQUARE, double=8, single=8)
def _second_remainder(square: Any) -> Any:
    return (_atanh_remainder(square) - mp.mpf(2) / 3) / square


@fitted(0, 1, double=8, single=4)
def _cosh_remainder(square: Any) -> Any:
    return (mp.cosh(mp.sqrt(square)) - 1) / square


def split(x: Value) -> tuple[Value, Value]:
    """Return e and m for a positive normal x."""
    form = x.format
    root_half = x.constant(math.sqrt(0.5)).bits()
    shifted = x.bits() + (form.one - root_half)
    exponent = ((shifted >> form.fraction_bits) - form.bias).to_float()
    return exponent, ((shifted & form.fraction_mask) + root_half).from_bits()


def _split_any(x: Value) -> tuple[Value, Value]:
    """Return e and m for a positive finite x, which may be subnormal."""
    is_subnormal = x < 2.0 ** (1 - x.format.bias)
    exponent, m = split(select(is_subnormal, x * 2.0**60, x))
    return select(is_subnormal, exponent - 60, exponent), m


def _log1p_series(f: Value, remainder: Any) -> Value:
    s = f / (f + 2)
    square = s * s
    # 2s = f - s*f, which leaves the rounding error of s in a small term.
    return fma(s, fma(square, remainder(square), -f), f)


def _with_limits(x: Value, logarithm: Value) -> Value:
    """Correct the logarithm of x where x is not positive and finite."""
    limit = select(x.equals(0), -math.inf, x.constant(math.nan))
    return select(x > 0, select(x > x.format.largest, x, logarithm), limit)


@routine
def log(x: Value) -> Value:
    exponent, m = _split_any(x)
    return _with_limits(x, fma(exponent, math.log(2), _log1p_series(m - 1, _near_one)))


@routine
def log1p(x: Value) -> Value:
    rounded = x + 1
    exponent, m = split(rounded)
    # Put back what rounding took, scaled as m was. It no longer matters for a huge x.
    shrink = at_least(m.bits() - rounded.bits() + x.format.one, 0).from_bits()
    f = fma(x - (rounded - 1), shrink, m - 1)
    logarithm = fma(exponent, math.log(2), _log1p_series(f, _near_one))
    return select(x.equals(0), x, _with_limits(rounded, logarithm))


@routine
def softplus(x: Value) -> Value:
    twice_s = exp_over_sum(-abs(x), 2, factor=2)
    square = twice_s * twice_s
    return at_least(x, 0) + fma(_doubled_remainder(square), square * twice_s, twice_s)


@routine
def log_cosh(x: Value) -> Value:
    size, square = abs(x), x * x
    is_small = size < 1
    excess = select(is_small, square * _cosh_remainder(square), exp_of_minus(size + size))
    return select(is_small, 0, size - math.log(2)) + _log1p_series(excess, _up_to_two)


def _long_log(x: Value) -> tuple[Value, Value]:
    """Return log x as a sum of two float64 numbers, right to about 64 bits."""
    exponent, m = _split_any(x)
    f = m - 1
    divisor, divisor_error = exact_sum(f.constant(2), f)
    reciprocal = 1 / divisor
    s = f * reciprocal
    product, product_error = exact_product(s, divisor)
    s_error = (f - product - product_error - s * divisor_error) * reciprocal

    square, square_error = exact_product(s, s)
    cube, cube_error = exact_product(square, s)
    two_thirds, two_thirds_error = pieces(mp.mpf(2) / 3, 53, 53)
    cubic, cubic_error = exact_product(cube, cube.constant(two_thirds))
    rest = fma(cube, fma(square, _second_remainder(square), two_thirds_error), cubic_error)
    rest = fma(fma(square_error, s, cube_error), two_thirds, rest)
    rest = fma(s_error, fma(square, 2, 2), rest)

    ln2, ln2_error = pieces(+mp.ln2, 40, 53)
    total, first_error = exact_sum(exponent * ln2, s + s)
    total, second_error = exact_sum(total, cubic)
    return exact_sum(total, fma(exponent, ln2_error, rest + first_error + second_error))


def _positive_power(base: Value, y: Value) -> Value:
    if base.element == FLOAT32:
        logarithm = log(base.with_precision(FLOAT64))
        return exp(logarithm * y.with_precision(FLOAT64)).with_precision(FLOAT32)
    high, low = _long_log(base)
    product, error = exact_product(_with_limits(base, high), y)
    return exp_of_sum(product, fma(low, y, error))


@routine
def power(x: Value, y: Value) -> Value:
    """Return x**y, with the special cases of C's pow."""
    base = abs(x)
    size = select(base.equals(1) & y.equals(y), 1, _positive_power(base, y))
    is_whole = intrinsic("floor", y).equals(y)
    half = at_most(abs(y), 2.0**60) * 0.5
    is_odd = is_whole & intrinsic("floor", half).differs(half)
    signed = select(is_odd, flip_sign(size, x.bits()), size)
    real = select((x < 0) & (x >= -x.format.largest) & ~is_whole, math.nan, signed)
    return select(y.equals(0) | x.equals(1), 1, real)
